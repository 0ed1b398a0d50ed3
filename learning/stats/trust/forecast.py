"""What other people would answer on each vote. An annotator is judged only against this forecast.

`Observations` says what each vote can show, and who else could bear it out. The forecast is two logistic regressions
over the whole crowd: one for the side, among votes that take one, and one for a tie. Since they are fitted, a crowd
whose votes do not predict each other has a flat forecast, which counts against nobody.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from learning.stats import bradley_terry
from learning.stats.votes import (
    GOLD,
    RULING,
    UNKNOWN,
    VOTE,
    Bools,
    Floats,
    Ints,
    Votes,
    are_rivals,
    group_totals,
    sum_by,
)
from learning.stats.witnesses import pair_shares, task_shares, within_rankings

# Sides come from a file's layout when this share of votes is by people who lean one way, mostly in the stored order.
WHOLE_CROWD, LEAN, STORED_ORDER = 0.8, 0.7, 2 / 3
MIN_DECISIVE = 5
# Someone is isolated if they met at most this many models, and nobody else saw this share of their prompts.
FEW_MODELS, OWN_PROMPTS = 3, 0.9
# A stronger prior than the leaderboard's, since a wild score would count against whoever disagrees with it.
SCORE_PRECISION = 1.0
# The log-odds that a known answer gives to its own side, and to a tie if it is one or is not.
GOLD_SIDE, GOLD_TIE = 2.5, (1.0, -2.0)
# Other people's votes outweigh the prior when there are more than this many: on a comparison, and on a pair of models.
COMPARISON_PRIOR, PAIR_PRIOR = 2.0, 4.0
# For each feature: the mean and the standard deviation of its coefficient's prior, and the least that it may be.
SIDE_FEATURES = {
    "score_gap": (1.0, 0.5, 0.3),
    "others": (1.5, 1.0, 0.3),
    "longer": (0.0, 2.0, -np.inf),
    "first": (0.0, 2.0, -np.inf),
}
TIE_FEATURES = {"crowd": (0.0, 0.5, -np.inf), "pair": (1.0, 0.5, 0.5), "others": (2.0, 1.0, 0.0)}
NEWTON_STEPS = 3
# A model's record on some prompts replaces its usual one from this squared distance, in standard errors. A team must
# also be this far from a coin, or people who click at random together would vouch for each other.
UNUSUAL, AGREED = 8.0, 3.0
# A shift in log-odds that marks a vote as cast on unusual prompts, and the log-odds at which outsiders overrule it.
NOTABLE_SHIFT, VETO = 0.3, 3.0
# The correlation of two votes on one comparison.
SAME_COMPARISON = 0.3


class OtherVoters:
    """Sums, for each vote, over the votes that other annotators cast on the same comparison."""

    def __init__(self, votes: Votes) -> None:
        # Without a prompt, two votes on the same models were cast on different texts.
        alone = votes.comparison.max(initial=0) + 1 + np.arange(len(votes))
        self.item = np.where(votes.prompt == UNKNOWN, alone, votes.comparison)
        self.own = _numbered(self.item * (len(votes.annotators) + 1) + votes.annotator + 1)

    def total(self, values: Floats) -> Floats:
        return group_totals(self.item, values) - group_totals(self.own, values)

    def final_counts(self, votes: Votes, among: Bools) -> Ints:
        """Return the counts of the votes `among`. Only a person's last vote on a comparison counts, and once."""
        count = votes.count * among
        personal = np.flatnonzero((count > 0) & (votes.annotator != UNKNOWN) & (votes.prompt != UNKNOWN))
        last = np.full(self.own.max(initial=0) + 1, UNKNOWN)
        np.maximum.at(last, self.own[personal], personal)
        count[personal] = last[self.own[personal]] == personal
        return count


class ModelCells(NamedTuple):
    """Some votes between two named models, grouped into cells: one annotator's votes on one model."""

    rows: Ints  # those votes
    cell: Ints  # (2·rows,): the cell of each one's A, and then of each one's B
    who: Ints  # (cells,)
    model: Ints  # (cells,)
    discount: Floats  # (2·rows,): 1/√k for k votes on one response, since an honest voter may simply like it


