"""Ranks a prompt's responses by their stored strengths."""

import math
from dataclasses import dataclass

from django.db.models import QuerySet

from annotations.changes import refit_if_stale
from annotations.models import Prompt, Response
from annotations.totals import has_many_votes
from learning.options import FULL_BATCH, RankingOptions
from learning.ranking.models import Strength, current_fit, latest_fit
from tiebreak.errors import BadInput
from tiebreak.projects.models import Project


@dataclass(frozen=True)
class RatedResponse:
    response: Response
    strength: float
    variance: float
    votes: int
    reward: float

    def beats(self, other: "RatedResponse") -> float:
        """Return the probability that this response is preferred: sigmoid(r_self - r_other)."""
        return (1 + math.tanh((self.strength - other.strength) / 2)) / 2


def refit_if_cheap(project: Project) -> None:
    """Refit a small project whose fit is stale, unless it refits on a schedule of its own."""
    on_schedule = RankingOptions.of(project).update_mode == FULL_BATCH
    if not (on_schedule or has_many_votes(project) or current_fit(project)):
        refit_if_stale(project)


def ranked_responses(prompt: Prompt) -> list[RatedResponse]:
    """Return the prompt's responses, best first, as of the last refit."""
    rated = _rated(prompt.project, Response.objects.filter(prompt=prompt))
    return sorted(rated, key=lambda one: (-one.strength, one.response.pk))


def two_responses(project: Project, a: int, b: int) -> tuple[RatedResponse, RatedResponse]:
    found = {one.response.pk: one for one in _rated(project, Response.objects.filter(project=project, pk__in=[a, b]))}
    for field, key in (("a", a), ("b", b)):
        if key not in found:
            raise BadInput(f"This project has no response {key}.", field=field)
    return found[a], found[b]


def _rated(project: Project, responses: QuerySet[Response]) -> list[RatedResponse]:
    """Look up each response's strength. One without votes stands at its model's score."""
    # Imported here, so that a process that only serves forms never loads scipy.
    from learning.stats.ranking.strengths import SPREAD

    fit, beta = latest_fit(project), RankingOptions.of(project).reward_beta
    scores = {model["name"]: model["score"] for model in fit.leaderboard["models"]} if fit else {}
    rated = []
    for response in responses.select_related("strength"):
        prior = Strength(value=scores.get(response.model, 0.0), variance=SPREAD**2, votes=0)
        row: Strength = getattr(response, "strength", prior)
        rated.append(RatedResponse(response, row.value, row.variance, row.votes, beta * row.value))
    return rated
