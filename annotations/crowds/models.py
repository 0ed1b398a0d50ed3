"""Entry links, through which paid workers come from a crowd platform, and the record of each one's work."""

from functools import cached_property

from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator, URLValidator
from django.db import models
from django.utils import timezone

from annotations.gold.checks import Qualification, qualification_of
from annotations.models import Annotator
from tiebreak.projects.models import NAME_LENGTH, Credential, Member, Project
from tiebreak.projects.text_places import Place, register

COUNT = [MinValueValidator(1), MaxValueValidator(100_000)]
ID_LENGTH = 128
PROLIFIC_ID = "PROLIFIC_PID"


class EntryLink(Credential):
    """Lets workers in with no sign-up. Its terms are never edited, so they stay those that workers agreed to."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="entry_links")
    name = models.CharField(max_length=NAME_LENGTH, blank=True, help_text="To tell your links apart.")
    consent = models.TextField(max_length=20_000, help_text="What workers agree to before they start, in Markdown.")
    quota = models.PositiveIntegerField(
        validators=COUNT, help_text="Answers from each worker. Gold and repeats count; skips and qualification do not."
    )
    completion_code = models.CharField(
        max_length=64, help_text="Shown at the quota, or when the work runs out for someone who has done some."
    )
    screened_out_code = models.CharField(
        "screened-out code",
        max_length=64,
        blank=True,
        help_text="For those who fail the qualification round, are suspended or skip most of the work. "
        "Without it they get no code.",
    )
    max_workers = models.PositiveIntegerField(
        "most workers", null=True, blank=True, validators=COUNT, help_text="Newcomers past this are turned away."
    )
    return_url = models.CharField(
        "return URL",
        max_length=500,
        blank=True,
        validators=[URLValidator(["http", "https"])],
        help_text="Shown as a link beside the code. It may hold {code}, {worker_id}, {study_id} and {session_id}. "
        "The default is Prolific's if the id parameter is PROLIFIC_PID, and otherwise no link.",
    )
    id_parameter = models.CharField(
        max_length=64,
        default=PROLIFIC_ID,
        validators=[RegexValidator(r"\A[A-Za-z0-9_.-]+\Z", "Use letters, digits, dots, hyphens and underscores.")],
        help_text="The query parameter that holds a worker's id: PROLIFIC_PID on Prolific, workerId on MTurk. "
        "On MTurk use a Survey Link task; an ExternalQuestion does not work.",
    )


class Worker(models.Model):
    """One person's work for one payment. Their outside ids are stored here and nowhere else.

    Someone who takes part again, through another link or in another study of the platform's, gets another row with
    the same annotator, so that they never vote twice on a comparison.
    """

    class Outcome(models.TextChoices):
        WORKING = "working"
        COMPLETED = "completed"
        RAN_DRY = "ran_dry", "Work ran out"
        SCREENED_OUT = "screened_out", "Screened out"
        # These two last until they find work again.
        NO_WORK = "no_work", "Found no work"
        MOSTLY_SKIPPED = "mostly_skipped", "Mostly skipped"
        # Never stored: it lasts only as long as the annotator's status does.
        SUSPENDED = "suspended"

    project = models.ForeignKey(Project, models.CASCADE, related_name="workers")
    link = models.ForeignKey(EntryLink, models.RESTRICT, related_name="workers")
    annotator = models.ForeignKey(Annotator, models.CASCADE, related_name="workers", related_query_name="worker")
    # Of a person's rows, only the one that their next answer counts towards has it.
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
                fields=["link", "worker_id", "study_id"], condition=~models.Q(worker_id=""), name="worker_once_a_study"
            )
        ]

    def __str__(self) -> str:
        return self.worker_id or "(anonymised)"

    @cached_property
    def qualification(self) -> Qualification:
        return qualification_of(self.annotator)

    @property
    def status(self) -> Outcome:
        """Return the outcome, allowing for a suspension or for gold that was changed since their last visit."""
        if self.finished is None and not self.annotator.may_vote:
            return self.Outcome.SUSPENDED
        if self.finished is None and self.qualification.state == "failed":
            return self.Outcome.SCREENED_OUT
        return self.Outcome(self.outcome)

    @property
    def code(self) -> str:
        """Return the code that they are shown, which may be empty."""
        if self.status in (self.Outcome.COMPLETED, self.Outcome.RAN_DRY):
            return self.link.completion_code
        return "" if self.status in (self.Outcome.WORKING, self.Outcome.NO_WORK) else self.link.screened_out_code


register(
    Place(EntryLink, "entry links", remarks=["name"], names=["consent"]),
    Place(Worker, "workers", names=["worker_id", "study_id", "session_id"]),
)
