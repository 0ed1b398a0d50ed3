"""Scores from the active reward model: for rows on request, and stored for a project's responses. It needs no torch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import Any, Literal

import numpy as np
from django.db.models import Exists, OuterRef, QuerySet
from django.dispatch import receiver
from django.utils import timezone

from annotations.changes import REFIT
from annotations.formats.rows import MAX_POOL, PromptRow, parse_prompt, parse_response
from annotations.models import Response
from learning.encoder.cache import embed
from learning.reward.dataset import TEXT_COLUMNS, readable, response_text
from learning.reward.models import KIND, StoredReward
from learning.reward.network import scoring
from learning.reward.network.scoring import DECIMALS, Reply, extract_features, win_probability
from learning.selection import queue as priors
from learning.stats.votes import Floats, Ints
from learning.tables import read_table
from learning.versions.models import GateDecision, ModelVersion
from learning.versions.serving import active_model, active_version
from learning.versions.swapping import version_swapped
from tiebreak import values
from tiebreak.db import bulk
from tiebreak.errors import BadInput
from tiebreak.jobs import queue
from tiebreak.jobs.models import Status
from tiebreak.jobs.queue import JobContext, enqueue
from tiebreak.jobs.worker import run_now
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project

SCORE = "score_responses"
REPLIES_AT_ONCE = 512
# After so many pages the job goes to the back of the queue, so that a large pool does not hold up training.
PAGES_PER_RUN = 20
# After a failure, such as a missing encoder, refits do not queue the job again for this long.
PAUSE = timedelta(hours=1)


@dataclass(frozen=True, eq=False)
class RewardModel:
    version: ModelVersion
    arrays: scoring.Arrays

    @property
    def seen_prompts(self) -> Ints:
        """Return the hashes of held-out prompts that it trained on, because the project had no others."""
        return self.arrays["seen"]

    def score(self, replies: Sequence[Reply], progress: Progress = silent, *, store: bool = False) -> Floats:
        """Return a score for each reply. With `store`, new texts' vectors are cached."""
        pinned = self.version.pin
        encode, scores = partial(embed, encoder=pinned, store=store), np.empty(len(replies))
        for start in range(0, len(replies), REPLIES_AT_ONCE):
            progress(start, len(replies), f"Scoring {len(replies):,} responses")
            part = slice(start, start + REPLIES_AT_ONCE)
            scores[part] = scoring.score(self.arrays, extract_features(replies[part], encode, pinned))
        return scores


def build(version: ModelVersion) -> RewardModel:
    return RewardModel(version, version.arrays())


def reward_model(project: Project) -> RewardModel:
    return active_model(project, KIND, build)


@dataclass(frozen=True)
class Query:
    """A row to score."""

    shape: Literal["one", "comparison", "pool"]
    replies: list[Reply]
    id: str


def parse_query(fields: dict[str, Any]) -> Query:
    if fields.get("prompt") is None:
        raise BadInput("prompt is missing")
    # Read as an import reads it, so that a chat is scored as it was trained on.
    prompt, name = parse_prompt({"prompt": fields["prompt"]}), values.label(fields, "id")
    if isinstance(items := fields.get("responses"), list) and 0 < len(items) <= MAX_POOL:
        entries = (item if isinstance(item, dict) else {"text": item} for item in items)
        return Query("pool", [_reply(prompt, entry, "text") for entry in entries], name)
    if items is not None:
        raise BadInput(f"responses must be a list of 1 to {MAX_POOL:,} texts or {{text}} objects")
    if fields.get("response_a") is not None or fields.get("response_b") is not None:
        return Query("comparison", [_reply(prompt, fields, f"response_{side}") for side in "ab"], name)
    return Query("one", [_reply(prompt, fields, "response")], name)


def _reply(prompt: PromptRow, fields: dict[str, Any], name: str) -> Reply:
    if fields.get(name) is None:
        raise BadInput(f'{name} is missing; an empty response is ""')
    response = parse_response({name: fields[name]}, name, "model", prompt)
    return prompt.text, response_text(response.text, response.tool_calls)


def score_rows(project: Project, queries: Iterable[Query], progress: Progress = silent) -> dict[str, Any]:
    """Return an answer for each row, in order, all from one version."""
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
    return {**named, "score_a": a, "score_b": b, "probability_a": round(float(win_probability(a - b)), DECIMALS)}


def unscored(project: Project, version: ModelVersion) -> QuerySet[Response]:
    scored = StoredReward.objects.filter(response=OuterRef("pk"), version=version)
    return readable(project).filter(~Exists(scored))


def store_rewards(job: JobContext) -> dict[str, Any]:
    """Score the responses that the active version has not scored yet, and store the scores."""
    if active_version(job.project, KIND) is None:
        # A withdrawal has stopped it since this job was queued.
        return {"version": None, "scored": 0, "waiting": 0}
    project, model, done = job.project, reward_model(job.project), 0
    waiting = unscored(project, model.version)
    total = waiting.count()
    for page in islice(bulk.pages(waiting, *TEXT_COLUMNS, size=REPLIES_AT_ONCE), PAGES_PER_RUN):
        job.progress(done, total, f"Scoring {total:,} responses")
        scores = model.score([(prompt, response_text(text, calls)) for _, prompt, text, calls in page], store=True)
        rows = [(row[0], score) for row, score in zip(page, scores.round(DECIMALS).tolist(), strict=True)]
        with bulk.short_write(), job.commit():
            StoredReward.objects.filter(pk__in=[pk for pk, _ in rows]).delete()
            bulk.insert(StoredReward, ["response", "score"], rows, project=project, version=model.version)
        done += len(page)
    if done:
        enqueue(SCORE if done < total else REFIT, project)
    return {"version": model.version.number, "scored": done, "waiting": max(total - done, 0)}


def project_scores(project: Project, progress: Progress) -> dict[str, Any]:
    """Return the score of every response that has a text, after storing those that are missing."""
    reward_model(project)  # Refuses at once if no version serves.
    while (result := run_now(SCORE, project, progress=progress))["waiting"]:
        pass
    stored = StoredReward.objects.filter(project=project, version__number=result["version"])
    pages = bulk.pages(stored, "response__prompt", "response__model", "score")
    names = ("response", "prompt", "model", "score")
    return {"version": result["version"], "scores": [dict(zip(names, row, strict=True)) for p in pages for row in p]}


@priors.register_prior
def selection_prior(project: Project, response_ids: Ints) -> Floats | None:
    """Return the stored scores for active selection, with NaN for those that a job has yet to store."""
    version = active_version(project, KIND)
    if version is None:
        return None
    stored = read_table(StoredReward.objects.filter(version=version), {"score": np.float64})
    _, asked, found = np.intersect1d(response_ids, stored["pk"], assume_unique=True, return_indices=True)
    rewards = np.full(len(response_ids), np.nan)
    rewards[asked] = stored["score"][found]
    if len(asked) < len(response_ids) and unscored(project, version).exists():
        failures = project.jobs.filter(kind=SCORE, status=Status.FAILED, finished__gt=timezone.now() - PAUSE)
        if not failures.exists():
            enqueue(SCORE, project)
    return rewards if len(asked) else None


@receiver(version_swapped)
def rescore_after_swap(decision: GateDecision, **_: Any) -> None:
    if decision.kind == KIND:
        # With no version left, a refit takes its scores out of the priorities.
        enqueue(SCORE if decision.version else REFIT, decision.project)


queue.register(SCORE, store_rewards, label="Scoring responses", queue="training")
