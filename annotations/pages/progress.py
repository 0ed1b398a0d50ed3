"""How far one annotator has come."""

from dataclasses import dataclass

from django.db.models import Count

from annotations.leasing import unseen_by
from annotations.models import Annotator, Assignment

# Every page shows the count, and counting a large queue to its end would cost more than the vote.
MAX_COUNTED = 2500


@dataclass(frozen=True)
class Progress:
    done: int
    left: int
    more: bool
    """There are more than `left`."""

    @property
    def total(self) -> int:
        return self.done + self.left


def progress_of(annotator: Annotator) -> Progress:
    states = dict(annotator.assignments.values_list("state").annotate(Count("pk")))
    left = unseen_by(annotator).values("pk")[: MAX_COUNTED + 1].count() + states.get(Assignment.State.OPEN, 0)
    return Progress(states.get(Assignment.State.VOTED, 0), min(left, MAX_COUNTED), more=left > MAX_COUNTED)
