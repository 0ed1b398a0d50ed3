"""The kinds of voter, and how well each kind explains each annotator's votes.

A voter who takes a side picks A with the log-odds  slope·forecast + taste·longer + lean·left,  where `longer` and
`left` are 1 or -1. A kind is a few such triples, or styles. Ties are weighed apart from sides.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import betaln, expit, log_expit, logit, logsumexp

from learning.stats.trust.forecast import Forecast
from learning.stats.trust.testimony import Testimony
from learning.stats.votes import Bools, Floats, Ints, sum_by

# Each kind's share of a crowd of which nothing is known.
USUAL_SHARES = {
    "honest": 0.84,
    "random": 0.05,
    "always_left": 0.015,
    "always_right": 0.015,
    "always_tie": 0.015,
    "inverted": 0.025,
    "always_longer": 0.02,
    "always_shorter": 0.01,
    "partisan": 0.01,
}
KINDS, SHARES = tuple(USUAL_SHARES), np.array(list(USUAL_SHARES.values()))
HONEST, RANDOM, LEFT, RIGHT, TIE, INVERTED, LONGER, SHORTER, PARTISAN = range(len(KINDS))

# An honest voter's slopes, where the crowd's own is 1, and how common each is.
SLOPES, SLOPE_SHARES = np.array([0.4, 0.65, 1.0, 1.5, 2.2, 3.2]), np.array([0.1, 0.2, 0.42, 0.2, 0.06, 0.02])
# An honest taste and lean, beyond the crowd's own and in proportion to the slope, and how common each is.
TASTES, TASTE_SHARES = ((0, 0), (0.7, 0), (-0.7, 0), (0, 0.7), (0, -0.7)), np.array([0.45, 0.15, 0.15, 0.15, 0.1])
# The log-odds of keeping to a habit: 85, 93 and 98%.
HABITS = (1.7, 2.6, 3.9)
# The log-odds that a partisan adds for their model, or against it.
FAVOURS = (-4.0, -2.5, 2.5, 4.0)
# A habit counts against someone only if they keep to it this much more often than the forecast does.
MIN_EXCESS, MIN_FAVOUR = 0.1, 0.2
MIN_FAVOURED = 8
# Nobody is random or inverted unless the forecast gives its side this edge over the other: 60% to 40%.
MIN_EDGE = 0.2
# A secluded voter must keep to a habit this often.
UNFAILING = 0.95
# Anyone slips now and then, so no one vote proves much.
SLIP = 0.02
# Honest voters' shares of ties spread around the forecast's as a Beta of this many votes. A habit's is another Beta.
TIE_CONCENTRATION, ALWAYS_TIE = 6.0, (29.0, 1.0)
# How closely honest voters' ties follow the forecast's, and how common each is.
TIE_SLOPES, TIE_SLOPE_SHARES = (0.0, 0.5, 1.0), np.array([0.05, 0.35, 0.6])
BLOCK = 10_000

_STYLES = {
    HONEST: [(slope, *np.multiply(min(slope, 1.5), taste)) for slope, taste in product(SLOPES, TASTES)],
    RANDOM: [(0, 0, 0), (0, 0, 0), (0, 0, 0.7), (0, 0, -0.7)],
    LEFT: [(0, 0, habit) for habit in HABITS],
    RIGHT: [(0, 0, -habit) for habit in HABITS],
    INVERTED: [(-slope, 0, 0) for slope in (0.5, 1, 2)],
    LONGER: [*((0, habit, 0) for habit in HABITS), (0.5, 1.2, 0)],
    SHORTER: [*((0, -habit, 0) for habit in HABITS), (0.5, -1.2, 0)],
}
STYLES = np.array([style for styles in _STYLES.values() for style in styles], np.float32)
KIND_OF_STYLE = np.repeat(list(_STYLES), [len(styles) for styles in _STYLES.values()])


@dataclass(frozen=True, eq=False)
class Habits:
    """Each array is (people, KINDS), and is 0 for a kind that is no habit."""

    votes: Floats  # on which the habit could show
    share: Floats  # of those that kept to it
    forecast: Floats  # the share that other people would have


@dataclass(frozen=True, eq=False)
class Evidence:
    kinds: Floats  # (people, KINDS): log-likelihoods
    slopes: Floats  # (people, SLOPES): the probability of each slope, if they are honest
    habits: Habits
    favoured: Ints  # (people,): the model that they are likeliest to be a partisan of
    foretold: Bools  # (people,): the forecast has a view on the sides that they took


class Examiner:
    def __init__(self, testimony: Testimony) -> None:
        self.testimony, self.count = testimony, testimony.votes.count.astype(np.float64)
        decisive = np.flatnonzero((testimony.side != 0) & (self.count > 0) & (testimony.who < testimony.people - 1))
        self.corroborable = testimony.is_corroborable()
        # In runs that fit the cache: the votes, their annotators, and who cast which.
        self.blocks = []
        for start in range(0, len(decisive), BLOCK):
            rows = decisive[start : start + BLOCK]
            owners, owner = np.unique(testimony.who[rows], return_inverse=True)
            self.blocks.append((rows, owners, sparse.csr_array((self.count[rows], (owner, np.arange(len(rows)))))))

    def examine(self, forecast: Forecast, slope_shares: Floats) -> Evidence:
        people, styles = self.testimony.people, self._styles(forecast)
        kinds = np.zeros((people, len(KINDS)))
        for kind in _STYLES:
            kinds[:, kind] = _log_mean(styles[:, kind == KIND_OF_STYLE])
        honest = styles[:, KIND_OF_STYLE == HONEST].reshape(people, len(SLOPES), len(TASTES))
        by_slope = logsumexp(honest, axis=2, b=TASTE_SHARES) + np.log(slope_shares)
        kinds[:, HONEST] = logsumexp(by_slope, axis=1)
        slopes = np.exp(by_slope - kinds[:, [HONEST]])
        habits = self.habits(forecast)
        favoured = self._weigh_partisans(forecast, slopes @ SLOPES, kinds, habits)
        self._weigh_ties(forecast, kinds, habits)
        excess = habits.share - habits.forecast
        for kind in (LEFT, RIGHT, TIE, LONGER, SHORTER):
            kinds[excess[:, kind] < MIN_EXCESS, kind] = -np.inf
        decisive, secluded = np.abs(self.testimony.side), self.testimony.secluded
        for kind in (LEFT, RIGHT, LONGER, SHORTER, PARTISAN):
            kinds[secluded & (np.abs(habits.share[:, kind] - 0.5) < UNFAILING - 0.5), kind] = -np.inf
        edge = self._total(decisive * self.corroborable * np.tanh(forecast.side / 2) ** 2)
        foretold = (edge > MIN_EDGE**2 * self._total(decisive)) & ~secluded
        kinds[~foretold, RANDOM] = kinds[~foretold, INVERTED] = -np.inf
        return Evidence(kinds, slopes, habits, favoured, foretold)

    def _total(self, values: Floats) -> Floats:
        return sum_by(self.testimony.who, self.count * values, self.testimony.people)

    def _styles(self, forecast: Forecast) -> Floats:
        """Return (people, STYLES): the log-likelihood of the sides that each took."""
        testimony, total = self.testimony, np.zeros((self.testimony.people, len(STYLES)))
        features = np.column_stack([forecast.side, testimony.longer, testimony.left]) * testimony.side[:, None]
        for rows, owners, counts in self.blocks:
            total[owners] += counts @ side_log_likelihood(features[rows].astype(np.float32) @ STYLES.T)
        return total

    def habits(self, forecast: Forecast) -> Habits:
        testimony = self.testimony
        votes, kept, expected = np.zeros((3, testimony.people, len(KINDS)))
        signs = {LEFT: testimony.left, RIGHT: -testimony.left, LONGER: testimony.longer, SHORTER: -testimony.longer}
        lean = np.tanh(forecast.side / 2)
        for kind, sign in signs.items():
            shows = np.abs(sign * testimony.side)
            votes[:, kind], kept[:, kind] = self._total(shows), self._total(shows * (sign == testimony.side))
            expected[:, kind] = self._total(shows * (1 + sign * lean) / 2)
        votes[:, TIE], kept[:, TIE] = self._total(np.ones(len(lean))), self._total(1 - np.abs(testimony.side))
        expected[:, TIE] = self._total(expit(forecast.tie))
        return Habits(votes, kept / np.maximum(votes, 1), expected / np.maximum(votes, 1))

    def _weigh_partisans(self, forecast: Forecast, slope: Floats, kinds: Floats, habits: Habits) -> Ints:
        """Fill in `kinds` and `habits` for a voter who is honest about all models but one, and return that model."""
        testimony = self.testimony
        rows, cell, who, model, worth = testimony.model_cells
        side, count = testimony.side[rows], np.tile(self.count[rows], 2)
        agrees = side * forecast.side[rows]
        won, odds = np.concatenate([side, -side]), np.tile(agrees * slope[testimony.who[rows]], 2)

        def total(values: Floats) -> Floats:
            return sum_by(cell, count * values, len(who))

        votes = total(np.ones(len(won)))
        share = total((won + 1) / 2) / np.maximum(votes, 1)
        expected = total(expit(won * np.tile(agrees, 2))) / np.maximum(votes, 1)
        gains = np.column_stack([total(worth * side_log_likelihood(odds + favour * won)) for favour in FAVOURS])
        gain = _log_mean(gains) - total(worth * side_log_likelihood(odds))
        gain[(np.abs(share - expected) < MIN_FAVOUR) | (votes < MIN_FAVOURED)] = -np.inf
        best = np.full(testimony.people, -np.inf)
        np.maximum.at(best, who, gain)
        # The more models they met, the likelier that one of them looks favoured by chance.
        kinds[:, PARTISAN] = kinds[:, HONEST] + best - np.log(np.maximum(np.bincount(who, minlength=len(best)), 1))
        favoured, top = np.zeros(testimony.people, np.int64), np.flatnonzero(gain == best[who])
        # Between two models alone, favouring one and opposing the other are the same. The favourite is named.
        top = top[np.argsort((share - expected)[top], kind="stable")]
        favoured[who[top]] = model[top]
        for column, values in zip((habits.votes, habits.share, habits.forecast), (votes, share, expected), strict=True):
            column[who[top], PARTISAN] = values[top]
        return favoured

    def _weigh_ties(self, forecast: Forecast, kinds: Floats, habits: Habits) -> None:
        """Add to `kinds` what the ties say. How many there are bears only on `always_tie`; where they fall, on all."""
        who, votes = self.testimony.who, habits.votes[:, TIE]
        ties = habits.share[:, TIE] * votes
        usual = TIE_CONCENTRATION * habits.forecast[:, TIE].clip(0.01, 0.99)
        always = kinds[:, RANDOM] + _beta_binomial(ties, votes, *ALWAYS_TIE)
        kinds += _beta_binomial(ties, votes, usual, TIE_CONCENTRATION - usual)[:, None]
        kinds[:, TIE] = always
        own = logit((ties + 0.5) / (votes + 1))[who]
        closeness = forecast.tie - (self._total(forecast.tie) / np.maximum(votes, 1))[who]
        tied = 1 - 2 * np.abs(self.testimony.side)
        fits = np.column_stack([self._total(log_expit(tied * (own + slope * closeness))) for slope in TIE_SLOPES])
        follows = logsumexp(fits, axis=1, b=TIE_SLOPE_SHARES) - fits[:, 0]
        kinds[:, [HONEST, INVERTED, PARTISAN]] += follows[:, None]


def side_log_likelihood(odds: NDArray[np.floating]) -> Floats:
    """Return the log-probability of a side that has these log-odds, for a voter who sometimes slips."""
    return np.asarray(np.log(0.5 + (0.5 - SLIP / 2) * np.tanh(odds / 2)))


def _log_mean(logs: Floats) -> Floats:
    return np.asarray(logsumexp(logs, axis=1) - np.log(logs.shape[1]))


def _beta_binomial(hits: Floats, trials: Floats, a: Floats | float, b: Floats | float) -> Floats:
    return np.asarray(betaln(a + hits, b + trials - hits) - betaln(a, b))
