"""Curators' decisions about annotators. Each has a reason, goes to the audit log and can be reversed."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from annotations import demand
from annotations.changes import REFIT
from annotations.leasing import end_lease, lock_annotator
from annotations.models import Annotator
from tiebreak.errors import BadInput, Conflict
from tiebreak.files.retraction import review_versions
from tiebreak.jobs.queue import enqueue
from tiebreak.projects import audit
from tiebreak.projects.models import AuditEntry, Project

Status = Annotator.Status
# What each decision sets. "weigh" sets the weight that comes with it.
DECISIONS: dict[str, dict[str, Any]] = {
    "trust": {"status": Status.TRUSTED, "fixed_weight": None},
    "watch": {"status": Status.WATCHED},
    "suspend": {"status": Status.SUSPENDED},
    "exclude": {"status": Status.EXCLUDED},
    "reinstate": {"status": Status.ACTIVE, "fixed_weight": None},
    "weigh": {},
}
# The fields that a decision may change, which its audit entry records before and after.
STATE = ("status", "fixed_weight", "reviewed")
TRUST_MODEL = "trust model"


def decide(
    project: Project,
    annotators: Sequence[Annotator],
    decision: str,
    *,
    actor: str,
    reason: str,
    weight: float | None = None,
    seen: int | None = None,
) -> list[AuditEntry]:
    """Apply a decision, and return an audit entry for each annotator whom it changed.

    A refit follows, and comparisons that are left short of votes reopen. `seen` is the last decision about them that
    the curator's page showed, or 0 for none. If it is given, no later one is replaced.
    """
    if decision not in DECISIONS:
        raise BadInput(f"The decisions are: {', '.join(DECISIONS)}.", field="decision")
    if (decision == "weigh") != (weight is not None) or not 0 <= (weight or 0) <= 1:
        raise BadInput("A weight from 0 to 1 goes with the decision weigh, and with no other.", field="weight")
    state = {**DECISIONS[decision], "reviewed": True} | ({} if weight is None else {"fixed_weight": weight})
    with transaction.atomic():
        ordered = sorted(annotators, key=lambda annotator: annotator.pk)
        # Lock them all first: excluding one locks comparisons, for which the next may be waiting with a vote.
        for one in ordered:
            lock_annotator(one)
        if seen is not None and (last := last_decision(project, annotators)) and last.pk > seen:
            done = f"{last.actor} decided “{last.action}” for {last.subject}: {last.reason}"
            raise Conflict(f"While this page was open, {done}. Nothing was saved. Send this again to replace that.")
        changes = [_change(project, one.pk, state, actor, decision, reason) for one in ordered]
        _review_trained_versions(project, changes, actor)
    return [entry for entry in changes if entry]


@transaction.atomic
def undo(entry: AuditEntry, *, actor: str, reason: str) -> AuditEntry:
    """Put an annotator back as they were before the decision that `entry` records."""
    if "annotator" not in entry.details or "before" not in entry.details:
        raise BadInput("This entry is not a decision about an annotator.")
    now = Annotator.objects.select_for_update(no_key=True).values(*STATE).filter(pk=entry.details["annotator"]).first()
    if now is None:
        raise Conflict("That annotator has since been merged into another, or retracted.")
    if any(now[name] != entry.details["after"][name] for name in ("status", "fixed_weight")):
        raise Conflict("A later decision has replaced this one.")
    # Still reviewed, or the next refit would repeat an automatic suspension.
    state = {**entry.details["before"], "reviewed": True}
    undone = _change(entry.project, entry.details["annotator"], state, actor, "undo", reason)
    if undone is None:
        raise Conflict("That decision changed nothing that could be put back.")
    _review_trained_versions(entry.project, [undone], actor)
    return undone


@transaction.atomic
def undo_all(entries: Sequence[AuditEntry], *, actor: str, reason: str) -> None:
    """Undo all of these decisions, or none."""
    ordered = sorted(entries, key=lambda entry: entry.details["annotator"])
    # Lock them all first, as in `decide`.
    for annotator in Annotator.objects.filter(pk__in=[one.details["annotator"] for one in ordered]).order_by("pk"):
        lock_annotator(annotator)
    for entry in ordered:
        undo(entry, actor=actor, reason=reason)


@transaction.atomic
def versions_stopped(project: Project, annotators: Collection[int]) -> list[str]:
    """Return notes on what excluding these annotators would do to the trained versions, and change nothing."""
    Annotator.objects.filter(project=project, pk__in=annotators).update(status=Status.EXCLUDED)
    notes = review_versions(project, dry_run=True)["notes"]
    transaction.set_rollback(True)
    return notes


def decisions_of(project: Project) -> QuerySet[AuditEntry]:
    return project.audit_entries.filter(details__has_keys=["annotator", "before"])


def last_decision(project: Project, annotators: Sequence[Annotator]) -> AuditEntry | None:
    return decisions_of(project).filter(details__annotator__in=[one.pk for one in annotators]).order_by("pk").last()


def suspend_automatically(project: Project, reasons: Mapping[int, str]) -> None:
    """Suspend the active members whose ids `reasons` holds, unless a curator has reviewed them, in a transaction."""
    eligible = Annotator.objects.filter(project=project, reviewed=False, status=Status.ACTIVE).exclude(member=None)
    for pk in sorted(reasons.keys() & eligible.values_list("pk", flat=True)):
        if eligible.select_for_update(no_key=True).filter(pk=pk).first():
            _change(project, pk, {"status": Status.SUSPENDED}, TRUST_MODEL, "suspend", reasons[pk])


def _change(
    project: Project, pk: int, state: Mapping[str, Any], actor: str, decision: str, reason: str
) -> AuditEntry | None:
    """Give an annotator this state, and return the audit entry, or None if nothing changed."""
    if not reason.strip():
        raise BadInput("Give a reason; it goes to the audit log.", field="reason")
    annotator = Annotator.objects.select_for_update(no_key=True).get(project=project, pk=pk)
    before = {name: getattr(annotator, name) for name in STATE}
    after = {**before, **state}
    if annotator.status == Status.EXCLUDED and decision in ("watch", "suspend"):
        # A milder measure must not bring their votes back.
        return None
    if decision == "reinstate" and not annotator.may_vote:
        after |= {"status": _last_working_status(annotator), "fixed_weight": annotator.fixed_weight}
    if after == before:
        return None
    Annotator.objects.filter(pk=pk).update(**after)
    if after["status"] in (Status.SUSPENDED, Status.EXCLUDED):
        end_lease(annotator)
    if (before["status"] == Status.EXCLUDED) != (after["status"] == Status.EXCLUDED):
        demand.recount_for(annotator)
    enqueue(REFIT, project)
    details = {"annotator": pk, "before": before, "after": after}
    return audit.record(project, actor, f"{decision} annotator", annotator, reason=reason.strip(), **details)


def _review_trained_versions(project: Project, entries: Sequence[AuditEntry | None], actor: str) -> None:
    """Review the trained versions, if a decision has withdrawn someone's votes or brought them back."""
    states = [entry.details[when] for entry in entries if entry for when in ("before", "after")]
    if any(state["status"] == Status.EXCLUDED or state["fixed_weight"] == 0 for state in states):
        review_versions(project, actor=actor)


def _last_working_status(annotator: Annotator) -> str:
    """Return the status that they had before they were last suspended or excluded."""
    entries = annotator.project.audit_entries.filter(details__annotator=annotator.pk).order_by("-pk")
    earlier = (details.get("before", {}).get("status") for details in entries.values_list("details", flat=True))
    return next((one for one in earlier if one in (Status.ACTIVE, Status.TRUSTED, Status.WATCHED)), Status.ACTIVE)
