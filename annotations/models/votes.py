"""An assignment is a leased task, an answer is what was submitted for it, and a judgment is one vote in an answer.

Imported votes and rulings were not leased, so they are judgments with no answer.
"""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from math import comb
from typing import Any, ClassVar, NoReturn

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from annotations.criteria import NAME_LENGTH
from annotations.models.annotators import Annotator
from annotations.models.comparisons import IN_DRAW_ORDER, LABEL_LENGTH, Comparison, Response
from annotations.votes import Purpose, Quality, Reach, Review, choices, winner_name
from tiebreak.files.models import Imported, VisibleManager
from tiebreak.projects.models import Project


class Assignment(models.Model):
    """A task is leased to one annotator. An open one reserves a wanted vote on its comparison until `expires`.

    Budgets, quotas and progress count tasks, however many judgments their answers hold. A ranking is built around its
    `comparison`, and has a `Pairing` for that and for every other two of its responses.
    """

    class State(models.TextChoices):
        OPEN = "open"
        VOTED = "voted"
        SKIPPED = "skipped"
        EXPIRED = "expired"

    comparison = models.ForeignKey(Comparison, models.PROTECT, related_name="assignments")
    annotator = models.ForeignKey(Annotator, models.PROTECT, related_name="assignments")
    purpose = models.CharField(max_length=16, choices=choices(Purpose), default=Purpose.VOTE.value)
    flipped = models.BooleanField(help_text="Response B was on the left.")
    is_ranking = models.BooleanField(default=False, editable=False)
    # Why a vote was asked for on this comparison, as a key of `learning.selection.queue.EXPLANATIONS`.
    queue_reason = models.CharField(max_length=32, blank=True, editable=False)
    state = models.CharField(max_length=8, choices=State, default=State.OPEN)
    served = models.DateTimeField()
    renewed = models.DateTimeField(null=True, blank=True, help_text="When they last came back after it had lapsed.")
    expires = models.DateTimeField()
    closed = models.DateTimeField(null=True, blank=True)
    skip_reason = models.TextField(blank=True)
    # The line of the work report that the answer or skip is paid under.
    worker = models.ForeignKey(
        "crowds.Worker", models.SET_NULL, null=True, editable=False, related_name="assignments", db_index=False
    )
    # Its own id once a correction has moved it, so that `assigned_once` allows it beside another of theirs.
    merged = models.BigIntegerField(default=0, editable=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["annotator", "comparison", "purpose", "merged"], name="assigned_once"),
            models.UniqueConstraint(fields=["annotator"], condition=Q(state="open"), name="one_open_assignment"),
        ]
        indexes = [
            models.Index(fields=["annotator", "state", "-closed"], name="assignment_history"),
            models.Index(fields=["worker"], condition=Q(worker__isnull=False), name="paid_work"),
        ]

    def __str__(self) -> str:
        return f"Assignment {self.pk}"

    @property
    def reach(self) -> Reach:
        if self.queue_reason in Comparison.Triage.values:
            return Reach.ESCALATION
        return Reach.RANDOM if self.queue_reason in IN_DRAW_ORDER else Reach.SELECTION

    @property
    def left(self) -> Response:
        return self.comparison.response_b if self.flipped else self.comparison.response_a

    @property
    def right(self) -> Response:
        return self.comparison.response_a if self.flipped else self.comparison.response_b

    @cached_property
    def pairs(self) -> list["Pairing"]:
        """Return the pairs that an answer judges, the task's own comparison first. A pair task makes no query."""
        if not self.is_ranking:
            return [Pairing(comparison=self.comparison, flipped=self.flipped, first=0, second=1)]
        visible = self.pairings.filter(Exists(Comparison.objects.filter(pk=OuterRef("comparison"))))
        pairs = list(visible.select_related("comparison__response_a", "comparison__response_b").order_by("pk"))
        # An erasure leaves gaps.
        places = sorted({place for pair in pairs for place in (pair.first, pair.second)})
        for pair in pairs:
            pair.first, pair.second = places.index(pair.first), places.index(pair.second)
            pair.comparison.prompt = self.comparison.prompt
        return sorted(pairs, key=lambda pair: pair.comparison_id != self.comparison_id)

    @property
    def responses(self) -> list[Response]:
        """Return the responses in the order shown."""
        placed = {
            pair.places[side]: getattr(pair.comparison, f"response_{side}") for pair in self.pairs for side in "ab"
        }
        return [placed[place] for place in sorted(placed)]

    @property
    def is_whole(self) -> bool:
        """Tell whether every two of a ranking's responses still have their own comparison, as a correction may end."""
        return 0 < len({pair.comparison_id for pair in self.pairs}) == comb(len(self.responses), 2)


