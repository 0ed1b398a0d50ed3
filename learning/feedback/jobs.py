"""The mathematics is imported inside the jobs, so that other processes start without it."""

from datetime import timedelta
from typing import Any

from django.db.models import Exists, OuterRef
from django.utils import timezone

from learning.feedback.models import Event, Policy, Posterior, Summary
from tiebreak.jobs import registry
from tiebreak.jobs.context import JobContext
from tiebreak.jobs.models import ACTIVE, Job
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.models import Project

UPDATE, TRAIN = "update_feedback", "train_feedback"
DEFAULT_BETA, MIN_BETA, MAX_BETA = 0.1, 0.001, 100
# Events that come within this many seconds share one update.
GATHERING_SECONDS = 5
POLICY_LIFE = timedelta(days=1)


def request_update(project: Project, delay: float = GATHERING_SECONDS) -> Job:
    return enqueue(UPDATE, project, delay=delay)


def request_rebuild(project: Project) -> None:
    """Have all that was learned from the events made anew, after some have been removed or changed."""
    request_update(project, delay=0)
    for policy in Policy.objects.filter(project=project).only("beta"):
        enqueue(TRAIN, project, {"beta": policy.beta})


def update_is_due(project: Project) -> bool:
    return project.jobs.filter(kind=UPDATE, status__in=ACTIVE).exists()


def run_update(job: JobContext) -> dict[str, Any]:
    if not Event.objects.filter(project=job.project).exists():
        # Its events may all have been retracted or erased.
        with job.commit():
            for derived in (Summary, Posterior, Policy):
                derived.objects.filter(project=job.project).delete()
            job.project.feedback_rules.update(is_current=False)
        return {"total_entries": 0}
    from learning.feedback.updating import update

    report = update(job.project, job.progress, commit=job.commit)
    # Only where someone has asked for a policy, since training one loads torch.
    for policy in Policy.objects.filter(project=job.project, trained__lt=timezone.now() - POLICY_LIFE).only("beta"):
        enqueue(TRAIN, job.project, {"beta": policy.beta})
    return {name: report[name] for name in ("total_entries", "weak")}


def run_training(job: JobContext) -> dict[str, Any]:
    from learning.feedback.updating import train

    return train(job.project, job.progress, commit=job.commit, **job.arguments)


HAS_EVENTS = Exists(Event.objects.filter(project=OuterRef("pk")))
registry.register(UPDATE, run_update, label="Feedback update", every=timedelta(hours=1), where=HAS_EVENTS)
registry.register(TRAIN, run_training, label="Feedback training", queue="training")