@dataclass(frozen=True, eq=False)
class Observations:
    """Each array is (votes,). A sign is 1 for A, -1 for B, and 0 for neither or unknown."""

    votes: Votes  # with a count of 0 for those that show nothing, and with rulings among the known answers
    others: OtherVoters
    people: int  # the annotators, and one more who stands for all anonymous votes
    who: Ints
    influence: Floats  # what the vote counts for in forecasts of others' votes on its comparison
    share: Floats  # from `pair_shares`: a factor wherever votes on different comparisons are added up
    worth: Floats  # its count times its share: the evidence that it gives about its annotator
    tasks: Floats  # its count times its share of a task
    side: Floats  # the sign of the vote
    longer: Floats  # of the longer response
    left: Floats  # of the response that was shown on the left
    unverifiable: Bools  # no known answer, other voter or model's name can confirm or contradict it
    model_cells: ModelCells  # of the votes that take a side
    isolated: Bools  # (people,): their prompts may simply favour another model than other people's do

    def is_verifiable(self, record: Bools | None = None) -> Bools:
        """Tell which votes have a known answer, another voter on their comparison, or others on both their models.

        The voter's own votes among `record` stand in for others on a model, if there are enough of them.
        """
        cells = self.model_cells
        own = sum_by(cells.cell, np.tile(self.influence[cells.rows], 2), len(cells.who))
        known = group_totals(cells.model, own) > own
        if record is not None:
            known |= (
                sum_by(cells.cell, np.tile((self.influence * self.share * record)[cells.rows], 2), len(own))
                >= MIN_DECISIVE
            )
        shared = known[cells.cell].reshape(2, -1).all(axis=0)
        found = (self.votes.truth != UNKNOWN) | (self.others.total(self.influence) > 0)
        found[cells.rows] |= shared
        return np.asarray(found)


def build_observations(votes: Votes, heard: Bools, ignored: Bools) -> Observations:
    """Prepare the votes. `heard` is (annotators,); `ignored` is (votes,), for those that must not bear on others."""
    others, people = OtherVoters(votes), len(heard) + 1
    # A repeat is not a second opinion, and the qualification round gives its answers away.
    count = others.final_counts(votes, (votes.purpose == VOTE) | (votes.purpose == GOLD))
    truth = np.where(votes.truth == UNKNOWN, ruled_answers(votes), votes.truth).astype(np.int8)
    who, side = votes.annotator % people, np.sign(votes.preference).astype(np.float64)
    influence = count * (np.append(heard, True)[who] & (truth == UNKNOWN) & ~ignored).astype(np.float64)
    rivals = are_rivals(votes.model_a, votes.model_b)
    unverifiable = ~rivals & (truth == UNKNOWN) & (others.total(influence) == 0)
    left = votes.left_signs()
    share, tasks = pair_shares(votes, count > 0), count * task_shares(votes, count > 0)
    if votes.has_rankings:
        # A known answer is as good a test inside a ranking as outside.
        share = np.where(truth == UNKNOWN, share, pair_shares(votes, truth != UNKNOWN))
    in_order, winner_first = _layouts(who, np.abs(side * left) * tasks, side, left, heard)
    cells = model_cells(votes, np.flatnonzero(rivals & (side != 0)), people, share)
    return Observations(
        votes=replace(votes, count=count, truth=truth),
        others=others,
        people=people,
        who=who,
        influence=influence,
        share=share,
        worth=count * share,
        tasks=tasks,
        side=side,
        longer=np.nan_to_num(np.sign(votes.length_a - votes.length_b)) * ~unverifiable,
        # Where the sides were shuffled, the better response cannot always have been on one of them.
        left=left * ~(in_order[who] & (winner_first | unverifiable)),
        unverifiable=unverifiable,
        model_cells=cells,
        isolated=_isolated(votes, who, count * share, truth, cells, people),
    )


def ruled_answers(votes: Votes) -> Ints:
    """Return for each vote a curator's answer to its comparison, or UNKNOWN."""
    answers, ruling = np.full(votes.comparison.max(initial=0) + 1, UNKNOWN), votes.purpose == RULING
    answers[votes.comparison[ruling]] = votes.answers()[ruling]
    return answers[votes.comparison]


