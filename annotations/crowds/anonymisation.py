"""Removing an annotator's name, ids and access from a project, and keeping their votes."""

import json
import re
import secrets
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from axes.models import AccessAttempt
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Model, QuerySet

from annotations.adjudication import rename_curator
from annotations.changes import REFIT
from annotations.crowds.entry import records_of
from annotations.crowds.models import Worker
from annotations.leasing import end_lease, lock_annotator
from annotations.models import Alias, Annotator, Comparison, Judgment, Prompt, Response
from annotations.votes import Review
from tiebreak import chat
from tiebreak.db import bulk
from tiebreak.errors import BadInput
from tiebreak.files import retraction
from tiebreak.files.kinds import StoredRow
from tiebreak.files.models import Imported
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import enqueue
from tiebreak.projects import audit
from tiebreak.projects.members import change_member
from tiebreak.projects.models import Member, Project
from tiebreak.submissions.models import withhold_answers
from tiebreak.text import shorten, storable
from tiebreak.webhooks.models import Delivery

ALIAS = re.compile("anonymous-[0-9a-f]{10}")
# Under these keys are settings and states, which a name can only equal by chance.
NOT_NAMES = ("changes", "before", "after")


def find_annotator(project: Project, name: str) -> Annotator:
    """Return the annotator with this name, or else with this worker id."""
    known, name = Annotator.objects.filter(project=project), storable(name)
    found = known.filter(name=name).first() or next((one.annotator for one in records_of(project, name)), None)
    if not found:
        raise BadInput(f"{project.slug} has no annotator or worker {shorten(name)!r}.", field="name")
    return found


@transaction.atomic
def anonymise(annotator: Annotator, *, actor: str, alias: str = "", report: dict[str, int] | None = None) -> Annotator:
    """Give them `alias` or a random name, and remove their ids and access. Doing it twice changes nothing.

    The votes keep their keys, so importing their file again finds them all and adds nothing. An accepted rewrite
    that loses a name is pending again, and `report` is given their number as `rewrites_pending`.
    """
    lock_annotator(annotator)
    annotator.refresh_from_db()
    project = annotator.project
    # A member who has yet to vote owns the votes imported under their name.
    member = annotator.member or project.members.filter(name=annotator.name).first()
    if member is None and ALIAS.fullmatch(annotator.name):
        return annotator
    alias, names = alias or f"anonymous-{secrets.token_hex(5)}", {annotator.name}
    former = project.aliases.filter(kind=Alias.Kind.ANNOTATOR, new=annotator.name)
    names.update(former.values_list("old", flat=True))
    former.delete()
    workers = Worker.objects.filter(annotator=annotator)
    names.update(*workers.values_list("worker_id", "session_id"))
    workers.update(worker_id="", study_id="", session_id="")
    if member:
        names |= {member.name, *map(str, member.tokens.all()), *map(str, member.invites.all())}
        acted_as = _remove_member(member, actor)
        names |= acted_as
        project.audit_entries.filter(actor__in=acted_as).update(actor=alias)
        project.imports.filter(actor__in=acted_as).update(actor=alias)
        rename_curator(project, acted_as, alias)
        actor = alias if actor in acted_as else actor
    annotator.name, annotator.member = alias, None
    annotator.save(update_fields=["name", "member"])
    end_lease(annotator)
    scrub = _Scrubber(names, alias)
    _scrub_records(annotator, scrub)
    withhold_answers(project)
    counts = {"rewrites_pending": pending} if (pending := _scrub_rewrites(annotator, scrub)) else {}
    audit.record(project, actor, "anonymised annotator", annotator, annotator=annotator.pk, reason="", **counts)
    if report is not None:
        report |= counts
    enqueue(REFIT, project)
    return annotator


def _remove_member(member: Member, actor: str) -> set[str]:
    """Delete a membership, and its account unless that is used elsewhere. Returns the names that they acted under."""
    # This refuses to leave the project without a curator.
    change_member(member, role=member.role, is_active=False, actor=actor)
    user, acted_as = member.user, {member.name} if member.tokens.exists() else set()
    _forget_admin_history(member)
    member.delete()
    if user is not None:
        acted_as.add(user.username)
        if not (user.is_superuser or user.memberships.exists()):
            AccessAttempt.objects.filter(username=user.username).delete()
            _forget_admin_history(user)
            user.delete()
    return acted_as


def _forget_admin_history(row: Annotator | Member | User) -> None:
    kind = {"content_type__app_label": row._meta.app_label, "content_type__model": row._meta.model_name}
    LogEntry.objects.filter(**kind, object_id=str(row.pk)).delete()


