"""A mixture model of annotators: each is honest, random, inverted, partisan, or keeps to a habit. It is fitted by EM.

A voter who takes a side picks A with the log-odds  slope·forecast + taste·longer + lean·left,  where `longer` and
`left` are 1 or -1. Each kind is a mixture of a few such triples, its components. Ties are weighed apart from sides.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import betaln, expit, log_expit, logit, logsumexp, softmax

from learning.stats.trust.forecast import Forecast, Forecaster
from learning.stats.trust.observations import Observations
from learning.stats.votes import UNKNOWN, Bools, Floats, Ints, sum_by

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
HABIT_LOG_ODDS = (1.7, 2.6, 3.9)
# The log-odds that a partisan adds for their model, or against it.
FAVOURS = (-4.0, -2.5, 2.5, 4.0)
# A habit counts against someone only if they keep to it this much more often than the forecast does.
MIN_EXCESS, MIN_FAVOUR = 0.1, 0.2
MIN_FAVOURED = 8
# Nobody is random or inverted unless the forecast gives its side this edge over the other: 60% to 40%.
MIN_EDGE = 0.2
# An isolated voter must keep to a habit this often.
UNFAILING = 0.95
# Anyone slips now and then, so no one vote or ranking proves much.
SLIP = 0.02
# Honest voters' shares of ties spread around the forecast's as a Beta of this many votes. A habit's is another Beta.
TIE_CONCENTRATION, ALWAYS_TIE = 6.0, (29.0, 1.0)
# How closely honest voters' ties follow the forecast's, and how common each is.
TIE_SLOPES, TIE_SLOPE_SHARES = (0.0, 0.5, 1.0), np.array([0.05, 0.35, 0.6])
BLOCK = 10_000

_COMPONENTS = {
    HONEST: [(slope, *np.multiply(min(slope, 1.5), taste)) for slope, taste in product(SLOPES, TASTES)],
    RANDOM: [(0, 0, 0), (0, 0, 0), (0, 0, 0.7), (0, 0, -0.7)],
    LEFT: [(0, 0, habit) for habit in HABIT_LOG_ODDS],
    RIGHT: [(0, 0, -habit) for habit in HABIT_LOG_ODDS],
    INVERTED: [(-slope, 0, 0) for slope in (0.5, 1, 2)],
    LONGER: [*((0, habit, 0) for habit in HABIT_LOG_ODDS), (0.5, 1.2, 0)],
    SHORTER: [*((0, -habit, 0) for habit in HABIT_LOG_ODDS), (0.5, -1.2, 0)],
}
COMPONENTS = np.array([component for components in _COMPONENTS.values() for component in components], np.float32)
KIND_OF_COMPONENT = np.repeat(list(_COMPONENTS), [len(components) for components in _COMPONENTS.values()])

MAX_ROUNDS = 30
TOLERANCE = 0.01
# The usual shares of kinds and of slopes count as a crowd of this many, beside the crowd at hand.
USUAL_CROWD = 20
# No bad kind is taken to be more common, or in a bad crowd every newcomer would be a suspect.
MAX_SHARE = 0.15
# An honest voter weighs at least this, however low their skill. So a lower weight always means distrust.
LEAST_SKILL = 0.5
SURE_OF_HABIT = 0.8
# People who keep to one habit this often may be a bloc, who vote in step.
BLOC_HABIT = 0.7
# Shares of all votes: a group that can sway the forecast, and a change of verdicts that matters.
LARGE, NOTABLE = 0.15, 0.05


@dataclass(frozen=True, eq=False)
class Habits:
    """How closely people keep to habits. Each array is (people, KINDS), and is 0 for a kind that is no habit."""

    votes: Floats  # on which the habit could show
    share: Floats  # of those that kept to it
    forecast: Floats  # the share that other people would have


@dataclass(frozen=True, eq=False)
class Likelihoods:
    kinds: Floats  # (people, KINDS): log-likelihoods
    slopes: Floats  # (people, SLOPES): the probability of each slope, if they are honest
    habits: Habits
    favoured: Ints  # (people,): the model that they are likeliest to be a partisan of
    predictable: Bools  # (people,): the forecast is sure enough to test the sides that they took


@dataclass(frozen=True, eq=False)
class Mixture:
    """The fitted model. Arrays over people end with one entry for the anonymous votes."""

    kinds: Floats  # (people, KINDS): the probability of each kind
    weight: Floats  # (people,): the probability that they are honest, or their skill if that is less
    likelihoods: Likelihoods
    forecast: Forecast

    @property
    def believed(self) -> Bools:
        return self.weight >= LEAST_SKILL

    @property
    def has_habit(self) -> Bools:
        """Tell who very likely goes by a side or a length, however few their votes."""
        habits = [LEFT, RIGHT, LONGER, SHORTER]
        return np.asarray(self.kinds[:, habits].sum(axis=1) >= SURE_OF_HABIT)

    @property
    def dissenting(self) -> Bools:
        """Tell who is distrusted for their opinions alone, and not for a habit."""
        return np.asarray(self.kinds[:, [RANDOM, INVERTED, PARTISAN]].sum(axis=1) > 0.5)


def fit_mixture(data: Observations, heard: Bools, fixed: Floats, each_round: Callable[[], None]) -> Mixture:
    """Fit everyone's kind and skill together with the forecast, in which only those `heard` count.

    `heard` and `fixed`, a curator's weight or NaN, are (annotators,). EM starts by believing everyone. People who vote
    in step then confirm each other, so it is also started without them.
    """
    fitter = _Fitter(data, heard, fixed, each_round)
    best = fitter.fit(believing=np.ones(data.people, np.bool_))
    habitual = best.likelihoods.habits.share >= BLOC_HABIT
    for habits in ([LEFT, RIGHT], [TIE], [LONGER, SHORTER]):
        best = _without_bloc(fitter, best, np.asarray(habitual[:, habits].any(axis=1))) or best
    return _larger_camp(fitter, best, (best.weight <= LEAST_SKILL) & ~habitual.any(axis=1)) or best


class _Fitter:
    def __init__(self, data: Observations, heard: Bools, fixed: Floats, each_round: Callable[[], None]) -> None:
        cast = sum_by(data.who, data.worth, data.people) * np.append(heard, False)
        self.members, self.cast = cast > 0, cast / max(cast.sum(), 1)
        self.fixed, self.gold, self.each_round = np.append(fixed, 1.0), data.votes.truth != UNKNOWN, each_round
        self.data, self.kind_model = data, _KindModel(data)

    def share(self, people: Bools) -> float:
        """Return their share of the crowd's votes."""
        return float(self.cast @ people)

    def fit(self, believing: Bools) -> Mixture:
        credibility, shares, slope_shares = believing.astype(np.float64), SHARES, SLOPE_SHARES
        # A new forecaster, or a start without a bloc would inherit the bloc's tastes.
        forecaster, gold_first = Forecaster(self.data), bool(believing.all() and self.gold.any())
        for number in range(MAX_ROUNDS):
            self.each_round()
            forecast = self._forecast(forecaster, credibility, gold_only=gold_first and number == 0)
            likelihoods = self.kind_model.evaluate(forecast, slope_shares)
            posterior = softmax(likelihoods.kinds + np.log(shares), axis=1)
            honest = posterior[:, HONEST] * self.members
            shares = np.minimum(_smoothed(posterior[self.members].sum(axis=0), SHARES), MAX_SHARE)
            shares[HONEST] = max(1 - shares[HONEST + 1 :].sum(), 0.5)
            slope_shares = _smoothed(honest @ likelihoods.slopes, SLOPE_SHARES)
            skill = np.where(self.data.isolated, 1, _skills(likelihoods.slopes, honest))
            weight = np.minimum(posterior[:, HONEST], skill)
            if number and np.abs(weight - credibility)[self.members].max(initial=0) < TOLERANCE:
                break
            # Half steps, or two voters who meet only each other would swap verdicts for ever.
            credibility = weight if number < 2 else (weight + credibility) / 2
        return Mixture(posterior, weight, likelihoods, forecast)

    def _forecast(self, forecaster: Forecaster, credibility: Floats, *, gold_only: bool) -> Forecast:
        # The most credible is believed in full, so that the forecast always rests on someone.
        best = credibility[self.members].max(initial=0)
        credibility = np.minimum(credibility / best, 1) if best else np.ones(len(credibility))
        forecast = forecaster.forecast(np.where(np.isnan(self.fixed), credibility, self.fixed))
        # The first round goes by known answers alone, so that a majority who fail them never become the truth.
        return replace(forecast, side=forecast.side * self.gold) if gold_only else forecast


