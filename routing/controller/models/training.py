from django.db import models
from django.utils import timezone

from tiebreak.projects.models import Project

KIND = "controller"
FULL_SURPRISE = 1.0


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
    """Where a project's unfinished training stands, so that any host can carry on."""

    project = models.OneToOneField(Project, models.CASCADE, related_name="controller_checkpoint")
    # Of the data and settings that it is good for.
    fingerprint = models.CharField(max_length=64)
    # The id of the job that wrote it, and of each replay sample that the job drew.
    job = models.BigIntegerField()
    drawn = models.JSONField()
    # An npz archive, read without pickle.
    state = models.BinaryField()

    def __str__(self) -> str:
        return "Controller checkpoint"
