"""Renaming and merging models and annotators, and changing an annotator's kind."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from django.db import transaction
from django.db.models import Q

from annotations import demand, ledger, rekeying, vocabulary
from annotations.changes import REFIT, pause_voting, refit_lock
from annotations.crowds.models import Worker
from annotations.leasing import end_lease, lock_annotator
from annotations.models import Alias, Annotator, Judgment, Response
from tiebreak import values
from tiebreak.db import bulk
from tiebreak.errors import BadInput, Conflict
from tiebreak.files.provenance import sole_importer
from tiebreak.files.retraction import review_versions
from tiebreak.jobs import queue
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import JobContext, enqueue
from tiebreak.progress import Progress, silent
from tiebreak.projects import audit
from tiebreak.projects.models import VOTING_ROLES, Member, Project
from tiebreak.text import shorten, storable

JOB = "rename"
NAMES_LISTED = 20
# What a curator may call each kind of annotator.
KINDS = {"human": Annotator.Kind.PERSON, "person": Annotator.Kind.PERSON, "model": Annotator.Kind.MODEL}
DOUBLED_ADVICE = "They all stay. If one file came in under both names, retract one of its imports instead."


def preview_rename(project: Project, old: str, new: str, *, annotator: bool = False) -> dict[str, Any]:
    """Return the report that `rename` would give, or raise what it would raise, and change nothing."""
    old, new = (values.label({field: storable(name)}, field) for field, name in (("old", old), ("new", new)))
    kind = Alias.Kind.ANNOTATOR if annotator else Alias.Kind.MODEL
    if new == old and project.aliases.filter(kind=kind, old=old).exists():
        facts: dict[str, Any] = {"merged": False, "votes": 0, "notes": []}
    elif not new or new == old:
        raise BadInput("Give a new name that differs from the old one.", field="new")
    else:
        facts = (_preview_annotator_rename if annotator else _preview_model_rename)(project, old, new)
    return _with_summary({"kind": kind.value, "old": old, "new": new, "dry_run": True, **facts})


def rename(
    project: Project,
    old: str,
    new: str,
    *,
    annotator: bool = False,
    actor: str,
    reason: str = "",
    progress: Progress = silent,
) -> dict[str, Any]:
    """Give a model or an annotator another name. If that name is in use, the two become one for good.

    Renaming an old name to itself frees it: imports read it as it is written again.
    """
    with sole_importer(project, progress), refit_lock(project, progress):
        progress(0, None, "Renaming")
        with transaction.atomic():
            pause_voting(project)
            report = preview_rename(project, old, new, annotator=annotator)
            kind, old, new = report["kind"], report["old"], report["new"]
            aliases = project.aliases.filter(kind=kind)
            if old == new:
                aliases.filter(old=old).delete()
                action = f"freed {kind}'s name"
            else:
                (_rename_annotator if annotator else _rename_model)(project, old, new)
                aliases.filter(new=old).update(new=new)
                # An annotator's votes are known by their keys, so no alias is needed for a name that another has taken.
                aliases.filter(Q() if annotator else Q(new=new), old=new).delete()
                aliases.filter(old=new).update(reused=True)
                aliases.update_or_create(project=project, kind=kind, old=old, reused=False, defaults={"new": new})
                action = f"{'merged' if report['merged'] else 'renamed'} {kind}"
            audit.record_correction(project, actor, action, old, reason=reason, new=new, votes=report["votes"])
            if annotator and report["merged"]:
                # The votes take on the weight of the new name, which may be 0.
                report["notes"] += review_versions(project, actor=actor)["notes"]
            enqueue(REFIT, project)
    return _with_summary(report | {"dry_run": False})


def start_rename(project: Project, old: str, new: str, *, annotator: bool, actor: str, reason: str = "") -> Job:
    checked = preview_rename(project, old, new, annotator=annotator)
    names = {name: checked[name] for name in ("old", "new")}
    return enqueue(JOB, project, {**names, "annotator": annotator, "actor": actor, "reason": reason})


def run_rename(job: JobContext) -> dict[str, Any]:
    given = job.arguments
    aliases = job.project.aliases.filter(kind="annotator" if given["annotator"] else "model", old=given["old"])
    renamed = aliases.filter(new=given["new"]).exists() and not _has_name(job.project, given["old"], given["annotator"])
    if renamed or (given["old"] == given["new"] and not aliases.exists()):
        # An earlier attempt got as far as the change.
        return {"summary": [f"{given['old']} is now {given['new']}."], "notes": []}
    return rename(job.project, progress=job.progress, **given)


queue.register(JOB, run_rename, label="Rename or merge")


def change_kind(
    project: Project, annotators: Sequence[Annotator], kind: str, *, actor: str, reason: str = "", dry_run: bool = False
) -> dict[str, Any]:
    """Set annotators to be people or judge models, whatever their files say, and recount their votes."""
    if kind not in KINDS:
        raise BadInput("The kind is human or model.", field="kind")
    changed = sorted((one for one in annotators if one.kind != KINDS[kind]), key=lambda one: one.pk)
    votes = ledger.count_votes(Judgment.objects.votes().filter(annotator__in=changed))
    with transaction.atomic():
        for one in changed:
            lock_annotator(one)
        Annotator.objects.filter(pk__in=[one.pk for one in changed]).update(kind=KINDS[kind], kind_corrected=True)
        for one in () if dry_run else changed:
            demand.recount_for(one)
            audit.record(project, actor, "changed annotator's kind", one, reason=reason, kind=KINDS[kind].value)
            enqueue(REFIT, project)
        notes = review_versions(project, actor=actor, dry_run=dry_run)["notes"]
        transaction.set_rollback(dry_run)
    names, is_judge = [one.name for one in changed], KINDS[kind] == Annotator.Kind.MODEL
    if not changed:
        summary = ["That is their kind already."]
    else:
        effect = "leave the results" if is_judge else "count in the results"
        summary = [
            f"{'Would be' if dry_run else 'Now'} {'a judge model' if is_judge else 'a person'}: {', '.join(names)}.",
            f"Their {votes:,} votes {'would ' * dry_run}{effect}.",
        ]
    unchanged = [one.name for one in annotators if one not in changed]
    report = {"kind": KINDS[kind].value, "changed": names, "unchanged": unchanged, "votes": votes, "dry_run": dry_run}
    return report | {"summary": summary, "notes": notes}


def _has_name(project: Project, name: str, annotator: bool) -> bool:
    rows = Annotator.objects.filter(name=name) if annotator else Response.objects.filter(model=name)
    return bool(name) and rows.filter(project=project).exists()


def _preview_model_rename(project: Project, old: str, new: str) -> dict[str, Any]:
    if not _has_name(project, old, annotator=False):
        known = ", ".join(vocabulary.model_names(project)[:NAMES_LISTED]) or "none yet"
        raise BadInput(f"{project.slug} has no model {shorten(old)!r} (models: {known}).", field="old")
    a, b, votes = "comparison__response_a__model", "comparison__response_b__model", ledger.standing(project)
    notes = []
    if between := ledger.count_votes(votes.filter(Q(**{a: old, b: new}) | Q(**{a: new, b: old}))):
        notes.append(f"Votes between the two stay stored, but no longer rank anything: {between:,}.")
    if doubled := _doubled_by_merging(project, old, new):
        notes.append(f"Votes that the same annotator also cast under the other name: {doubled:,}. {DOUBLED_ADVICE}")
    return {
        "merged": _has_name(project, new, annotator=False),
        "responses": Response.objects.filter(project=project, model=old).count(),
        "votes": ledger.count_votes(votes.filter(Q(**{a: old}) | Q(**{b: old}))),
        "notes": notes,
    }


def _doubled_by_merging(project: Project, old: str, new: str) -> int:
    """Count the named votes on `old` whose annotator also voted on what would become the same comparison."""
    if not _has_name(project, new, annotator=False):
        return 0
    named = ledger.standing(project).filter(ledger.IS_VOTE).exclude(annotator=None)
    sides = [f"comparison__response_{side}__{part}" for side in "ab" for part in ("model", "has_text", "text_hash")]
    cast: dict[str, Counter[int]] = {old: Counter(), new: Counter()}
    for name, other in ((old, new), (new, old)):
        votes = named.filter(Q(**{sides[0]: name}) | Q(**{sides[3]: name}))
        votes = votes.exclude(Q(**{sides[0]: other}) | Q(**{sides[3]: other}))
        for page in bulk.pages(votes, "annotator", "comparison__prompt", "count", *sides):
            for _, annotator, prompt, count, *facts in page:
                pair = (
                    (new if model == old else model, has_text and text)
                    for model, has_text, text in bulk.chunks(facts, 3)
                )
                cast[name][hash((annotator, prompt, frozenset(pair)))] += count
    return (cast[old] & cast[new]).total()


def _rename_model(project: Project, old: str, new: str) -> None:
    responses = Response.objects.filter(project=project, model=old)
    ids = list(responses.values_list("pk", flat=True))
    responses.update(model=new)
    rekeying.rekey(project, responses=ids)


def _preview_annotator_rename(project: Project, old: str, new: str) -> dict[str, Any]:
    leaving, staying = (Annotator.objects.filter(project=project, name=name).first() for name in (old, new))
    if leaving is None:
        raise BadInput(f"{project.slug} has no annotator called {shorten(old)!r}.", field="old")
    if refusal := next(_objections(leaving, staying, new), None):
        raise Conflict(refusal, field="new")
    theirs, notes = Judgment.objects.votes().filter(annotator=leaving), []
    if staying and (both := ledger.count_votes(theirs.filter(comparison__in=staying.judgments.values("comparison")))):
        notes.append(f"Votes on comparisons that both voted on: {both:,}. {DOUBLED_ADVICE}")
    return {"merged": staying is not None, "votes": ledger.count_votes(theirs), "notes": notes}


def _objections(leaving: Annotator, staying: Annotator | None, new: str) -> Iterator[str]:
    """Yield the reasons why an annotator cannot take the name `new`, which `staying` may have."""
    members = {_owner(leaving.project, leaving.name, leaving), _owner(leaving.project, new, staying)} - {None}
    if sum(member.is_active for member in members if member) > 1:
        yield "Both names belong to members who can vote. End the access of one of them first."
    if staying is None:
        return
    if leaving.kind != staying.kind:
        yield "One is a person and the other a judge model. Change the kind of one of them first."
    if (leaving.status == Annotator.Status.EXCLUDED) != (staying.status == Annotator.Status.EXCLUDED):
        yield "Only one of them is excluded. Exclude or reinstate the other first."
    if all(Worker.objects.filter(annotator=one).exists() for one in (leaving, staying)):
        yield "Both came through an entry link, and each has a record of work to be paid for."


def _owner(project: Project, name: str, annotator: Annotator | None) -> Member | None:
    """Return the member whose votes these are. One who has yet to vote owns those imported under their name."""
    if annotator and annotator.member:
        return annotator.member
    return project.members.filter(name=name, annotator=None, role__in=VOTING_ROLES).first()


def _rename_annotator(project: Project, old: str, new: str) -> None:
    leaving, staying = (Annotator.objects.filter(project=project, name=name).first() for name in (old, new))
    assert leaving is not None
    members = [one for one in (_owner(project, new, staying), _owner(project, old, leaving)) if one]
    for one in sorted(filter(None, (leaving, staying)), key=lambda one: one.pk):
        lock_annotator(one)
    if staying:
        end_lease(leaving)
        Worker.objects.filter(annotator=leaving).update(annotator=staying)
        rekeying.merge(Annotator, {leaving.pk: staying.pk})
        demand.recount_for(staying)
    survivor = Annotator.objects.filter(pk=(staying or leaving).pk)
    survivor.update(name=new)
    if members:
        # As `leasing.annotator_for` would, had the name stayed.
        survivor.update(member=max(members, key=lambda member: member.is_active), batch=None)


def _with_summary(report: dict[str, Any]) -> dict[str, Any]:
    if report["old"] == report["new"]:
        freed = f"Imports {'would' if report['dry_run'] else 'now'} read {report['old']} as a name of its own."
        return report | {"summary": [freed, "Stored rows keep their names."]}
    done, would = ("Merged", "Would merge") if report["merged"] else ("Renamed", "Would rename")
    change = f"the {report['kind']} {report['old']} {'into' if report['merged'] else 'to'} {report['new']}"
    summary = [f"{would if report['dry_run'] else done} {change}. Votes concerned: {report['votes']:,}."]
    if report["merged"] and report["dry_run"]:
        summary.append("A merge cannot be undone.")
    return report | {"summary": summary}
