"""Scores from the active version. It needs the encoder and numpy, and no torch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from learning.encoder.cache import embed
from learning.reward.models import KIND
from learning.reward.network import scoring
from learning.reward.network.examples import DECIMALS, win_chance
from learning.reward.network.features import Reply, describe
from learning.reward.rows import Query
from learning.stats.votes import Floats, Ints
from learning.versions.models import ModelVersion
from learning.versions.serving import active_model
from tiebreak import bulk
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project

REPLIES_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class RewardModel:
    version: ModelVersion
    arrays: scoring.Arrays

    @property
    def seen(self) -> Ints:
        """Held-out prompts that it trained on, for want of any others."""
        return self.arrays["seen"]

    def score(self, replies: Sequence[Reply], progress: Progress = silent, *, store: bool = False) -> Floats:
        """With `store`, new texts' vectors are cached."""
        pinned = self.version.pin
        encode, scores = partial(embed, encoder=pinned, store=store), np.empty(len(replies))
        for start in range(0, len(replies), REPLIES_AT_ONCE):
            progress(start, len(replies), f"Scoring {len(replies):,} responses")
            part = slice(start, start + REPLIES_AT_ONCE)
            scores[part] = scoring.score(self.arrays, describe(replies[part], encode, finds_requests=pinned.reads_ends))
        return scores


def build(version: ModelVersion) -> RewardModel:
    return RewardModel(version, version.arrays())


def reward_model(project: Project) -> RewardModel:
    return active_model(project, KIND, build)


def score_rows(project: Project, queries: Iterable[Query], progress: Progress = silent) -> dict[str, Any]:
    """One answer for each row, in order, all from one version."""
    model = reward_model(project)
    answers: list[dict[str, Any]] = []
    for chunk in bulk.chunks(queries, REPLIES_AT_ONCE):
        progress(len(answers), None, f"Scoring: {len(answers):,} rows")
        scores = iter(model.score([reply for query in chunk for reply in query.replies]).round(DECIMALS).tolist())
        answers += [_answer(query, [next(scores) for _ in query.replies]) for query in chunk]
    return {"version": model.version.number, "scores": answers}


def _answer(query: Query, scores: list[float]) -> dict[str, Any]:
    named = {"id": query.id} if query.id else {}
    if query.shape == "one":
        return {**named, "score": scores[0]}
    if query.shape == "pool":
        return {**named, "scores": scores}
    a, b = scores
    return {**named, "score_a": a, "score_b": b, "probability_a": round(float(win_chance(a - b)), DECIMALS)}
