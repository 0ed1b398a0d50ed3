"""Updates a leaderboard with a few new votes, from the running totals for each pair of models."""

import io
from dataclasses import dataclass
from typing import Self

import numpy as np

from learning.stats import bradley_terry
from learning.stats.bradley_terry import PairCounts
from learning.stats.ranking.shrinkage import shrink
from learning.stats.ranking.standings import Leaderboard, Standing, rating
from learning.stats.votes import Floats, Votes, are_rivals, sum_by
from learning.stats.witnesses import discounted

DECIMALS = 6
# A vote that is taken back leaves about this much behind.
ROUNDING = 1e-9
REORDERED = "The newest votes have changed the order. The next full refit will say how sure it is."


def decay(times: Floats, now: float, half_life: float | None) -> Floats:
    """Return 2^(-age/half_life) for each time, or 1 if there is no half-life."""
    return np.ones(len(times)) if half_life is None else np.exp2((times - now) / half_life)


@dataclass(frozen=True, eq=False)
class Totals:
    pairs: PairCounts
    played: Floats  # (models,): votes, whatever their weight

    @classmethod
    def of(cls, votes: Votes, weight: Floats) -> Self:
        size, none = len(votes.models), np.zeros(0, np.int64)
        return cls(PairCounts(size, none, none, np.zeros(0), np.zeros(0)), np.zeros(size)).plus(votes, weight)

    def plus(self, votes: Votes, weight: Floats, decayed: float = 1) -> Self:
        """Multiply the totals so far by `decayed`, and add the votes. A negative weight takes a vote back."""
        old, size = self.pairs, self.pairs.size
        usable = are_rivals(votes.model_a, votes.model_b) & (weight != 0)
        a, b, weight = votes.model_a[usable], votes.model_b[usable], discounted(votes, weight)[usable]
        count, total = votes.count[usable] * np.sign(weight), old.first_wins + old.second_wins
        pairs = bradley_terry.count_pairs(
            np.concatenate([old.first, a]),
            np.concatenate([old.second, b]),
            np.concatenate([old.first_wins / total, votes.soft_labels()[usable]]),
            np.concatenate([total * decayed, weight]),
            size,
        )
        won, lost = np.maximum(pairs.first_wins, 0), np.maximum(pairs.second_wins, 0)
        met = won + lost > ROUNDING
        return type(self)(
            PairCounts(size, pairs.first[met], pairs.second[met], won[met], lost[met]),
            self.played + sum_by(a, count, size) + sum_by(b, count, size),
        )

    def to_bytes(self) -> bytes:
        pairs, file = self.pairs, io.BytesIO()
        np.savez(file, pairs.first, pairs.second, pairs.first_wins, pairs.second_wins, self.played)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        with np.load(io.BytesIO(stored)) as arrays:
            first, second, won, lost, played = (arrays[f"arr_{number}"] for number in range(5))
        return cls(PairCounts(len(played), first, second, won, lost), played)


def update_board(board: Leaderboard, totals: Totals, names: list[str]) -> Leaderboard:
    """Return `board` with the scores that `totals` give. `names` is (models,).

    Clustered intervals need every vote, so each keeps its width, and a model that is new waits for a full fit.
    """
    fitted = shrink(totals.pairs, bradley_terry.fit_scores(totals.pairs)).round(DECIMALS) + 0
    scores, played = dict(zip(names, fitted.tolist(), strict=True)), dict(zip(names, totals.played, strict=True))
    descending = np.sort([-scores[model["name"]] for model in board["models"]])
    models: list[Standing] = []
    for old in sorted(board["models"], key=lambda model: (-scores[model["name"]], model["name"])):
        score = scores[old["name"]]
        rank = int(np.searchsorted(descending, -score)) + 1
        models.append(
            {
                **old,
                "score": score,
                "low": round(old["low"] + score - old["score"], DECIMALS),
                "high": round(old["high"] + score - old["score"], DECIMALS),
                "rating": round(rating(score), DECIMALS),
                "rank": rank,
                "rank_low": min(old["rank_low"], rank),
                "rank_high": max(old["rank_high"], rank),
                "votes": int(played[old["name"]]),
            }
        )
    same_order = [model["name"] for model in models] == [model["name"] for model in board["models"]]
    verdict = board["verdict"] if same_order else REORDERED
    return {**board, "votes": int(totals.played.sum() // 2), "models": models, "verdict": verdict}
