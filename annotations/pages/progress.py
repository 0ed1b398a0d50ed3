"""How far one annotator has come. The counter must not tell gold and repeats from other tasks."""

from dataclasses import dataclass

from django.db.models import Func, IntegerField, Subquery

from annotations.budget import votes_left
from annotations.crowds.models import Worker
from annotations.crowds.working import work_done
from annotations.leasing import unseen_by
from annotations.models import Annotator, Assignment, Purpose

# Every page shows the count, and counting a large queue to its end would cost more than the vote.
MAX_COUNTED = 2500
# A check takes nothing off the queue, yet lowers `left` like any task. That is made up for once in this many answers.
STRETCH = 10


@dataclass(frozen=True)
class Progress:
    done: int
    left: int
    more: bool = False
    """There are more than `left`."""
    budget_spent: bool = False

    @property
    def total(self) -> int:
        return self.done + self.left


def progress_of(annotator: Annotator, worker: Worker | None = None) -> Progress:
    progress, affordable = _without_budget(annotator, worker), votes_left(annotator.project)
    if affordable is None or affordable > progress.left:
        return progress
    return Progress(progress.done, affordable, budget_spent=not affordable)


def _without_budget(annotator: Annotator, worker: Worker | None) -> Progress:
    if worker:
        done = work_done(annotator).count()
        return Progress(done, 0 if worker.finished else max(worker.link.quota - done, 0))
    total = work_done(annotator).values(total=Func("pk", function="COUNT", output_field=IntegerField()))
    tasks = annotator.assignments.filter(state__in=(Assignment.State.OPEN, Assignment.State.VOTED))
    latest = tasks.exclude(purpose=Purpose.QUALIFICATION).annotate(done=Subquery(total)).order_by("-pk")
    recent = list(latest.values_list("state", "purpose", "done")[:STRETCH])
    done = recent[0][2] if recent else 0
    held = [purpose for state, purpose, _ in recent if state == Assignment.State.OPEN]
    answered = [purpose for state, purpose, _ in recent if state == Assignment.State.VOTED]
    checks = sum(purpose != Purpose.VOTE for purpose in answered[: done % STRETCH])
    queued = unseen_by(annotator).values("pk")[: MAX_COUNTED + 1].count() + held.count(Purpose.VOTE)
    if queued > MAX_COUNTED:
        return Progress(done, MAX_COUNTED, more=True)
    return Progress(done, max(queued - checks, 1 if queued or held else 0))
