"""The mathematics of thumbs: decay, Beta posteriors, Thompson sampling, the recency adjustment, rules and DPO.

scipy is imported inside the functions that use it, so that the server starts without it.
"""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from learning.stats.votes import Bools, Floats, Ints

DAY = 86_400.0
# Exponential decay never takes a thumb's weight below this.
MIN_WEIGHT = 0.01
# Every posterior starts as Beta(PRIOR, PRIOR).
PRIOR = 1.0
DEFAULT_INTENSITY = 3.0
MAX_CONFIDENCE = 0.95
# DPO adds these wins to each side of two models that met. Without them an unbeaten model has no finite optimum.
PSEUDO_WINS = 0.5


@dataclass(frozen=True)
class Decay:
    kind: str = "exponential"
    half_life_days: float = 7.0

    def weights(self, ages: Floats) -> Floats:
        """Return the weights of thumbs whose `ages` are in seconds.

        Steps and the minimum weight do not shrink by a common factor, so stored sums cannot be aged in place.
        """
        days = np.maximum(ages, 0) / DAY
        if self.kind == "none":
            return np.ones_like(days)
        if self.kind == "step":
            return np.select([days < 7, days < 30], [1.0, 0.5], 0.25)
        return np.asarray(np.maximum(np.exp2(-days / self.half_life_days), MIN_WEIGHT))


class Estimate(TypedDict):
    """A Beta posterior over the probability of a thumbs-up. `reliability` is its mean."""

    alpha: float
    beta: float
    reliability: float
    samples: int
    low: float
    high: float
    ci_width: float


def beta_parameters(up: Bools, weight: Floats, group: Ints, groups: int) -> tuple[Floats, Floats]:
    """Return alpha = PRIOR + the weight of the ups, and beta likewise of the downs, each (groups,) from (thumbs,)."""
    sums = np.asarray(np.bincount(2 * group + up, weight, 2 * groups) + PRIOR, np.float64)
    return sums[1::2], sums[::2]


def estimate(alpha: float, beta: float, samples: int) -> Estimate:
    """Return the mean of Beta(alpha, beta), and its exact interval with 2.5% in each tail."""
    from scipy.special import betaincinv

    alpha, beta = float(alpha), float(beta)
    low, high = map(float, betaincinv(alpha, beta, [0.025, 0.975]))
    mean = alpha / (alpha + beta)
    return Estimate(
        alpha=alpha, beta=beta, reliability=mean, samples=int(samples), low=low, high=high, ci_width=high - low
    )


def thompson(alpha: Floats, beta: Floats, rng: np.random.Generator) -> int:
    """Draw once from each posterior, and return the index of the highest draw."""
    return int(np.argmax(rng.beta(alpha, beta)))


def probability_of_best(alpha: Floats, beta: Floats) -> Floats:
    """Return how often `thompson` picks each: ∫ Π_{j≠i} F_j dF_i, by trapezoids between every posterior's quantiles."""
    from scipy.special import betainc, betaincinv, ndtr

    # Evenly spaced in normal scores, so that the tails, where a weak model wins, are resolved too.
    levels = ndtr(np.linspace(-6, 6, 161))[:: 1 if len(alpha) <= 20 else 4]
    a, b = alpha[:, None], beta[:, None]
    cdf = betainc(a, b, np.unique(np.append(betaincinv(a, b, levels), [0.0, 1.0])))
    logs = np.log(np.maximum(cdf, 1e-300))
    others = np.exp(logs.sum(axis=0) - logs)
    integrals = (np.diff(cdf) * (others[:, 1:] + others[:, :-1]) / 2).sum(axis=1)
    return np.asarray(integrals / integrals.sum())


def probability_of_rise(before: Estimate, after: Estimate) -> float:
    """Return the probability that a draw from `after` is higher than one from `before`."""
    alpha, beta = np.array([(one["alpha"], one["beta"]) for one in (before, after)]).T
    return float(probability_of_best(alpha, beta)[1])


