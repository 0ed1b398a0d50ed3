"""A judge's report card: how often it agrees with people, and which way it leans where it does not."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from learning.stats.compare import Sample, clustered_interval
from learning.stats.judges.assistance import assist
from learning.stats.judges.panel import judge_votes
from learning.stats.ranking.standings import LEAST_LABELS
from learning.stats.votes import OMISSION_CODES, UNKNOWN, Bools, Floats, Ints, Votes, group_totals, positions, sum_by

DECIMALS = 6
TIE = 1
# An estimate with its 95% interval, as `value`, `low` and `high`, and the number of `comparisons` behind it.
Figure = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Meetings:
    """The comparisons that a judge and people have both voted on. An answer is 0 for A, 1 for neither and 2 for B."""

    # The position of the judge's vote on each, and its answer. Votes of its own that disagree are a tie.
    row: Ints
    answer: Ints
    # (3, comparisons): people's shares of each answer, and the total weight of their votes.
    people: Floats
    weight: Floats
    # The probability that two different people agree, or NaN where only one voted.
    among_people: Floats
    conversation: Ints

    @classmethod
    def of(cls, votes: Votes, own: Bools, weight: Floats) -> Self:
        """`own` marks the judge's votes, and `weight` is the total weight of each vote that a person cast."""
        rows = np.flatnonzero(own & np.isin(votes.comparison, votes.comparison[weight > 0]))
        comparisons, first, place = np.unique(votes.comparison[rows], return_index=True, return_inverse=True)
        answers, size = votes.answers(), len(comparisons)
        answer = answers[rows][first]
        answer[place[answers[rows] != answer[place]]] = TIE

        entry = positions(comparisons, votes.comparison)
        cast = np.flatnonzero((entry != UNKNOWN) & (weight > 0))
        entry, answers, weight, who = entry[cast], answers[cast], weight[cast], votes.annotator[cast]
        people, total = sum_by(answers * size + entry, weight, 3 * size).reshape(3, size), sum_by(entry, weight, size)
        # Nobody is compared with themselves. Each anonymous vote is another person's.
        voter = np.unique(entry * (len(votes.annotators) + 1) + who + 1, return_inverse=True)[1]
        alone = weight / votes.count[cast]
        same_voter, same_answer = (
            sum_by(entry, weight * np.where(who == UNKNOWN, alone, group_totals(group, weight)), size)
            for group in (voter, 3 * voter + answers)
        )
        pairs, agreeing = total**2 - same_voter, np.square(people).sum(axis=0) - same_answer
        among = np.divide(agreeing, pairs, out=np.full(size, np.nan), where=pairs > 1e-9)
        return cls(rows[first], answer, people / total, total, among, votes.conversation[rows[first]])

    def agreement(self) -> Floats:
        """Return the probability that a person gave the judge's answer."""
        return np.asarray(self.people[self.answer, np.arange(len(self.row))])

    def leaning(self, towards: Floats) -> Figure | None:
        """Return how much more of its votes than people's the judge gives to a side: 1 is A, -1 is B, and 0 neither."""
        excess = towards * ((1 - self.answer) - (self.people[0] - self.people[2])) / 2
        return _rescaled(mean_figure((excess[towards != 0] + 1) / 2, self.conversation[towards != 0]), 2, -1)


def mean_figure(shares: Floats, conversation: Ints) -> Figure | None:
    """Return the mean of shares, with an interval that is clustered by conversation."""
    if not len(shares):
        return None
    ones = np.ones(len(shares), np.int64)
    found = clustered_interval(Sample.of(conversation, shares, ones.astype(np.float64), ones))
    figures = {"value": found.win_rate, "low": found.low, "high": found.high}
    return {**{name: round(value, DECIMALS) for name, value in figures.items()}, "comparisons": len(shares)}


def report_card(
    votes: Votes, weight: Floats, omitted: NDArray[np.int8], judge: int, *, own_models: Ints, first_shares: Floats
) -> tuple[dict[str, Any], Meetings]:
    """Measure one judge against people. `weight` is the total weight of each vote that a person cast.

    `first_shares` is (votes,): the part of each vote's verdicts for a side that went to the response shown first.
    """
    own, weight = judge_votes(votes, omitted) & (votes.annotator == judge), weight * ~votes.escalated()
    met = Meetings.of(votes, own, weight)
    agreement, compared = mean_figure(met.agreement(), met.conversation), len(met.row)
    chance = float(np.bincount(met.answer, minlength=3) @ met.people.sum(axis=1)) / compared**2 if compared else None
    sided = (met.answer != TIE) * (1 - met.people[TIE])
    twice, shown = ~np.isnan(met.among_people), own & ~np.isnan(first_shares)
    longer = np.sign(np.nan_to_num(votes.length_a - votes.length_b))[met.row]
    is_own_a, is_own_b = (np.isin(model[met.row], own_models) for model in (votes.model_a, votes.model_b))
    alone = np.where(own | (omitted != OMISSION_CODES["judge"]), omitted, 0).astype(np.int8)
    use = assist(votes, votes.hard_labels(), weight, alone).use
    card = {
        "judged": np.unique(votes.comparison[own]).size,
        "compared": compared,
        "at_random": use["labels"],
        "agreement": agreement and agreement["value"],
        "low": agreement and agreement["low"],
        "high": agreement and agreement["high"],
        "chance": _rounded(chance),
        "kappa": _share(agreement["value"] - chance, 1 - chance) if agreement and chance is not None else None,
        "agreement_without_ties": _share((met.answer != TIE) @ met.agreement(), sided.sum()),
        "human_agreement": _share(met.among_people[twice].sum(), twice.sum()),
        "first_share": _share(first_shares[shown].sum(), shown.sum()),
        "bias": {
            "first": _side_bias(votes, own, first_shares, met),
            "longer": met.leaning(longer),
            "own_model": met.leaning(1.0 * is_own_a - is_own_b),
        },
        "gain": use["gain"],
        "usable": bool(agreement and compared >= LEAST_LABELS and agreement["low"] > chance),
    }
    return card, met


def _side_bias(votes: Votes, own: Bools, first_shares: Floats, met: Meetings) -> Figure | None:
    """Return the share that the judge gives the first response above its due.

    That is a half where it saw both orders. In one order the first may be the better, so it is what people give it.
    """
    left = np.sign(group_totals(votes.comparison, votes.left_signs() * own))
    both = own & (left == 0) & ~np.isnan(first_shares)
    if both.sum() <= np.count_nonzero(left[met.row]):
        return met.leaning(left[met.row])
    return _rescaled(mean_figure(first_shares[both], votes.conversation[both]), 1, -0.5)


def _rescaled(figure: Figure | None, scale: float, offset: float) -> Figure | None:
    return figure and figure | {name: _rounded(scale * figure[name] + offset) for name in ("value", "low", "high")}


def clearest_disagreements(met: Meetings, most: int) -> Ints:
    """Return the entries on which the judge chose one side and most people the other, the most decided first."""
    against = np.where(met.answer == TIE, 0, met.people[2 - met.answer, np.arange(len(met.row))])
    # One more voter who sided with the judge, so that three against it come before one.
    order = np.argsort(-against * met.weight / (met.weight + 1), kind="stable")
    order = order[against[order] > 0.5]
    # One from each conversation comes first, so that a single odd prompt cannot fill the list.
    first = np.isin(np.arange(len(order)), np.unique(met.conversation[order], return_index=True)[1])
    return np.concatenate([order[first], order[~first]])[:most]


def _share(part: float, whole: float) -> float | None:
    return _rounded(part / whole) if whole > 1e-9 else None


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(float(value), DECIMALS)
