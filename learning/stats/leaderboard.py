"""From votes to a table of models, by group and then best first, and to any one model against another."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from learning.stats import verdicts
from learning.stats.bradley_terry import fit_scores, sigmoid
from learning.stats.clusters import Residuals
from learning.stats.games import Games, gather_games
from learning.stats.shrinkage import shrink
from learning.stats.standings import (
    BASE_RATING,
    RATING_PER_SCORE,
    Leaderboard,
    Matchup,
    Standing,
    StyleEffect,
    WinRates,
    empty_board,
)
from learning.stats.uncertainty import measure_uncertainty, probability_above_zero
from learning.stats.votes import Floats, Ints, Votes, sum_by
from tiebreak.errors import BadInput

# Far finer than any interval, and coarse enough that equal records give equal scores.
DECIMALS = 6
MODELS_IN_VERDICT = 3
# The ratio of one level of margins to the next, where there are too many models to test each pair.
REACH_STEP = 1.1


def fit_ranking(
    votes: Votes, weights: Floats | None = None, *, plain: bool = False, style: Floats | None = None
) -> "Ranking":
    """Only votes between two different named models count.

    `plain` is the textbook fit: it ignores trust, confidence and grades, and shrinks no score.
    `weights` is (votes,), the trust in each. `style` is (responses, 4), from `style_features`, and turns on
    style control; it has no rows if there are no texts.
    """
    games = gather_games(votes, weights, plain, style)
    if not games.size:
        return Ranking(_why_empty(votes, votes.weighted_counts(None) if plain else votes.trusted_counts(weights)))
    return FittedRanking(games, plain=plain, style_wanted=style is not None)


def rank_models(
    votes: Votes, weights: Floats | None = None, *, plain: bool = False, style: Floats | None = None
) -> Leaderboard:
    return fit_ranking(votes, weights, plain=plain, style=style).board()


class Ranking:
    """What can be asked of a ranking, with the answers for one that has no models."""

    def __init__(self, note: str) -> None:
        self.note = note

    def board(self) -> Leaderboard:
        return empty_board(self.note)

    def matchup(self, name_a: str, name_b: str) -> Matchup:
        raise _unranked(name_a)

    def win_rates(self, limit: int) -> WinRates:
        """Among the first `limit` models of the board."""
        return WinRates(models=[], observed=[], predicted=[], votes=[])


class FittedRanking(Ranking):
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
        self.tie_share, self.tie_between_equals = tied / games.weight.sum(), tied / (4 * residuals.curve.sum())

    def board(self) -> Leaderboard:
        games, groups = self.games, int(self.group.max()) + 1
        margin = self.uncertainty.margin(np.arange(games.width))
        spans = np.stack([self.parameters, self.parameters - margin, self.parameters + margin])
        sizes = np.bincount(self.group)
        above, below = self._surely_apart()
        played = games.diagonal(games.count)[: games.size].astype(np.int64)
        figures = np.vstack([spans[:, : games.size], BASE_RATING + RATING_PER_SCORE * self.score])
        counts = np.stack([self._ranks(sizes), above + 1, sizes[self.group] - below, self.group + 1, played])
        rows = zip(self.order.tolist(), _plain(figures.T[self.order]), counts.T[self.order].tolist(), strict=True)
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
            method=verdicts.describe_method(games, self.uncertainty),
            warnings=verdicts.find_warnings(games, self.uncertainty, groups, self.style_wanted),
            verdict=self._verdict(leaders, "In the largest group, " if groups > 1 else ""),
            tie_probability=_plain(self.tie_share),
            groups=groups,
            style=[
                StyleEffect(name=name, coefficient=coefficient, low=low, high=high)
                for name, (coefficient, low, high) in zip(games.features, _plain(spans.T[games.size :]), strict=True)
            ],
        )

    def matchup(self, name_a: str, name_b: str) -> Matchup:
        i, j = self._find(name_a), self._find(name_b)
        if i == j:
            raise BadInput(f"Both models are {name_a!r}. Choose two different ones.")
        comparable = bool(self.group[i] == self.group[j])
        lead, margin = self.score[i] - self.score[j], self.uncertainty.margin(i, j)
        win, error = float(sigmoid(lead)), math.sqrt(sum(map(float, self.uncertainty.parts(i, j))))
        # Ties thin out as the lead grows, and cannot exceed what the weaker side's share leaves room for.
        tie = min(self.tie_between_equals * 4 * win * (1 - win), 2 * win, 2 * (1 - win))
        better = probability_above_zero(lead / error, self.uncertainty.freedom[[i, j]].min())
        figures = _plain([win, tie, better, lead, lead - margin, lead + margin]) if comparable else [None] * 6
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
            verdict=self._verdict([i, j] if lead >= 0 else [j, i]) if comparable else apart,
        )

    def win_rates(self, limit: int) -> WinRates:
        games, best = self.games, self.order[: max(limit, 0)]
        won = self._table(best, games.weight * games.label, games.weight * (1 - games.label))
        met, score, group = won + won.T > 0, self.score[best], self.group[best]
        comparable = (group[:, None] == group) & (best[:, None] != best)
        return WinRates(
            models=[games.names[model] for model in best],
            observed=_plain(won / np.where(met, won + won.T, 1), met),
            predicted=_plain(sigmoid(score[:, None] - score), comparable),
            votes=self._table(best, games.count, games.count).astype(np.int64).tolist(),
        )

    def _ranks(self, sizes: Ints) -> Ints:
        """Within each group, since scores say nothing across groups. Equal scores share a rank."""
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
        """What each of those models gets from its games against each other."""
        # All other models share one last row and column, which is cut off.
        side = len(models) + 1
        place = np.full(self.games.size, side - 1)
        place[models] = np.arange(side - 1)
        cell = place[self.games.first] * side + place[self.games.second]
        firsts, seconds = (sum_by(cell, values, side**2).reshape(side, side) for values in (for_first, for_second))
        return (firsts + seconds.T)[:-1, :-1]

    def _surely_apart(self) -> tuple[Ints, Ints]:
        """For each model, how many of its group are surely better, and how many surely worse."""
        if self.uncertainty.exact:
            j = np.arange(self.games.size)
            i = j[:, None]
            leads = (self.score[i] - self.score[j] > self.uncertainty.margin(i, j)) & (self.group[i] == self.group[j])
            return leads.sum(axis=0), leads.sum(axis=1)
        reach = self.uncertainty.reaches(self.games.size)
        return _count_higher(self.score, reach, self.group), _count_higher(-self.score, reach, self.group)

    def _verdict(self, models: list[int], opening: str = "") -> str:
        """On each of those models, best first, against the next."""
        names = self.games.names
        clauses = [
            verdicts.settle(names, i, j, float(self.score[i] - self.score[j]), self.uncertainty)
            for i, j in pairwise(models)
        ]
        return verdicts.sentence([opening + clauses[0], *clauses[1:]], [names[model] for model in models])


def _count_higher(score: Floats, reach: Floats, group: Ints) -> Ints:
    """Count, for each model i, those j of its group that lead it by over hypot(reach[i], reach[j]).

    There are too many pairs to test, so reach[j] is rounded up to one of a few levels, and each level is searched.
    """
    # Each group gets its own stretch of the line.
    stride = 2 * (np.ptp(score) + 2 * reach.max() + 1)
    centre, end = score - score.min() + group * stride, (group + 0.75) * stride
    order, level = np.argsort(centre), np.ceil(np.log(reach) / np.log(REACH_STEP))
    centre, end, reach, level = centre[order], end[order], reach[order], level[order]
    higher = np.zeros(len(score), np.int64)
    for one in np.unique(level):
        others, needed = centre[level == one], centre + np.hypot(reach, reach[level == one].max())
        higher[order] += np.searchsorted(others, end) - np.searchsorted(others, needed, "right")
    return higher


def _plain(values: ArrayLike, known: ArrayLike | None = None) -> Any:
    """Rounded Python numbers, or None where they are not `known`."""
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
