"""Logged decisions on which model gets a task: choosing one, finding it for a thumb, and expiring its prompt.

The router logs decisions of its own, which thumbs find through `register` and which expire by the same setting.
"""

import secrets
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from learning.feedback.keywords import sorter_of
from learning.feedback.models import Choice, Event, Policy, Posterior
from learning.feedback.options import FeedbackOptions
from learning.stats.feedback import PRIOR, probability_of_best, reference_policy, shifted_policy, thompson
from tiebreak import values
from tiebreak.db import bulk
from tiebreak.errors import BadInput, Conflict
from tiebreak.jobs import queue
from tiebreak.jobs.queue import JobContext
from tiebreak.progress import Progress
from tiebreak.projects.models import Project
from tiebreak.text import storable

PREFIX = "c_"
MAX_MODELS = 100
MAX_TASK_CHARACTERS = 100_000
# How often expired prompts are removed.
EVERY = timedelta(hours=1)


class Origin(NamedTuple):
    """What an event takes from its decision, unless it gives that itself. Any of the texts may be empty."""

    model: str
    category: str
    task: str
    # Whether the task is empty because its retention period is over.
    expired: bool = False


Resolver = Callable[[Project, str], Origin | None]
_resolvers: dict[str, Resolver] = {}


def register(prefix: str, function: Resolver) -> None:
    """Let thumbs cite decision ids that start with `prefix`. `function` gets the project and the whole id."""
    if _resolvers.setdefault(prefix, function) != function:
        raise ValueError(f"The decision prefix {prefix!r} is already registered.")


def resolve(project: Project, decision_id: str) -> Origin | None:
    resolver = next((found for prefix, found in _resolvers.items() if decision_id.startswith(prefix)), None)
    return resolver(project, decision_id) if resolver else None


def choose(
    project: Project,
    task: str = "",
    *,
    category: str = "",
    models: Sequence[str] = (),
    method: str = Choice.Method.THOMPSON,
    seed: int | None = None,
) -> Choice:
    """Pick a model for a task, by Thompson sampling or the DPO policy, and log the choice.

    A choice has one category, so that its thumb updates the same posterior that was sampled.
    """
    if len(task) > MAX_TASK_CHARACTERS:
        raise BadInput(f"A task may be up to {MAX_TASK_CHARACTERS:,} characters.", field="task")
    category = _label(category, "category") or sorter_of(project).best(task)
    shifts = _policy_shifts(project, category) if method == Choice.Method.POLICY else {}
    stored = Posterior.objects.filter(project=project)
    given = {_label(model, "a model") for model in models} - {""}
    names = sorted(given or {*stored.values_list("model", flat=True).distinct(), *shifts})
    if not names:
        # The job that stores posteriors may not yet have seen the first thumbs.
        thumbs = Event.objects.filter(project=project).exclude(model="").exclude(signal=0).order_by()
        names = sorted(thumbs.values_list("model", flat=True).distinct())
    if not 0 < len(names) <= MAX_MODELS:
        raise BadInput(f"There are {len(names)} models to choose from. Name 1 to {MAX_MODELS}.", field="models")
    known = {one.model: (one.alpha, one.beta) for one in stored.filter(category=category, model__in=names)}
    alpha, beta = np.array([known.get(name, (PRIOR, PRIOR)) for name in names]).T
    rng = np.random.default_rng(seed)
    # Without pairs in this category the policy is only its reference, so Thompson sampling does better.
    if shifts:
        shares = shifted_policy(reference_policy(alpha, beta), np.array([shifts.get(name, 0.0) for name in names]))
        picked = int(rng.choice(len(names), p=shares))
    else:
        shares, picked = probability_of_best(alpha, beta), thompson(alpha, beta, rng)
    return Choice.objects.create(
        project=project,
        decision_id=PREFIX + secrets.token_hex(12),
        category=category,
        model=names[picked],
        method=Choice.Method.POLICY if shifts else Choice.Method.THOMPSON,
        probability=float(shares[picked]),
        probabilities=dict(zip(names, shares.tolist(), strict=True)),
        **retained(project, task=storable(task)),
    )


def _label(text: str, what: str) -> str:
    return values.label({what: storable(text)}, what)


def _policy_shifts(project: Project, category: str) -> dict[str, float]:
    shifts = Policy.objects.filter(project=project).values_list("shifts", flat=True).first()
    if shifts is None:
        raise Conflict("The project has no DPO policy yet. Train one with `feedback --dpo-train`.", field="method")
    return dict(shifts.get(category, {}))


def _origin_of_choice(project: Project, decision_id: str) -> Origin | None:
    choice = Choice.objects.filter(project=project, decision_id=decision_id).first()
    return Origin(choice.model, choice.category, choice.task, not choice.retained_since) if choice else None


def retained(project: Project, **prompt: Any) -> dict[str, Any]:
    """Return the fields that a new decision stores of its prompt: none if `decision_prompt_days` is 0."""
    return prompt if FeedbackOptions.of(project).decision_prompt_days else {"retained_since": None}


def cutoff(project: Project) -> datetime:
    """Return the time up to which prompts have expired. A new period holds for stored decisions too."""
    return timezone.now() - timedelta(days=FeedbackOptions.of(project).decision_prompt_days)


def blank_expired(project: Project, decisions: QuerySet[Any], progress: Progress, **blanks: Any) -> int:
    """Set the fields `blanks` in those of the project's `decisions` whose period is over, and count them."""
    count = 0
    for expired in bulk.slices(decisions.filter(project=project, retained_since__lte=cutoff(project))):
        with bulk.short_write():
            count += expired.update(retained_since=None, **blanks)
        progress(count, None, "Removing expired prompts")
    return count


def expire_choices(job: JobContext) -> dict[str, Any]:
    """Blank the tasks of expired choices. A thumb keeps its own copy."""
    return {"choices": blank_expired(job.project, Choice.objects.all(), job.progress, task="")}


register(PREFIX, _origin_of_choice)
HAS_PROMPTS = Exists(Choice.objects.filter(project=OuterRef("pk"), retained_since__isnull=False))
queue.register("expire_choices", expire_choices, label="Expiry of choices' prompts", every=EVERY, where=HAS_PROMPTS)