class _Scrubber:
    """Replaces someone's names by their alias, in text and in JSON."""

    def __init__(self, names: Iterable[str], alias: str) -> None:
        self.names, self.alias = set(filter(None, names)), alias
        # Inside a sentence, a name such as "7" or "a" is more likely a number or a word.
        distinctive = [name for name in self.names if len(name) > (5 if name.isdecimal() else 2)]
        choices = "|".join(map(re.escape, sorted(distinctive, key=len, reverse=True)))
        self.words = re.compile(rf"(?<![\w-])(?:{choices})(?![\w-])", re.IGNORECASE) if distinctive else None

    def text(self, text: str) -> str:
        if text in self.names:
            return self.alias
        return self.words.sub(self.alias, text) if self.words else text

    def rewrite(self, vote: Mapping[str, Any], prompt: Mapping[str, Any], original: str) -> dict[str, str]:
        """Return what changes in a vote's rewrite. A name that the prompt or the original has is there as a word."""
        asked = chat.transcript(json.loads(prompt["chat"])) if prompt.get("chat") else prompt.get("text", "")
        given = f"{asked}\n{original}"
        words = {word.casefold() for word in (*given.split(), *(self.words.findall(given) if self.words else ()))}
        text = _Scrubber((name for name in self.names if name.casefold() not in words), self.alias).text(
            vote["rewrite"]
        )
        if text == vote["rewrite"]:
            return {}
        # No curator has read this text.
        return {"rewrite": text} | ({"review": Review.PENDING.value} if vote["review"] == Review.ACCEPTED else {})

    def json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: item if key in NOT_NAMES else self.json(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.json(item) for item in value]
        return self.text(value) if isinstance(value, str) else value


def _scrub_records(annotator: Annotator, scrub: _Scrubber) -> None:
    def metadata(stored: str) -> str:
        value = json.loads(stored) if stored else None
        scrubbed = scrub.json(value)
        return stored if scrubbed == value else chat.to_json(scrubbed)

    project = annotator.project
    _forget_admin_history(annotator)
    _rewrite(project.audit_entries.all(), subject=scrub.text, reason=scrub.text, details=scrub.json)
    _rewrite(project.imports.all(), files=scrub.text)
    _rewrite(Job.objects.filter(project=project, finished__isnull=False), arguments=scrub.json, result=scrub.json)
    deliveries = Delivery.objects.filter(webhook__project=project, payload__data__annotator__id=annotator.pk)
    _rewrite(deliveries, payload=scrub.json)
    _rewrite(annotator.assignments.exclude(skip_reason=""), skip_reason=scrub.text)
    _rewrite(Judgment.with_hidden.filter(annotator=annotator), reason=scrub.text, metadata=metadata)
    _scrub_retracted(annotator, scrub, metadata)


def _scrub_rewrites(annotator: Annotator, scrub: _Scrubber) -> int:
    """Take their names out of their rewrites, and count the standing ones that are pending again."""
    votes, pending = Judgment.with_hidden.filter(annotator=annotator).exclude(rewrite=""), 0
    for vote in [*votes.select_related("comparison__prompt", "comparison__response_a", "comparison__response_b")]:
        if changes := scrub.rewrite(vars(vote), vars(vote.comparison.prompt), vote.original.text):
            votes.filter(pk=vote.pk).update(**changes)
            pending += "review" in changes and not vote.superseded
    return pending


def _scrub_retracted(annotator: Annotator, scrub: _Scrubber, metadata: Callable[[str], str]) -> None:
    """Scrub the copies that retracted imports keep, so that an undo does not bring the name back."""
    ids, signed = set(), {}
    for copy, data in retraction.copies_of(annotator.project, Annotator).values_list("pk", "data"):
        if (row := retraction.decode_copy(Annotator, data))["id"] == annotator.pk or row["name"] in scrub.names:
            ids.add(row["id"])
            retraction.rewrite_copy(copy, row | {"name": scrub.alias})
    for page in bulk.pages(retraction.copies_of(annotator.project, Judgment), "data") if ids else ():
        for copy, data in page:
            if (row := retraction.decode_copy(Judgment, data))["annotator_id"] in ids:
                row |= {"reason": scrub.text(row["reason"]), "metadata": metadata(row["metadata"])}
                retraction.rewrite_copy(copy, row)
                if scrub.text(row["rewrite"]) != row["rewrite"]:
                    signed[copy] = row
    _scrub_retracted_rewrites(annotator.project, scrub, signed)


def _scrub_retracted_rewrites(project: Project, scrub: _Scrubber, votes: Mapping[int, StoredRow]) -> None:
    """Scrub the rewrites in these copies, which are under their own primary keys."""
    comparisons = _copied(project, Comparison, {vote["comparison_id"] for vote in votes.values()})
    prompts = _copied(project, Prompt, {one["prompt_id"] for one in comparisons.values()})
    sides = {one[f"response_{side}_id"] for one in comparisons.values() for side in "ab"}
    responses = _copied(project, Response, sides)
    for copy, vote in votes.items():
        # An erasure may have taken any of them.
        comparison = comparisons.get(vote["comparison_id"], {})
        original = responses.get(comparison.get(f"response_{vote['rewritten']}_id", 0), {}).get("text", "")
        retraction.rewrite_copy(
            copy, vote | scrub.rewrite(vote, prompts.get(comparison.get("prompt_id", 0), {}), original)
        )


def _copied(project: Project, model: type[Imported], ids: Collection[int]) -> dict[int, StoredRow]:
    pages = bulk.pages(retraction.copies_of(project, model), "data") if ids else ()
    rows = (retraction.decode_copy(model, data) for page in pages for _, data in page)
    return {row["id"]: row for row in rows if row["id"] in ids}


def _rewrite(rows: QuerySet[Model], **rewriters: Callable[[Any], Any]) -> None:
    """Pass each named column through its function, and store what changes."""
    changes = {}
    for row in rows.values("pk", *rewriters).iterator():
        changed = {name: new for name, rewrite in rewriters.items() if (new := rewrite(row[name])) != row[name]}
        if changed:
            changes[row["pk"]] = changed
    for pk, changed in changes.items():
        rows.filter(pk=pk).update(**changed)
