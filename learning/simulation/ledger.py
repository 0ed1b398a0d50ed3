"""The comparisons and answers of one simulated study, within its budget."""

import numpy as np

from learning.simulation.study import Study
from learning.simulation.world import GOLD_LEAD, World
from learning.stats.votes import GOLD, UNKNOWN, VOTE, Floats, Ints, Votes

# A project's defaults: repeats as a share of the gold rate, and the pass mark of the qualification round.
REPEAT_SHARE = 0.2
PASS_MARK = 0.7


class Ledger:
    """Repeats and qualification answers are paid for but not kept, since the trust model does not weigh them."""

    def __init__(self, study: Study, world: World, random: np.random.Generator) -> None:
        self.study, self.world, self.random = study, world, random
        # The two responses of each comparison, and the columns of the real votes and of the answers to gold.
        self.a, self.b = np.zeros((2, 0), np.int64)
        self.comparison, self.annotator, self.preference, self.flipped = self.rows = np.zeros((4, 0), np.int64)
        self.gold = np.zeros((3, 0), np.int64)
        asked = np.repeat(np.arange(study.annotators), study.qualification_size)
        right = world.answer(asked, np.full(len(asked), GOLD_LEAD), random)[0] > 0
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

    def open(self, a: Ints, b: Ints) -> Ints:
        self.a, self.b = np.append(self.a, a), np.append(self.b, b)
        self.start = np.append(self.start, self.random.integers(len(self.crowd), size=len(a)))
        self.stride = np.append(self.stride, self.random.choice(self.strides, len(a)))
        return np.arange(len(self.a) - len(a), len(self.a))

    def ask(self, comparisons: Ints) -> None:
        """One more vote on each, in order, with the gold and repeats between them, until the budget ends."""
        random, rate = self.random, self.study.gold_rate
        checks = random.geometric(1 - rate * (1 + REPEAT_SHARE), len(comparisons)) - 1
        cost = np.cumsum(checks + 1)
        paid = min(int(checks.sum()) + len(checks), self.left)
        comparisons = comparisons[cost <= paid]
        self.spent += paid
        seat = self.start[comparisons] + self.cast()[comparisons] * self.stride[comparisons]
        voters = self.crowd[seat % len(self.crowd)]
        answers = self.world.answer(voters, self.lead(comparisons), random)
        self.rows = np.hstack([self.rows, np.array([comparisons, voters, *answers])])
        self.comparison, self.annotator, self.preference, self.flipped = self.rows
        tested = random.choice(self.crowd, random.binomial(paid - len(comparisons), 1 / (1 + REPEAT_SHARE)))
        answers = self.world.answer(tested, np.full(len(tested), GOLD_LEAD), random)
        self.gold = np.hstack([self.gold, np.array([tested, *answers])])

    def lead(self, comparisons: Ints) -> Floats:
        return self.world.strength[self.a[comparisons]] - self.world.strength[self.b[comparisons]]

    def votes(self) -> Votes:
        """The real votes, then the answers to gold. A is right on all gold, and its sides are random."""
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
