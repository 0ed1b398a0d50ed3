"""Tells webhooks when a study has finished. Jobs ask; the voting path never does."""

from django.db.models import F

from annotations import budget
from annotations.changes import data_revision
from annotations.models import Comparison
from tiebreak.projects.models import Project
from tiebreak.webhooks import events
from tiebreak.webhooks.models import Event


def why_finished(project: Project) -> str | None:
    """None while it goes on. A project that has only imported its votes ran no study."""
    if budget.votes_left(project) == 0:
        reason = "budget_spent"
    elif not Comparison.objects.filter(project=project, votes__lt=F("wanted")).exists():
        reason = "no_votes_wanted"
    else:
        return None
    return reason if budget.collected(project).exists() else None


def finish_is_awaited(project: Project) -> bool:
    """Whether a webhook is owed the news, if a refit finds nothing more to ask."""
    if not events.listeners(project, Event.STUDY_FINISHED) or events.has_reached(project, Event.STUDY_FINISHED):
        return False
    return why_finished(project) is not None


def note_finish(project: Project, revision: str, figures: dict[str, int]) -> None:
    """Call it in a refit's last transaction: until the queue is refreshed, more votes may yet be wanted."""
    reason = why_finished(project)
    if reason is None:
        events.leave(project, Event.STUDY_FINISHED)
    # Votes that the refit did not see have booked a job of their own. The rest of a revision also moves with audits.
    elif data_revision(project).partition(".")[0] == revision.partition(".")[0]:
        events.reach(project, Event.STUDY_FINISHED, {"reason": reason, **figures})