def nearest_pairs(time: Floats, up: Bools) -> tuple[Ints, Ints]:
    """Pair each thumbs-up with the unused thumbs-down nearest in time, and return the indices of both.

    `time` ascends. The earliest up picks first, and a tie goes to the earlier down. Used downs are skipped through
    pointers with path halving, so it takes O(n log n).
    """
    ups, downs = np.flatnonzero(up), np.flatnonzero(~up)
    ups = ups[: len(downs)]
    # The pointers index this list, whose two ends are never used up.
    times = [-np.inf, *time[downs].tolist(), np.inf]
    earlier, later = list(range(len(times))), list(range(len(times)))
    partners = []
    for moment, start in zip(time[ups].tolist(), np.searchsorted(time[downs], time[ups]).tolist(), strict=True):
        left, right = _next_unused(earlier, start), _next_unused(later, start + 1)
        taken = left if moment - times[left] <= times[right] - moment else right
        earlier[taken], later[taken] = taken - 1, taken + 1
        partners.append(taken - 1)
    return ups, downs[np.array(partners, np.int64)]


def _next_unused(pointers: list[int], at: int) -> int:
    while pointers[at] != at:
        pointers[at] = pointers[pointers[at]]
        at = pointers[at]
    return at


def recency_adjustment(up_weight: Floats, down_weight: Floats, beta: float) -> float:
    """Return Σ 2·(sigmoid(β·ln(w_up / w_down)) − ½) over the pairs, through tanh, which cannot overflow."""
    return float(np.tanh(beta * np.log(up_weight / down_weight) / 2).sum())


def rule_trend(positives: int, negatives: int) -> str:
    """Return which way a category is going, from its recent counts."""
    if positives and not negatives:
        return "improving"
    if negatives > 2 and not positives:
        return "deteriorating"
    return "needs_attention" if negatives > positives else "stable"


def rule_confidence(up: Bools, weight: Floats, intensity: Floats) -> float:
    """Return N / (N + P), where N sums weight·(0.5 + 0.5·intensity/5) over the downs, and P the ups' weights."""
    strength = 0.5 + 0.5 * np.nan_to_num(intensity, nan=DEFAULT_INTENSITY) / 5
    against = (weight * strength)[~up].sum()
    return min(float(against / (against + weight[up].sum())), MAX_CONFIDENCE)


def reference_policy(alpha: Floats, beta: Floats) -> Floats:
    """Return DPO's reference, (models,), which picks each model in proportion to its posterior mean."""
    mean = alpha / (alpha + beta)
    return np.asarray(mean / mean.sum())


def shifted_policy(reference: Floats, shift: Floats) -> Floats:
    """Return softmax(ln reference + shift). A policy is stored as its shifts."""
    from scipy.special import softmax

    return np.asarray(softmax(np.log(reference) + shift))


def kl_divergence(policy: Floats, reference: Floats) -> float:
    """Return KL(policy ‖ reference), in nats."""
    from scipy.special import rel_entr

    return max(float(rel_entr(policy, reference).sum()), 0.0)


def dpo_loss(reward: Floats, chosen: Ints, rejected: Ints, weight: Floats) -> tuple[float, Floats]:
    """Return the weighted mean of −ln σ(r(chosen) − r(rejected)), and its gradient in r, (models,).

    The implicit `reward` r is β·ln(π/π_ref), plus any constant.
    """
    from scipy.special import expit, log_expit

    margin, share = reward[chosen] - reward[rejected], weight / weight.sum()
    slope = share * expit(-margin)
    gradient = np.bincount(rejected, slope, len(reward)) - np.bincount(chosen, slope, len(reward))
    return float(-share @ log_expit(margin)), np.asarray(gradient, np.float64)


def fit_dpo(reference: Floats, chosen: Ints, rejected: Ints, weight: Floats, beta: float) -> Floats:
    """Minimise the DPO loss on pairs of different models, and return the shifts from the reference, (models,).

    The optimum is π ∝ π_ref·exp(r/β), with r the pairs' Bradley-Terry scores.
    """
    from scipy.optimize import minimize

    if not len(chosen):
        return np.zeros_like(reference)
    wins = np.zeros((len(reference), len(reference)))
    np.add.at(wins, (chosen, rejected), weight)
    wins += PSEUDO_WINS * (wins + wins.T > 0)
    # In units of reward, so that the tolerances mean the same at any β.
    pairs, limits = (*np.nonzero(wins), wins[wins > 0]), {"maxiter": 500, "gtol": 1e-10, "ftol": 1e-16}
    found = minimize(dpo_loss, np.zeros(len(reference)), pairs, "L-BFGS-B", jac=True, options=limits)
    return np.asarray(found.x / beta)
