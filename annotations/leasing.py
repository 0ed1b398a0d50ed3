"""Handing comparisons to annotators, never more often than votes are wanted."""

from datetime import datetime, timedelta
from typing import Any

from django.db import connection, transaction
from django.db.models import OuterRef, QuerySet, Subquery
from django.utils import timezone

from annotations import queue
from annotations.budget import lock_allowance
from annotations.checks.choosing import Task, draw_check, qualification_task
from annotations.checks.qualification import qualification_of
from annotations.models import Annotator, Assignment
from annotations.options import CollectingOptions
from annotations.votes import Purpose
from tiebreak.errors import Conflict
from tiebreak.prepared import prepared
from tiebreak.projects.models import Member, Project

# All that a page shows of an assignment.
SHOWN = ("comparison__prompt", "comparison__response_a", "comparison__response_b")


@prepared
def _annotator_of(member: int) -> QuerySet[Annotator]:
    return Annotator.with_hidden.filter(member=member)


def annotator_for(member: Member) -> Annotator:
    """A member's record as a voter. Votes imported under their name are theirs."""
    annotator = _annotator_of.first(member.pk)
    if annotator is None:
        # Leaving its batch keeps the row if the import that brought it never finishes.
        annotator, _ = Annotator.with_hidden.update_or_create(
            project=member.project, name=member.name, defaults={"member": member, "batch": None}
        )
    annotator.project = member.project
    return annotator


def guard_imported_name(project: Project, name: str, **signal: Any) -> None:
    """Only a curator may give someone the name, and so the votes, of an imported annotator."""
    if Annotator.with_hidden.filter(project=project, name=name).exists():
        raise Conflict(f"The name {name!r} is taken in this project.", field="name")


def assignments_of(annotator: Annotator) -> QuerySet[Assignment]:
    return annotator.assignments.select_related(*SHOWN)


@prepared
def _assignment(annotator: int, pk: int) -> QuerySet[Assignment]:
    return Assignment.objects.filter(annotator=annotator, pk=pk).select_related(*SHOWN)


def own_assignment(annotator: Annotator, pk: int) -> Assignment | None:
    return _assignment.first(annotator.pk, pk)


@prepared
def _locked(annotator: int) -> QuerySet[Annotator, int]:
    return Annotator.with_hidden.filter(pk=annotator).select_for_update(no_key=True).values_list("pk", flat=True)


def lock_annotator(annotator: Annotator) -> None:
    """Puts one annotator's requests in a row. Take it before any comparison's lock."""
    assert connection.in_atomic_block
    # A transaction on SQLite already holds the only write lock.
    if connection.features.has_select_for_update:
        _locked.first(annotator.pk)


def pause_voting(project: Project) -> None:
    """Wait for the votes and leases under way, and hold up the next until the caller's transaction ends.

    Call it before anything else is locked, in a transaction that moves or removes comparisons.
    """
    voters = Annotator.with_hidden.filter(project=project).exclude(member=None).order_by("pk")
    list(voters.select_for_update(no_key=True).values_list("pk"))


@prepared
def _standing(annotator: int) -> QuerySet[Annotator, tuple[str, int | None]]:
    holding = Assignment.objects.filter(annotator=OuterRef("pk"), state=Assignment.State.OPEN).values("pk")
    return Annotator.with_hidden.filter(pk=annotator).values_list("status", Subquery(holding))


@transaction.atomic
def lease_next(annotator: Annotator) -> tuple[Assignment | None, bool]:
    """The annotator's open assignment, or else a new one, and whether it is new. None if there is nothing to do."""
    lock_annotator(annotator)
    now = timezone.now()
    expires = now + timedelta(seconds=CollectingOptions.of(annotator.project).lease_seconds)
    # Read under the lock, since a curator may have decided just now.
    if (standing := _standing.first(annotator.pk)) is None:
        raise Conflict("A curator has just merged or removed your record. Try again.")
    annotator.status, held_pk = standing
    if not annotator.may_vote:
        return None, False
    held = None if held_pk is None else _assignment.get(annotator.pk, held_pk)
    if allowance := lock_allowance(annotator.project, now):
        reserved = held is not None and held.expires > now
        if (allowance.left if reserved else allowance.free) <= 0:
            return None, False
    if held is not None and (held.expires > now or _renew(held, now, expires)):
        return held, False
    state = qualification_of(annotator).state
    if state == "failed":
        return None, False
    if state == "pending" and (interrupted := _reopen_question(annotator, now, expires)):
        return interrupted, True
    task = qualification_task(annotator) if state == "pending" else _next_task(annotator, now)
    if task is None:
        return None, False
    assignment = Assignment.objects.create(
        comparison_id=task.comparison,
        annotator=annotator,
        purpose=task.purpose,
        flipped=task.flipped,
        served=now,
        expires=expires,
    )
    return _assignment.get(annotator.pk, assignment.pk), True


def take_back(annotator: Annotator) -> None:
    """End the lease that they hold, if any. The caller holds their lock."""
    held = annotator.assignments.filter(state=Assignment.State.OPEN)
    held.update(state=Assignment.State.EXPIRED, closed=timezone.now())


def _next_task(annotator: Annotator, now: datetime) -> Task | None:
    check = draw_check(annotator)
    if check is not None:
        # A check on someone with nothing real left to do would be work for nothing.
        return check if queue.has_work(annotator, now) else None
    comparison = queue.claim(annotator, now)
    return None if comparison is None else Task(comparison, Purpose.VOTE)


def _reopen_question(annotator: Annotator, now: datetime, expires: datetime) -> Assignment | None:
    """The question of the qualification round that a suspension took away, if there is one."""
    closed = assignments_of(annotator).filter(state=Assignment.State.EXPIRED, comparison__gold__is_active=True).first()
    if closed is not None:
        closed.state, closed.served, closed.expires, closed.closed = Assignment.State.OPEN, now, expires, None
        closed.renewed = None
        closed.save(update_fields=["state", "served", "renewed", "expires", "closed"])
    return closed


def _renew(lapsed: Assignment, now: datetime, expires: datetime) -> bool:
    """Someone back from a break keeps their comparison, unless its place has gone to another. The clock runs on."""
    attempt = transaction.savepoint()
    renewed = lapsed.purpose != Purpose.VOTE or queue.lock_if_room(lapsed.comparison_id, now)
    if renewed:
        lapsed.renewed, lapsed.expires = now, expires
    else:
        transaction.savepoint_rollback(attempt)
        lapsed.state, lapsed.closed = Assignment.State.EXPIRED, now
    lapsed.save(update_fields=["renewed", "expires", "state", "closed"])
    return renewed
