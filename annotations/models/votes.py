from typing import Any, ClassVar, NoReturn

from django.db import models
from django.db.models import Count, Expression, Q, Sum
from django.utils import timezone

from annotations.models.annotators import Annotator, left_out
from annotations.models.comparisons import LABEL_LENGTH, Comparison, Imported, Response
from tiebreak.files.models import PublishedManager
from tiebreak.projects import options
from tiebreak.projects.models import Project


class Purpose(models.TextChoices):
    """Why a comparison was put to someone. Only votes count towards results."""

    VOTE = "vote"
    GOLD = "gold"
    QUALIFICATION = "qualification"
    REPEAT = "repeat"
    # A curator's answer, which takes the place of the comparison's votes.
    RULING = "ruling"


class Quality(models.TextChoices):
    """By the number of signals against a vote: none, one, two or more."""

    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"
    SPAM = "spam"
    FAILED_GOLD = "failed_gold"


def training_classes(project: Project) -> list[str]:
    """The classes of vote that count. The setting is declared on a higher floor, so it is read by its name."""
    return Quality.values[: Quality.values.index(options.current(project)["train_on"]) + 1]


class Assignment(models.Model):
    """A lease of one comparison to one annotator. An open one holds a place only until `expires`."""

    class State(models.TextChoices):
        OPEN = "open"
        VOTED = "voted"
        SKIPPED = "skipped"
        EXPIRED = "expired"

    comparison = models.ForeignKey(Comparison, models.PROTECT, related_name="assignments")
    annotator = models.ForeignKey(Annotator, models.PROTECT, related_name="assignments")
    purpose = models.CharField(max_length=16, choices=Purpose, default=Purpose.VOTE)
    flipped = models.BooleanField(help_text="Response B was on the left.")
    state = models.CharField(max_length=8, choices=State, default=State.OPEN)
    served = models.DateTimeField()
    expires = models.DateTimeField()
    closed = models.DateTimeField(null=True, blank=True)
    skip_reason = models.TextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["annotator", "comparison", "purpose"], name="assigned_once"),
            models.UniqueConstraint(fields=["annotator"], condition=Q(state="open"), name="one_open_assignment"),
        ]
        indexes = [models.Index(fields=["annotator", "state", "-closed"], name="assignment_history")]

    def __str__(self) -> str:
        return f"Assignment {self.pk}"

    @property
    def left(self) -> Response:
        return self.comparison.response_b if self.flipped else self.comparison.response_a

    @property
    def right(self) -> Response:
        return self.comparison.response_a if self.flipped else self.comparison.response_b


class JudgmentManager(PublishedManager["Judgment"]):
    def current(self) -> models.QuerySet["Judgment"]:
        return self.filter(superseded=False)

    def votes(self) -> models.QuerySet["Judgment"]:
        """Without checks and rulings."""
        return self.current().filter(purpose=Purpose.VOTE)

    def rulings(self) -> models.QuerySet["Judgment"]:
        return self.current().filter(purpose=Purpose.RULING)

    def counted(self, project: Project) -> models.QuerySet["Judgment"]:
        """The votes that fill a comparison's places and go into results."""
        return self.current().filter(countable(project), project=project)


def countable(project: Project) -> Q:
    return Q(purpose=Purpose.VOTE) & ~Q(annotator__in=left_out(project))


def places_filled() -> Expression:
    """Over one comparison's votes. A named annotator fills one place, however often a file has them vote."""
    anonymous = Sum("count", filter=Q(annotator=None), default=0, output_field=models.IntegerField())
    return Count("annotator", distinct=True) + anonymous


class Judgment(Imported):
    """One vote, in the comparison's own order. Append-only: a revision supersedes it, and nothing deletes it."""

    key = models.CharField(max_length=32, editable=False)
    comparison = models.ForeignKey(Comparison, models.PROTECT, related_name="judgments", db_index=False)
    annotator = models.ForeignKey(Annotator, models.PROTECT, null=True, blank=True, related_name="judgments")
    assignment = models.ForeignKey(Assignment, models.PROTECT, null=True, blank=True, related_name="judgments")
    purpose = models.CharField(max_length=16, choices=Purpose, default=Purpose.VOTE)
    preference = models.SmallIntegerField(help_text="-3 to 3; positive favours A. A bare winner is 3 or -3.")
    graded = models.BooleanField(default=True, help_text="The voter chose a strength, not just a winner.")
    both_bad = models.BooleanField(default=False)
    flipped = models.BooleanField(null=True, help_text="Response B was on the left. Unknown for some imports.")
    count = models.PositiveIntegerField(default=1, help_text="How many identical votes this stands for.")
    confidence = models.FloatField(null=True, blank=True)
    seconds = models.FloatField(null=True, blank=True)
    quality = models.CharField(
        "class", max_length=16, choices=Quality, default=Quality.HIGH, help_text="Set by refits."
    )
    superseded = models.BooleanField(default=False)
    time = models.DateTimeField(null=True, blank=True, help_text="When it was cast. Unknown for some imports.")
    created = models.DateTimeField(default=timezone.now)
    category = models.CharField(max_length=LABEL_LENGTH, blank=True)
    external_id = models.CharField(max_length=LABEL_LENGTH, blank=True)
    reason = models.TextField(blank=True)
    metadata = models.TextField(blank=True)

    objects: ClassVar[JudgmentManager] = JudgmentManager()
    with_hidden: ClassVar[models.Manager["Judgment"]] = models.Manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "key"], name="judgment_once"),
            models.UniqueConstraint(
                fields=["assignment"],
                condition=Q(superseded=False, assignment__isnull=False),
                name="one_vote_per_assignment",
            ),
            models.UniqueConstraint(
                fields=["comparison"], condition=Q(superseded=False, purpose="ruling"), name="one_ruling"
            ),
            models.CheckConstraint(condition=Q(preference__range=(-3, 3)), name="preference_in_range"),
            models.CheckConstraint(condition=Q(both_bad=False) | Q(preference=0), name="both_bad_favours_neither"),
            models.CheckConstraint(condition=Q(confidence__range=(0, 1)), name="confidence_in_range"),
            models.CheckConstraint(condition=Q(count__gte=1), name="count_positive"),
        ]
        indexes = [models.Index(fields=["comparison", "annotator"], name="judgment_by_comparison")]

    def __str__(self) -> str:
        return f"Judgment {self.pk}"

    def delete(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("Judgments are never deleted.")

    @property
    def winner(self) -> str:
        return winner_name(self.preference, self.both_bad)

    @property
    def shown_preference(self) -> int:
        """As the voter saw it: positive favours the left."""
        return -self.preference if self.flipped else self.preference


# The votes to which `winner_name` gives each name.
WON_BY = {
    "a": Q(preference__gt=0),
    "b": Q(preference__lt=0),
    "tie": Q(preference=0, both_bad=False),
    "both_bad": Q(both_bad=True),
}


def winner_name(preference: int, both_bad: bool) -> str:
    if preference:
        return "a" if preference > 0 else "b"
    return "both_bad" if both_bad else "tie"
