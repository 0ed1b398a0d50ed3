"""From candidates to priorities: every one is scored, and the best batch is then picked one at a time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from learning.stats.selection import DEFAULT_STRATEGY, RANDOM_SHARE, REASON_CODES, STRATEGIES
from learning.stats.selection.candidates import Candidates, Knowledge, Vectors
from learning.stats.selection.distances import Nearest
from learning.stats.selection.scoring import Scorer
from learning.stats.votes import Bools, Floats, Ints, Votes
from tiebreak.errors import BadInput

BATCH = 500
RANDOM, NEW_MODEL, NEW_PROMPT = map(REASON_CODES.index, ("random", "new_model", "new_prompt"))
# While there are newcomers, one place in this many is theirs. A model is new until it has `NEW_VOTES`.
NEWCOMER_EVERY, NEW_VOTES = 5, 5
# Each way of shortlisting gives this many candidates for each place in the batch.
SHORTLIST = 3
# What is left of a score at a distance of 0 from a comparison in the batch.
DUPLICATE_SHARE = 0.2
# Candidates are scored in runs of this many, which bounds the memory.
RUN = 32_768


@dataclass(frozen=True, eq=False)
class Priorities:
    priority: Floats  # (candidates,), higher first: above 1 and up to 2 in the batch, else from 0 to 1
    reason: NDArray[np.int8]  # (candidates,), into REASON_CODES
    batch: Ints  # positions among the candidates, best first


def prioritise(
    votes: Votes,
    weights: Floats | None,
    candidates: Candidates,
    *,
    strategy: str = DEFAULT_STRATEGY,
    random_share: float = RANDOM_SHARE,
    seed: int = 0,
    batch: int = BATCH,
    vectors: Vectors | None = None,
) -> Priorities:
    """`weights` is (votes,), the trust in each. `vectors` is (prompts, dimensions), with zeros where one is missing."""
    if strategy not in STRATEGIES:
        raise BadInput(f"There is no strategy {strategy!r}. Choose from {', '.join(STRATEGIES)}.")
    random, size = np.random.default_rng(seed), len(candidates)
    known, reason = Knowledge(votes, weights, candidates), np.full(size, RANDOM, np.int8)
    # In (0, 1]. It also breaks ties, so that the order of the rows does not.
    luck = 1 - random.random(size)
    if not size:
        return Priorities(luck, reason, np.zeros(0, np.int64))
    scorer, score = None, luck.copy()
    if strategy != "random":
        scorer = Scorer(strategy, known, candidates, vectors, seed)
        for start in range(0, size, RUN):
            run = slice(start, start + RUN)
            score[run], reason[run] = scorer.score(candidates.take(run))
        score = (score / (score.max() or 1) + 1e-9 * luck) / (1 + 1e-9)

    batch = min(max(batch, 0), size)
    by_chance = _evenly(random_share, batch, random)
    drawn = random.choice(size, batch, replace=False)
    new_model = np.minimum(known.model_votes[candidates.model_a], known.model_votes[candidates.model_b]) < NEW_VOTES
    new_prompt = known.prompt_votes[candidates.prompt] == 0
    # The best may all be alike, so as many again are sampled in proportion to their scores.
    sampled = score / (1e-12 - np.log(luck))
    lists = [_top(keys, SHORTLIST * batch) for keys in (score, sampled)]
    lists += [rows[_top(sampled[rows], batch)] for rows in map(np.flatnonzero, (new_model, new_prompt))]
    rows = np.unique(np.concatenate([drawn, *lists]))
    picker = Picker(candidates.take(rows), known, scorer, luck[rows], vectors)
    picks, why = picker.fill(by_chance, np.searchsorted(rows, drawn))

    # The queue may run past the batch before the next one is chosen, so the rest keep a random share too.
    lucky = np.flatnonzero(random.random(size) < random_share)
    own_reason = reason[rows[picks]]
    score[lucky], reason[lucky] = score[random.integers(size, size=len(lucky))], RANDOM
    score[rows[picks]] = 2 - np.arange(batch) / max(batch, 1)
    reason[rows[picks]] = np.where(why < 0, own_reason, why)
    return Priorities(score, reason, rows[picks])


class Picker:
    """Picks from a shortlist. Each pick lowers its near-duplicates, its prompt, and what else would teach the same."""

    def __init__(
        self, short: Candidates, known: Knowledge, scorer: Scorer | None, luck: Floats, vectors: Vectors | None
    ) -> None:
        self.short, self.scorer, self.nearest = short, scorer, Nearest(short, vectors if scorer else None)
        self.free = np.ones(len(short), np.bool_)
        self.prompt_votes, self.model_votes = known.prompt_votes[short.prompt], known.model_votes.copy()
        self.fixed = sum(scorer.terms(short).values(), 1e-9 * luck) if scorer else luck
        self.reach = scorer.reach(short) if scorer else luck
        self.spread = scorer.spread(self.prompt_votes) if scorer else np.ones(len(short))

    def fill(self, by_chance: Bools, drawn: Ints) -> tuple[Ints, Ints]:
        """The rows in order, and each one's reason, or -1 for the strategy's own."""
        picks, chance, turn = np.empty((2, len(by_chance)), np.int64), iter(drawn.tolist()), 0
        for place, at_random in enumerate(by_chance.tolist()):
            if at_random:
                row, why = next(row for row in chance if self.free[row]), RANDOM
            else:
                allowed, why = (self.free, -1) if turn % NEWCOMER_EVERY else self._newcomers(turn // NEWCOMER_EVERY)
                row, turn = int(np.where(allowed, self._scores(), -1).argmax()), turn + 1
            picks[:, place] = row, why
            self._take(row)
        return picks[0], picks[1]

    def _newcomers(self, turn: int) -> tuple[Bools, int]:
        least = np.minimum(self.model_votes[self.short.model_a], self.model_votes[self.short.model_b])
        kinds = [(self.free & (least < NEW_VOTES), NEW_MODEL), (self.free & (self.prompt_votes == 0), NEW_PROMPT)]
        return next((kind for kind in kinds[:: -1 if turn % 2 else 1] if kind[0].any()), (self.free, -1))

    def _scores(self) -> Floats:
        if not self.scorer:
            return self.fixed
        worth = self.fixed
        if self.scorer.gain:
            worth = worth + self.reach * self.scorer.gain.table()[self.short.model_a, self.short.model_b]
        return worth * self.spread * (DUPLICATE_SHARE + (1 - DUPLICATE_SHARE) * self.nearest.distance)

    def _take(self, row: int) -> None:
        a, b, kin = int(self.short.model_a[row]), int(self.short.model_b[row]), self.nearest.pick(row)
        self.free[row] = False
        self.prompt_votes[kin] += 1
        self.model_votes[[a, b]] += 1
        if self.scorer:
            self.spread[kin] = self.scorer.spread(self.prompt_votes[kin])
            if self.scorer.gain:
                self.scorer.gain.plan(a, b)


def _evenly(share: float, places: int, random: np.random.Generator) -> Bools:
    """That share of the places, evenly spaced, so that any start of the batch has it too."""
    return np.diff(np.floor(np.arange(places + 1) * share + random.random())) > 0


def _top(keys: Floats, count: int) -> Ints:
    return np.argpartition(-keys, count)[:count] if count < len(keys) else np.arange(len(keys))
