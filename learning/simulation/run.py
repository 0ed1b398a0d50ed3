"""One simulated study, played in rounds through the selection, stopping, trust and consensus that projects use."""

from collections.abc import Iterator
from math import ceil

import numpy as np

from annotations.votes import STRONGEST
from learning.simulation.study import Study
from learning.stats.bradley_terry import sigmoid
from learning.stats.consensus import find_consensus, settle, wants_vote
from learning.stats.selection.candidates import Candidates, ModelPosterior, draw_pairs
from learning.stats.selection.priorities import prioritise
from learning.stats.trust.assessment import assess
from learning.stats.votes import GOLD, UNKNOWN, VOTE, Bools, Floats, Ints, Votes

HONEST, RANDOM, INVERTED, LEFT = range(4)
# Gold is clear but not trivial: an honest voter gets 92% of it right.
GOLD_GAP = 2.5
# A project's defaults: repeats as a share of the gold rate, and the pass mark of the qualification round.
REPEAT_SHARE = 0.2
PASS_MARK = 0.7
# Candidates drawn afresh in each round, for each comparison that it will ask.
CANDIDATES_PER_PLACE = 40
# Picking costs the square of the batch, so a larger round is split.
LARGEST_BATCH = 500


class World:
    """The true scores and the crowd. They depend on the seed alone, so that all strategies meet the same ones."""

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

    def answer(self, annotator: Ints, gap: Floats, random: np.random.Generator) -> tuple[Ints, Bools]:
        """Return each one's preference, and whether B was on the left. The honest pick A with chance sigmoid(gap)."""
        flipped, win = random.random(len(gap)) < 0.5, sigmoid(gap)
        chance = np.choose(self.kind[annotator], [win, np.full(len(gap), 0.5), 1 - win, 1.0 - flipped])
        return np.where(random.random(len(gap)) < chance, STRONGEST, -STRONGEST), flipped

    def tau(self, score: Floats) -> float:
        """Return Kendall's tau against the true scores. Equal scores count as neither right nor wrong."""
        agreed = np.sign(np.subtract.outer(score, score)) * np.sign(np.subtract.outer(self.score, self.score))
        return float(agreed.sum() / (len(score) * (len(score) - 1)))


class Fieldwork:
    """The comparisons asked and the answers given, within the budget.

    Repeats and qualification answers are paid for but not kept, since the trust model does not weigh them.
    """

    def __init__(self, study: Study, world: World, random: np.random.Generator) -> None:
        self.study, self.world, self.random = study, world, random
        # The two responses of each comparison, and the columns of the real votes and of the answers to gold.
        self.a, self.b = np.zeros((2, 0), np.int64)
        self.comparison, self.annotator, self.preference, self.flipped = self.rows = np.zeros((4, 0), np.int64)
        self.gold = np.zeros((3, 0), np.int64)
        asked = np.repeat(np.arange(study.annotators), study.qualification_size)
        right = world.answer(asked, np.full(len(asked), GOLD_GAP), random)[0] > 0
        passed = np.bincount(asked, right, study.annotators) >= PASS_MARK * study.qualification_size - 1e-9
        self.crowd, self.spent = np.flatnonzero(passed), len(asked)
        # Each comparison's voters are `crowd[(start + n·stride) % size]`, which repeats nobody.
        self.start, self.stride = np.zeros((2, 0), np.int64)
        steps = np.arange(1, len(self.crowd) + 1)
        self.strides = steps[np.gcd(steps, len(self.crowd)) == 1]

    @property
    def left(self) -> int:
        return self.study.votes - self.spent

    def cast(self) -> Ints:
        return np.bincount(self.comparison, minlength=len(self.a))

    def open(self, a: Ints, b: Ints) -> None:
        self.a, self.b = np.append(self.a, a), np.append(self.b, b)
        self.start = np.append(self.start, self.random.integers(len(self.crowd), size=len(a)))
        self.stride = np.append(self.stride, self.random.choice(self.strides, len(a)))

    def ask(self, comparisons: Ints) -> None:
        """Collect one more vote on each, in order, with gold and repeats between them, until the budget ends."""
        random, rate = self.random, self.study.gold_rate
        checks = random.geometric(1 - rate * (1 + REPEAT_SHARE), len(comparisons)) - 1
        cost = np.cumsum(checks + 1)
        paid = min(int(checks.sum()) + len(checks), self.left)
        comparisons = comparisons[cost <= paid]
        self.spent += paid
        seat = self.start[comparisons] + self.cast()[comparisons] * self.stride[comparisons]
        voters = self.crowd[seat % len(self.crowd)]
        answers = self.world.answer(voters, self.gap(comparisons), random)
        self.rows = np.hstack([self.rows, np.array([comparisons, voters, *answers])])
        self.comparison, self.annotator, self.preference, self.flipped = self.rows
        tested = random.choice(self.crowd, random.binomial(paid - len(comparisons), 1 / (1 + REPEAT_SHARE)))
        answers = self.world.answer(tested, np.full(len(tested), GOLD_GAP), random)
        self.gold = np.hstack([self.gold, np.array([tested, *answers])])

    def gap(self, comparisons: Ints) -> Floats:
        return self.world.strength[self.a[comparisons]] - self.world.strength[self.b[comparisons]]

    def votes(self) -> Votes:
        """Return the real votes, then the answers to gold. A is right on all gold, and its sides are random."""
        a, b, world = self.a[self.comparison], self.b[self.comparison], self.world
        tested, preference, flipped = self.gold

        def then(real: Ints | int, gold: Ints | int) -> Ints:
            return np.append(np.broadcast_to(real, len(a)), np.broadcast_to(gold, len(tested)))

        return Votes.of(
            then(self.preference, preference),
            comparison=then(self.comparison, len(self.a) + np.arange(len(tested))),
            prompt=then(world.prompt[a], self.study.prompts),
            response_a=then(a, len(world.prompt)),
            response_b=then(b, len(world.prompt) + 1),
            model_a=then(world.model[a], UNKNOWN),
            model_b=then(world.model[b], UNKNOWN),
            annotator=then(self.annotator, tested),
            flipped=then(self.flipped, flipped),
            purpose=then(VOTE, GOLD),
            truth=then(UNKNOWN, 0),
            models=tuple(f"model-{number}" for number in range(self.study.models)),
            annotators=tuple(f"annotator-{number}" for number in range(self.study.annotators)),
        )