def model_cells(votes: Votes, rows: Ints, people: int, share: Floats) -> ModelCells:
    ends, prompt = np.concatenate([votes.model_a[rows], votes.model_b[rows]]), np.tile(votes.prompt[rows], 2)
    cells, cell = np.unique(ends * people + np.tile(votes.annotator[rows] % people, 2), return_inverse=True)
    times = group_totals(_numbered(prompt * len(cells) + cell), np.tile(share[rows], 2))
    discount = np.where(prompt == UNKNOWN, 1, np.maximum(times, 1) ** -0.5)
    return ModelCells(rows, cell, cells % people, cells // people, discount)


def _isolated(votes: Votes, who: Ints, count: Floats, truth: NDArray[np.int8], cells: ModelCells, people: int) -> Bools:
    prompt = votes.prompt + 1
    theirs = group_totals(_numbered(prompt * people + who), count)
    own = (theirs == group_totals(prompt, count)) & (votes.prompt != UNKNOWN)
    alone, unmarked = (sum_by(who, count * among, people) for among in (own, truth == UNKNOWN))
    models = np.bincount(cells.who, minlength=people)
    checked = sum_by(who, count, people) - unmarked >= MIN_DECISIVE
    return np.asarray((alone > OWN_PROMPTS * unmarked) & ~checked & (models <= FEW_MODELS))


def _layouts(who: Ints, count: Floats, side: Floats, left: Floats, heard: Bools) -> tuple[Bools, bool]:
    """Tell who saw the responses in their stored order, and whether all lean one way, as in a winner-first file."""
    people = len(heard) + 1
    total, lefts = sum_by(who, count, people), sum_by(who, count * (side == left), people)
    in_order = sum_by(who, count * (left > 0), people) >= STORED_ORDER * total
    crowd = np.append(heard, False) & (total >= MIN_DECISIVE)
    leaning = max(total @ (crowd & in_order & (picks >= LEAN * total)) for picks in (lefts, total - lefts))
    return in_order, bool(leaning and leaning >= WHOLE_CROWD * (total @ crowd))


@dataclass(frozen=True, eq=False)
class Forecast:
    """Each array is (votes,), in log-odds."""

    side: Floats  # of A, if a side is taken
    tie: Floats
    local: Floats  # what `LocalRecords` added to the two models' usual gap


class LocalRecords:
    """Finds where a model does unusually well or badly: in a category, or on the comparisons that one annotator saw.

    A red team or a language's native speakers have prompts of their own, on which another model may truly be better.
    A bloc would make such a record too, so outsiders who voted on the same prompts can overrule it.
    """

    def __init__(self, data: Observations) -> None:
        self.data, cells, category = data, data.model_cells, data.votes.category + 1
        in_category = np.tile(category[cells.rows], 2) * len(data.votes.models) + cells.model[cells.cell]
        self.category_cell = _numbered(in_category) if np.any(category != category[:1]) else None
        self.own_ranking = np.tile(data.votes.cluster[cells.rows], 2) if data.votes.has_rankings else None
        own = _numbered(category * data.people + data.who)
        # The share of its annotator's votes that are in other categories than each vote's.
        self.elsewhere = 1 - np.bincount(own)[own] / np.bincount(data.who)[data.who]

    def shifts(self, gap: Floats, weight: Floats) -> Floats:
        """Return what to add to each vote's `gap`, given the `weight` of each vote that takes a side."""
        data, rows, shift = self.data, self.data.model_cells.rows, np.zeros(len(gap))
        peers = data.others.total(weight)[rows]
        if self.category_cell is not None:
            records = (*self._record(weight * data.share), *self._record(weight * data.share * self.elsewhere))
            counts = [one[rows] for one in records]
            shift[rows] = _unusual_lead(self.category_cell, gap[rows], peers, counts, without=self.own_ranking)
            shift[data.votes.category == UNKNOWN] = 0
        if peers.any():
            shift[rows] += self._of_teams((gap + shift)[rows], weight, peers)
        return shift

    def _of_teams(self, gap: Floats, weight: Floats, peers: Floats) -> Floats:
        """Go by the votes of each annotator's peers. Here the outsiders are those whose own peers saw nothing odd."""
        cells, others = self.data.model_cells, self.data.others
        lead = partial(_unusual_lead, cells.cell, gap, np.maximum(peers - 1, 0), must_agree=True)

        def peers_record(weight: Floats) -> list[Floats]:
            return [(others.total(one) * self.data.share)[cells.rows] for one in self._record(weight)]

        record, outsiders = peers_record(weight), np.zeros(len(weight))
        unchecked = lead([*record, *np.zeros((2, len(gap)))])
        if (is_usual := np.abs(unchecked) < NOTABLE_SHIFT).all():
            return unchecked
        outsiders[cells.rows] = weight[cells.rows] * is_usual
        return lead([*record, *peers_record(outsiders)])

    def _record(self, weight: Floats) -> tuple[Floats, Floats]:
        return weight, weight * (self.data.side > 0)


def _unusual_lead(
    cell: Ints,
    gap: Floats,
    peers: Floats,
    counts: list[Floats],
    *,
    must_agree: bool = False,
    without: Ints | None = None,
) -> Floats:
    """Return how far A's log-odds in its cell, or B's if that is further, are from what `gap` foretold.

    `cell` is as in `ModelCells`. `counts` are the votes cast and those that A won, and then outsiders' part of both.
    Each of those votes has `peers` on its comparison. `without` is shaped like `cell`: the ranking to leave out of it.
    """

    def total(for_a: Floats, for_b: Floats) -> Floats:
        values = np.concatenate([for_a, for_b])
        if without is None:
            return sum_by(cell, values, 0)
        return group_totals(cell, values) - (without != UNKNOWN) * group_totals(own, values)

    own = cell if without is None else within_rankings(without, cell)

    cast, won, outsiders_cast, outsiders_won = counts
    chance, inflated = expit(gap), cast * (1 + SAME_COMPARISON * peers)
    due, variance = cast * chance, inflated * chance * (1 - chance)
    votes, wins, expected = total(cast, cast), total(won, cast - won), total(due, cast - due)
    belief = expit(((wins - expected) ** 2 / (total(variance, variance) + 1) - UNUSUAL) / 2)
    if must_agree:
        belief *= expit((wins - votes / 2) ** 2 / (total(inflated, inflated) / 4 + 1) - AGREED)
    seen, usual = (wins + 0.5) / (votes + 1), (expected + 0.5) / (votes + 1)
    if outsiders_cast.any():
        lost = outsiders_cast - outsiders_won
        support = total(outsiders_won, lost) * np.log(seen / usual)
        support += total(lost, outsiders_won) * np.log((1 - seen) / (1 - usual))
        belief *= expit(support + VETO)
    lead = belief * (logit(seen) - logit(usual))
    of_a, of_b = (lead[cell] if without is None else lead).reshape(2, -1)
    return np.asarray(np.where(np.abs(of_a) >= np.abs(of_b), of_a, -of_b))


class Regression:
    """A logistic regression with a normal prior. Each fit starts from the last."""

    def __init__(self, features: dict[str, tuple[float, float, float]]) -> None:
        self.prior_mean, self.prior_sd, self.least = np.array(list(features.values())).T
        self.coefficients = self.prior_mean.copy()

    def fit_predict(self, features: Floats, outcome: Floats, weight: Floats, offset: float = 0) -> Floats:
        """Return the log-odds. `features` is (features, votes)."""
        for _ in range(NEWTON_STEPS):
            chance = expit(offset + self.coefficients @ features)
            penalty = (self.coefficients - self.prior_mean) / self.prior_sd**2
            gradient = features @ (weight * (outcome - chance)) - penalty
            hessian = (features * (weight * chance * (1 - chance))) @ features.T + np.diag(self.prior_sd**-2)
            free = (self.coefficients > self.least) | (gradient > 0)
            step = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
            self.coefficients[free] += step / max(1, np.abs(step).max())
            self.coefficients = np.maximum(self.coefficients, self.least)
        return np.asarray(offset + self.coefficients @ features)


class Forecaster:
    """Forecasts each vote from other people's votes on its comparison, and from the record of its pair of models.

    That record includes the voter's own other votes: someone who alone rates a model may be right about it. It never
    includes the other pairs of the vote's ranking, which agree with it whoever made them.
    """

    def __init__(self, data: Observations) -> None:
        self.data, votes = data, data.votes
        self.scores = np.zeros(len(votes.models))
        self.sides, self.ties = Regression(SIDE_FEATURES), Regression(TIE_FEATURES)
        self.unnamed = (votes.model_a == UNKNOWN) | (votes.model_b == UNKNOWN)
        # Votes that nothing links to anyone else's are a pair of their own for each annotator.
        low, high = np.minimum(votes.model_a, votes.model_b), np.maximum(votes.model_a, votes.model_b)
        pair = np.where(data.unverifiable, -1 - data.who, (low + 1) * (len(votes.models) + 1) + high + 1)
        self.pair = _numbered(pair)
        self.own_pair = _numbered(self.pair * data.people + data.who)
        self.local_records = LocalRecords(data)
        # What is left out with a vote: its ranking's votes on its pair of models, and on each of the two.
        self.ranked_pair = self.ranked_model = None
        if votes.has_rankings:
            cells = data.model_cells
            self.ranked_pair = within_rankings(votes.cluster, self.pair)
            self.ranked_model = within_rankings(np.tile(votes.cluster[cells.rows], 2), cells.model[cells.cell])

    def forecast(self, credibility: Floats) -> Forecast:
        """Forecast every vote. `credibility` is (people,): how much each one's votes weigh in the forecast."""
        data = self.data
        truth = data.votes.truth
        gold = truth != UNKNOWN
        weight = credibility[data.who] * data.influence
        gap = self.leave_one_out_gaps(credibility)
        local = self.local_records.shifts(gap, weight * np.abs(data.side))
        return Forecast(
            side=np.where(gold, GOLD_SIDE * (1 - truth), self._side(weight, gap + local)),
            tie=np.where(gold, np.where(truth == 1, *GOLD_TIE), self._tie(weight, credibility)),
            local=local,
        )

    def _side(self, weight: Floats, gap: Floats) -> Floats:
        data = self.data
        side, others, decisive = data.side, data.others, weight * np.abs(data.side)
        residual = others.total(weight * side) - others.total(decisive) * np.tanh(gap / 2)
        residual /= others.total(weight) + COMPARISON_PRIOR
        features = np.stack([gap, residual, data.longer, self.unnamed & ~data.unverifiable])
        return self.sides.fit_predict(features, (side + 1) / 2, decisive * data.share)

    def leave_one_out_gaps(self, credibility: Floats) -> Floats:
        """Return A's Bradley-Terry score minus B's without the vote or its ranking. Its voter's others count fully.

        Scores are fitted once. From there, each vote takes one Newton step in its two models' scores.
        """
        data, size = self.data, len(self.scores)
        rows, cell = data.model_cells.rows, data.model_cells.cell
        a, b, won = data.votes.model_a[rows], data.votes.model_b[rows], (data.side[rows] + 1) / 2
        influence = (data.influence * data.share)[rows]
        weight = credibility[data.who[rows]] * influence
        pairs = bradley_terry.count_pairs(a, b, won, weight, size)
        self.scores = bradley_terry.fit_scores(pairs, SCORE_PRECISION, start=self.scores)
        chance = expit(self.scores[a] - self.scores[b])
        residual, variance = won - chance, chance * (1 - chance)
        withheld, own = influence - weight, np.minimum(influence, data.share[rows])

        def at_ends(group: Ints | None, for_a: Floats, for_b: Floats) -> Floats:
            return _totals(group, np.concatenate([for_a, for_b])).reshape(2, -1)

        gradients = at_ends(cell, withheld * residual, -withheld * residual)
        gradient_a, gradient_b = gradients - at_ends(self.ranked_model, own * residual, -own * residual)
        hessians = at_ends(np.concatenate([a, b]), weight * variance, weight * variance)
        hessians += at_ends(cell, withheld * variance, withheld * variance)
        hessian_a, hessian_b = hessians - at_ends(self.ranked_model, own * variance, own * variance) + SCORE_PRECISION
        shared = group_totals(self.pair[rows], weight * variance)
        shared += group_totals(self.own_pair[rows], withheld * variance)
        shared -= _totals(None if self.ranked_pair is None else self.ranked_pair[rows], own * variance)
        determinant = hessian_a * hessian_b - shared**2
        step = (gradient_a * (hessian_b - shared) - gradient_b * (hessian_a - shared)) / determinant
        gap = np.zeros(len(data.side))
        gap[rows] = self.scores[a] - self.scores[b] + step
        return gap

    def _tie(self, weight: Floats, credibility: Floats) -> Floats:
        data = self.data
        tied, others, own = (data.side == 0).astype(np.float64), data.others, np.minimum(data.influence, 1)
        worth = weight * data.share
        crowd = (worth @ tied + 0.5) / (worth.sum() + 1)
        withheld = (1 - credibility[data.who]) * data.influence * data.share

        def on_pair(values: Floats) -> Floats:
            total = group_totals(self.pair, worth * values) + group_totals(self.own_pair, withheld * values)
            return total - _totals(self.ranked_pair, own * data.share * values)

        pair = (on_pair(tied) + PAIR_PRIOR * crowd) / (on_pair(np.ones(len(tied))) + PAIR_PRIOR)
        residual = others.total(weight * (tied - pair)) / (others.total(weight) + COMPARISON_PRIOR)
        features = np.stack([np.ones(len(tied)), logit(pair) - logit(crowd), residual])
        return self.ties.fit_predict(features, tied, worth, logit(crowd))


def _totals(group: Ints | None, values: Floats) -> Floats:
    """Return `group_totals`, or the values themselves if each is a group of its own."""
    return values if group is None else group_totals(group, values)


def _numbered(key: Ints) -> Ints:
    return np.unique(key, return_inverse=True)[1]
