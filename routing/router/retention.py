"""Limits how long the router keeps users' texts: tells `erase` where they are, and expires old prompts."""

from typing import Any

from django.db.models import Exists, OuterRef, Q

from learning.feedback.decisions import EVERY, blank_expired, cutoff
from learning.feedback.models import Event, Signal
from learning.versions.models import ModelVersion
from routing.router.models import EVALUATE, KIND, Batch, Duel, Route, StoredLine
from tiebreak.jobs import queue
from tiebreak.jobs.models import ACTIVE
from tiebreak.jobs.queue import JobContext
from tiebreak.projects.models import Project
from tiebreak.projects.text_places import Place, register

# In lines and in routes, erasing a task also clears its embedding, and stops the versions that learned from it.
BOTH: dict[str, Any] = {"names": ["model"], "cleared": {"embedding": None}, "teaches": [KIND]}
LINES = Place(StoredLine, "router rows", content=["task"], remarks=["task_hash", "tier", "category", "source"], **BOTH)
register(
    LINES,
    Place(Route, "routing decisions", remarks=["task", "reason", "tier", "category"], **BOTH),
    Place(Duel, "duels", remarks=["error"], names=["model", "rival", "anchor"]),
    Place(Batch, "router batches", remarks=["reason", "judged_sources"]),
)


def expire_prompts(job: JobContext) -> dict[str, Any]:
    """Blank the tasks of old routes, and the rows that old evaluations were given.

    An outcome has its own copy of the task. A thumb does not, so a route with a thumb keeps its task.
    """
    thumbs = Event.with_hidden.filter(project=job.project, decision_id=OuterRef("decision_id"))
    unthumbed = Route.objects.filter(~Exists(thumbs.exclude(signal=Signal.NEUTRAL)))
    routes = blank_expired(job.project, unthumbed, job.progress, task="", embedding=None)
    return {"routes": routes, "evaluations": _empty_evaluations(job.project)}


def _empty_evaluations(project: Project) -> int:
    ended = project.jobs.filter(kind=EVALUATE, created__lte=cutoff(project)).exclude(status__in=ACTIVE)
    count = 0
    # One at a time, since each may hold megabytes.
    for pk in list(ended.filter(arguments__rows__0__isnull=False).values_list("pk", flat=True)):
        for arguments in ended.filter(pk=pk).values_list("arguments", flat=True):
            # Without the key, a retry would evaluate on the version's own rows.
            count += ended.filter(pk=pk).update(arguments=arguments | {"rows": []})
    return count


# Prompts expire even in a project where no version serves.
HAS_VERSIONS = Exists(ModelVersion.objects.filter(project=OuterRef("pk"), kind=KIND))
HAS_PROMPTS = Exists(Route.objects.filter(project=OuterRef("pk"), retained_since__isnull=False))
queue.register(
    "expire_routes",
    expire_prompts,
    label="Expiry of routed prompts",
    every=EVERY,
    where=Q(HAS_VERSIONS) | Q(HAS_PROMPTS),
)
