"""Picks a model for a task from the stored posteriors, and logs the choice."""

import secrets
from collections.abc import Sequence

from learning.feedback.categories import sorter_of
from learning.feedback.decisions import Origin
from learning.feedback.models import Choice, Event, Policy, Posterior
from learning.feedback.retention import retained
from tiebreak.errors import BadInput, Conflict
from tiebreak.files import values
from tiebreak.projects.models import Project
from tiebreak.text import storable

PREFIX = "c_"
MAX_MODELS = 100
MAX_TASK_CHARACTERS = 100_000


def choose(
    project: Project,
    task: str = "",
    *,
    category: str = "",
    models: Sequence[str] = (),
    method: str = Choice.Method.THOMPSON,
    seed: int | None = None,
) -> Choice:
    """A choice has one category, so that its thumb lands in the very posterior that was sampled."""
    import numpy as np

    from learning.stats.feedback import policy, posteriors

    if len(task) > MAX_TASK_CHARACTERS:
        raise BadInput(f"A task may be up to {MAX_TASK_CHARACTERS:,} characters.", field="task")
    category = _name(category, "category") or sorter_of(project).best(task)
    shifts = _shifts(project, category) if method == Choice.Method.POLICY else {}
    stored = Posterior.objects.filter(project=project)
    given = {_name(model, "a model") for model in models} - {""}
    names = sorted(given or {*stored.values_list("model", flat=True).distinct(), *shifts})
    if not names:
        # The first thumbs may be seconds ahead of the job that stores their posteriors.
        thumbs = Event.objects.filter(project=project).exclude(model="").exclude(signal=0).order_by()
        names = sorted(thumbs.values_list("model", flat=True).distinct())
    if not 0 < len(names) <= MAX_MODELS:
        raise BadInput(f"There are {len(names)} models to choose from. Name 1 to {MAX_MODELS}.", field="models")
    known = {one.model: (one.alpha, one.beta) for one in stored.filter(category=category, model__in=names)}
    alpha, beta = np.array([known.get(name, (posteriors.PRIOR, posteriors.PRIOR)) for name in names]).T
    chance = np.random.default_rng(seed)
    # Where the policy has no pairs it is only its reference, which neither explores nor exploits well.
    if shifts:
        chances = policy.shifted(policy.reference(alpha, beta), np.array([shifts.get(name, 0.0) for name in names]))
        picked = int(chance.choice(len(names), p=chances))
    else:
        chances, picked = posteriors.chance_of_best(alpha, beta), posteriors.thompson(alpha, beta, chance)
    return Choice.objects.create(
        project=project,
        decision_id=PREFIX + secrets.token_hex(12),
        category=category,
        model=names[picked],
        method=Choice.Method.POLICY if shifts else Choice.Method.THOMPSON,
        probability=float(chances[picked]),
        probabilities=dict(zip(names, chances.tolist(), strict=True)),
        **retained(project, task=storable(task)),
    )


def origin_of(project: Project, decision_id: str) -> Origin | None:
    choice = Choice.objects.filter(project=project, decision_id=decision_id).first()
    return Origin(choice.model, choice.category, choice.task, not choice.retained_since) if choice else None


def _name(text: str, what: str) -> str:
    return values.label({what: storable(text)}, what)


def _shifts(project: Project, category: str) -> dict[str, float]:
    shifts = Policy.objects.filter(project=project).values_list("shifts", flat=True).first()
    if shifts is None:
        raise Conflict("The project has no DPO policy yet. Train one with `feedback --dpo-train`.", field="method")
    return dict(shifts.get(category, {}))
