"""One simulated study, played in rounds through the selection, stopping, trust and consensus that projects use."""

from collections.abc import Iterator
from math import ceil

import numpy as np

from learning.simulation.ledger import REPEAT_SHARE, Ledger
from learning.simulation.study import Study
from learning.simulation.world import World
from learning.stats.consensus import find_consensus
from learning.stats.selection.candidates import Candidates
from learning.stats.selection.choosing import prioritise
from learning.stats.selection.drawing import draw_pairs
from learning.stats.selection.models import ModelBelief
from learning.stats.stopping import settle, wants_vote
from learning.stats.trust.assessment import assess
from learning.stats.votes import VOTE, Bools, Ints

# Candidates drawn afresh in each round, for each comparison that it will ask.
CHOICE = 40
# Picking costs the square of the batch, so a larger round is split.
LARGEST_BATCH = 500


class Run:
    """Without `trust`, every vote weighs 1, which is much quicker."""

    def __init__(self, study: Study, seed: int, *, trust: bool = True) -> None:
        self.study, self.trust, self.random = study, trust, np.random.default_rng([seed, 1])
        self.world = World(study, seed)
        self.ledger = Ledger(study, self.world, self.random)
        self.votes, self.weights = self.ledger.votes(), np.zeros(0)
        self.voter_weight = np.full(study.annotators, np.nan if trust else 1.0)
        self.most = min(max(study.overlap, study.max_overlap), len(self.ledger.crowd))

    def rounds(self) -> Iterator[int]:
        """Yields the votes spent after each refit. It ends with the budget, or when nothing more wants a vote."""
        ledger, study = self.ledger, self.study
        marks = np.linspace(ledger.spent, study.votes, study.rounds + 1)[1:].round()
        for mark in marks.tolist() if len(ledger.crowd) else []:
            before = ledger.spent
            # Only the last round must spend all that it has, since the others pass theirs on.
            slack = 0 if mark == study.votes else abs(mark - before) / 4
            while mark - ledger.spent > slack and self._ask(self._batch_size(mark - ledger.spent)):
                pass
            if ledger.spent > before:
                self._gather(refit=True)
                yield ledger.spent

    def tau(self) -> float:
        weight = self.votes.trusted_counts(self.weights)
        return self.world.tau(ModelBelief(self.votes, weight, self.study.models).score[:-1].round(9))

    def comparisons(self) -> int:
        return int(np.count_nonzero(self.ledger.cast()))

    def accuracy(self) -> float:
        """The share of voted comparisons whose consensus names the better response. No consensus is half right."""
        pairs = find_consensus(self.votes, np.arange(len(self.world.prompt) + 2), self.weights)
        gap = self.world.strength[pairs.chosen] - self.world.strength[pairs.rejected]
        return float(0.5 + np.sign(gap).sum() / (2 * max(self.comparisons(), 1)))

    def _batch_size(self, votes: float) -> int:
        cast = self.ledger.cast()
        each = cast[cast > 0].mean() if cast.any() else self.most
        real = votes * (1 - self.study.gold_rate * (1 + REPEAT_SHARE))
        return min(ceil(real / each), LARGEST_BATCH)

    def _wanting(self) -> Bools:
        ledger, study = self.ledger, self.study
        weight = self.voter_weight[ledger.annotator]
        result = settle(ledger.comparison, ledger.preference, weight, len(ledger.a), study.consensus_probability)
        return wants_vote(ledger.cast(), result.settled, min(study.overlap, self.most), self.most)

    def _ask(self, size: int) -> bool:
        """Sees a batch through, with whatever a change of trust has reopened. False if there was nothing to ask."""
        ledger, before = self.ledger, self.ledger.spent
        ledger.open(*self._choose(size))
        while ledger.left and len(wanting := np.flatnonzero(self._wanting())):
            ledger.ask(wanting)
        self._gather(refit=False)
        return ledger.spent > before

    def _choose(self, size: int) -> tuple[Ints, Ints]:
        study, world, seed = self.study, self.world, int(self.random.integers(2**62))
        a, b = draw_pairs(world.prompt, ceil(CHOICE * size / study.prompts), seed, (self.ledger.a, self.ledger.b))
        candidates = Candidates(world.prompt[a], a, b, world.model[a], world.model[b], np.zeros_like(a))
        chosen = prioritise(
            self.votes,
            self.weights,
            candidates,
            strategy=study.strategy,
            random_share=study.random_share,
            seed=seed + 1,
            batch=size,
        )
        return a[chosen.batch], b[chosen.batch]

    def _gather(self, *, refit: bool) -> None:
        self.votes = self.ledger.votes()
        if refit and self.trust:
            result = assess(self.votes)
            self.voter_weight, self.weights = result.weight, result.weights
        else:
            self.weights = np.nan_to_num(self.voter_weight, nan=1)[self.votes.annotator] * (self.votes.purpose == VOTE)
