"""Handing comparisons to annotators, never more often than votes are wanted."""

from datetime import datetime, timedelta
from typing import Any

from django.db import connection, transaction
from django.db.models import BooleanField, F, Func, IntegerField, QuerySet, Subquery, Value
from django.utils import timezone

from annotations.budget import lock_allowance
from annotations.checks.choosing import Task, draw_check, qualification_task
from annotations.checks.qualification import qualification_of
from annotations.models import Annotator, Assignment, Comparison, Purpose
from annotations.options import CollectingOptions
from tiebreak.errors import Conflict
from tiebreak.projects.models import Member, Project


# Every lease runs the next two, and Django takes longer to compile such subqueries than the database to run them.
class _Unmet(Func):
    """`checks.unmet.never_met`, for a comparison and an annotator."""

    template = " AND ".join(
        f"NOT EXISTS (SELECT 1 FROM {table} met WHERE (met.comparison_id, met.annotator_id) = (%(expressions)s))"
        for table in ("annotations_assignment", "annotations_judgment")
    )
    output_field = BooleanField()

    def __init__(self, annotator: Annotator) -> None:
        # In the SQL itself, since the template has the arguments twice.
        super().__init__(F("pk"), Func(template=str(int(annotator.pk)), output_field=IntegerField()))


class _Held(Func):
    """How many of a comparison's places are leased at a given time."""

    template = (
        "(SELECT COUNT(*) FROM annotations_assignment lease WHERE lease.state = 'open' AND lease.purpose = 'vote'"
        " AND lease.comparison_id = %(expressions)s)"
    )
    arg_joiner = " AND lease.expires > "
    output_field = IntegerField()


def annotator_for(member: Member) -> Annotator:
    """A member's record as a voter. Votes imported under their name are theirs."""
    annotator = Annotator.with_hidden.filter(member=member).first()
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
    """With all that a page shows of them."""
    return annotator.assignments.select_related(
        "comparison__prompt", "comparison__response_a", "comparison__response_b"
    )


def lock_annotator(annotator: Annotator) -> None:
    """Puts one annotator's requests in a row. Take it before any comparison's lock."""
    assert connection.in_atomic_block
    # A transaction on SQLite already holds the only write lock.
    if connection.features.has_select_for_update:
        Annotator.with_hidden.select_for_update(no_key=True).values("pk").get(pk=annotator.pk)


@transaction.atomic
def lease_next(annotator: Annotator) -> tuple[Assignment | None, bool]:
    """The annotator's open assignment, or else a new one, and whether it is new. None if there is nothing to do."""
    lock_annotator(annotator)
    now = timezone.now()
    expires = now + timedelta(seconds=CollectingOptions.of(annotator.project).lease_seconds)
    holding = Assignment.objects.filter(annotator=annotator, state=Assignment.State.OPEN).values("pk")
    # Read under the lock, since a curator may have decided just now.
    standing = Annotator.with_hidden.filter(pk=annotator.pk).values_list("status", Subquery(holding))
    annotator.status, held_pk = standing.get()
    if not annotator.may_vote:
        return None, False
    held = None if held_pk is None else assignments_of(annotator).get(pk=held_pk)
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
    return assignments_of(annotator).get(pk=assignment.pk), True


def unseen_by(annotator: Annotator) -> QuerySet[Comparison]:
    """Comparisons short of votes that they have not met, counting those whose last places others hold."""
    return Comparison.objects.filter(_Unmet(annotator), project_id=annotator.project_id, votes__lt=F("wanted"))


def _next_task(annotator: Annotator, now: datetime) -> Task | None:
    check = draw_check(annotator)
    if check is not None:
        # A check on someone with nothing real left to do would be work for nothing.
        return check if _with_room(unseen_by(annotator), now).exists() else None
    comparison = _claim(annotator, now)
    return None if comparison is None else Task(comparison, Purpose.VOTE)


def _reopen_question(annotator: Annotator, now: datetime, expires: datetime) -> Assignment | None:
    """The question of the qualification round that a suspension took away, if there is one."""
    closed = assignments_of(annotator).filter(state=Assignment.State.EXPIRED, comparison__gold__is_active=True).first()
    if closed is not None:
        closed.state, closed.served, closed.expires, closed.closed = Assignment.State.OPEN, now, expires, None
        closed.save(update_fields=["state", "served", "expires", "closed"])
    return closed


def _with_room(comparisons: QuerySet[Comparison], now: datetime) -> QuerySet[Comparison]:
    return comparisons.filter(wanted__gt=F("votes") + _Held("pk", Value(now)))


def queue_for(annotator: Annotator, now: datetime) -> QuerySet[Comparison]:
    """What they could be given, most urgent first. It walks the index `queue`."""
    return _with_room(unseen_by(annotator), now).order_by("-priority", "pk")


def _claim(annotator: Annotator, now: datetime) -> int | None:
    """Lock the most urgent comparison that has a free place."""
    queue = queue_for(annotator, now).values_list("pk", flat=True)
    if not connection.features.has_select_for_update:
        return queue.first()
    while True:
        attempt = transaction.savepoint()
        # Pass over rows that others are claiming, unless those are all that is left.
        pk = queue.select_for_update(skip_locked=True, no_key=True).first() or queue.first()
        if pk is None or _lock_if_room(pk, now):
            return pk
        # Let go of the full one: waiting for another while holding it could deadlock.
        transaction.savepoint_rollback(attempt)


def _lock_if_room(pk: int, now: datetime) -> bool:
    row = Comparison.with_hidden.filter(pk=pk)
    row.select_for_update(no_key=True).values("pk").get()
    # A statement of its own, since only one that starts after the lock sees every lease made before it.
    return _with_room(row, now).exists()


def _renew(lapsed: Assignment, now: datetime, expires: datetime) -> bool:
    """Someone back from a break keeps their comparison, unless its place has gone to another. The clock runs on."""
    attempt = transaction.savepoint()
    renewed = lapsed.purpose != Purpose.VOTE or _lock_if_room(lapsed.comparison_id, now)
    if renewed:
        lapsed.expires = expires
    else:
        transaction.savepoint_rollback(attempt)
        lapsed.state, lapsed.closed = Assignment.State.EXPIRED, now
    lapsed.save(update_fields=["expires", "state", "closed"])
    return renewed
