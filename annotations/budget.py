"""The most votes that a project may collect. Checks count; imported votes, revisions and rulings do not.

An open lease reserves a vote of the budget until it expires, so that nobody is shown work that cannot be paid for.
"""

from dataclasses import dataclass
from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from annotations.models import Assignment, Spending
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
def _spent(project: int) -> QuerySet[Spending, int]:
    return Spending.objects.filter(project=project).values_list("spent", flat=True)


@prepared
def _spending_for_update(project: int) -> QuerySet[Spending]:
    return Spending.objects.filter(project=project).select_for_update(no_key=True)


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
    left = limit - _locked_spending(project).spent
    return Allowance(left, left - _open_leases.count(project.pk, now))


def charge(project: Project, assignment: Assignment) -> None:
    """Pay for the vote that is about to close `assignment`, or refuse it. The caller holds the annotator's lock."""
    limit = BudgetOptions.of(project).limit
    if limit is None:
        return
    spending, now = _locked_spending(project), timezone.now()
    if spending.spent >= limit:
        raise Conflict("This study has collected all the votes that its budget allows.")
    late = assignment.state != Assignment.State.OPEN or assignment.expires <= now
    if late and spending.spent + _open_leases.count(project.pk, now) >= limit:
        raise Conflict("Your time for this comparison ran out, and the rest of the budget has gone to others.")
    spending.spent += 1
    spending.save(update_fields=["spent"])


def reconcile(project: Project) -> None:
    """Recount the votes spent, since the running count misses any that were in flight as the budget was set."""
    spending = Spending.objects.filter(project=project)
    if BudgetOptions.of(project).limit is None:
        spending.delete()
        return
    # Voters wait for the lock, so it is taken only if the count is off.
    if not spending.filter(spent=count_of(collected(project))).exists():
        with transaction.atomic():
            _locked_spending(project)
            spending.update(spent=collected(project).count())


def _locked_spending(project: Project) -> Spending:
    if spending := _spending_for_update.first(project.pk):
        return spending
    first = {"spent": lambda: collected(project).count()}
    return Spending.objects.select_for_update(no_key=True).get_or_create(project=project, defaults=first)[0]
