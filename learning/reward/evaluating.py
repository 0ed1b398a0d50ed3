"""How well the active version predicts votes, beside "the longer one wins"."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

import numpy as np
from django.utils import timezone

from annotations.changes import data_revision
from annotations.models import Judgment
from learning.reward.dataset import load_dataset
from learning.reward.jobs import MEASURE
from learning.reward.network.examples import Examples, measure
from learning.reward.prior import unscored
from learning.reward.rows import Vote, examples_of
from learning.reward.serving import RewardModel, reward_model
from learning.versions.models import ModelVersion
from tiebreak.errors import BadInput, Conflict
from tiebreak.jobs.models import Job, Status
from tiebreak.jobs.queue import enqueue
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project

# Up to these sizes a page measures for itself. A text is new if it has no stored score, and so no cached vector.
INLINE_VOTES, INLINE_NEW_TEXTS = 5000, 250
REST = timedelta(minutes=1)


def evaluate(project: Project, votes: Iterable[Vote] | None, progress: Progress) -> dict[str, Any]:
    """On `votes`, or without them on the project's held-out prompts."""
    if votes is None:
        if not (figures := held_out_figures(project, progress))["comparisons"]:
            raise Conflict("No held-out prompt has votes yet. Give rows to evaluate on, or vote on more prompts.")
        return figures
    model = reward_model(project)
    if not len(examples := examples_of(votes)):
        raise BadInput("No row has a vote between two different texts.")
    return _measured(model, examples, progress)


def held_out_figures(project: Project, progress: Progress = silent) -> dict[str, Any]:
    """Measure the active version on today's held-out prompts, less any that it trained on."""
    model, examples = reward_model(project), load_dataset(project, progress).examples
    examples = examples.take(examples.held_out() & ~np.isin(examples.prompt, model.seen)).trimmed()
    return _measured(model, examples, progress)


def latest_figures(project: Project, version: ModelVersion) -> tuple[dict[str, Any] | None, Job | None]:
    """Return the active version's held-out figures for a page, and the job that is to bring newer ones, if any.

    A large project's come from a job, and have the time at which they were `measured`. They are None until its first.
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
    # Votes may never stop coming, and a failure may repeat.
    if last is None or (not last.active and last.created < timezone.now() - REST):
        last = enqueue(MEASURE, project, {"version": version.number})
    return (done.result | {"measured": done.finished} if done else None), last


def _measured(model: RewardModel, examples: Examples, progress: Progress) -> dict[str, Any]:
    leads = examples.leads(model.score(examples.replies, progress))
    return {**measure(examples, leads), "version": model.version.number}