class Pairing(models.Model):
    """Two of the responses in a ranking task. While the task is open, it reserves a vote on their comparison."""

    assignment = models.ForeignKey(Assignment, models.CASCADE, related_name="pairings")
    comparison = models.ForeignKey(Comparison, models.CASCADE, related_name="pairings")
    # Their places in the order shown, from 0.
    first = models.PositiveSmallIntegerField()
    second = models.PositiveSmallIntegerField()
    flipped = models.BooleanField(help_text="Response B was the first of the two.")

    def __str__(self) -> str:
        return f"Places {self.first} and {self.second} of assignment {self.assignment_id}"

    @property
    def places(self) -> dict[str, int]:
        """Return the place of response "a" and of response "b"."""
        return dict(zip("ba" if self.flipped else "ab", (self.first, self.second), strict=True))


class Answer(models.Model):
    """An answer is all that an annotator submitted for a task at once. A revision supersedes it as a whole.

    Its first judgment is on the task's comparison, and any others are on comparisons of the same prompt.
    """

    assignment = models.ForeignKey(Assignment, models.PROTECT, related_name="answers")
    # Each of its judgments says the same, so that reading the votes that stand needs no join.
    superseded = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["assignment"], condition=Q(superseded=False), name="one_standing_answer")
        ]

    def __str__(self) -> str:
        return f"Answer {self.pk}"


class JudgmentManager(VisibleManager["Judgment"]):
    def current(self) -> models.QuerySet["Judgment"]:
        return self.filter(superseded=False)

    def votes(self) -> models.QuerySet["Judgment"]:
        """Return the current votes, without checks and rulings."""
        return self.current().filter(purpose=Purpose.VOTE)

    def rulings(self) -> models.QuerySet["Judgment"]:
        return self.current().filter(purpose=Purpose.RULING)


