"""Handing comparisons to annotators, never more often than votes are wanted."""

import secrets
from datetime import datetime, timedelta
from typing import Any

from django.db import connection, transaction
from django.db.models import Count, Exists, F, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone

from annotations.models import Annotator, Assignment, Comparison, Judgment, Purpose
from annotations.options import CollectingOptions
from tiebreak.errors import Conflict
from tiebreak.projects.models import Member, Project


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
    held = assignments_of(annotator).filter(state=Assignment.State.OPEN).first()
    if held is not None and (held.expires > now or _renew(held, now, expires)):
        return held, False
    comparison = _claim(annotator, now)
    if comparison is None:
        return None, False
    assignment = Assignment.objects.create(
        comparison_id=comparison, annotator=annotator, flipped=secrets.randbelow(2) == 1, served=now, expires=expires
    )
    return assignments_of(annotator).get(pk=assignment.pk), True


def unseen_by(annotator: Annotator) -> QuerySet[Comparison]:
    """Comparisons short of votes that they have not met, counting those whose last places others hold."""
    mine = {"comparison": OuterRef("pk"), "annotator": annotator}
    return Comparison.objects.filter(
        ~Exists(Assignment.objects.filter(**mine)),
        ~Exists(Judgment.with_hidden.filter(**mine)),
        project_id=annotator.project_id,
        votes__lt=F("wanted"),
    )


def _with_room(comparisons: QuerySet[Comparison], now: datetime) -> QuerySet[Comparison]:
    leases = Assignment.objects.filter(
        comparison=OuterRef("pk"), state=Assignment.State.OPEN, purpose=Purpose.VOTE, expires__gt=now
    )
    held = Subquery(leases.values("comparison").annotate(held=Count("pk")).values("held"))
    return comparisons.filter(wanted__gt=F("votes") + Coalesce(held, 0))


def _claim(annotator: Annotator, now: datetime) -> int | None:
    """Lock the most urgent comparison that has a free place."""
    queue = _with_room(unseen_by(annotator), now).order_by("-priority", "pk").values_list("pk", flat=True)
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
    """Someone back from a break keeps their comparison, unless its place has gone to another."""
    attempt = transaction.savepoint()
    renewed = lapsed.purpose != Purpose.VOTE or _lock_if_room(lapsed.comparison_id, now)
    if renewed:
        lapsed.served, lapsed.expires = now, expires
    else:
        transaction.savepoint_rollback(attempt)
        lapsed.state, lapsed.closed = Assignment.State.EXPIRED, now
    lapsed.save(update_fields=["served", "expires", "state", "closed"])
    return renewed
