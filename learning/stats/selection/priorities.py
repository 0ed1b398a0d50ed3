"""Which comparisons to ask first: every candidate is scored, and the best batch is then picked one at a time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from learning.stats.selection.candidates import Beliefs, Candidates, ModelGain, Vectors
from learning.stats.selection.strategies import (
    DEFAULT_STRATEGY,
    RANDOM_SHARE,
    REASON_CODES,
    REASON_OF_TERM,
    STRATEGIES,
    TERM_WEIGHTS,
)
from learning.stats.votes import Bools, Floats, Ints, Votes, are_rivals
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
CANDIDATES_AT_ONCE = 32_768
# The gain on two responses without votes or a favourite, at a spread of 1.
FRESH_GAIN = 1 / 3
# Votes on one comparison share its two responses, so each says less of their models than the last.
REPEAT_DISCOUNT = 0.5
# A comparison is at a distance of 0 from itself, 1/4 from one that shares a response, and 1/2 from another on its
# prompt. Across prompts it is 1/2 plus half their cosine distance, which is 1 where a vector is missing.
SHARED_RESPONSE, SAME_PROMPT = 0.25, 0.5
# Each prompt is compared with a sample of at most this many asked ones, or the work would be quadratic.
REFERENCES = 2048
PROMPTS_AT_ONCE = 2048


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
    draw: Floats | None = None,
) -> Priorities:
    """Give every candidate a priority, and pick the `batch` that is asked first.

    `weights` is (votes,), the trust in each. `vectors` is (prompts, dimensions), with zeros where one is missing.
    `draw` is (candidates,) and not negative. If it is given, the random share takes the lowest first.
    """
    if strategy not in STRATEGIES:
        raise BadInput(f"There is no strategy {strategy!r}. Choose from {', '.join(STRATEGIES)}.")
    random, size = np.random.default_rng(seed), len(candidates)
    beliefs, reason = Beliefs(votes, weights, candidates), np.full(size, RANDOM, np.int8)
    # In (0, 1]. It also breaks ties, so that the order of the rows does not.
    noise = 1 - random.random(size)
    if draw is not None and strategy == "random":
        noise = 1 / (1 + draw)
    if not size:
        return Priorities(noise, reason, np.zeros(0, np.int64))
    scorer, score = None, noise.copy()
    if strategy != "random":
        scorer = _Scorer(strategy, beliefs, candidates, vectors, seed)
        for start in range(0, size, CANDIDATES_AT_ONCE):
            run = slice(start, start + CANDIDATES_AT_ONCE)
            score[run], reason[run] = scorer.score(candidates.take(run))
        score = (score / (score.max() or 1) + 1e-9 * noise) / (1 + 1e-9)

    batch = min(max(batch, 0), size)
    by_chance = _evenly(random_share, batch, random)
    drawn = random.choice(size, batch, replace=False) if draw is None else np.argsort(draw)[:batch]
    new_model = np.minimum(beliefs.model_votes[candidates.model_a], beliefs.model_votes[candidates.model_b]) < NEW_VOTES
    new_prompt = beliefs.prompt_votes[candidates.prompt] == 0
    # The best may all be alike, so as many again are sampled in proportion to their scores.
    sampled = score / (1e-12 - np.log(noise))
    lists = [_top(keys, SHORTLIST * batch) for keys in (score, sampled)]
    lists += [rows[_top(sampled[rows], batch)] for rows in map(np.flatnonzero, (new_model, new_prompt))]
    rows = np.unique(np.concatenate([drawn, *lists]))
    picker = _Picker(candidates.take(rows), beliefs, scorer, noise[rows], vectors)
    picks, why = picker.fill(by_chance, np.searchsorted(rows, drawn))

    # The queue may run past the batch before the next one is chosen, so the rest keep a random share too.
    randomised = np.flatnonzero(random.random(size) < random_share)
    own_reason = reason[rows[picks]]
    score[randomised], reason[randomised] = score[random.integers(size, size=len(randomised))], RANDOM
    score[rows[picks]] = 2 - np.arange(batch) / max(batch, 1)
    reason[rows[picks]] = np.where(why < 0, own_reason, why)
    return Priorities(score, reason, rows[picks])


class _Scorer:
    """Scores candidates one by one, as (gain_weight · the gain on the models + the other terms) · prompt_discount."""

    def __init__(
        self, strategy: str, beliefs: Beliefs, candidates: Candidates, vectors: Vectors | None, seed: int
    ) -> None:
        self.beliefs, self.weights, self.gain = beliefs, dict(TERM_WEIGHTS[strategy]), None
        self.model_term = next((term for term in ("order", "variance") if term in self.weights), "")
        self.unit = self.weights.pop(self.model_term, 0.0)
        rivals = are_rivals(candidates.model_a, candidates.model_b)
        if self.model_term and rivals.any() and (models := beliefs.models).usable:
            self.gain = ModelGain(models, models.order_loss() if self.model_term == "order" else np.eye(models.size))
            best = self.gain.table()[candidates.model_a, candidates.model_b].max()
            self.unit /= max(float(best), 1e-30)
        elif not self.weights:
            self.weights = {"strengths": 1.0}
        if "diversity" in self.weights:
            self.by_prompt = _prompt_distances(beliefs, vectors, np.random.default_rng(seed))
        asked = beliefs.prompt_votes[beliefs.prompt_votes > 0]
        self.usual_votes = float(asked.mean()) if len(asked) else 1.0

    def terms(self, candidates: Candidates) -> dict[str, Floats]:
        """Return the strategy's weighted terms, apart from the gain on the models."""
        values = {}
        if self.weights.keys() & {"uncertainty", "strengths"}:
            closeness, gain = self.beliefs.strengths.predict(candidates)
            values["uncertainty"], values["strengths"] = closeness, gain / FRESH_GAIN
        if "disagreement" in self.weights:
            values["disagreement"] = self.beliefs.disagreement(candidates)
        if "diversity" in self.weights:
            values["diversity"] = _distance_from_asked(candidates, self.beliefs, self.by_prompt)
        return {term: weight * values[term] for term, weight in self.weights.items()}

    def gain_weight(self, candidates: Candidates) -> Floats:
        return self.unit / (1 + REPEAT_DISCOUNT * candidates.votes.astype(np.float64))

    def prompt_discount(self, prompt_votes: Floats) -> Floats:
        """Return a factor that lowers the prompts that have had more than their share of votes."""
        return np.asarray(1 / np.sqrt(1 + prompt_votes / self.usual_votes))

    def score(self, candidates: Candidates) -> tuple[Floats, Ints]:
        """Return each candidate's score, and the reason that adds most to it."""
        terms = self.terms(candidates)
        if self.gain:
            gain = self.gain.table()[candidates.model_a, candidates.model_b]
            terms[self.model_term] = self.gain_weight(candidates) * gain
        reasons = np.array([REASON_CODES.index(REASON_OF_TERM.get(term, term)) for term in terms])
        values = np.array(list(terms.values()))
        prompt_discount = self.prompt_discount(self.beliefs.prompt_votes[candidates.prompt])
        return values.sum(axis=0) * prompt_discount, reasons[values.argmax(axis=0)]


