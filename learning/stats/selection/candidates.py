"""The comparisons that could be asked: how they are drawn from pools, and what a vote on each would teach."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from learning.stats.bradley_terry import PRIOR_PRECISION, compact, count_pairs, fit_scores, hessian_weights, sigmoid
from learning.stats.votes import UNKNOWN, Floats, Ints, Votes, sum_by
from learning.stats.witnesses import discounted, pair_shares, task_shares

Vectors = NDArray[np.float32]
# Pools are drawn from in runs of this many, which keeps the work in the cache.
POOLS_AT_ONCE = 4096
# With more models than this no covariance is kept, and selection goes by the responses alone.
MODEL_LIMIT = 500


@dataclass(frozen=True, eq=False)
class Candidates:
    """Each array has one entry per comparison. Prompts, responses and models are numbered as in `Votes`."""

    prompt: Ints
    response_a: Ints
    response_b: Ints
    model_a: Ints  # UNKNOWN if unnamed
    model_b: Ints
    votes: Ints  # cast so far
    prior_log_odds: Floats | None = None  # A's log-odds by a reward model; NaN where it has none

    def __len__(self) -> int:
        return len(self.prompt)

    def take(self, rows: Ints | slice) -> Self:
        return replace(self, **{name: value[rows] for name, value in vars(self).items() if value is not None})


def draw_pairs(
    prompt: Ints, wanted: Ints | int, seed: int, existing: tuple[Ints, Ints] | None = None
) -> tuple[Ints, Ints]:
    """Return the positions a < b of new pairs of responses within pools. `prompt` is (responses,): each one's pool.

    `wanted` is how many to add to each pool: one number, or an array indexed by prompt. A pool gives fewer only if
    it runs out. `existing` holds the positions of pairs to skip, in either order.

    Each pool is shuffled into a ring. Neighbours are paired first, then those two apart, and so on, so every pair is
    as likely as any other, every response is used about equally often, and a pool's pairs are never listed.
    """
    random, total = np.random.default_rng(seed), len(prompt)
    order = np.argsort(prompt, kind="stable")
    pools, start, size = np.unique(prompt[order], return_index=True, return_counts=True)
    want = np.maximum(wanted[pools] if isinstance(wanted, np.ndarray) else np.full(len(pools), wanted), 0)
    old_a, old_b = existing or (order[:0], order[:0])
    taken = np.unique(np.minimum(old_a, old_b) * total + np.maximum(old_a, old_b))
    skipped = np.bincount(np.searchsorted(pools, prompt[taken // max(total, 1)]), minlength=len(pools))
    tried = np.minimum(want + skipped, size * (size - 1) // 2) * (want > 0)
    taken, found = np.append(taken, total**2), [(order[:0], order[:0])]
    for first in range(0, len(pools), POOLS_AT_ONCE):
        run = slice(first, first + POOLS_AT_ONCE)
        member = np.repeat(np.arange(len(size[run])), size[run])
        ring = order[start[first] + np.argsort(member + random.random(len(member)) / 2)]
        pool = np.repeat(np.arange(len(size[run])), tried[run])
        opening = (np.cumsum(tried[run]) - tried[run])[pool]
        offset = start[run][pool] - start[first]
        one, other = (ring[offset + seat] for seat in _seats(np.arange(len(pool)) - opening, size[run][pool]))
        a, b = np.minimum(one, other), np.maximum(one, other)
        new = taken[np.searchsorted(taken, a * total + b)] != a * total + b
        before = np.cumsum(new) - new
        keep = new & (before - before[opening] < want[run][pool])
        found.append((a[keep], b[keep]))
    return np.concatenate([a for a, _ in found]), np.concatenate([b for _, b in found])


def _seats(number: Ints, size: Ints) -> tuple[Ints, Ints]:
    """Return the two seats in a ring of its pair with that number, which is below size·(size - 1)/2."""
    lap, step = np.divmod(number, size)
    # The first lap takes every other seat first, so that a few pairs reach as many responses as they can.
    seat = np.where((lap == 0) & (size > 2), np.where(2 * step < size, 2 * step, (2 * step - size) | 1), step)
    return seat, (seat + lap + 1) % size


class ModelPosterior:
    """The models' scores and covariance. A spare last score of 0 stands for the unnamed models, at UNKNOWN."""

    def __init__(self, votes: Votes, weight: Floats, size: int) -> None:
        named = (votes.model_a != UNKNOWN) & (votes.model_b != UNKNOWN)
        a, b, label = votes.model_a[named], votes.model_b[named], votes.soft_labels()[named]
        self.size, self.pairs = size, count_pairs(a, b, label, weight[named], size)
        self.score = np.append(fit_scores(self.pairs), 0)
        self.usable = 2 <= size <= MODEL_LIMIT

    @cached_property
    def covariance(self) -> Floats:
        """Return the covariance of the centred scores."""
        hessian = self.pairs.gram(hessian_weights(self.score[:-1], self.pairs)) + PRIOR_PRECISION * np.eye(self.size)
        return np.asarray(np.linalg.inv(hessian) - 1 / (PRIOR_PRECISION * self.size))

    def order_loss(self) -> Floats:
        """Return the Laplacian of how fast each pair's chance of a wrong order grows with the variance v of its gap d.

        That chance is about sqrt(v) times the gap's density at 0, so its slope goes as exp(-d²/2v)/v.
        """
        variance = _between(self.covariance) + np.eye(self.size)
        slope = np.exp(-np.square(self._gaps()) / (2 * variance)) / variance + 1e-12
        np.fill_diagonal(slope, 0)
        return np.asarray(np.diag(slope.sum(axis=1)) - slope)

    def expected_weights(self) -> Floats:
        win = sigmoid(self._gaps() / np.sqrt(1 + np.pi * _between(self.covariance) / 8))
        return win * (1 - win)

    def _gaps(self) -> Floats:
        return np.asarray(np.subtract.outer(self.score[:-1], self.score[:-1]))


