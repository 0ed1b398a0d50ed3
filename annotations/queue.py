"""Which comparisons have a free place for an annotator, and claiming the most urgent."""

from datetime import datetime

from django.db import connection, transaction
from django.db.models import F, OuterRef, QuerySet

from annotations.checks.unmet import never_met
from annotations.models import Annotator, Assignment, Comparison
from annotations.votes import Purpose
from tiebreak.prepared import prepared
from tiebreak.subqueries import count_of


def unseen_by(project: int, annotator: int) -> QuerySet[Comparison, int]:
    """Comparisons short of votes that they have not met, counting those whose last places others hold.

    The most urgent come first. That order walks the index `queue`.
    """
    short = Comparison.objects.filter(never_met(annotator, "pk"), project=project, votes__lt=F("wanted"))
    return short.order_by("-priority", "pk").values_list("pk", flat=True)


def _with_room(comparisons: QuerySet[Comparison, int], now: datetime) -> QuerySet[Comparison, int]:
    leases = Assignment.objects.filter(
        comparison=OuterRef("pk"), state=Assignment.State.OPEN, purpose=Purpose.VOTE, expires__gt=now
    )
    return comparisons.filter(wanted__gt=F("votes") + count_of(leases))


@prepared
def most_urgent(project: int, annotator: int, now: datetime) -> QuerySet[Comparison, int]:
    return _with_room(unseen_by(project, annotator), now)[:1]


@prepared
def _most_urgent_unlocked(project: int, annotator: int, now: datetime) -> QuerySet[Comparison, int]:
    return _with_room(unseen_by(project, annotator), now).select_for_update(skip_locked=True, no_key=True)[:1]


@prepared
def _locked(comparison: int) -> QuerySet[Comparison, int]:
    return Comparison.with_hidden.filter(pk=comparison).select_for_update(no_key=True).values_list("pk", flat=True)


@prepared
def _if_room(comparison: int, now: datetime) -> QuerySet[Comparison, int]:
    return _with_room(Comparison.with_hidden.filter(pk=comparison).values_list("pk", flat=True), now)


def has_work(annotator: Annotator, now: datetime) -> bool:
    return most_urgent.first(annotator.project_id, annotator.pk, now) is not None


def claim(annotator: Annotator, now: datetime) -> int | None:
    """Lock the most urgent comparison that has a free place. The caller holds the annotator's lock."""
    asking = annotator.project_id, annotator.pk, now
    if not connection.features.has_select_for_update:
        return most_urgent.first(*asking)
    while True:
        attempt = transaction.savepoint()
        # Pass over rows that others are claiming, unless those are all that is left.
        pk = _most_urgent_unlocked.first(*asking) or most_urgent.first(*asking)
        if pk is None or lock_if_room(pk, now):
            return pk
        # Let go of the full one: waiting for another while holding it could deadlock.
        transaction.savepoint_rollback(attempt)


def lock_comparison(pk: int) -> None:
    _locked.get(pk)


def lock_if_room(pk: int, now: datetime) -> bool:
    lock_comparison(pk)
    # A statement of its own, since only one that starts after the lock sees every lease made before it.
    return _if_room.first(pk, now) is not None