def _without_bloc(fitter: _Fitter, best: Mixture, bloc: Bools) -> Mixture | None:
    """Return the fit that starts without the bloc, if in it the others agree and the bloc loses its weight."""
    rest = fitter.members & ~bloc
    if fitter.share(bloc & best.believed) < LARGE or rest.sum() < 2:
        return None
    fit = fitter.fit(believing=~bloc)
    reliable = rest & fit.believed & fit.likelihoods.predictable
    exposed = fitter.share(bloc & best.believed & ~fit.believed)
    divided = fitter.share(rest & fit.dissenting) - fitter.share(rest & best.dissenting)
    return fit if reliable.sum() > 1 and min(exposed, fitter.share(reliable)) >= NOTABLE > divided else None


def _larger_camp(fitter: _Fitter, best: Mixture, doubted: Bools) -> Mixture | None:
    """Return the fit that starts from the doubted, if it shows that a minority in step had outweighed them."""
    if fitter.share(doubted) < LARGE:
        return None
    fit = fitter.fit(believing=doubted)
    overturned = fitter.share(best.believed & fit.dissenting) >= LARGE
    return fit if overturned and fitter.share(fit.believed) > fitter.share(fit.dissenting) else None


class _RankedBlock:
    """Some whole rankings. An annotator may slip on a whole one, by leaving it as it came or turning it upside down."""

    def __init__(self, data: Observations, rows: Ints) -> None:
        _, first, ranking = np.unique(data.votes.cluster[rows], return_index=True, return_inverse=True)
        self.rows, (self.owners, owner) = rows, np.unique(data.who[rows[first]], return_inverse=True)
        self.shares = sparse.csr_array((data.share[rows], (ranking, np.arange(len(rows)))))
        self.counts = sparse.csr_array((data.votes.count[rows[first]], (owner, np.arange(len(first)))))

    def by_owner(self, logs: Floats) -> Floats:
        """Sum the log-likelihoods of (rows, COMPONENTS). No ranking tells two apart more than one sure vote would."""
        each = self.shares @ logs
        return np.asarray(self.counts @ np.logaddexp(each, each.max(axis=1, keepdims=True) + np.log(SLIP)))


