"""How well the active version predicts votes, beside "the longer one wins"."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from learning.reward.dataset import load_dataset
from learning.reward.network.examples import measure
from learning.reward.rows import Vote, examples_of
from learning.reward.serving import reward_model
from tiebreak.errors import BadInput, Conflict
from tiebreak.progress import Progress
from tiebreak.projects.models import Project


def evaluate(project: Project, votes: Iterable[Vote] | None, progress: Progress) -> dict[str, Any]:
    """On `votes`, or without them on the project's held-out prompts."""
    model = reward_model(project)
    if votes is None:
        examples = load_dataset(project, progress).examples
        examples = examples.take(examples.held_out() & ~np.isin(examples.prompt, model.seen)).trimmed()
        if not len(examples):
            raise Conflict("No held-out prompt has votes yet. Give rows to evaluate on, or vote on more prompts.")
    elif not len(examples := examples_of(votes)):
        raise BadInput("No row has a vote between two different texts.")
    leads = examples.leads(model.score(examples.replies, progress))
    return {**measure(examples, leads), "version": model.version.number}
