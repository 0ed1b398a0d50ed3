"""Leasing comparisons to annotators, the most urgent first and never more often than votes are wanted.

A comparison has room while its votes and open leases are fewer than the votes that it wants. Locks are taken in this
order: the annotator, the budget, and then the comparison or, where tasks are rankings, `lock_rankings`.
"""

from datetime import datetime, timedelta
from typing import Any

from django.db import connection, transaction
from django.db.models import Exists, OuterRef, QuerySet, Subquery
from django.dispatch import receiver
from django.utils import timezone

from annotations import ranking_tasks
from annotations.budget import lock_allowance
from annotations.demand import with_room
from annotations.gold.checks import Task, draw_check, never_met, qualification_of, qualification_task
from annotations.models import Annotator, Assignment, Comparison, Focus, Pairing
from annotations.models.comparisons import SHUFFLED, WANTS_VOTES, in_focus
from annotations.options import CollectingOptions, TaskOptions
from annotations.votes import Purpose
from tiebreak.db import bulk, queries
from tiebreak.db.queries import prepared
from tiebreak.errors import Conflict
from tiebreak.projects.members import name_claimed
from tiebreak.projects.models import Member, Project

# All that a page shows of an assignment.
SHOWN_PARTS = ("comparison__prompt", "comparison__response_a", "comparison__response_b")
# What is read of a comparison that is about to be leased.
CLAIMED = ("pk", "triage", "queue_reason")
Claim = tuple[int, str, str]


@prepared
def _annotator_of(member: int) -> QuerySet[Annotator]:
    return Annotator.with_hidden.filter(member=member)


def annotator_for(member: Member) -> Annotator:
    """Return a member's annotator, and create it if need be. Votes imported under their name become theirs."""
    annotator = _annotator_of.first(member.pk)
    if annotator is None:
        # Without a batch, the row stays even if the import that brought it never finishes.
        annotator, _ = Annotator.with_hidden.update_or_create(
            project=member.project, name=member.name, defaults={"member": member, "batch": None}
        )
    annotator.project = member.project
    return annotator


@receiver(name_claimed)
def guard_imported_name(project: Project, name: str, **signal: Any) -> None:
    """Refuse a new member the name, and so the votes, of an imported annotator. Only a curator may give it."""
    if Annotator.with_hidden.filter(project=project, name=name).exists():
        raise Conflict(f"The name {name!r} is taken in this project.", field="name")


def assignments_of(annotator: Annotator) -> QuerySet[Assignment]:
    return annotator.assignments.select_related(*SHOWN_PARTS)


@prepared
def _assignment(annotator: int, pk: int) -> QuerySet[Assignment]:
    return Assignment.objects.filter(annotator=annotator, pk=pk).select_related(*SHOWN_PARTS)


def own_assignment(annotator: Annotator, pk: int) -> Assignment | None:
    if assignment := _assignment.first(annotator.pk, pk):
        # Theirs has its project loaded, which saves two queries.
        assignment.annotator = annotator
    return assignment


@prepared
def _locked_annotator(annotator: int) -> QuerySet[Annotator, int]:
    return Annotator.with_hidden.filter(pk=annotator).select_for_update(no_key=True).values_list("pk", flat=True)


def lock_annotator(annotator: Annotator) -> None:
    """Make one annotator's requests take turns until the transaction ends. Take it before any comparison's lock."""
    if not connection.in_atomic_block:
        raise transaction.TransactionManagementError("An annotator can only be locked inside a transaction.")
    # A transaction on SQLite already holds the only write lock.
    if connection.features.has_select_for_update:
        _locked_annotator.first(annotator.pk)


@prepared
def _locked_comparison(comparison: int) -> QuerySet[Comparison, int]:
    return Comparison.with_hidden.filter(pk=comparison).select_for_update(no_key=True).values_list("pk", flat=True)


def lock_comparison(pk: int) -> None:
    _locked_comparison.get(pk)


@prepared
def _status_and_lease(annotator: int) -> QuerySet[Annotator, tuple[str, int | None, bool]]:
    holding = Assignment.objects.filter(annotator=OuterRef("pk"), state=Assignment.State.OPEN).values("pk")
    decided = Focus.objects.filter(project=OuterRef("project"), decided__isnull=False)
    return Annotator.with_hidden.filter(pk=annotator).values_list("status", Subquery(holding), Exists(decided))


@transaction.atomic
def lease_next(annotator: Annotator) -> tuple[Assignment | None, bool]:
    """Return the annotator's open assignment or a new one, and whether it is new. It is None if there is no work."""
    lock_annotator(annotator)
    now = timezone.now()
    expires = now + timedelta(seconds=CollectingOptions.of(annotator.project).lease_seconds)
    # Read under the lock, since a curator may have decided just now.
    if (standing := _status_and_lease.first(annotator.pk)) is None:
        raise Conflict("A curator has just merged or removed your record. Try again.")
    annotator.status, held_pk, is_decided = standing
    if not annotator.may_vote:
        return None, False
    held = None if held_pk is None else own_assignment(annotator, held_pk)
    if held is not None and not held.is_whole:
        # It cannot be answered any more, and what is left of it is new to them.
        bulk.delete(Assignment.objects.filter(pk=held.pk))
        held = None
    if allowance := lock_allowance(annotator.project, now):
        reserved = held is not None and held.expires > now
        if (allowance.left if reserved else allowance.free) <= 0:
            return None, False
    if held is not None and held.expires > now:
        return held, False
    if ranks := TaskOptions.of(annotator.project).task == "rank":
        ranking_tasks.lock_rankings(annotator.project)
    if held is not None and not is_decided and _renew(held, now, expires):
        return held, False
    if is_decided:
        return None, False
    state = qualification_of(annotator).state
    if state == "failed":
        return None, False
    if state == "pending" and (interrupted := _reopen_question(annotator, now, expires)):
        return interrupted, True
    task = qualification_task(annotator) if state == "pending" else _next_task(annotator, now, ranks=ranks)
    if task is None:
        return None, False
    pairings = ranking_tasks.pairings_for(annotator, task, now) if ranks else []
    return own_assignment(annotator, _store(annotator, task, pairings, now, expires)), True