class Run:
    """Plays a study. Without `trust`, every vote weighs 1, which is much quicker."""

    def __init__(self, study: Study, seed: int, *, trust: bool = True) -> None:
        self.study, self.trust, self.random = study, trust, np.random.default_rng([seed, 1])
        self.world = World(study, seed)
        self.fieldwork = Fieldwork(study, self.world, self.random)
        self.votes, self.weights = self.fieldwork.votes(), np.zeros(0)
        self.voter_weight = np.full(study.annotators, np.nan if trust else 1.0)
        self.most = min(max(study.overlap, study.max_overlap), len(self.fieldwork.crowd))

    def rounds(self) -> Iterator[int]:
        """Yield the votes spent after each refit, until the budget ends or nothing more wants a vote."""
        work, study = self.fieldwork, self.study
        marks = np.linspace(work.spent, study.votes, study.rounds + 1)[1:].round()
        for mark in marks.tolist() if len(work.crowd) else []:
            before = work.spent
            # Only the last round must spend all that it has, since the others pass theirs on.
            slack = 0 if mark == study.votes else abs(mark - before) / 4
            while mark - work.spent > slack and self._ask(self._batch_size(mark - work.spent)):
                pass
            if work.spent > before:
                self._gather(refit=True)
                yield work.spent

    def tau(self) -> float:
        weight = self.votes.trusted_counts(self.weights)
        return self.world.tau(ModelPosterior(self.votes, weight, self.study.models).score[:-1].round(9))

    def comparisons(self) -> int:
        return int(np.count_nonzero(self.fieldwork.cast()))

    def accuracy(self) -> float:
        """Return the share of voted comparisons whose consensus is right. No consensus counts as half right."""
        pairs = find_consensus(self.votes, np.arange(len(self.world.prompt) + 2), self.weights)
        gap = self.world.strength[pairs.chosen] - self.world.strength[pairs.rejected]
        return float(0.5 + np.sign(gap).sum() / (2 * max(self.comparisons(), 1)))

    def _batch_size(self, votes: float) -> int:
        cast = self.fieldwork.cast()
        each = cast[cast > 0].mean() if cast.any() else self.most
        real = votes * (1 - self.study.gold_rate * (1 + REPEAT_SHARE))
        return min(ceil(real / each), LARGEST_BATCH)

    def _wanting(self) -> Bools:
        work, study = self.fieldwork, self.study
        weight = self.voter_weight[work.annotator]
        result = settle(work.comparison, work.preference, weight, len(work.a), study.consensus_probability)
        return wants_vote(work.cast(), result.settled, min(study.overlap, self.most), self.most)

    def _ask(self, size: int) -> bool:
        """Collect all the votes that a new batch and any reopened comparisons want. Return False if there were none."""
        work, before = self.fieldwork, self.fieldwork.spent
        work.open(*self._choose(size))
        while work.left and len(wanting := np.flatnonzero(self._wanting())):
            work.ask(wanting)
        self._gather(refit=False)
        return work.spent > before

    def _choose(self, size: int) -> tuple[Ints, Ints]:
        study, world, seed = self.study, self.world, int(self.random.integers(2**62))
        per_prompt = ceil(CANDIDATES_PER_PLACE * size / study.prompts)
        a, b = draw_pairs(world.prompt, per_prompt, seed, (self.fieldwork.a, self.fieldwork.b))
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
        self.votes = self.fieldwork.votes()
        if refit and self.trust:
            result = assess(self.votes)
            self.voter_weight, self.weights = result.weight, result.weights
        else:
            self.weights = np.nan_to_num(self.voter_weight, nan=1)[self.votes.annotator] * (self.votes.purpose == VOTE)
