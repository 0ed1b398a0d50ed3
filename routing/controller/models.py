"""The controller's tables: imported conversations, the replay buffer, and the checkpoints of training."""

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from annotations.models.comparisons import LABEL_LENGTH
from routing.controller.conversations.transcripts import Transcript
from tiebreak.files.models import Imported
from tiebreak.projects.models import Project

# The controller's kind among model versions.
KIND = "controller"
FULL_SURPRISE = 1.0


class Conversation(Imported):
    """A stored `Transcript`, which never changes. The columns before `body` repeat parts of it, for queries."""

    key = models.CharField(max_length=32)
    shape = models.CharField(max_length=32)
    source = models.CharField("source model", max_length=LABEL_LENGTH, blank=True)
    external_id = models.CharField(max_length=LABEL_LENGTH, blank=True)
    opening = models.CharField(max_length=LABEL_LENGTH, blank=True)
    samples = models.PositiveIntegerField()
    calls = models.PositiveIntegerField("tool calls")
    tools = models.PositiveIntegerField("tools on offer")
    series = models.CharField(max_length=32, blank=True)
    time = models.FloatField(default=0)
    # If its pictures were read, the key that it has when they are only listed. It replaces such a copy.
    replaces = models.CharField(max_length=32, blank=True, default="")
    body = models.TextField()

    plural = "conversations"

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "key"], name="conversation_once")]
        indexes = [
            models.Index(fields=["project", "series", "time"], name="conversation_series"),
            models.Index(fields=["project", "replaces"], name="conversation_replaces"),
        ]

    def __str__(self) -> str:
        return self.opening or f"Conversation {self.pk}"

    @property
    def transcript(self) -> Transcript:
        return Transcript.loads(self.body)


def superseded() -> Q:
    """Match the conversations that have a later one in their series, or a copy whose pictures were read.

    At equal times, the later row wins, unless it only lists the other's pictures.
    """
    later = Q(time__gt=OuterRef("time")) | Q(pk__gt=OuterRef("pk"))
    others = Conversation.objects.filter(project=OuterRef("project"))
    series = others.filter(later, series=OuterRef("series"), time__gte=OuterRef("time")).exclude(
        key=OuterRef("replaces")
    )
    return (~Q(series="") & Q(Exists(series))) | Q(Exists(others.filter(replaces=OuterRef("key"))))


class ReplaySample(models.Model):
    """A decision that an agent reported while running. It is trained on, and never tested on."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="replay_samples")
    key = models.CharField(max_length=64)
    created = models.DateTimeField("arrived", default=timezone.now)
    surprise = models.FloatField(default=FULL_SURPRISE)
    # Short copies of parts of `body`, for the list.
    asked = models.TextField()
    choice = models.TextField()
    source = models.TextField()
    # The sample, as JSON.
    body = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "key"], name="replay_sample_once"),
            models.CheckConstraint(condition=models.Q(surprise__range=(0, FULL_SURPRISE)), name="surprise_in_range"),
        ]

    def __str__(self) -> str:
        return f"Replay sample {self.pk}"


class Checkpoint(models.Model):
    """The state of a project's unfinished training, from which any host can carry on."""

    project = models.OneToOneField(Project, models.CASCADE, related_name="controller_checkpoint")
    # A hash of the data and settings that it is valid for.
    fingerprint = models.CharField(max_length=64)
    # The id of the job that wrote it, and of each replay sample that the job drew.
    job = models.BigIntegerField()
    drawn = models.JSONField()
    # An npz archive, read without pickle.
    state = models.BinaryField()

    def __str__(self) -> str:
        return "Controller checkpoint"
