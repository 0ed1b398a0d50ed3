from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator, URLValidator
from django.db import models
from django.utils import timezone

from annotations.models import Annotator
from tiebreak.projects.models import NAME_LENGTH, Credential, Member, Project

ID_LENGTH = 128
PROLIFIC_RETURN = "https://app.prolific.com/submissions/complete?cc={code}"
COUNT = [MinValueValidator(1), MaxValueValidator(100_000)]


class EntryLink(Credential):
    """Lets workers in with no sign-up. Its terms are never edited, so they stay those that workers agreed to."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="entry_links")
    name = models.CharField(max_length=NAME_LENGTH, blank=True, help_text="To tell your links apart.")
    consent = models.TextField(max_length=20_000, help_text="What workers agree to before they start, in Markdown.")
    quota = models.PositiveIntegerField(
        validators=COUNT, help_text="Answers from each worker. Gold and repeats count; skips and qualification do not."
    )
    completion_code = models.CharField(max_length=64, help_text="Shown at the quota, or when the work runs out.")
    screened_out_code = models.CharField(
        "screened-out code",
        max_length=64,
        blank=True,
        help_text="For those who fail the qualification round or are suspended. Without it they get the other code.",
    )
    max_workers = models.PositiveIntegerField(
        "most workers", null=True, blank=True, validators=COUNT, help_text="Newcomers past this are turned away."
    )
    return_url = models.CharField(
        "return URL",
        max_length=500,
        blank=True,
        default=PROLIFIC_RETURN,
        validators=[URLValidator(["http", "https"])],
        help_text="Shown as a link beside the code, which replaces {code}. Leave it empty for no link.",
    )
    id_parameter = models.CharField(
        max_length=64,
        default="PROLIFIC_PID",
        validators=[RegexValidator(r"\A[A-Za-z0-9_.-]+\Z", "Use letters, digits, dots, hyphens and underscores.")],
        help_text="The query parameter that holds a worker's id.",
    )


class Worker(models.Model):
    """Someone who consented through an entry link. Their outside ids are stored here and nowhere else."""

    class Outcome(models.TextChoices):
        WORKING = "working"
        COMPLETED = "completed"
        RAN_DRY = "ran_dry", "Work ran out"
        SCREENED_OUT = "screened_out", "Screened out"
        # Never stored: it lasts only as long as the annotator's status does.
        SUSPENDED = "suspended"

    project = models.ForeignKey(Project, models.CASCADE, related_name="workers")
    link = models.ForeignKey(EntryLink, models.RESTRICT, related_name="workers")
    annotator = models.OneToOneField(Annotator, models.CASCADE, related_name="worker")
    member = models.OneToOneField(Member, models.SET_NULL, null=True, blank=True, related_name="worker")
    # Empty once anonymised.
    worker_id = models.CharField(max_length=ID_LENGTH, blank=True)
    study_id = models.CharField(max_length=ID_LENGTH, blank=True)
    session_id = models.CharField(max_length=ID_LENGTH, blank=True)
    consented = models.DateTimeField(default=timezone.now)
    outcome = models.CharField(max_length=16, choices=Outcome, default=Outcome.WORKING)
    finished = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name_plural = "work report"
        constraints = [
            models.UniqueConstraint(
                fields=["project", "worker_id"], condition=~models.Q(worker_id=""), name="worker_once"
            )
        ]

    def __str__(self) -> str:
        return self.worker_id or "(anonymised)"

    @property
    def status(self) -> Outcome:
        stopped = self.outcome == self.Outcome.WORKING and not self.annotator.may_vote
        return self.Outcome.SUSPENDED if stopped else self.Outcome(self.outcome)

    @property
    def code(self) -> str:
        """Empty while they are at work."""
        if self.status in (self.Outcome.SCREENED_OUT, self.Outcome.SUSPENDED):
            return self.link.screened_out_code or self.link.completion_code
        return "" if self.status == self.Outcome.WORKING else self.link.completion_code