class ModelGain:
    """The fall in trace(LΣ) for a vote on any two models, where Σ is the covariance of their scores.

    A vote on x = e_a - e_b has the Hessian weight w = p(1 - p), and turns Σ into Σ - w·Σxxᵀ Σ/(1 + w·xᵀΣx). The loss
    therefore falls by w·xᵀΣLΣx/(1 + w·xᵀΣx). L = I sums the variances; `order_loss` counts pairs in the wrong order.
    """

    def __init__(self, posterior: ModelPosterior, loss: Floats) -> None:
        self.loss, self.covariance = loss, posterior.covariance.copy()
        self.hessian_weight = posterior.expected_weights()
        self.variance, self.fall = _between(self.covariance), _between(self.covariance @ loss @ self.covariance)

    def table(self) -> Floats:
        """Return the gain for each pair of models, with a last row and column of zeros for UNKNOWN."""
        table = np.zeros(np.add(self.loss.shape, 1))
        table[:-1, :-1] = self.hessian_weight * np.maximum(self.fall, 0) / (1 + self.hessian_weight * self.variance)
        return table

    def plan(self, a: int, b: int) -> None:
        """Count a vote as cast. Its answer is not needed, since Σ does not depend on it."""
        if UNKNOWN in (a, b):
            return
        shift = self.covariance[a] - self.covariance[b]
        rate = self.hessian_weight[a, b] / (1 + self.hessian_weight[a, b] * self.variance[a, b])
        weighted = self.loss @ shift
        cross = self.covariance @ weighted - rate * (shift @ weighted) / 2 * shift
        moved = shift[:, None] - shift
        self.fall -= moved * (2 * rate * (cross[:, None] - cross))
        self.variance -= rate * moved * moved
        self.covariance -= rate * shift[:, None] * shift


