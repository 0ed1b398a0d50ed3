"""Measures how well the active reward model predicts votes, beside the baseline that the longer response wins."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

import numpy as np
from django.utils import timezone

from annotations.changes import data_revision
from annotations.models import Judgment
from learning.reward.dataset import Vote, examples_of, load_dataset
from learning.reward.network.scoring import Examples, measure
from learning.reward.serving import RewardModel, reward_model, unscored
from learning.versions.models import ModelVersion
from tiebreak.errors import BadInput, Conflict
from tiebreak.jobs import queue
from tiebreak.jobs.models import Job, Status
from tiebreak.jobs.queue import JobContext, enqueue
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project

EVALUATE, MEASURE = "evaluate_reward", "measure_reward"
# Up to these sizes a page measures without a job. A text is new if it has no stored score, and so no cached vector.
INLINE_VOTES, INLINE_NEW_TEXTS = 5000, 250
MEASURE_INTERVAL = timedelta(minutes=1)


def evaluate(project: Project, votes: Iterable[Vote] | None, progress: Progress) -> dict[str, Any]:
    """Measure the active version on `votes`, or without them on the project's held-out prompts."""
    if votes is None:
        if not (figures := held_out_figures(project, progress))["comparisons"]:
            raise Conflict("No held-out prompt has votes yet. Give rows to evaluate on, or vote on more prompts.")
        return figures
    model = reward_model(project)
    if not len(examples := examples_of(votes)):
        raise BadInput("No row has a vote between two different texts.")
    return _measure_model(model, examples, progress)


def held_out_figures(project: Project, progress: Progress = silent) -> dict[str, Any]:
    """Measure the active version on today's held-out prompts, except any that it trained on."""
    model, examples = reward_model(project), load_dataset(project, progress).examples
    examples = examples.take(examples.for_testing() & ~np.isin(examples.prompt, model.seen_prompts)).trimmed()
    return _measure_model(model, examples, progress)


def latest_figures(project: Project, version: ModelVersion) -> tuple[dict[str, Any] | None, Job | None]:
    """Return the active version's held-out figures for a page, and the job that is to bring newer ones, if any.

    In a large project a job computes them. They are then None until it has run, and say when they were `measured`.
    """
    revision = data_revision(project)
    if version.revision == revision:
        return version.metrics, None
    too_large = Judgment.objects.filter(project=project)[INLINE_VOTES:].exists()
    if not too_large and not unscored(project, version)[INLINE_NEW_TEXTS:].exists():
        return held_out_figures(project), None
    jobs = project.jobs.filter(kind=MEASURE, arguments={"version": version.number}).order_by("pk")
    last, done = jobs.last(), jobs.filter(status=Status.SUCCEEDED, result__version=version.number).last()
    if done and done.result["revision"] == revision:
        return done.result, None
    # At most one job in each interval, since votes may keep coming and a failure may repeat.
    if last is None or (not last.active and last.created < timezone.now() - MEASURE_INTERVAL):
        last = enqueue(MEASURE, project, {"version": version.number})
    return (done.result | {"measured": done.finished} if done else None), last


def summary(figures: dict[str, Any], scope: str = "") -> str:
    """Put the figures of `network.scoring.measure` into sentences."""
    if figures["accuracy"] is None:
        return f"No {scope}comparison has a winner, so there is no accuracy to report."
    text = (
        "Accuracy {accuracy:.1%}, where the longer one wins {longer_wins:.1%}, on {decisive:,} {scope}comparisons with "
        "a winner. Log loss {log_loss:.3f}, where guessing gives 0.693. Prompts: {prompts:,}."
    )
    return text.format(scope=scope, **figures)


def _measure_model(model: RewardModel, examples: Examples, progress: Progress) -> dict[str, Any]:
    logits = examples.logits(model.score(examples.replies, progress))
    return {**measure(examples, logits), "version": model.version.number}


def run_evaluation(job: JobContext) -> dict[str, Any]:
    return evaluate(job.project, job.arguments.get("votes"), job.progress)


def run_measurement(job: JobContext) -> dict[str, Any]:
    revision = data_revision(job.project)
    return held_out_figures(job.project, job.progress) | {"revision": revision}


queue.register(EVALUATE, run_evaluation, label="Reward model evaluation", queue="training")
queue.register(MEASURE, run_measurement, label="Reward model's held-out accuracy", queue="training")
