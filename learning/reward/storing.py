"""Scores a project's own responses with the active version, and keeps the scores."""

from itertools import islice
from typing import Any

from annotations.changes import REFIT
from learning.reward.dataset import TEXT_COLUMNS
from learning.reward.jobs import SCORE
from learning.reward.models import KIND, StoredReward
from learning.reward.network.examples import DECIMALS
from learning.reward.prior import unscored
from learning.reward.rows import wording
from learning.reward.serving import REPLIES_AT_ONCE, reward_model
from learning.versions.serving import active_version
from tiebreak import bulk
from tiebreak.jobs.context import JobContext
from tiebreak.jobs.queue import enqueue, run_now
from tiebreak.progress import Progress
from tiebreak.projects.models import Project

# Then it goes to the back of the queue, so that a large pool does not hold up training.
PAGES_PER_RUN = 20


def store_rewards(job: JobContext) -> dict[str, Any]:
    if active_version(job.project, KIND) is None:
        # A withdrawal has stopped it since this job was queued.
        return {"version": None, "scored": 0, "waiting": 0}
    project, model, done = job.project, reward_model(job.project), 0
    waiting = unscored(project, model.version)
    total = waiting.count()
    for page in islice(bulk.pages(waiting, *TEXT_COLUMNS, size=REPLIES_AT_ONCE), PAGES_PER_RUN):
        job.progress(done, total, f"Scoring {total:,} responses")
        scores = model.score([(prompt, wording(text, calls)) for _, prompt, text, calls in page], store=True)
        rows = [(row[0], score) for row, score in zip(page, scores.round(DECIMALS).tolist(), strict=True)]
        with bulk.short_write(), job.commit():
            StoredReward.objects.filter(pk__in=[pk for pk, _ in rows]).delete()
            bulk.insert(StoredReward, ["response", "score"], rows, project=project, version=model.version)
        done += len(page)
    if done:
        enqueue(SCORE if done < total else REFIT, project)
    return {"version": model.version.number, "scored": done, "waiting": max(total - done, 0)}


def project_scores(project: Project, progress: Progress) -> dict[str, Any]:
    """Every response that has a text."""
    reward_model(project)
    while (result := run_now(SCORE, project, progress=progress))["waiting"]:
        pass
    stored = StoredReward.objects.filter(project=project, version__number=result["version"])
    pages = bulk.pages(stored, "response__prompt", "response__model", "score")
    names = ("response", "prompt", "model", "score")
    return {"version": result["version"], "scores": [dict(zip(names, row, strict=True)) for p in pages for row in p]}
