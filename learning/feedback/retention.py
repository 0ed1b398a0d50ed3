"""How long a logged decision keeps its prompt: the setting `decision_prompt_days`, and the job for model choices."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from learning.feedback.models import Choice
from learning.feedback.options import FeedbackOptions
from tiebreak import bulk
from tiebreak.jobs import registry
from tiebreak.jobs.context import JobContext
from tiebreak.progress import Progress
from tiebreak.projects.models import Project

EVERY = timedelta(hours=1)


def retained(project: Project, **prompt: Any) -> dict[str, Any]:
    """Return the fields that a new decision stores of its prompt, which are none if the period is 0."""
    return prompt if FeedbackOptions.of(project).decision_prompt_days else {"retained_since": None}


def cutoff(project: Project) -> datetime:
    """Return the time up to which prompts have expired. A new period holds for stored decisions too."""
    return timezone.now() - timedelta(days=FeedbackOptions.of(project).decision_prompt_days)


def blank_expired(project: Project, decisions: QuerySet[Any], progress: Progress, **blanks: Any) -> int:
    """Set the fields `blanks` in those of the project's `decisions` whose period is over, and count them."""
    count = 0
    for expired in bulk.slices(decisions.filter(project=project, retained_since__lte=cutoff(project))):
        with bulk.short_write():
            count += expired.update(retained_since=None, **blanks)
        progress(count, None, "Removing expired prompts")
    return count


def expire_choices(job: JobContext) -> dict[str, Any]:
    """Blank old choices' tasks. A thumb has taken its own copy."""
    return {"choices": blank_expired(job.project, Choice.objects.all(), job.progress, task="")}


HAS_PROMPTS = Exists(Choice.objects.filter(project=OuterRef("pk"), retained_since__isnull=False))
registry.register("expire_choices", expire_choices, label="Expiry of choices' prompts", every=EVERY, where=HAS_PROMPTS)