class Judgment(Imported):
    """One vote, in the comparison's own order. A revision supersedes it; only a retraction or an erasure removes it."""

    key = models.CharField(max_length=32, editable=False)
    comparison = models.ForeignKey(Comparison, models.PROTECT, related_name="judgments", db_index=False)
    annotator = models.ForeignKey(Annotator, models.PROTECT, null=True, blank=True, related_name="judgments")
    answer = models.ForeignKey(Answer, models.PROTECT, null=True, blank=True, related_name="judgments", db_index=False)
    purpose = models.CharField(max_length=16, choices=choices(Purpose), default=Purpose.VOTE.value)
    preference = models.SmallIntegerField(help_text="-3 to 3; positive favours A. A bare winner is 3 or -3.")
    graded = models.BooleanField(default=True, help_text="The voter chose a strength, not just a winner.")
    both_bad = models.BooleanField(default=False)
    flipped = models.BooleanField(null=True, help_text="Response B was on the left. Unknown for some imports.")
    count = models.PositiveIntegerField(default=1, help_text="How many identical votes this stands for.")
    confidence = models.FloatField(null=True, blank=True)
    seconds = models.FloatField(null=True, blank=True)
    quality = models.CharField(
        "class", max_length=16, choices=choices(Quality), default=Quality.HIGH.value, help_text="Set by refits."
    )
    reached_by = models.CharField(max_length=16, choices=choices(Reach), blank=True, editable=False)
    superseded = models.BooleanField(default=False)
    # On a revision, the key of the vote's first version. An export carries it, so that another project can follow.
    revises = models.CharField(max_length=32, null=True, blank=True, editable=False)  # noqa: DJ001
    # On a ruling that is copied from a twin comparison, the original's id. See `adjudication.settle_twins`.
    copy_of = models.BigIntegerField(null=True, blank=True, editable=False)
    time = models.DateTimeField(null=True, blank=True, help_text="When it was cast. Unknown for some imports.")
    created = models.DateTimeField(default=timezone.now)
    category = models.CharField(max_length=LABEL_LENGTH, blank=True)
    external_id = models.CharField(max_length=LABEL_LENGTH, blank=True)
    # Shared by the votes that one ranking implies, which together are one witness.
    ranking = models.CharField(max_length=32, blank=True, editable=False)
    # The response, "a" or "b", that `rewrite` improves on.
    rewritten = models.CharField(max_length=1, choices=[("a", "A"), ("b", "B")], blank=True, editable=False)
    review = models.CharField(max_length=8, choices=choices(Review), blank=True, editable=False)
    # JSON from `criteria.encode`. In the row, it is revised, retracted and merged with the vote that it belongs to.
    criteria = models.TextField(blank=True, editable=False)
    reason = models.TextField(blank=True)
    metadata = models.TextField(blank=True)
    rewrite = models.TextField(blank=True, editable=False)

    objects: ClassVar[JudgmentManager] = JudgmentManager()
    plural = "votes"

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "key"], name="judgment_once"),
            models.UniqueConstraint(
                fields=["comparison"], condition=Q(superseded=False, purpose=Purpose.RULING.value), name="one_ruling"
            ),
            models.CheckConstraint(condition=Q(preference__range=(-3, 3)), name="preference_in_range"),
            models.CheckConstraint(condition=Q(both_bad=False) | Q(preference=0), name="both_bad_favours_neither"),
            models.CheckConstraint(condition=Q(confidence__range=(0, 1)), name="confidence_in_range"),
            models.CheckConstraint(condition=Q(count__gte=1), name="count_positive"),
        ]
        indexes = [
            models.Index(fields=["comparison", "annotator"], name="judgment_by_comparison"),
            models.Index(fields=["project", "revises"], condition=Q(revises__isnull=False), name="revisions"),
            # Partial, so that asking for the imported votes, which have no answer, never walks it.
            models.Index(fields=["answer"], condition=Q(answer__isnull=False), name="judgment_by_answer"),
            models.Index(fields=["project"], condition=Q(purpose=Purpose.RULING.value), name="rulings"),
            models.Index(fields=["project"], condition=~Q(criteria=""), name="judgment_with_criteria"),
            models.Index(fields=["project", "ranking"], condition=~Q(ranking=""), name="judgment_by_ranking"),
            models.Index(fields=["project", "review"], condition=~Q(review=""), name="rewrites"),
        ]

    def __str__(self) -> str:
        return f"Judgment {self.pk}"

    def delete(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A judgment is removed only by retracting its import or erasing its text.")

    @property
    def assignment(self) -> Assignment | None:
        return self.answer.assignment if self.answer else None

    @property
    def winner(self) -> str:
        return winner_name(self.preference, self.both_bad)

    @property
    def original(self) -> Response:
        """Return the response that `rewrite` improves on."""
        return self.comparison.response_a if self.rewritten == "a" else self.comparison.response_b

    @property
    def shown_preference(self) -> int:
        """Return the preference as the voter saw it: positive favours the left."""
        return -self.preference if self.flipped else self.preference


def ranks_from(ranking: Iterable[Judgment]) -> dict[Response, int]:
    """Return the rank that the votes of one ranking give each response. Ranks have no gaps: 1, 1, 2."""
    losses: Counter[Response] = Counter()
    for vote in ranking:
        losses[vote.comparison.response_a] += vote.preference < 0
        losses[vote.comparison.response_b] += vote.preference > 0
    levels = sorted(set(losses.values()))
    return {response: levels.index(lost) + 1 for response, lost in losses.items()}


class Question(models.Model):
    """The wording under which a criterion was last asked, which outlives its place in the settings."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    name = models.CharField(max_length=NAME_LENGTH)
    text = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="question_once")]

    def __str__(self) -> str:
        return self.name


# The votes to which `winner_name` gives each name.
WON_BY = {
    "a": Q(preference__gt=0),
    "b": Q(preference__lt=0),
    "tie": Q(preference=0, both_bad=False),
    "both_bad": Q(both_bad=True),
}