class Beliefs:
    """What the votes say. Each part is worked out when a strategy first asks for it."""

    def __init__(self, votes: Votes, weights: Floats | None, candidates: Candidates) -> None:
        weight = votes.trusted_counts(weights)
        self.votes, self.weight = votes.take(weight > 0), weight[weight > 0]
        votes = self.votes
        self.fit_weight, worth = discounted(votes, self.weight), votes.count * pair_shares(votes)
        self.responses = _span(votes.response_a, votes.response_b, candidates.response_a, candidates.response_b)
        self.model_count = _span(votes.model_a, votes.model_b, candidates.model_a, candidates.model_b)
        # In these two, UNKNOWN indexes a spare last entry.
        self.prompt_votes = _tally(
            votes.prompt, votes.count * task_shares(votes), _span(votes.prompt, candidates.prompt)
        )
        self.model_votes = sum(
            (_tally(side, worth, self.model_count) for side in (votes.model_a, votes.model_b)), np.zeros(1)
        )
        self.model_votes[UNKNOWN] = np.inf

    @cached_property
    def models(self) -> ModelPosterior:
        return ModelPosterior(self.votes, self.fit_weight, self.model_count)

    @cached_property
    def asked_responses(self) -> NDArray[np.bool_]:
        asked = np.zeros(self.responses, np.bool_)
        asked[self.votes.response_a] = asked[self.votes.response_b] = True
        return asked

    @cached_property
    def strengths(self) -> "ResponsePosterior":
        return ResponsePosterior(self)

    def disagreement(self, candidates: Candidates) -> Floats:
        """Return 4ab/((a + b)² + 1) for the weights a and b on a candidate's two sides. It is 0 without votes."""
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


class ResponsePosterior:
    """The strengths of responses. Those without votes are not fitted, and lie around their model's score."""

    def __init__(self, beliefs: Beliefs) -> None:
        # Imported here because scipy is slow to load and most strategies can do without it.
        from learning.stats.ranking.strengths import SPREAD, fit_strengths

        votes, self.score, self.prior_variance = beliefs.votes, beliefs.models.score, SPREAD**2
        voted, sides = compact(np.concatenate([votes.response_a, votes.response_b]), beliefs.responses)
        # Two spare entries stand for an A and a B without votes.
        self.spare, prior = len(voted), np.zeros(len(voted) + 2)
        prior[sides] = self.score[np.concatenate([votes.model_a, votes.model_b])]
        a, b = np.split(sides, 2)
        self.fit = fit_strengths(count_pairs(a, b, votes.soft_labels(), beliefs.fit_weight, len(prior)), prior)
        self.excess = self.fit.strength - prior
        self.place = np.full(beliefs.responses, self.spare)
        self.place[voted] = np.arange(len(voted))

    def predict(self, candidates: Candidates) -> tuple[Floats, Floats]:
        """Return 4p(1 - p) for the chance p that A wins, and the expected fall in the two strengths' variances."""
        a, b = self.place[candidates.response_a], self.place[candidates.response_b]
        b += b == self.spare
        variance = np.maximum(self.fit.difference_variance(a, b), 0)
        expected = self.score[candidates.model_a] - self.score[candidates.model_b]
        if candidates.prior_log_odds is not None:
            # The reward model counts for less as votes reduce the variance.
            influence, prior = variance / (2 * self.prior_variance), candidates.prior_log_odds
            expected = expected + influence * np.where(np.isfinite(prior), prior - expected, 0)
        # MacKay's approximation of the sigmoid's mean over normal log-odds.
        win = sigmoid((expected + self.excess[a] - self.excess[b]) / np.sqrt(1 + np.pi * variance / 8))
        hessian_weight = win * (1 - win)
        # Σx has the entries var_a - cov and cov - var_b. Their difference is `variance`, and their sum is `gap`.
        gap = self.fit.variance[a] - self.fit.variance[b]
        return 4 * hessian_weight, hessian_weight * (variance**2 + gap**2) / 2 / (1 + hessian_weight * variance)


def _between(matrix: Floats) -> Floats:
    """Return xᵀ·matrix·x for every x = e_a - e_b."""
    own = matrix.diagonal()
    return np.asarray(own[:, None] + own - matrix - matrix.T)


def _span(*numbers: Ints) -> int:
    return max(int(one.max(initial=UNKNOWN)) for one in numbers) + 1


def _tally(number: Ints, count: Floats, size: int) -> Floats:
    return sum_by(number[number != UNKNOWN], count[number != UNKNOWN], size + 1)