class _Picker:
    """Picks from a shortlist. Each pick lowers its near-duplicates, its prompt, and whatever would teach the same."""

    def __init__(
        self, shortlist: Candidates, beliefs: Beliefs, scorer: _Scorer | None, noise: Floats, vectors: Vectors | None
    ) -> None:
        self.shortlist, self.scorer, self.nearest = shortlist, scorer, _Nearest(shortlist, vectors if scorer else None)
        self.free = np.ones(len(shortlist), np.bool_)
        self.prompt_votes, self.model_votes = beliefs.prompt_votes[shortlist.prompt], beliefs.model_votes.copy()
        self.fixed = sum(scorer.terms(shortlist).values(), 1e-9 * noise) if scorer else noise
        self.gain_weight = scorer.gain_weight(shortlist) if scorer else noise
        self.prompt_discount = scorer.prompt_discount(self.prompt_votes) if scorer else np.ones(len(shortlist))

    def fill(self, by_chance: Bools, drawn: Ints) -> tuple[Ints, Ints]:
        """Return the picked rows in order, and each one's reason, or -1 for the strategy's own."""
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
        least = np.minimum(self.model_votes[self.shortlist.model_a], self.model_votes[self.shortlist.model_b])
        kinds = [(self.free & (least < NEW_VOTES), NEW_MODEL), (self.free & (self.prompt_votes == 0), NEW_PROMPT)]
        return next((kind for kind in kinds[:: -1 if turn % 2 else 1] if kind[0].any()), (self.free, -1))

    def _scores(self) -> Floats:
        if not self.scorer:
            return self.fixed
        worth = self.fixed
        if self.scorer.gain:
            worth = worth + self.gain_weight * self.scorer.gain.table()[self.shortlist.model_a, self.shortlist.model_b]
        return worth * self.prompt_discount * (DUPLICATE_SHARE + (1 - DUPLICATE_SHARE) * self.nearest.distance)

    def _take(self, row: int) -> None:
        a, b, same_prompt = int(self.shortlist.model_a[row]), int(self.shortlist.model_b[row]), self.nearest.pick(row)
        self.free[row] = False
        self.prompt_votes[same_prompt] += 1
        self.model_votes[[a, b]] += 1
        if self.scorer:
            self.prompt_discount[same_prompt] = self.scorer.prompt_discount(self.prompt_votes[same_prompt])
            if self.scorer.gain:
                self.scorer.gain.plan(a, b)


