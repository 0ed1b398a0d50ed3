"""Trained models as immutable versions, and the record of which one serves and why."""

import io
from typing import Any

import numpy as np
from django.db import models
from django.utils import timezone
from numpy.typing import NDArray

from learning.encoder.encoders import Pin
from tiebreak.projects.models import NAME_LENGTH, Project

# Values of `GateDecision.decision` besides the gate's verdicts. These are a curator's:
ROLLBACK, ACTIVATION, REJECTION = "rollback", "activation", "rejection"
# These follow withdrawn data: a version stops serving, serves again once the data is back, or is never stored.
FALLBACK, REINSTATEMENT, WITHDRAWN = "fallback", "reinstatement", "withdrawn"
OTHER_DECISIONS = (WITHDRAWN, ROLLBACK, ACTIVATION, REJECTION, FALLBACK, REINSTATEMENT)


class VersionManager(models.Manager["ModelVersion"]):
    def get_queryset(self) -> models.QuerySet["ModelVersion"]:
        return super().get_queryset().defer("artifact")


class ModelVersion(models.Model):
    """A trained model, which never changes once it is stored."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="versions")
    kind = models.CharField(max_length=32)
    number = models.PositiveIntegerField()
    created = models.DateTimeField(default=timezone.now)
    encoder = models.TextField(blank=True)
    encoder_revision = models.CharField(max_length=64, blank=True, default="")
    revision = models.CharField("data revision", max_length=64)
    settings = models.JSONField()
    metrics = models.JSONField()
    # An npz archive, read without pickle.
    artifact = models.BinaryField()

    objects = VersionManager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "kind", "number"], name="version_number_once")]

    def __str__(self) -> str:
        return f"{self.kind.capitalize()} version {self.number}"

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not self._state.adding:
            raise TypeError("A version is never changed.")
        super().save(*args, **kwargs)

    @property
    def pin(self) -> Pin:
        return Pin(self.encoder, self.encoder_revision)

    def arrays(self) -> dict[str, NDArray[Any]]:
        with np.load(io.BytesIO(self.artifact), allow_pickle=False) as archive:
            return dict(archive)

    @property
    def withdrawn(self) -> list[str]:
        """Return the reasons why it is tainted. A clean version has none."""
        return list(dict.fromkeys(taint.reason for taint in self.taints.all()))


class StoredLineage(models.Model):
    """A `lineage.Lineage`: the rows that a version learned from."""

    version = models.OneToOneField(ModelVersion, models.CASCADE, primary_key=True, related_name="+")
    last_removal = models.BigIntegerField(default=0)
    # Primary keys, as `lineage.pack` writes them.
    rows = models.BinaryField()

    def __str__(self) -> str:
        return f"Lineage of version {self.pk}"


class Removal(models.Model):
    """A record of rows that were erased, rewritten or deleted for good, which their own tables no longer show."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    # The kind of model that learns from the removed content.
    kind = models.CharField(max_length=32)
    reason = models.CharField(max_length=100)
    # Primary keys, as `lineage.pack` writes them.
    rows = models.BinaryField()

    def __str__(self) -> str:
        return f"Removal {self.pk}"


class Taint(models.Model):
    """A mark that a version learned from rows that were since withdrawn. It then serves only if a curator forces it."""

    version = models.ForeignKey(ModelVersion, models.CASCADE, related_name="taints", db_index=False)
    # Copied from the `lineage.Withdrawal`.
    cause = models.CharField(max_length=32)
    reason = models.CharField(max_length=100)
    rows = models.PositiveBigIntegerField()
    created = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ("pk",)
        constraints = [models.UniqueConstraint(fields=["version", "cause"], name="tainted_once")]

    def __str__(self) -> str:
        return self.reason


class ActiveVersion(models.Model):
    """The version of a kind that serves. A swap changes this one row."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="active_versions")
    kind = models.CharField(max_length=32)
    version = models.OneToOneField(ModelVersion, models.CASCADE, null=True, related_name="serving")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "kind"], name="one_active_version")]

    def __str__(self) -> str:
        return f"Active {self.kind}"


class GateDecision(models.Model):
    """The outcome of a training run, or a change that a curator or a withdrawal of data made to a version."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="gate_decisions")
    kind = models.CharField(max_length=32)
    created = models.DateTimeField(default=timezone.now)
    actor = models.CharField(max_length=NAME_LENGTH)
    decision = models.CharField(max_length=16)
    reason = models.TextField()
    swapped = models.BooleanField()
    # What was serving, and what was put forward. A candidate is stored only if it passed.
    previous = models.ForeignKey(ModelVersion, models.CASCADE, null=True, related_name="+")
    version = models.ForeignKey(ModelVersion, models.CASCADE, null=True, related_name="decisions")
    baseline = models.FloatField(null=True)
    candidate = models.FloatField(null=True)
    improvement = models.FloatField(null=True)
    low = models.FloatField(null=True)
    high = models.FloatField(null=True)
    rows = models.PositiveBigIntegerField(default=0)
    metrics = models.JSONField(default=dict)

    def __str__(self) -> str:
        return f"{self.kind.capitalize()}: {self.decision}"
