"""Votes as answers to one criterion, people's agreement on it, and how far the criteria explain the overall vote."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from math import comb
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from annotations.criteria import MOST_CRITERIA, decode
from annotations.votes import carries_weight, is_counted, is_evidence
from learning.stats.trust.rules import Rules
from learning.stats.votes import CRITERIA, RULING, UNKNOWN, VOTE, Bools, Floats, Ints, Votes, omission_codes, sum_by
from learning.stats.witnesses import discounted

if TYPE_CHECKING:
    from learning.stats.trust.assessment import Assessment

# Fewer votes for each criterion would explain the overall vote by chance.
VOTES_FOR_EACH = 10


@dataclass(frozen=True, eq=False)
class Answers:
    """The answers to criteria, for those of `size` votes that have any."""

    size: int = 0
    rows: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    # For each criterion, a preference for each of `rows`, or NaN.
    preferences: dict[str, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, size: int, rows: Ints, stored: Sequence[str]) -> Self:
        distinct, place = np.unique(np.array(stored, object), return_inverse=True)
        decoded = [decode(one) for one in distinct]
        names = sorted({name for one in decoded for name in one})
        return cls(size, rows, {name: np.array([one.get(name, np.nan) for one in decoded])[place] for name in names})

    def on(self, name: str) -> Floats:
        """Return each vote's preference on a criterion, or NaN."""
        found = np.full(self.size, np.nan)
        found[self.rows] = self.preferences.get(name, np.nan)
        return found


def on_criterion(votes: Votes, preference: Floats) -> Votes:
    """Return the same entries with these preferences. Those without one, checks and rulings are then no votes."""
    answered = ~np.isnan(preference) & np.isin(votes.purpose, (VOTE, CRITERIA))
    return replace(
        votes,
        preference=np.nan_to_num(preference).astype(np.int8),
        both_bad=np.zeros(len(votes), np.bool_),
        purpose=np.where(answered, VOTE, CRITERIA).astype(np.int8),
    )


class Weighed(NamedTuple):
    """Each vote's weight in results, whether a plain count takes it, and why it is left out."""

    weights: Floats
    evidence: Bools
    omitted: NDArray[np.int8]

    def take(self, rows: Ints) -> "Weighed":
        return Weighed(self.weights[rows], self.evidence[rows], self.omitted[rows])


@dataclass(frozen=True, eq=False)
class Standing:
    """What is already known of each vote's trust. It is fitted on the overall votes, whatever is asked.

    Fitted on brevity, say, it would convict everyone of going by length.
    """

    heard: Bools
    by_judge: Bools
    trust: Floats
    trains: Bools
    quick: Bools

    def weigh(self, votes: Votes) -> Weighed:
        """Apply the ledger's rules. In SQL they would cost three subqueries for each vote."""
        is_ruling, marked = votes.purpose == RULING, votes.truth != UNKNOWN
        ruled = np.isin(votes.comparison, votes.comparison[is_ruling])
        evidence = is_evidence(counted=is_counted(is_vote=votes.purpose == VOTE, is_heard=self.heard), marked=marked)
        omitted = omission_codes(
            votes,
            judge=~self.heard & self.by_judge,
            excluded=~self.heard,
            gold=marked,
            ruled=ruled,
            distrusted=self.trust == 0,
            too_quick=self.quick & ~self.trains,
            low_class=~self.trains,
            no_confidence=votes.confidence == 0,
        )
        carries = carries_weight(evidence=evidence, trains=self.trains, ruled=ruled)
        return Weighed(np.where(is_ruling, 1.0, self.trust * carries), evidence, omitted)


def with_trust(
    votes: Votes, answers: Answers, name: str, trust: "Assessment | None", rules: Rules
) -> tuple[Votes, Weighed]:
    """Return the votes on a criterion, or the overall ones if `name` is empty, weighed by the overall `trust`."""
    if trust and not name:
        return votes, Weighed(trust.weights, trust.evidence, trust.omitted)
    asked, everyone = on_criterion(votes, answers.on(name)) if name else votes, np.ones(len(votes), np.bool_)
    if trust is None:
        return asked, Standing(everyone, ~everyone, np.ones(len(votes)), everyone, ~everyone).weigh(asked)
    from learning.stats.trust.quality import is_quick, may_train

    by_judge = np.append(trust.decisions.judges, False)[votes.annotator]
    weight, trains = np.append(trust.weight, 1)[votes.annotator], may_train(trust.classes, rules)
    return asked, Standing(trust.heard, by_judge, weight, trains, is_quick(votes, rules)).weigh(asked)


def agreement(votes: Votes, counted: Bools) -> tuple[float | None, float | None, int]:
    """Return how often two people give one comparison the same of A, B and neither, its alpha, and the comparisons.

    Alpha is Krippendorff's, for nominal answers. A comparison with n votes gives each of its pairs 1 / (n - 1).
    """
    chosen = votes.take(counted)
    # A named annotator's last answer stands for them.
    who = np.where(chosen.annotator == UNKNOWN, -1 - np.arange(len(chosen)), chosen.annotator)
    last = len(chosen) - 1 - np.unique(np.stack([chosen.comparison, who])[:, ::-1], axis=1, return_index=True)[1]
    chosen = chosen.take(last)
    place = np.unique(chosen.comparison, return_inverse=True)[1]
    counts = np.array([sum_by(place, chosen.count * (chosen.answers() == answer), 0) for answer in range(3)])
    counts = counts[:, counts.sum(axis=0) > 1]
    if not counts.size:
        return None, None, 0
    sizes, totals = counts.sum(axis=0), counts.sum(axis=1)
    total = totals.sum()
    observed = float(((counts * (counts - 1)).sum(axis=0) / (sizes - 1)).sum() / total)
    chance = float((totals * (totals - 1)).sum() / (total * (total - 1)))
    return observed, (observed - chance) / (1 - chance) if chance < 1 else None, len(sizes)


def explained_shares(overall: Votes, weight: Floats, by_criterion: dict[str, Votes]) -> dict[str, float]:
    """Split the R² of the overall side on the criteria's sides among them, by Shapley values (Lindeman et al. 1980).

    Criteria that go together share their credit. The regression has no intercept, since A and B are arbitrary. It uses
    the votes that answer all the criteria, less those with the fewest answers until enough votes do.
    """
    usable = (weight > 0) & (overall.purpose == VOTE)
    answered = {name: usable & (votes.purpose == VOTE) for name, votes in by_criterion.items()}
    names = sorted(answered, key=lambda name: -answered[name].sum())[:MOST_CRITERIA]
    while names:
        rows = np.all([answered[name] for name in names], axis=0)
        if overall.count[rows].sum() >= VOTES_FOR_EACH * len(names) and overall.preference[rows].any():
            break
        names.pop()
    else:
        return {}
    sides = np.sign([votes.preference[rows] for votes in (*map(by_criterion.__getitem__, names), overall)])
    moments = (sides * discounted(overall, weight)[rows]) @ sides.T
    fits: dict[tuple[int, ...], float] = {(): 0.0}
    size, shares = len(names), np.zeros(len(names))
    for count in range(1, size + 1):
        for subset in combinations(range(size), count):
            cross = moments[list(subset), -1]
            fits[subset] = cross @ np.linalg.lstsq(moments[np.ix_(subset, subset)], cross)[0] / moments[-1, -1]
            for one in subset:
                gain = fits[subset] - fits[tuple(other for other in subset if other != one)]
                shares[one] += gain / (size * comb(size - 1, count - 1))
    return dict(zip(names, shares.clip(0).tolist(), strict=True))
