"""The truth behind a simulated study, and the crowd that votes on it."""

import numpy as np

from annotations.votes import STRONGEST
from learning.simulation.study import Study
from learning.stats.bradley_terry import sigmoid
from learning.stats.votes import Bools, Floats, Ints

HONEST, RANDOM, INVERTED, LEFT = range(4)
# Gold is clear but not trivial: an honest voter gets 92% of it right.
GOLD_LEAD = 2.5


class World:
    """It depends on the seed and not on the strategy, so that strategies meet the same models and crowd."""

    def __init__(self, study: Study, seed: int) -> None:
        random = np.random.default_rng([seed, 0])
        self.score = random.normal(0, study.model_spread, study.models)
        self.score -= self.score.mean()
        # These three are (responses,).
        self.prompt = np.repeat(np.arange(study.prompts), study.pool)
        everyone = np.tile(np.arange(study.models, dtype=np.int16), (study.prompts, 1))
        self.model = random.permuted(everyone, axis=1)[:, : study.pool].ravel().astype(np.int64)
        self.strength = self.score[self.model] + random.normal(0, study.response_spread, len(self.model))
        shares = np.cumsum([study.random_voters, study.inverted_voters, study.left_voters])
        seat = (np.arange(study.annotators) + 0.5) / study.annotators
        self.kind = np.array([RANDOM, INVERTED, LEFT, HONEST])[np.searchsorted(shares, seat)]

    def answer(self, annotator: Ints, lead: Floats, random: np.random.Generator) -> tuple[Ints, Bools]:
        """Each one's preference, and whether B was on the left. An honest voter picks A with chance sigmoid(lead)."""
        flipped, win = random.random(len(lead)) < 0.5, sigmoid(lead)
        chance = np.choose(self.kind[annotator], [win, np.full(len(lead), 0.5), 1 - win, 1.0 - flipped])
        return np.where(random.random(len(lead)) < chance, STRONGEST, -STRONGEST), flipped

    def tau(self, score: Floats) -> float:
        """Kendall's tau against the true scores. Equal scores count as neither right nor wrong."""
        agreed = np.sign(np.subtract.outer(score, score)) * np.sign(np.subtract.outer(self.score, self.score))
        return float(agreed.sum() / (len(score) * (len(score) - 1)))
