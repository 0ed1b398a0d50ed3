"""The jobs that store the report, posteriors, rules and DPO policy. Each starts afresh, so a repeat changes nothing."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from learning.feedback.models import DEFAULT_BETA, MAX_BETA, MIN_BETA, Event, Policy, Posterior, Summary
from learning.feedback.policy import fit_policy
from learning.feedback.reliability import EventLog, build_history, build_report, current_beta, load_log
from learning.feedback.rules import extract_rules, store_rules
from tiebreak import values
from tiebreak.db import bulk
from tiebreak.db.locks import exclusive
from tiebreak.jobs import queue
from tiebreak.jobs.models import ACTIVE, Job
from tiebreak.jobs.queue import JobContext, enqueue
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project

UPDATE, TRAIN = "update_feedback", "train_feedback"
# Events that come within this many seconds share one update.
UPDATE_DELAY = 5
# An update retrains a policy that is older than this.
MAX_POLICY_AGE = timedelta(days=1)

Commit = Callable[[], AbstractContextManager[Any]]


def request_update(project: Project, delay: float = UPDATE_DELAY) -> Job:
    return enqueue(UPDATE, project, delay=delay)


def request_rebuild(project: Project) -> None:
    """Queue the jobs that rebuild all that was learned, after events were removed or changed."""
    request_update(project, delay=0)
    for policy in Policy.objects.filter(project=project).only("beta"):
        enqueue(TRAIN, project, {"beta": policy.beta})


def update_is_due(project: Project) -> bool:
    return project.jobs.filter(kind=UPDATE, status__in=ACTIVE).exists()


def update(project: Project, progress: Progress = silent, *, commit: Commit = transaction.atomic) -> dict[str, Any]:
    """Store the report, posteriors and rules, and return the report. It reads no text that is already sorted."""
    return _refresh(project, progress, commit, current_beta(project), sort_again=False)[1]


def train(
    project: Project,
    progress: Progress = silent,
    *,
    commit: Commit = transaction.atomic,
    beta: float = DEFAULT_BETA,
    sort_again: bool = False,
) -> dict[str, Any]:
    """Do what `update` does, and then fit and store the DPO policy."""
    values.number({"The DPO beta": beta}, "The DPO beta", MIN_BETA, MAX_BETA)
    log, report = _refresh(project, progress, commit, beta, sort_again=sort_again)
    shifts, policy = fit_policy(project, log, beta, progress)
    with commit():
        fields = {"beta": beta, "shifts": shifts, "report": policy, "trained": log.now}
        Policy.objects.update_or_create(project=project, defaults=fields)
    return {**report, "policy": policy}


def _refresh(
    project: Project, progress: Progress, commit: Commit, beta: float, *, sort_again: bool
) -> tuple[EventLog, dict[str, Any]]:
    with exclusive(f"feedback {project.pk}", lambda: progress(0, None, "Waiting for another feedback update")):
        log = load_log(project, progress, sort_again=sort_again)
        report, history = build_report(log, beta), build_history(log)
        rules = extract_rules(project, log)
        posteriors = [
            (category, model, one["alpha"], one["beta"])
            for category, whole in report["categories"].items()
            for model, one in whole["models"].items()
        ]
        with commit():
            fields = {"report": report, "history": history, "updated": log.now}
            Summary.objects.update_or_create(project=project, defaults=fields)
            Posterior.objects.filter(project=project).delete()
            bulk.insert(Posterior, ("category", "model", "alpha", "beta"), posteriors, project=project)
            store_rules(project, rules)
    return log, report


def run_update(job: JobContext) -> dict[str, Any]:
    if not Event.objects.filter(project=job.project).exists():
        # Its events may all have been retracted or erased.
        with job.commit():
            for derived in (Summary, Posterior, Policy):
                derived.objects.filter(project=job.project).delete()
            job.project.feedback_rules.update(is_current=False)
        return {"total_entries": 0}
    report = update(job.project, job.progress, commit=job.commit)
    # Only where someone has asked for a policy.
    for policy in Policy.objects.filter(project=job.project, trained__lt=timezone.now() - MAX_POLICY_AGE).only("beta"):
        enqueue(TRAIN, job.project, {"beta": policy.beta})
    return {name: report[name] for name in ("total_entries", "weak")}


def run_training(job: JobContext) -> dict[str, Any]:
    return train(job.project, job.progress, commit=job.commit, **job.arguments)


HAS_EVENTS = Exists(Event.objects.filter(project=OuterRef("pk")))
queue.register(UPDATE, run_update, label="Feedback update", every=timedelta(hours=1), where=HAS_EVENTS)
queue.register(TRAIN, run_training, label="Feedback training", queue="training")
