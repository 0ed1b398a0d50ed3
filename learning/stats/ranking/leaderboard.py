"""From votes to a leaderboard: scores with intervals, and head-to-head matchups."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annotations.votes import list_omissions
from learning.stats.bradley_terry import fit_scores, sigmoid
from learning.stats.ranking.games import Games, gather_games
from learning.stats.ranking.intervals import measure_uncertainty, probability_above_zero
from learning.stats.ranking.meat import Residuals
from learning.stats.ranking.sentences import describe_gap, describe_method, find_warnings, sentence
from learning.stats.ranking.shrinkage import shrink
from learning.stats.ranking.standings import (
    BASE_RATING,
    RATING_PER_SCORE,
    Leaderboard,
    Matchup,
    Standing,
    StyleEffect,
    WinRates,
    by_judges_alone,
    empty_board,
)
from learning.stats.votes import (
    OMISSION_CODES,
    UNKNOWN,
    VOTE,
    Floats,
    Ints,
    Votes,
    are_rivals,
    count_omissions,
    omit_escalated,
    plain_omissions,
    sum_by,
)
from tiebreak.errors import BadInput

# Far finer than any interval, and coarse enough that equal records give equal scores.
DECIMALS = 6
MODELS_IN_VERDICT = 3
# The ratio of one level of margins to the next, where there are too many models to test each pair.
BOUND_STEP = 1.1
# A warning names this many models that are not ranked.
MODELS_NAMED = 5


def fit_ranking(
    votes: Votes, weights: Floats | None = None, *, plain: bool = False, style: Floats | None = None
) -> "Ranking":
    """Fit a Bradley-Terry ranking to the votes that are between two different named models.

    `plain` is the textbook fit: it ignores trust, confidence and grades, and shrinks no score.
    `weights` is (votes,), the trust in each. `style` is (responses, 4), from `style_features`, and turns on
    style control; it has no rows if there are no texts.
    """
    games = gather_games(votes, weights, plain, style)
    if not games.size:
        return Ranking(_why_empty(votes, votes.weighted_counts(None) if plain else votes.trusted_counts(weights)))
    return _FittedRanking(games, plain=plain, style_wanted=style is not None)


def rank_weighed(
    votes: Votes, weights: Floats, omitted: NDArray[np.int8], *, plain: bool, style: Floats | None
) -> tuple["Ranking", Leaderboard]:
    """Return the ranking, and its board with the omissions. With `plain`, a weight says only whether a vote counts."""
    counted = weights > 0
    used, weights = (votes.take(counted), weights[counted]) if plain else (votes, weights)
    ranking = fit_ranking(used, weights, plain=plain, style=style)
    return ranking, add_omissions(ranking.board(), votes, omitted, plain=plain)


def rank_models(votes: Votes, weights: Floats | None = None, *, plain: bool = False) -> Leaderboard:
    return fit_ranking(votes, weights, plain=plain).board()


def add_omissions(
    board: Leaderboard, votes: Votes, omitted: NDArray[np.int8] | None = None, *, plain: bool = False
) -> Leaderboard:
    """Add to a board which of `votes` it leaves out and why, and warn of the models that are missing as a result."""
    if omitted is None and board["votes"] == votes.count.sum():
        return {**board, "left_out": []}
    omitted = np.zeros(len(votes), np.int8) if omitted is None else plain_omissions(omitted) if plain else omitted
    omitted = omit_escalated(votes, omitted)
    unranked = (omitted == 0) & (votes.purpose == VOTE) & ~are_rivals(votes.model_a, votes.model_b)
    omitted = np.where(unranked, OMISSION_CODES["no_rivals"], omitted).astype(np.int8)
    left_out = count_omissions(votes, omitted)
    if not board["models"]:
        note = f"No vote counts: {list_omissions(left_out)}. {left_out[0]['remedy']}" if left_out else board["note"]
        return {**board, "left_out": left_out, "note": note}
    ranked = {model["name"] for model in board["models"]}
    voted_on = np.union1d(votes.model_a[omitted > 0], votes.model_b[omitted > 0])
    missing = [model for model in voted_on[voted_on != UNKNOWN].tolist() if votes.models[model] not in ranked]
    warnings = []
    if missing:
        theirs = np.isin(votes.model_a, missing) | np.isin(votes.model_b, missing)
        why = count_omissions(votes, omitted * theirs)
        names = ", ".join(votes.models[model] for model in missing[:MODELS_NAMED])
        more = f" and {len(missing) - MODELS_NAMED:,} more" * (len(missing) > MODELS_NAMED)
        warnings.append(
            f"Not ranked: {names}{more}. Their votes are left out: {list_omissions(why)}. {why[0]['remedy']}"
        )
    return {**board, "left_out": left_out, "warnings": [*warnings, *board["warnings"]]}


class Ranking:
    """A ranking without models, and the base of a fitted one. `note` says why it is empty."""

    # Whether it rests on judge models' votes alone, which each of its verdicts then says.
    judges_alone = False

    def __init__(self, note: str) -> None:
        self.note = note

    def board(self) -> Leaderboard:
        return empty_board(self.note)

    def matchup(self, name_a: str, name_b: str) -> Matchup:
        raise _unranked(name_a)

    def win_rates(self, limit: int) -> WinRates:
        """Return the win rates among the first `limit` models of the board."""
        return WinRates(models=[], observed=[], predicted=[], votes=[])


class _FittedRanking(Ranking):
    def __init__(self, games: Games, *, plain: bool, style_wanted: bool) -> None:
        self.games, self.style_wanted, self.group = games, style_wanted, games.groups()
        pairs = games.pairs()
        residuals = Residuals(games, fit_scores(pairs))
        # Intervals keep the width of the fit, which leaves room for the correction's own error.
        self.parameters = residuals.parameters if plain else shrink(pairs, residuals.parameters)
        self.uncertainty = measure_uncertainty(residuals, self.group)
        self.score = np.round(self.parameters[: games.size], DECIMALS)
        self.order = np.lexsort((np.array(games.names, object), -self.score, self.group))
        tied = float(games.weight @ (games.label == 0.5))
        self.tie_share, self.tie_between_equals = tied / games.weight.sum(), tied / (4 * residuals.hessian_weight.sum())

    def board(self) -> Leaderboard:
        games, groups = self.games, int(self.group.max()) + 1
        margin = self.uncertainty.margin(np.arange(games.width))
        spans = np.stack([self.parameters, self.parameters - margin, self.parameters + margin])
        sizes = np.bincount(self.group)
        above, below = self._surely_apart()
        played = games.diagonal(games.count)[: games.size].astype(np.int64)
        figures = np.vstack([spans[:, : games.size], BASE_RATING + RATING_PER_SCORE * self.score])
        counts = np.stack([self._ranks(sizes), above + 1, sizes[self.group] - below, self.group + 1, played])
        rows = zip(self.order.tolist(), _rounded(figures.T[self.order]), counts.T[self.order].tolist(), strict=True)
        leaders = self.order[self.group[self.order] == 0][:MODELS_IN_VERDICT].tolist()
        return Leaderboard(
            votes=int(games.count.sum()),
            models=[
                Standing(
                    name=games.names[model],
                    score=score,
                    low=low,
                    high=high,
                    rating=rating,
                    rank=place,
                    rank_low=best,
                    rank_high=worst,
                    group=group,
                    votes=votes,
                )
                for model, (score, low, high, rating), (place, best, worst, group, votes) in rows
            ],
            method=describe_method(games, self.uncertainty),
            warnings=find_warnings(games, self.uncertainty, groups, self.style_wanted),
            verdict=self._verdict(leaders, "In the largest group, " if groups > 1 else ""),
            tie_probability=_rounded(self.tie_share),
            groups=groups,
            style=[
                StyleEffect(name=name, coefficient=coefficient, low=low, high=high)
                for name, (coefficient, low, high) in zip(games.features, _rounded(spans.T[games.size :]), strict=True)
            ],
        )

    def matchup(self, name_a: str, name_b: str) -> Matchup:
        i, j = self._find(name_a), self._find(name_b)
        if i == j:
            raise BadInput(f"Both models are {name_a!r}. Choose two different ones.")
        comparable = bool(self.group[i] == self.group[j])
        gap, margin = self.score[i] - self.score[j], self.uncertainty.margin(i, j)
        win, error = float(sigmoid(gap)), math.sqrt(sum(map(float, self.uncertainty.parts(i, j))))
        # Ties get rarer as the gap grows, and cannot exceed twice the weaker side's share.
        tie = min(self.tie_between_equals * 4 * win * (1 - win), 2 * win, 2 * (1 - win))
        better = probability_above_zero(gap / error, self.uncertainty.dof[[i, j]].min())
        figures = _rounded([win, tie, better, gap, gap - margin, gap + margin]) if comparable else [None] * 6
        apart = f"{name_a} and {name_b} are not comparable: no chain of votes links them."
        return Matchup(
            a=name_a,
            b=name_b,
            comparable=comparable,
            votes=int(self._table(np.array([i, j]), self.games.count, self.games.count)[0, 1]),
            win_probability=figures[0],
            tie_probability=figures[1],
            better_probability=figures[2],
            difference=figures[3],
            low=figures[4],
            high=figures[5],
            verdict=self._verdict([i, j] if gap >= 0 else [j, i]) if comparable else apart,
        )

    def win_rates(self, limit: int) -> WinRates:
        games, best = self.games, self.order[: max(limit, 0)]
        won = self._table(best, games.weight * games.label, games.weight * (1 - games.label))
        met, score, group = won + won.T > 0, self.score[best], self.group[best]
        comparable = (group[:, None] == group) & (best[:, None] != best)
        return WinRates(
            models=[games.names[model] for model in best],
            observed=_rounded(won / np.where(met, won + won.T, 1), met),
            predicted=_rounded(sigmoid(score[:, None] - score), comparable),
            votes=self._table(best, games.count, games.count).astype(np.int64).tolist(),
        )

    def _ranks(self, sizes: Ints) -> Ints:
        """Return each model's rank within its group. Equal scores share a rank."""
        group, score = self.group[self.order], self.score[self.order]
        differs = np.append(True, (np.diff(group) != 0) | (np.diff(score) != 0))
        first_equal = np.maximum.accumulate(np.arange(len(group)) * differs)
        rank = np.empty(len(group), np.int64)
        rank[self.order] = first_equal - (np.cumsum(sizes) - sizes)[group] + 1
        return rank

    def _find(self, name: str) -> int:
        if name not in self.games.names:
            raise _unranked(name)
        return self.games.names.index(name)

    def _table(self, models: Ints, for_first: Floats, for_second: Floats) -> Floats:
        """Return a square table of what each of `models` gets from its games against each of the others."""
        # All other models share one last row and column, which is cut off.
        side = len(models) + 1
        place = np.full(self.games.size, side - 1)
        place[models] = np.arange(side - 1)
        cell = place[self.games.first] * side + place[self.games.second]
        firsts, seconds = (sum_by(cell, values, side**2).reshape(side, side) for values in (for_first, for_second))
        return (firsts + seconds.T)[:-1, :-1]

    def _surely_apart(self) -> tuple[Ints, Ints]:
        """Return for each model how many of its group are significantly better, and how many are worse."""
        if self.uncertainty.exact:
            j = np.arange(self.games.size)
            i = j[:, None]
            ahead = (self.score[i] - self.score[j] > self.uncertainty.margin(i, j)) & (self.group[i] == self.group[j])
            return ahead.sum(axis=0), ahead.sum(axis=1)
        bound = self.uncertainty.margin_bounds(self.games.size)
        return _count_higher(self.score, bound, self.group), _count_higher(-self.score, bound, self.group)

    def _verdict(self, models: list[int], opening: str = "") -> str:
        """Compare each of `models`, which are best first, with the next, in one sentence."""
        names = self.games.names
        clauses = [
            describe_gap(names, i, j, float(self.score[i] - self.score[j]), self.uncertainty, self.games.usual_share())
            for i, j in pairwise(models)
        ]
        verdict = sentence([opening + clauses[0], *clauses[1:]], [names[model] for model in models])
        return by_judges_alone(verdict) if self.judges_alone else verdict