class _KindModel:
    """Works out how well each kind explains each annotator's votes, given a forecast."""

    def __init__(self, data: Observations) -> None:
        self.data, self.count = data, data.worth
        sided = (data.side != 0) & (self.count > 0) & (data.who < data.people - 1)
        decisive, ranked = np.flatnonzero(sided & (data.share == 1)), np.flatnonzero(sided & (data.share < 1))
        self.verifiable = data.is_verifiable()
        # Blocks that fit the cache: their votes, their annotators, and who cast which.
        self.blocks = []
        for start in range(0, len(decisive), BLOCK):
            rows = decisive[start : start + BLOCK]
            owners, owner = np.unique(data.who[rows], return_inverse=True)
            self.blocks.append((rows, owners, sparse.csr_array((self.count[rows], (owner, np.arange(len(rows)))))))
        ranked = ranked[np.argsort(data.votes.cluster[ranked], kind="stable")]
        # A block ends where a ranking does.
        ends = np.searchsorted(data.votes.cluster[ranked], data.votes.cluster[ranked[BLOCK::BLOCK]])
        self.ranked_blocks = [_RankedBlock(data, rows) for rows in np.split(ranked, ends) if len(rows)]

    def evaluate(self, forecast: Forecast, slope_shares: Floats) -> Likelihoods:
        people, components = self.data.people, self._components(forecast)
        kinds = np.zeros((people, len(KINDS)))
        for kind in _COMPONENTS:
            kinds[:, kind] = _log_mean(components[:, kind == KIND_OF_COMPONENT])
        honest = components[:, KIND_OF_COMPONENT == HONEST].reshape(people, len(SLOPES), len(TASTES))
        by_slope = logsumexp(honest, axis=2, b=TASTE_SHARES) + np.log(slope_shares)
        kinds[:, HONEST] = logsumexp(by_slope, axis=1)
        slopes = np.exp(by_slope - kinds[:, [HONEST]])
        habits = self.habits(forecast)
        favoured = self._weigh_partisans(forecast, slopes @ SLOPES, kinds, habits)
        self._weigh_ties(forecast, kinds, habits)
        excess = habits.share - habits.forecast
        for kind in (LEFT, RIGHT, TIE, LONGER, SHORTER):
            kinds[excess[:, kind] < MIN_EXCESS, kind] = -np.inf
        decisive, isolated = np.abs(self.data.side), self.data.isolated
        for kind in (LEFT, RIGHT, LONGER, SHORTER, PARTISAN):
            kinds[isolated & (np.abs(habits.share[:, kind] - 0.5) < UNFAILING - 0.5), kind] = -np.inf
        edge = self._total(decisive * self.verifiable * np.tanh(forecast.side / 2) ** 2)
        predictable = (edge > MIN_EDGE**2 * self._total(decisive)) & ~isolated
        kinds[~predictable, RANDOM] = kinds[~predictable, INVERTED] = -np.inf
        return Likelihoods(kinds, slopes, habits, favoured, predictable)

    def _total(self, values: Floats) -> Floats:
        return sum_by(self.data.who, self.count * values, self.data.people)

    def _components(self, forecast: Forecast) -> Floats:
        """Return (people, COMPONENTS): the log-likelihood of the sides that each took."""
        data, total = self.data, np.zeros((self.data.people, len(COMPONENTS)))
        features = np.column_stack([forecast.side, data.longer, data.left]) * data.side[:, None]

        def each_vote(rows: Ints) -> Floats:
            return side_log_likelihood(features[rows].astype(np.float32) @ COMPONENTS.T)

        for rows, owners, counts in self.blocks:
            total[owners] += counts @ each_vote(rows)
        for block in self.ranked_blocks:
            total[block.owners] += block.by_owner(each_vote(block.rows))
        return total

    def habits(self, forecast: Forecast) -> Habits:
        data = self.data
        votes, kept, expected = np.zeros((3, data.people, len(KINDS)))
        signs = {LEFT: data.left, RIGHT: -data.left, LONGER: data.longer, SHORTER: -data.longer}
        lean = np.tanh(forecast.side / 2)
        for kind, sign in signs.items():
            shows = np.abs(sign * data.side)
            votes[:, kind], kept[:, kind] = self._total(shows), self._total(shows * (sign == data.side))
            expected[:, kind] = self._total(shows * (1 + sign * lean) / 2)
        votes[:, TIE], kept[:, TIE] = self._total(np.ones(len(lean))), self._total(1 - np.abs(data.side))
        expected[:, TIE] = self._total(expit(forecast.tie))
        return Habits(votes, kept / np.maximum(votes, 1), expected / np.maximum(votes, 1))

    def _weigh_partisans(self, forecast: Forecast, slope: Floats, kinds: Floats, habits: Habits) -> Ints:
        """Fill in `kinds` and `habits` for a voter who is honest about all models but one, and return that model."""
        data = self.data
        rows, cell, who, model, discount = data.model_cells
        side, count = data.side[rows], np.tile(self.count[rows], 2)
        agrees = side * forecast.side[rows]
        won, odds = np.concatenate([side, -side]), np.tile(agrees * slope[data.who[rows]], 2)

        def total(values: Floats) -> Floats:
            return sum_by(cell, count * values, len(who))

        votes = total(np.ones(len(won)))
        share = total((won + 1) / 2) / np.maximum(votes, 1)
        expected = total(expit(won * np.tile(agrees, 2))) / np.maximum(votes, 1)
        gains = np.column_stack([total(discount * side_log_likelihood(odds + favour * won)) for favour in FAVOURS])
        gain = _log_mean(gains) - total(discount * side_log_likelihood(odds))
        gain[(np.abs(share - expected) < MIN_FAVOUR) | (votes < MIN_FAVOURED)] = -np.inf
        best = np.full(data.people, -np.inf)
        np.maximum.at(best, who, gain)
        # The more models they met, the likelier that one of them looks favoured by chance.
        kinds[:, PARTISAN] = kinds[:, HONEST] + best - np.log(np.maximum(np.bincount(who, minlength=len(best)), 1))
        favoured, top = np.zeros(data.people, np.int64), np.flatnonzero(gain == best[who])
        # Between two models alone, favouring one and opposing the other are the same. The favourite is named.
        top = top[np.argsort((share - expected)[top], kind="stable")]
        favoured[who[top]] = model[top]
        for column, values in zip((habits.votes, habits.share, habits.forecast), (votes, share, expected), strict=True):
            column[who[top], PARTISAN] = values[top]
        return favoured

    def _weigh_ties(self, forecast: Forecast, kinds: Floats, habits: Habits) -> None:
        """Add to `kinds` what the ties say. How many there are bears only on `always_tie`; where they fall, on all."""
        who, votes = self.data.who, habits.votes[:, TIE]
        ties = habits.share[:, TIE] * votes
        usual = TIE_CONCENTRATION * habits.forecast[:, TIE].clip(0.01, 0.99)
        always = kinds[:, RANDOM] + _beta_binomial(ties, votes, *ALWAYS_TIE)
        kinds += _beta_binomial(ties, votes, usual, TIE_CONCENTRATION - usual)[:, None]
        kinds[:, TIE] = always
        own = logit((ties + 0.5) / (votes + 1))[who]
        closeness = forecast.tie - (self._total(forecast.tie) / np.maximum(votes, 1))[who]
        tied = 1 - 2 * np.abs(self.data.side)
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


def _smoothed(counts: Floats, usual: Floats) -> Floats:
    return np.asarray((counts + USUAL_CROWD * usual) / (counts.sum() + USUAL_CROWD))


def _skills(slopes: Floats, honest: Floats) -> Floats:
    """Return each one's slope as a share of a good voter's, at most 1. Weights in proportion to slopes err least."""
    slope = slopes @ SLOPES
    good = honest @ slope**2 / (honest @ slope) if honest.any() else 1.0
    return np.asarray(np.clip(slope / good, LEAST_SKILL, 1))
