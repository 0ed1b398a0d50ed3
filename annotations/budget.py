"""The most votes that a project may collect. Checks count; imported votes, revisions and rulings do not.

An open lease reserves a vote of the budget until it expires, so that nobody is shown work that cannot be paid for.
"""

from dataclasses import dataclass
from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from annotations.models import Assignment, Ledger
from annotations.options import BudgetOptions
from tiebreak.db.queries import count_of, prepared
from tiebreak.errors import Conflict
from tiebreak.projects.models import Project


@dataclass(frozen=True)
class Allowance:
    """The votes of the budget that are `left`, and those of them that are `free` because no lease reserves them."""

    left: int
    free: int


def collected(project: Project) -> QuerySet[Assignment]:
    """Return the assignments that were answered, each of which costs one vote."""
    return Assignment.objects.filter(annotator__project=project, state=Assignment.State.VOTED)


@prepared
def _spent(project: int) -> QuerySet[Ledger, int]:
    return Ledger.objects.filter(project=project).values_list("spent", flat=True)


@prepared
def _ledger_for_update(project: int) -> QuerySet[Ledger]:
    return Ledger.objects.filter(project=project).select_for_update(no_key=True)


@prepared
def _open_leases(project: int, now: datetime) -> QuerySet[Assignment, int]:
    leases = Assignment.objects.filter(annotator__project=project, state=Assignment.State.OPEN, expires__gt=now)
    return leases.values_list("pk", flat=True)


def votes_left(project: Project) -> int | None:
    """Return the votes that the budget still allows, or None if there is no budget. It takes no lock."""
    limit = BudgetOptions.of(project).limit
    if limit is None:
        return None
    spent = _spent.first(project.pk)
    return max(limit - (collected(project).count() if spent is None else spent), 0)


def lock_allowance(project: Project, now: datetime) -> Allowance | None:
    """Lock the budget, if there is one, and return what is left. Lock the annotator first, and comparisons after."""
    limit = BudgetOptions.of(project).limit
    if limit is None:
        return None
    left = limit - _locked_ledger(project).spent
    return Allowance(left, left - _open_leases.count(project.pk, now))


def charge(project: Project, assignment: Assignment) -> None:
    """Pay for the vote that is about to close `assignment`, or refuse it. The caller holds the annotator's lock."""
    limit = BudgetOptions.of(project).limit
    if limit is None:
        return
    ledger, now = _locked_ledger(project), timezone.now()
    if ledger.spent >= limit:
        raise Conflict("This study has collected all the votes that its budget allows.")
    late = assignment.state != Assignment.State.OPEN or assignment.expires <= now
    if late and ledger.spent + _open_leases.count(project.pk, now) >= limit:
        raise Conflict("Your time for this comparison ran out, and the rest of the budget has gone to others.")
    ledger.spent += 1
    ledger.save(update_fields=["spent"])


def reconcile(project: Project) -> None:
    """Recount the votes spent, since the running count misses any that were in flight as the budget was set."""
    ledger = Ledger.objects.filter(project=project)
    if BudgetOptions.of(project).limit is None:
        ledger.delete()
        return
    # Voters wait for the lock, so it is taken only if the count is off.
    if not ledger.filter(spent=count_of(collected(project))).exists():
        with transaction.atomic():
            _locked_ledger(project)
            ledger.update(spent=collected(project).count())


def _locked_ledger(project: Project) -> Ledger:
    if ledger := _ledger_for_update.first(project.pk):
        return ledger
    first = {"spent": lambda: collected(project).count()}
    return Ledger.objects.select_for_update(no_key=True).get_or_create(project=project, defaults=first)[0]
