"""The router's tables: the scores and duels that it learns from, their batches, and the log of its decisions."""

from django.db import models
from django.db.models import Q
from django.utils import timezone

from annotations.models.comparisons import LABEL_LENGTH, Comparison
from learning.versions.models import ModelVersion
from tiebreak.endpoints.models import Call
from tiebreak.files.models import HIDDEN, Import, Imported
from tiebreak.projects.models import Project
from tiebreak.text import shorten

# The router's kind among model versions, and the kinds of its jobs.
KIND, RETRAIN, EVALUATE = "router", "retrain_router", "evaluate_router"
DECISION_PREFIX = "r_"
# The proxy's decisions, which are logged a moment after their answers.
PROXY_PREFIX = f"{DECISION_PREFIX}p"


class StoredLine(Imported):
    """A stored `formats.Line`, which never changes. One without a `batch` is an outcome that came through the API."""

    key = models.CharField(max_length=32)
    type = models.CharField(max_length=8)
    task_hash = models.CharField(max_length=LABEL_LENGTH, blank=True)
    time = models.FloatField(null=True)
    model = models.CharField(max_length=LABEL_LENGTH, blank=True)
    quality = models.FloatField(null=True)
    tier = models.CharField(max_length=LABEL_LENGTH, blank=True)
    category = models.CharField(max_length=LABEL_LENGTH, blank=True)
    source = models.CharField(max_length=LABEL_LENGTH, blank=True)
    # JSON as text, which keeps the order of the models.
    scores = models.TextField()
    costs = models.TextField()
    task = models.TextField(blank=True)
    embedding = models.BinaryField(null=True)

    plural = "lines"

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "key"], name="router_line_once")]
        indexes = [models.Index(fields=["project"], condition=Q(embedding__isnull=False), name="router_line_embedded")]

    def __str__(self) -> str:
        return f"Line {self.pk}"


class BatchManager(models.Manager["Batch"]):
    """Hides the batches of retracted files. They keep their state, in case the retraction is undone."""

    def get_queryset(self) -> models.QuerySet["Batch"]:
        return super().get_queryset().exclude(file__in=Import.objects.filter(HIDDEN))


class Batch(models.Model):
    """Rows that arrived together, and that the gate accepts or quarantines together."""

    class Origin(models.TextChoices):
        FILE = "file"
        OUTCOMES = "outcomes"
        THUMBS = "thumbs"
        VOTES = "votes"
        # Judge models' votes on duels.
        DUELS = "duels"

    class State(models.TextChoices):
        NEW = "new"
        # It did no harm, but no version has been swapped in with it. The next retrain uses it again.
        TRIED = "tried"
        ACCEPTED = "accepted"
        QUARANTINED = "quarantined"

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    created = models.DateTimeField(default=timezone.now)
    origin = models.CharField(max_length=8, choices=Origin)
    file = models.OneToOneField(Import, models.CASCADE, null=True, related_name="+")
    # A batch that is no file holds the outcomes, feedback events or judgments with primary keys in (after, until].
    after = models.BigIntegerField(default=0)
    until = models.BigIntegerField(default=0)
    reference = models.BooleanField(default=False, help_text="Trusted: the gate checks other batches against it.")
    size = models.PositiveBigIntegerField("lines", default=0)
    state = models.CharField(max_length=12, choices=State, default=State.NEW)
    reason = models.TextField(blank=True)
    # The sources whose rows the gate has judged, while `filter_source` hides the batch's other rows.
    judged_sources = models.JSONField(default=list)
    released = models.BooleanField(default=False, help_text="A curator has let it out of quarantine.")
    # The first stored version that learned from it.
    version = models.ForeignKey(ModelVersion, models.SET_NULL, null=True, related_name="+")

    objects = BatchManager()

    class Meta:
        verbose_name = "router batch"
        verbose_name_plural = "router batches"

    def __str__(self) -> str:
        if self.file:
            return shorten(self.file.files, 100)
        return f"{self.origin.capitalize()} to {self.created:%Y-%m-%d %H:%M}"


class Route(models.Model):
    """A logged routing decision, with all that is needed to explain it and to weigh its outcome."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    decision_id = models.CharField(max_length=32, unique=True)
    created = models.DateTimeField(default=timezone.now)
    # Null where the proxy sent the task to a model that no version chose.
    version = models.ForeignKey(ModelVersion, models.CASCADE, null=True, related_name="+", db_index=False)
    model = models.CharField(max_length=LABEL_LENGTH)
    policy = models.CharField(max_length=64)
    probability = models.FloatField(help_text="That this task was sent to this model.")
    explored = models.BooleanField()
    # In USD: as the request gave them, or estimated from the task's length.
    cost = models.FloatField()
    best_cost = models.FloatField(help_text="Had the task gone to the model that is best overall.")
    score = models.FloatField("outcome", null=True)
    # The key of the stored line that holds its latest outcome.
    outcome_key = models.CharField(max_length=32, blank=True)
    tier = models.CharField(max_length=LABEL_LENGTH, blank=True)
    # For a thumb, where the task itself is not stored.
    category = models.CharField(max_length=LABEL_LENGTH, blank=True, default="")
    predictions = models.JSONField()
    reason = models.TextField()
    retained_since = models.DateTimeField(
        null=True, default=timezone.now, help_text="When the task's retention period began. Null if it is not stored."
    )
    task = models.TextField(blank=True)
    embedding = models.BinaryField(null=True)

    class Meta:
        verbose_name = "logged route"
        indexes = [
            models.Index(
                fields=["project", "retained_since"], condition=Q(retained_since__isnull=False), name="route_retained"
            )
        ]

    def __str__(self) -> str:
        return self.decision_id

    @property
    def ranked(self) -> list[tuple[str, float]]:
        return sorted(self.predictions.items(), key=lambda item: (-item[1], item[0]))


class Duel(Call):
    """A call to a second model, the rival, about a request that the proxy has answered."""

    decision_id = models.CharField(max_length=32, unique=True)
    created = models.DateTimeField(default=timezone.now)
    model = models.CharField(max_length=LABEL_LENGTH)
    rival = models.CharField(max_length=LABEL_LENGTH)
    # Null if the rival gave no answer, or the pair has since been erased or retracted.
    comparison = models.ForeignKey(Comparison, models.SET_NULL, null=True, related_name="+")
    # By which the comparison is found again when a retraction is undone.
    comparison_key = models.CharField(max_length=32, blank=True)
    # The model that the other is scored against, which is the default if it took part, and its predicted score.
    anchor = models.CharField(max_length=LABEL_LENGTH)
    anchor_score = models.FloatField(default=0.5)

    class Meta:
        indexes = [models.Index(fields=["project", "created"], name="duel_by_time")]

    def __str__(self) -> str:
        return f"Duel {self.pk}"
