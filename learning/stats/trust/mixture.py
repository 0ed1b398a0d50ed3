"""Fits each annotator's kind and skill together with the forecast that they are judged against, by EM."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from learning.stats.trust import kinds
from learning.stats.trust.forecast import Forecast, Forecaster
from learning.stats.trust.kinds import HONEST, SLOPE_SHARES, SLOPES, Evidence, Examiner
from learning.stats.trust.testimony import Testimony
from learning.stats.votes import UNKNOWN, Bools, Floats, sum_by

MAX_ROUNDS = 30
TOLERANCE = 0.01
# The usual shares of kinds and of slopes count as a crowd of this many, beside the crowd at hand.
USUAL_CROWD = 20
# No bad kind is taken to be more common, or in a bad crowd every newcomer would be a suspect.
MAX_SHARE = 0.15
# Honesty earns this much of a weight, however little the skill. So a lower weight always means distrust.
LEAST_SKILL = 0.5
SURE_OF_HABIT = 0.8
# People who keep to one habit this often may be a bloc.
BLOC_HABIT = 0.7
# Shares of all votes: a group that can sway the forecast, and a change of verdicts that matters.
LARGE, NOTABLE = 0.15, 0.05


@dataclass(frozen=True, eq=False)
class Mixture:
    """Arrays over people end with one entry for the anonymous votes."""

    kinds: Floats  # (people, KINDS): the probability of each kind
    weight: Floats  # (people,): the probability that they are honest, or their skill if that is less
    evidence: Evidence
    forecast: Forecast

    @property
    def believed(self) -> Bools:
        return self.weight >= LEAST_SKILL

    @property
    def lazy(self) -> Bools:
        """Tell who very likely goes by a side or a length, however few their votes."""
        habits = [kinds.LEFT, kinds.RIGHT, kinds.LONGER, kinds.SHORTER]
        return np.asarray(self.kinds[:, habits].sum(axis=1) >= SURE_OF_HABIT)

    @property
    def dissenting(self) -> Bools:
        """Tell who is distrusted for their opinions alone, and not for a habit."""
        return np.asarray(self.kinds[:, [kinds.RANDOM, kinds.INVERTED, kinds.PARTISAN]].sum(axis=1) > 0.5)


def fit_mixture(testimony: Testimony, heard: Bools, fixed: Floats, each_round: Callable[[], None]) -> Mixture:
    """Judge everyone, with those `heard` as witnesses. `fixed` is a curator's weight, or NaN. Both are (annotators,).

    EM starts by believing everyone. People who vote in step then vouch for each other, so it also starts without them.
    """
    crowd = Crowd(testimony, heard, fixed, each_round)
    best = crowd.fit(believing=np.ones(testimony.people, np.bool_))
    habitual = best.evidence.habits.share >= BLOC_HABIT
    for habits in ([kinds.LEFT, kinds.RIGHT], [kinds.TIE], [kinds.LONGER, kinds.SHORTER]):
        best = _without_bloc(crowd, best, np.asarray(habitual[:, habits].any(axis=1))) or best
    return _larger_camp(crowd, best, (best.weight <= LEAST_SKILL) & ~habitual.any(axis=1)) or best


class Crowd:
    def __init__(self, testimony: Testimony, heard: Bools, fixed: Floats, each_round: Callable[[], None]) -> None:
        cast = sum_by(testimony.who, testimony.votes.count, testimony.people) * np.append(heard, False)
        self.members, self.cast = cast > 0, cast / max(cast.sum(), 1)
        self.fixed, self.gold, self.each_round = np.append(fixed, 1.0), testimony.votes.truth != UNKNOWN, each_round
        self.testimony, self.examiner = testimony, Examiner(testimony)

    def share(self, people: Bools) -> float:
        """Return their share of the crowd's votes."""
        return float(self.cast @ people)

    def fit(self, believing: Bools) -> Mixture:
        credit, shares, slope_shares = believing.astype(np.float64), kinds.SHARES, SLOPE_SHARES
        # A new one, or a start without a bloc would inherit the bloc's tastes.
        forecaster, gold_first = Forecaster(self.testimony), bool(believing.all() and self.gold.any())
        for number in range(MAX_ROUNDS):
            self.each_round()
            forecast = self._forecast(forecaster, credit, gold_only=gold_first and number == 0)
            evidence = self.examiner.examine(forecast, slope_shares)
            posterior = softmax(evidence.kinds + np.log(shares), axis=1)
            honest = posterior[:, HONEST] * self.members
            shares = np.minimum(_smoothed(posterior[self.members].sum(axis=0), kinds.SHARES), MAX_SHARE)
            shares[HONEST] = max(1 - shares[HONEST + 1 :].sum(), 0.5)
            slope_shares = _smoothed(honest @ evidence.slopes, SLOPE_SHARES)
            skill = np.where(self.testimony.secluded, 1, _skills(evidence.slopes, honest))
            weight = np.minimum(posterior[:, HONEST], skill)
            if number and np.abs(weight - credit)[self.members].max(initial=0) < TOLERANCE:
                break
            # Half steps, or two voters who meet only each other would swap verdicts for ever.
            credit = weight if number < 2 else (weight + credit) / 2
        return Mixture(posterior, weight, evidence, forecast)

    def _forecast(self, forecaster: Forecaster, credit: Floats, *, gold_only: bool) -> Forecast:
        # The most credible is believed in full, so that nobody is convicted for want of witnesses.
        best = credit[self.members].max(initial=0)
        credit = np.minimum(credit / best, 1) if best else np.ones(len(credit))
        forecast = forecaster.forecast(np.where(np.isnan(self.fixed), credit, self.fixed))
        # Known answers speak first, so that a majority who fail them never become the truth.
        return Forecast(forecast.side * self.gold, forecast.tie) if gold_only else forecast


def _without_bloc(crowd: Crowd, best: Mixture, bloc: Bools) -> Mixture | None:
    """Return the fit that starts without the bloc, if in it the others bear each other out and convict the bloc."""
    rest = crowd.members & ~bloc
    if crowd.share(bloc & best.believed) < LARGE or rest.sum() < 2:
        return None
    fit = crowd.fit(believing=~bloc)
    witnesses = rest & fit.believed & fit.evidence.foretold
    convicted = crowd.share(bloc & best.believed & ~fit.believed)
    divided = crowd.share(rest & fit.dissenting) - crowd.share(rest & best.dissenting)
    return fit if witnesses.sum() > 1 and min(convicted, crowd.share(witnesses)) >= NOTABLE > divided else None


def _larger_camp(crowd: Crowd, best: Mixture, doubted: Bools) -> Mixture | None:
    """Return the fit that starts from the doubted, if it shows that a minority in step had outweighed them."""
    if crowd.share(doubted) < LARGE:
        return None
    fit = crowd.fit(believing=doubted)
    overturned = crowd.share(best.believed & fit.dissenting) >= LARGE
    return fit if overturned and crowd.share(fit.believed) > crowd.share(fit.dissenting) else None


def _smoothed(counts: Floats, usual: Floats) -> Floats:
    return np.asarray((counts + USUAL_CROWD * usual) / (counts.sum() + USUAL_CROWD))


def _skills(slopes: Floats, honest: Floats) -> Floats:
    """Return each one's slope as a share of a good voter's, at most 1. Weights in proportion to slopes err least."""
    slope = slopes @ SLOPES
    good = honest @ slope**2 / (honest @ slope) if honest.any() else 1.0
    return np.asarray(np.clip(slope / good, LEAST_SKILL, 1))
