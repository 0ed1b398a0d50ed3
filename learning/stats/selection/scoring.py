"""What each strategy thinks a candidate is worth, before the others in its batch are known."""

import numpy as np

from learning.stats.selection import REASON_CODES
from learning.stats.selection.candidates import Candidates, Knowledge, Vectors
from learning.stats.selection.distances import from_asked, prompt_distances
from learning.stats.selection.models import ModelGain
from learning.stats.votes import Floats, Ints, are_rivals

# The terms of each strategy, which run from 0 to 1. "order" and "variance" are gains on the models' scores, and
# "strengths" is the gain on the two responses' own.
RECIPES = {
    "hybrid": {"order": 1.0, "strengths": 0.1, "disagreement": 0.1, "diversity": 0.05},
    "leaderboard": {"order": 1.0},
    "information_gain": {"variance": 1.0, "strengths": 0.25},
    "uncertainty": {"uncertainty": 1.0},
    "diversity": {"diversity": 1.0},
    # Among comparisons that nobody has split on, a close one is the likeliest to be next.
    "disagreement": {"disagreement": 1.0, "uncertainty": 0.1},
}
REASON_OF_TERM = {"order": "leaderboard", "variance": "information_gain", "strengths": "information_gain"}
# The gain on two responses without votes or a favourite, at a spread of 1.
FRESH_GAIN = 1 / 3
# Votes on one comparison share its two responses, so each says less of their models than the last.
REPEAT_DISCOUNT = 0.5


class Scorer:
    """A score is (reach · the models' gain + the other terms) · spread."""

    def __init__(
        self, strategy: str, known: Knowledge, candidates: Candidates, vectors: Vectors | None, seed: int
    ) -> None:
        self.known, self.recipe, self.gain = known, dict(RECIPES[strategy]), None
        self.model_term = next((term for term in ("order", "variance") if term in self.recipe), "")
        self.unit = self.recipe.pop(self.model_term, 0.0)
        rivals = are_rivals(candidates.model_a, candidates.model_b)
        if self.model_term and rivals.any() and (models := known.models).usable:
            self.gain = ModelGain(models, models.order_loss() if self.model_term == "order" else np.eye(models.size))
            best = self.gain.table()[candidates.model_a, candidates.model_b].max()
            self.unit /= max(float(best), 1e-30)
        elif not self.recipe:
            self.recipe = {"strengths": 1.0}
        if "diversity" in self.recipe:
            self.by_prompt = prompt_distances(known, vectors, np.random.default_rng(seed))
        asked = known.prompt_votes[known.prompt_votes > 0]
        self.usual_votes = float(asked.mean()) if len(asked) else 1.0

    def terms(self, candidates: Candidates) -> dict[str, Floats]:
        """Weighted, and without the models' gain."""
        values = {}
        if self.recipe.keys() & {"uncertainty", "strengths"}:
            closeness, gain = self.known.strengths.predict(candidates)
            values["uncertainty"], values["strengths"] = closeness, gain / FRESH_GAIN
        if "disagreement" in self.recipe:
            values["disagreement"] = self.known.split(candidates)
        if "diversity" in self.recipe:
            values["diversity"] = from_asked(candidates, self.known, self.by_prompt)
        return {term: weight * values[term] for term, weight in self.recipe.items()}

    def reach(self, candidates: Candidates) -> Floats:
        return self.unit / (1 + REPEAT_DISCOUNT * candidates.votes.astype(np.float64))

    def spread(self, prompt_votes: Floats) -> Floats:
        """Lowers the prompts that have had more than their share."""
        return np.asarray(1 / np.sqrt(1 + prompt_votes / self.usual_votes))

    def score(self, candidates: Candidates) -> tuple[Floats, Ints]:
        """Each one's score, and the reason that adds most to it."""
        terms = self.terms(candidates)
        if self.gain:
            terms[self.model_term] = self.reach(candidates) * self.gain.table()[candidates.model_a, candidates.model_b]
        reasons = np.array([REASON_CODES.index(REASON_OF_TERM.get(term, term)) for term in terms])
        values = np.array(list(terms.values()))
        spread = self.spread(self.known.prompt_votes[candidates.prompt])
        return values.sum(axis=0) * spread, reasons[values.argmax(axis=0)]
