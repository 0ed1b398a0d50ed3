"""How higher floors learn that the votes have changed."""

from contextlib import AbstractContextManager

from django.db.models import Max
from django.dispatch import Signal

from annotations.models import Judgment
from tiebreak.jobs.queue import run_now
from tiebreak.locks import exclusive
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project

# The job that rebuilds everything derived from votes. With the argument `if_stale`, it does nothing when current.
REFIT = "refit"

# Sent with `project` and `judgment`, inside the transaction that stores a collected vote.
vote_cast = Signal()


def refit_lock(project: Project, progress: Progress = silent) -> AbstractContextManager[None]:
    """Hold this to store what is derived from votes, or to remove rows that such a writer may have read."""
    return exclusive(f"refit {project.pk}", lambda: progress(0, None, "Waiting for a refit"))


def refit_if_stale(project: Project, progress: Progress = silent) -> None:
    """For whoever is about to read derived rows and cannot count on a job process."""
    run_now(REFIT, project, {"if_stale": True}, progress=progress)


def data_revision(project: Project) -> str:
    """Changes with every vote, and with every import, decision or setting, since those are all audited."""
    vote = Judgment.objects.filter(project=project).aggregate(last=Max("pk"))["last"]
    entry = project.audit_entries.aggregate(last=Max("pk"))["last"]
    return f"{vote or 0}.{entry or 0}"
