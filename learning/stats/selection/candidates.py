"""The comparisons that could be asked for, and what the votes so far say about each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from learning.stats.bradley_terry import compact, count_pairs, sigmoid
from learning.stats.selection.models import ModelBelief
from learning.stats.votes import UNKNOWN, Floats, Ints, Votes, sum_by

Vectors = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Candidates:
    """Each array has one entry per comparison. Prompts, responses and models are numbered as in `Votes`."""

    prompt: Ints
    response_a: Ints
    response_b: Ints
    model_a: Ints  # UNKNOWN if unnamed
    model_b: Ints
    votes: Ints  # cast so far
    prior_lead: Floats | None = None  # A's log-odds by a reward model; NaN where it has none

    def __len__(self) -> int:
        return len(self.prompt)

    def take(self, rows: Ints | slice) -> Self:
        return replace(self, **{name: value[rows] for name, value in vars(self).items() if value is not None})


class Knowledge:
    """What the votes say. Each part is worked out when a strategy first asks for it."""

    def __init__(self, votes: Votes, weights: Floats | None, candidates: Candidates) -> None:
        weight = votes.trusted_counts(weights)
        self.votes, self.weight = votes.take(weight > 0), weight[weight > 0]
        votes = self.votes
        self.responses = _span(votes.response_a, votes.response_b, candidates.response_a, candidates.response_b)
        self.model_count = _span(votes.model_a, votes.model_b, candidates.model_a, candidates.model_b)
        # In these two, UNKNOWN indexes a spare last entry.
        self.prompt_votes = _tally(votes.prompt, votes.count, _span(votes.prompt, candidates.prompt))
        self.model_votes = sum(
            (_tally(side, votes.count, self.model_count) for side in (votes.model_a, votes.model_b)), np.zeros(1)
        )
        self.model_votes[UNKNOWN] = np.inf

    @cached_property
    def models(self) -> ModelBelief:
        return ModelBelief(self.votes, self.weight, self.model_count)

    @cached_property
    def asked_responses(self) -> NDArray[np.bool_]:
        asked = np.zeros(self.responses, np.bool_)
        asked[self.votes.response_a] = asked[self.votes.response_b] = True
        return asked

    @cached_property
    def strengths(self) -> "ResponseBelief":
        return ResponseBelief(self)

    def split(self, candidates: Candidates) -> Floats:
        """4ab/(a + b)², for the weights a and b on either side, less where few have voted. 0 without votes."""
        keys, for_lower, for_higher = self._sides
        result, voted = np.zeros(len(candidates)), np.flatnonzero(candidates.votes)
        key = self._key(candidates.response_a[voted], candidates.response_b[voted])
        at = np.searchsorted(keys, key)
        a, b = for_lower[at], for_higher[at]
        result[voted] = (keys[at] == key) * 4 * a * b / (np.square(a + b) + 1)
        return result

    @cached_property
    def _sides(self) -> tuple[Ints, Floats, Floats]:
        a, b = self.votes.response_a, self.votes.response_b
        keys, slot = np.unique(self._key(a, b), return_inverse=True)
        side = np.sign(self.votes.preference) * np.sign(b - a)
        lower, higher = (sum_by(slot, self.weight * (side == one), len(keys) + 1) for one in (1, -1))
        return np.append(keys, self.responses**2), lower, higher

    def _key(self, a: Ints, b: Ints) -> Ints:
        return np.asarray(np.minimum(a, b) * self.responses + np.maximum(a, b))


class ResponseBelief:
    """Strengths are fitted only for responses with votes. The others lie around their model's score."""

    def __init__(self, known: Knowledge) -> None:
        # Imported here because scipy is slow to load and most strategies can do without it.
        from learning.stats.strengths import SPREAD, fit_strengths

        votes, self.score, self.prior_variance = known.votes, known.models.score, SPREAD**2
        voted, sides = compact(np.concatenate([votes.response_a, votes.response_b]), known.responses)
        # Two spare entries stand for an A and a B without votes.
        self.spare, prior = len(voted), np.zeros(len(voted) + 2)
        prior[sides] = self.score[np.concatenate([votes.model_a, votes.model_b])]
        a, b = np.split(sides, 2)
        self.fit = fit_strengths(count_pairs(a, b, votes.soft_labels(), known.weight, len(prior)), prior)
        self.excess = self.fit.strength - prior
        self.place = np.full(known.responses, self.spare)
        self.place[voted] = np.arange(len(voted))

    def predict(self, candidates: Candidates) -> tuple[Floats, Floats]:
        """For each: 4p(1 - p) for the chance p that A wins, and the expected drop in the two strengths' variances."""
        a, b = self.place[candidates.response_a], self.place[candidates.response_b]
        b += b == self.spare
        variance = np.maximum(self.fit.lead_variance(a, b), 0)
        expected = self.score[candidates.model_a] - self.score[candidates.model_b]
        if candidates.prior_lead is not None:
            # The reward model's say fades as votes remove the variance.
            say = variance / (2 * self.prior_variance)
            expected = expected + say * np.where(
                np.isfinite(candidates.prior_lead), candidates.prior_lead - expected, 0
            )
        # MacKay's approximation of the sigmoid's mean over a normal lead.
        win = sigmoid((expected + self.excess[a] - self.excess[b]) / np.sqrt(1 + np.pi * variance / 8))
        curve = win * (1 - win)
        # Σx has the entries var_a - cov and cov - var_b. Their difference is `variance`, and their sum is `gap`.
        gap = self.fit.variance[a] - self.fit.variance[b]
        return 4 * curve, curve * (variance**2 + gap**2) / 2 / (1 + curve * variance)


def _span(*numbers: Ints) -> int:
    return max(int(one.max(initial=UNKNOWN)) for one in numbers) + 1


def _tally(number: Ints, count: Ints, size: int) -> Floats:
    return sum_by(number[number != UNKNOWN], count[number != UNKNOWN], size + 1)
