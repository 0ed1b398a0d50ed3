"""A judge, which is an endpoint with a rubric, and the record of each call that was made to one."""

from django.db import models

from annotations.models import Annotator, Comparison
from annotations.models.comparisons import LABEL_LENGTH
from tiebreak.endpoints.models import Call
from tiebreak.projects.models import Project


class Judge(models.Model):
    """What stands behind an annotator of the kind `model` that votes here. A change to any of it is a new judge."""

    annotator = models.OneToOneField(Annotator, models.CASCADE, primary_key=True, related_name="judge")
    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    endpoint = models.CharField(max_length=LABEL_LENGTH)
    model = models.CharField(max_length=LABEL_LENGTH)
    rubric = models.TextField(blank=True)
    # Of the endpoint's settings and all the instructions.
    fingerprint = models.CharField(max_length=32)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "endpoint", "fingerprint"], name="judge_once")]

    def __str__(self) -> str:
        return f"Judge {self.pk}"


class Verdict(Call):
    """A judge's answer in one order. Once both orders have made a vote, `winner` and `reasoning` are cleared."""

    judge = models.ForeignKey(Judge, models.CASCADE, related_name="verdicts", db_index=False)
    comparison = models.ForeignKey(Comparison, models.CASCADE, related_name="+")
    flipped = models.BooleanField(help_text="Response B came first.")
    winner = models.CharField(max_length=8, blank=True, help_text="a, b or tie, in the comparison's own order.")
    reasoning = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["judge", "comparison", "flipped"], name="verdict_once")]

    def __str__(self) -> str:
        return f"Verdict {self.pk}"
