"""How far one annotator has come. The counter must not tell gold and repeats from other tasks."""

from dataclasses import dataclass

from django.db.models import QuerySet

from annotations.budget import votes_left
from annotations.crowds.models import Worker
from annotations.crowds.working import towards_quota
from annotations.models import Annotator, Assignment, Comparison
from annotations.queue import unseen_by
from annotations.votes import Purpose
from tiebreak.prepared import prepared

# Every page shows the count, and counting a large queue to its end would cost more than the vote.
MAX_COUNTED = 500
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


@prepared
def _answered(annotator: int) -> QuerySet[Assignment, int]:
    voted = Assignment.objects.filter(annotator=annotator, state=Assignment.State.VOTED)
    return voted.exclude(purpose=Purpose.QUALIFICATION).values_list("pk", flat=True)


@prepared
def _recent(annotator: int) -> QuerySet[Assignment, tuple[str, str]]:
    tasks = Assignment.objects.filter(annotator=annotator, state__in=(Assignment.State.OPEN, Assignment.State.VOTED))
    return tasks.exclude(purpose=Purpose.QUALIFICATION).order_by("-pk").values_list("state", "purpose")[:STRETCH]


@prepared
def _queued(project: int, annotator: int) -> QuerySet[Comparison, int]:
    return unseen_by(project, annotator)[: MAX_COUNTED + 1]


def _without_budget(annotator: Annotator, worker: Worker | None) -> Progress:
    if worker:
        done = towards_quota.count(worker.pk)
        return Progress(done, 0 if worker.finished else max(worker.link.quota - done, 0))
    done, recent = _answered.count(annotator.pk), _recent.all(annotator.pk)
    held = [purpose for state, purpose in recent if state == Assignment.State.OPEN]
    answered = [purpose for state, purpose in recent if state == Assignment.State.VOTED]
    checks = sum(purpose != Purpose.VOTE for purpose in answered[: done % STRETCH])
    queued = _queued.count(annotator.project_id, annotator.pk) + held.count(Purpose.VOTE)
    if queued > MAX_COUNTED:
        return Progress(done, MAX_COUNTED, more=True)
    return Progress(done, max(queued - checks, 1 if queued or held else 0))
