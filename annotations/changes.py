"""What goes with a change to the stored votes: the locks that it takes, and the refit that follows.

A correction takes the project's import lock, then `refit_lock`, then `pause_voting`, always in that order.
"""

from contextlib import AbstractContextManager

from django.db import transaction
from django.db.models import Max
from django.dispatch import Signal

from annotations.models import Annotator, Judgment
from tiebreak.db.locks import exclusive
from tiebreak.jobs.worker import run_now
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project

# The job that rebuilds everything derived from votes. With the argument `if_stale`, it does nothing when current.
REFIT = "refit"

# Sent with `project` and `judgment`, inside the transaction that stores a collected vote.
vote_cast = Signal()


def refit_lock(project: Project, progress: Progress = silent) -> AbstractContextManager[None]:
    """Return the lock to hold while storing what is derived from votes, or removing rows that a refit may have read."""
    return exclusive(f"refit {project.pk}", lambda: progress(0, None, "Waiting for a refit"))


def pause_voting(project: Project) -> None:
    """Wait for the votes and leases under way, and block the next until the caller's transaction ends.

    Call it before anything else is locked, in a transaction that moves or removes comparisons.
    """
    voters = Annotator.with_hidden.filter(project=project).exclude(member=None).order_by("pk")
    list(voters.select_for_update(no_key=True).values_list("pk"))


def refit_if_stale(project: Project, progress: Progress = silent) -> None:
    """Refit now if the votes have changed, for a caller that cannot count on a job process."""
    run_now(REFIT, project, {"if_stale": True}, progress=progress)


def data_revision(project: Project) -> str:
    """Return a text that changes with every vote, and with every import, decision or setting, as those are audited."""
    vote = Judgment.objects.filter(project=project).aggregate(last=Max("pk"))["last"]
    entry = project.audit_entries.aggregate(last=Max("pk"))["last"]
    return f"{vote or 0}.{entry or 0}"


@transaction.atomic
def settled_revision(project: Project) -> str:
    """Return `data_revision` once the votes under way are stored, for stamping what is then derived from them.

    On PostgreSQL a vote can be committed after one with a higher key, and would then change no revision.
    """
    pause_voting(project)
    return data_revision(project)
