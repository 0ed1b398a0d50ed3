"""A's win rate over B from their direct votes: its interval, a verdict for each slice, and what would settle it.

Votes on one prompt move together, so the prompt is the unit of evidence. docs/methods.md gives the formulas.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy.special import ndtr, stdtrit

from learning.stats.votes import UNKNOWN, Floats, Ints, sum_by
from learning.stats.witnesses import within_rankings

Verdict = Literal["better", "worse", "same", "undecided"]
ALPHA = 0.05
# The shares of its capital that each bettor of the sequential test stakes on a prompt, and what each starts with.
# The large stakes find a clear lead soon, and the small ones a slight lead at last.
STAKES = 0.8 * 0.5 ** np.arange(10)
ENDOWMENTS = np.array([2, 6, 6, 4, 2, 1, 0.5, 0.25, 0.15, 0.1]) / 22
BISECTIONS = 30
# Past this, the lead is too slight for an estimate of what it would take to mean anything.
MOST_GROWTH = 10_000


@dataclass(frozen=True, eq=False)
class Sample:
    """The prompts on which the two models met. Each entry stands for `copies` prompts with the same result."""

    share: Floats  # A's weighted share of the prompt's votes
    weight: Floats  # the total weight of those votes
    copies: Floats
    ties: float  # the weighted share of all votes that favour neither
    # What judges' votes add to the rate, and the factor by which they cut its variance. Only a fixed test uses them.
    correction: float = 0.0
    gain: float = 1.0

    @classmethod
    def of(cls, prompt: Ints, share: Floats, weight: Floats, count: Ints, ranking: Ints | None = None) -> Self:
        """Gather votes by prompt. Each array is (votes,), and `weight` is that of one of the `count` equal votes.

        A vote whose prompt is UNKNOWN is taken for the only vote on a prompt of its own. `ranking` is `Votes.cluster`.
        A ranking is one vote, for the share of its pairs that A won, however many responses the two have in it.
        """
        tied = np.asarray(share == 0.5, np.float64)
        if ranking is not None and (ranking != UNKNOWN).any():
            task = within_rankings(np.where(weight > 0, ranking, UNKNOWN), np.zeros_like(ranking))
            _, first, pairs = np.unique(task, return_index=True, return_counts=True)
            share, tied, weight = (sum_by(task, values, 0) / pairs for values in (share, tied, weight))
            prompt, count = prompt[first], count[first]
        total = weight * count
        known, alone = (total > 0) & (prompt != UNKNOWN), (total > 0) & (prompt == UNKNOWN)
        place = np.unique(prompt[known], return_inverse=True)[1]
        weights, wins = sum_by(place, total[known], 0), sum_by(place, (total * share)[known], 0)
        # As complex numbers, so that one sort finds the equal pairs.
        results = np.append(wins / weights + 1j * weights, share[alone] + 1j * weight[alone])
        distinct, kind = np.unique(results, return_inverse=True)
        copies = sum_by(kind, np.append(np.ones(len(weights)), count[alone]), 0)
        ties = float(total @ tied / total.sum()) if len(distinct) else 0.0
        return cls(distinct.real.clip(0, 1), distinct.imag, copies, ties)

    @property
    def prompts(self) -> int:
        return round(float(self.copies.sum()))

    def grown(self, factor: float) -> Self:
        return replace(self, copies=self.copies * factor)


@dataclass(frozen=True)
class Interval:
    win_rate: float
    low: float
    high: float

    def verdict(self, margin: float) -> Verdict:
        """Return the verdict. A lead that is certain, but certainly within the margin, is `same`."""
        if 0.5 - margin < self.low and self.high < 0.5 + margin:
            return "same"
        return "better" if self.low > 0.5 else "worse" if self.high < 0.5 else "undecided"


# From a sample that is not empty and the probability of a miss.
Method = Callable[[Sample, float], Interval]


def clustered_interval(sample: Sample, alpha: float = ALPHA) -> Interval:
    """Return the weighted share of the votes, with an interval for a study whose size was fixed beforehand.

    It is Wilson's interval at the number of independent trials that would have the cluster-robust variance.
    """
    part = sample.weight / (sample.weight @ sample.copies)
    rate = float(np.clip((part * sample.share) @ sample.copies, 0, 1))
    prompts = 1 / float(part**2 @ sample.copies)
    if prompts < 1 + 1e-6:
        return Interval(rate, 0.0, 1.0)
    variance = float((part * (sample.share - rate)) ** 2 / (1 - part) @ sample.copies) / sample.gain
    rate = min(max(rate + sample.correction, 0.0), 1.0)
    # The variance as a share of what it would be if each prompt were won or lost outright.
    dispersion = min(variance * prompts / (rate * (1 - rate)), 1) if 1e-9 < rate < 1 - 1e-9 else 1.0
    # A run of ties has no variance, but up to 3 in as many prompts might have been decisive.
    dispersion = max(dispersion, min(2.25 * sample.ties**2 / prompts, 1), 1 / prompts**2)
    # Satterthwaite's degrees of freedom, since the heaviest prompts make most of the variance. Where prompts are won
    # or lost outright, the rate itself tells the variance, and there are more.
    influential = float((part**1.5 @ sample.copies) ** 2 / (part**3 @ sample.copies))
    freedom = max(influential - 1, 1) / max(1 - dispersion**2, 0.25)
    spread = float(stdtrit(freedom, 1 - alpha / 2)) ** 2 * dispersion / prompts
    centre = (rate + spread / 2) / (1 + spread)
    half = math.sqrt(spread * rate * (1 - rate) + spread**2 / 4) / (1 + spread)
    low, high = max(centre - half, 0.0), min(centre + half, 1.0)
    # On so few prompts that winning them all could be luck, nothing is decided.
    if (clean_sweep := (alpha / 2) ** (1 / sample.prompts)) <= 0.5:
        low, high = min(low, clean_sweep), max(high, 1 - clean_sweep)
    return Interval(rate, low, high)


def sequential_interval(sample: Sample, alpha: float = ALPHA) -> Interval:
    """Return the mean share over prompts, with an interval that holds however often it is computed as prompts come.

    A rate is ruled out once bets against it have multiplied their capital by 2/alpha (Waudby-Smith and Ramdas 2023).
    A prompt with less than one full vote's weight gets that much less of a bet.
    """
    say = np.minimum(sample.weight, 1)
    rate = float(np.average(sample.share, weights=say * sample.copies))

    def least_rate(share: Floats, mean: float) -> float:
        def is_too_low(candidate: float) -> bool:
            gains = np.log1p(STAKES[:, None] * (say * (share / candidate - 1))) @ sample.copies
            return bool(np.logaddexp.reduce(gains + np.log(ENDOWMENTS)) >= math.log(2 / alpha))

        return _bisect(is_too_low, 0, mean) if mean > 1e-9 else 0.0

    return Interval(rate, least_rate(sample.share, rate), 1 - least_rate(1 - sample.share, 1 - rate))


def corrected_intervals(samples: Sequence[Sample], method: Method, alpha: float = ALPHA) -> list[Interval]:
    """Return an interval for each slice, so that the chance of any false `better` or `worse` is at most `alpha`.

    This is Holm's procedure: alpha is shared among the slices, and then again among those that showed no difference.
    """
    found: dict[int, Interval] = {}
    unclear = list(range(len(samples)))
    while True:
        found |= {at: method(samples[at], alpha / len(unclear)) for at in unclear}
        left = [at for at in unclear if found[at].low <= 0.5 <= found[at].high]
        if len(left) in (0, len(unclear)):
            return [found[at] for at in range(len(samples))]
        unclear = left


def more_prompts(sample: Sample, method: Method, margin: float) -> int | None:
    """Return how many more prompts would have an even chance of giving a verdict, or None if there is no telling.

    The rate after them is normal about today's, with the variance that today's has and theirs will not.
    """
    now = method(sample, ALPHA)
    if now.verdict(margin) != "undecided":
        return 0
    if sample.prompts < 2:
        return None
    fixed = clustered_interval(sample.grown(100))
    lead, error = abs(now.win_rate - 0.5), (fixed.high - fixed.low) * 10 / (2 * 1.96)

    def is_too_few(log_growth: float) -> bool:
        growth = math.exp(log_growth)
        later, drift = method(sample.grown(growth), ALPHA), error * math.sqrt(1 - 1 / growth)
        # The arm of the interval that has to clear one half.
        half = later.win_rate - later.low if later.win_rate > 0.5 else later.high - later.win_rate

        def within(distance: float) -> float:
            return float(ndtr((distance - lead) / drift) - ndtr((-distance - lead) / drift))

        return within(half) - within(float(np.clip(margin - half, 0, half))) > 0.5

    if is_too_few(math.log(MOST_GROWTH)):
        return None
    growth = math.exp(_bisect(is_too_few, 0, math.log(MOST_GROWTH), steps=14))
    return max(math.ceil(sample.prompts * (growth - 1)), 1)


def _bisect(holds: Callable[[float], bool], low: float, high: float, steps: int = BISECTIONS) -> float:
    """Return the greatest value between the two for which `holds` was seen to be true, or `low`."""
    for _ in range(steps):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
