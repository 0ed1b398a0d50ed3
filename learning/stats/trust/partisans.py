"""Finds a camp of voters who all favour one model, where each has met it too seldom to be judged alone.

For each model, two stories are compared. In one, every voter follows the model's true score, give or take their own
taste. In the other, a share of them nearly always vote one way on it. The score is fitted anew under each.
"""

import numpy as np
from scipy.special import expit, log_expit, logit, ndtri, softmax

from learning.stats import bradley_terry
from learning.stats.trust.kinds import TIE_CONCENTRATION
from learning.stats.trust.mixture import Mixture
from learning.stats.trust.swarms import FALSE_ALARMS, MIN_ACCOUNTS, MIN_EXCESS, PROMPT_VARIANCE, VOTER_VARIANCE, Swarm
from learning.stats.trust.testimony import Testimony, model_cells
from learning.stats.votes import Bools, Floats, are_rivals, sum_by

# How far a model's true score may be from the one that all the votes give, in log-odds.
SHIFTS = np.linspace(-3, 3, 13)
# Row g holds the chance of each shift for an honest voter, where the true one is SHIFTS[g].
TASTES = softmax(-np.square(SHIFTS[:, None] - SHIFTS) / (2 * (VOTER_VARIANCE + PROMPT_VARIANCE / 2)), axis=1)
# Each camp's way of voting, and its share of the voters.
CAMPS = [(way, size) for way in (1, -1) for size in (0.1, 0.2, 0.35, 0.5)]
# The log-odds that a partisan votes their way.
LOYALTY = 4.0


def find_partisans(testimony: Testimony, mixture: Mixture, settled: Bools, ignored: Bools) -> list[Swarm]:
    """Return each camp's votes on its model. `settled` is (annotators,), and `ignored` is (votes,)."""
    met = _Meetings(testimony, mixture, mixture.believed & ~np.append(settled, True), ignored)
    tested = np.bincount(met.model[met.cast > 1], minlength=met.size) >= MIN_ACCOUNTS
    if not tested.any():
        return []
    honest, loyal = met.if_honest(), {way: met.if_loyal(way) for way in (1, -1)}
    mixed = (np.logaddexp(np.log1p(-size) + honest, np.log(size) + loyal[way][:, None]) for way, size in CAMPS)
    fits = np.array([met.by_model(one) for one in mixed])
    gain = fits.max(axis=(0, 1)) - met.by_model(honest).max(axis=0)
    swarms = []
    for model in np.flatnonzero(tested & (2 * gain > ndtri(FALSE_ALARMS / 2 / met.size) ** 2)).tolist():
        camp, shift = np.unravel_index(fits[..., model].argmax(), fits.shape[:2])
        way, size = CAMPS[camp]
        swarms.append(met.as_swarm(model, expit(logit(size) + loyal[way] - honest[:, shift]), SHIFTS[shift]))
    return [one for one in swarms if one.accounts >= MIN_ACCOUNTS and abs(one.share - one.expected) >= MIN_EXCESS]


class _Meetings:
    """Each vote seen from both its models' sides, in cells: one suspect's votes on one model."""

    def __init__(self, testimony: Testimony, mixture: Mixture, suspect: Bools, ignored: Bools) -> None:
        votes, people = testimony.votes, testimony.people
        rows = np.flatnonzero(are_rivals(votes.model_a, votes.model_b) & (testimony.voice > 0) & ~ignored)
        _, self.cell, _, self.model, worth = model_cells(votes, rows, people)
        a, b, side, who = votes.model_a[rows], votes.model_b[rows], testimony.side[rows], testimony.who[rows]
        voice, self.size, self.rows = testimony.voice[rows], len(votes.models), np.tile(rows, 2)
        decisive = voice * mixture.weight[who] * np.abs(side)
        scores = bradley_terry.fit_scores(bradley_terry.count_pairs(a, b, (side + 1) / 2, decisive, self.size))
        self.won, self.lead = np.append(side, -side), np.append(scores[a] - scores[b], scores[b] - scores[a])
        self.count = np.tile(voice * suspect[who], 2)
        self.worth, self.cast = self.count * worth, sum_by(self.cell, self.count, len(self.model))
        # The log-odds of a tie: the voter's own rate, moved by how close the forecast finds this vote.
        cast, closeness = sum_by(who, voice, people), mixture.forecast.tie[rows]
        usual, mean = (sum_by(who, voice * one, people) / np.maximum(cast, 1) for one in (expit(closeness), closeness))
        ties = sum_by(who, voice * (side == 0), people) + TIE_CONCENTRATION * usual.clip(0.001, 0.999)
        own = logit(ties / (cast + TIE_CONCENTRATION)) - mean
        self.tie = np.tile(own[who] + closeness, 2)

    def if_honest(self) -> Floats:
        """Return (cells, SHIFTS): the log-likelihood of each cell's votes."""
        sides = (np.abs(self.won) * log_expit(self.won * (self.lead + shift)) for shift in SHIFTS)
        logs = np.column_stack([self._by_cell(one) for one in sides])
        top, ties = logs.max(axis=1), self._by_cell(log_expit(self.tie * (1 - 2 * np.abs(self.won))))
        return np.asarray(np.log(np.exp(logs - top[:, None]) @ TASTES.T) + (top + ties)[:, None])

    def if_loyal(self, way: int) -> Floats:
        return self._by_cell(log_expit(np.where(self.won == way, LOYALTY, -LOYALTY)))

    def by_model(self, logs: Floats) -> Floats:
        return np.array([sum_by(self.model, column, self.size) for column in logs.T])

    def as_swarm(self, model: int, chance: Floats, shift: float) -> Swarm:
        """Take the likeliest partisans, up to the votes that the camp has cast: some honest voters look the same."""
        cells = np.flatnonzero((self.model == model) & (self.cast > 0))
        cells = cells[np.argsort(-chance[cells], kind="stable")]
        cast = self.cast[cells]
        members = cells[: max(np.searchsorted(np.cumsum(cast) - cast / 2, chance[cells] @ cast), 1)]
        theirs = np.isin(self.cell, members)
        edges = self.won[theirs], expit(-self.tie[theirs]) * np.tanh((self.lead[theirs] + shift) / 2)
        share, expected = ((1 + float(np.average(edge, weights=self.count[theirs]))) / 2 for edge in edges)
        return Swarm(model, self.rows[theirs], len(members), share, expected)

    def _by_cell(self, values: Floats) -> Floats:
        return sum_by(self.cell, self.worth * values, len(self.model))