class _Nearest:
    """Keeps the distance from each candidate to the nearest of those that have been picked."""

    def __init__(self, candidates: Candidates, vectors: Vectors | None) -> None:
        self.candidates, self.distance = candidates, np.ones(len(candidates))
        self.vectors = None if vectors is None else _unit_vectors(vectors, candidates.prompt)

    def pick(self, row: int) -> Ints:
        """Note a pick, and return the rows on its prompt."""
        if self.vectors is not None:
            np.minimum(self.distance, _across_prompts(self.vectors @ self.vectors[row]), out=self.distance)
        prompt, a, b = self.candidates.prompt, self.candidates.response_a, self.candidates.response_b
        same_prompt = np.flatnonzero(prompt == prompt[row])
        ours, theirs = a[same_prompt], b[same_prompt]
        shared = (ours == a[row]) | (ours == b[row]) | (theirs == a[row]) | (theirs == b[row])
        from_pick = np.where(shared, SHARED_RESPONSE, SAME_PROMPT)
        self.distance[same_prompt] = np.minimum(self.distance[same_prompt], from_pick)
        return same_prompt


def _evenly(share: float, places: int, random: np.random.Generator) -> Bools:
    """Choose that share of the places, evenly spaced, so that any start of the batch has the share too."""
    return np.diff(np.floor(np.arange(places + 1) * share + random.random())) > 0


def _top(keys: Floats, count: int) -> Ints:
    return np.argpartition(-keys, count)[:count] if count < len(keys) else np.arange(len(keys))


def _unit_vectors(vectors: Vectors, prompts: Ints) -> Vectors:
    """Return the prompts' vectors at length 1, with zeros for a prompt that has none."""
    rows, known = np.zeros((len(prompts), vectors.shape[1]), np.float32), (prompts >= 0) & (prompts < len(vectors))
    rows[known] = np.nan_to_num(vectors[prompts[known]], posinf=0, neginf=0)
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    return rows


def _across_prompts(cosine: Vectors) -> Floats:
    return np.asarray(1 - (1 - SAME_PROMPT) * cosine.clip(0, 1), np.float64)


def _prompt_distances(beliefs: Beliefs, vectors: Vectors | None, random: np.random.Generator) -> Floats:
    """Return the distance from each prompt to the nearest that has votes."""
    asked = beliefs.prompt_votes > 0
    distance = np.where(asked, SAME_PROMPT, 1.0)
    if vectors is not None and asked.any():
        references = _unit_vectors(vectors, random.permutation(np.flatnonzero(asked))[:REFERENCES])
        fresh = np.flatnonzero(~asked[: len(vectors)])
        for start in range(0, len(fresh), PROMPTS_AT_ONCE):
            run = fresh[start : start + PROMPTS_AT_ONCE]
            distance[run] = _across_prompts((_unit_vectors(vectors, run) @ references.T).max(axis=1))
    return distance


def _distance_from_asked(candidates: Candidates, beliefs: Beliefs, by_prompt: Floats) -> Floats:
    """Return the distance from each candidate to the nearest comparison that has votes."""
    shared = beliefs.asked_responses[candidates.response_a] | beliefs.asked_responses[candidates.response_b]
    return np.where(candidates.votes > 0, 0, np.where(shared, SHARED_RESPONSE, by_prompt[candidates.prompt]))
