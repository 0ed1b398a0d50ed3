"""Removes production prompts from the router's records once no outcome or thumb may use them."""

from typing import Any

from django.db.models import Exists, OuterRef

from learning.feedback.models import Event, Signal
from learning.feedback.retention import EVERY, blank_expired, cutoff
from learning.versions.models import ModelVersion
from routing.router.jobs import EVALUATE
from routing.router.models import KIND, Route
from tiebreak.jobs import registry
from tiebreak.jobs.context import JobContext
from tiebreak.jobs.models import ACTIVE
from tiebreak.progress import Progress
from tiebreak.projects.models import Project


def expire_prompts(project: Project, progress: Progress) -> dict[str, int]:
    """Blank the tasks of old routes, and the rows that old evaluations were given.

    An outcome is a row with its own copy of the task. A thumb is read with its route, which therefore keeps it.
    """
    thumbs = Event.with_hidden.filter(project=project, decision_id=OuterRef("decision_id"))
    unthumbed = Route.objects.filter(~Exists(thumbs.exclude(signal=Signal.NEUTRAL)))
    routes = blank_expired(project, unthumbed, progress, task="", embedding=None)
    return {"routes": routes, "evaluations": _empty_evaluations(project)}


def _empty_evaluations(project: Project) -> int:
    ended = project.jobs.filter(kind=EVALUATE, created__lte=cutoff(project)).exclude(status__in=ACTIVE)
    count = 0
    # One at a time, since each may hold megabytes.
    for pk in list(ended.filter(arguments__rows__0__isnull=False).values_list("pk", flat=True)):
        for arguments in ended.filter(pk=pk).values_list("arguments", flat=True):
            # Without the key, a retry would evaluate on the version's own rows.
            count += ended.filter(pk=pk).update(arguments=arguments | {"rows": []})
    return count


def run_expiry(job: JobContext) -> dict[str, Any]:
    return expire_prompts(job.project, job.progress)


# Whether or not a version serves, or is retrained.
HAS_VERSIONS = Exists(ModelVersion.objects.filter(project=OuterRef("pk"), kind=KIND))
registry.register("expire_routes", run_expiry, label="Expiry of routed prompts", every=EVERY, where=HAS_VERSIONS)