def _count_higher(score: Floats, bound: Floats, group: Ints) -> Ints:
    """Count, for each model i, those j of its group that lead it by over hypot(bound[i], bound[j]).

    There are too many pairs to test, so bound[j] is rounded up to one of a few levels, and each level is searched.
    """
    # Each group gets its own stretch of the line.
    stride = 2 * (np.ptp(score) + 2 * bound.max() + 1)
    centre, end = score - score.min() + group * stride, (group + 0.75) * stride
    order, level = np.argsort(centre), np.ceil(np.log(bound) / np.log(BOUND_STEP))
    centre, end, bound, level = centre[order], end[order], bound[order], level[order]
    higher = np.zeros(len(score), np.int64)
    for one in np.unique(level):
        others, needed = centre[level == one], centre + np.hypot(bound, bound[level == one].max())
        higher[order] += np.searchsorted(others, end) - np.searchsorted(others, needed, "right")
    return higher


def _rounded(values: ArrayLike, known: ArrayLike | None = None) -> Any:
    """Return rounded Python numbers, or None where they are not `known`."""
    # Adding 0 turns -0.0 into 0.0.
    rounded = np.round(np.asarray(values, np.float64), DECIMALS) + 0
    return (rounded if known is None else np.where(known, rounded, np.array(None))).tolist()


def _unranked(name: str) -> BadInput:
    return BadInput(f"No model named {name!r} is on this leaderboard.")


def _why_empty(votes: Votes, weight: Floats) -> str:
    if not len(votes):
        return "There are no votes yet. Import some, or invite annotators."
    if not weight.any():
        return "Every vote has a weight of 0, so there is nothing to rank."
    return "No vote is between two different named models. Give model_a and model_b when you import."