def _store(annotator: Annotator, task: Task, pairings: list[Pairing], now: datetime, expires: datetime) -> int:
    """Store a task as an open assignment, and return its id. It is a ranking if it has `pairings`."""
    assignment = Assignment(
        comparison_id=task.comparison,
        annotator=annotator,
        purpose=task.purpose,
        flipped=next((one.flipped for one in pairings if one.comparison_id == task.comparison), task.flipped),
        is_ranking=bool(pairings),
        queue_reason=task.queue_reason,
        served=now,
        expires=expires,
    )
    queries.insert(assignment)
    for pairing in pairings:
        pairing.assignment = assignment
    Pairing.objects.bulk_create(pairings)
    return assignment.pk


def end_lease(annotator: Annotator) -> None:
    """End the annotator's open lease, if any. The caller holds their lock."""
    held = annotator.assignments.filter(state=Assignment.State.OPEN)
    held.update(state=Assignment.State.EXPIRED, closed=timezone.now())


def _next_task(annotator: Annotator, now: datetime, *, ranks: bool) -> Task | None:
    """Choose a check if one is drawn, and otherwise the most urgent comparison."""
    check = draw_check(annotator)
    if check is not None:
        # It is pointless to check someone who has no real work left.
        work = _to_rank(annotator, now) if ranks else most_urgent.first(annotator.project_id, annotator.pk, now)
        return check if work else None
    if (claimed := (_to_rank if ranks else _claim)(annotator, now)) is None:
        return None
    comparison, triage, queue_reason = claimed
    return Task(comparison, Purpose.VOTE, queue_reason=triage or queue_reason or SHUFFLED)


def _reopen_question(annotator: Annotator, now: datetime, expires: datetime) -> Assignment | None:
    """Reopen and return the qualification question that a suspension took away, if there is one."""
    closed = assignments_of(annotator).filter(state=Assignment.State.EXPIRED, comparison__gold__is_active=True).first()
    if closed is not None:
        closed.state, closed.served, closed.expires, closed.closed = Assignment.State.OPEN, now, expires, None
        closed.renewed = None
        closed.save(update_fields=["state", "served", "renewed", "expires", "closed"])
    return closed


def _renew(lapsed: Assignment, now: datetime, expires: datetime) -> bool:
    """Renew an expired lease if its comparison still has room, and tell whether it did. Its clock keeps running."""
    attempt = transaction.savepoint()
    if is_vote := lapsed.purpose == Purpose.VOTE:
        lock_comparison(lapsed.comparison_id)
    renewed = not is_vote or _has_room(lapsed.comparison_id, now)
    if renewed:
        lapsed.renewed, lapsed.expires = now, expires
    else:
        transaction.savepoint_rollback(attempt)
        lapsed.state, lapsed.closed = Assignment.State.EXPIRED, now
    lapsed.save(update_fields=["renewed", "expires", "state", "closed"])
    return renewed


def unseen_by(project: int, annotator: int) -> QuerySet[Comparison, int]:
    """Select the comparisons that want votes and that the annotator has not met, even if others have leased them.

    The most urgent come first, which is the order of the index `queue`.
    """
    short = Comparison.objects.filter(never_met(annotator, "pk"), WANTS_VOTES, in_focus(project), project=project)
    return short.order_by("-priority", "pk").values_list("pk", flat=True)


@prepared
def most_urgent(project: int, annotator: int, now: datetime) -> QuerySet[Comparison, Claim]:
    return with_room(unseen_by(project, annotator), now).values_list(*CLAIMED)[:1]


@prepared
def _most_urgent_unlocked(project: int, annotator: int, now: datetime) -> QuerySet[Comparison, Claim]:
    unlocked = with_room(unseen_by(project, annotator), now).select_for_update(skip_locked=True, no_key=True)
    return unlocked.values_list(*CLAIMED)[:1]


@prepared
def _if_room(comparison: int, now: datetime) -> QuerySet[Comparison, int]:
    return with_room(Comparison.with_hidden.filter(pk=comparison).values_list("pk", flat=True), now)


def _to_rank(annotator: Annotator, now: datetime) -> Claim | None:
    """Return the most urgent comparison that has room, to build a ranking around. The caller holds `lock_rankings`."""
    return with_room(ranking_tasks.waiting_for(annotator), now).values_list(*CLAIMED).first()


def _claim(annotator: Annotator, now: datetime) -> Claim | None:
    """Lock and return the most urgent comparison that has room. The caller holds the annotator's lock."""
    asking = annotator.project_id, annotator.pk, now
    if not connection.features.has_select_for_update:
        return most_urgent.first(*asking)
    while True:
        attempt = transaction.savepoint()
        # Pass over rows that others are claiming, unless those are all that is left.
        if not (claimed := _most_urgent_unlocked.first(*asking)):
            if not (claimed := most_urgent.first(*asking)):
                return None
            lock_comparison(claimed[0])
        if _has_room(claimed[0], now):
            return claimed
        # Let go of the full one: waiting for another while holding it could deadlock.
        transaction.savepoint_rollback(attempt)


def _has_room(pk: int, now: datetime) -> bool:
    """Tell whether a locked comparison has room. Only a statement after the lock sees every lease made before it."""
    return _if_room.first(pk, now) is not None
