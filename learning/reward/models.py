from django.db import models

from annotations.models import Judgment, Response
from learning.versions.models import ModelVersion
from tiebreak.projects.models import Project

# Its name among model versions.
KIND = "reward"


class StoredReward(models.Model):
    """A response's score, kept so that a refit never has to encode a text."""

    response = models.OneToOneField(Response, models.CASCADE, primary_key=True, related_name="+")
    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    version = models.ForeignKey(ModelVersion, models.CASCADE, related_name="+")
    score = models.FloatField()

    def __str__(self) -> str:
        return f"Reward of response {self.pk}"


class DoubtedVote(models.Model):
    """A vote that the last training run found unlikely, without having trained on its prompt."""

    judgment = models.OneToOneField(Judgment, models.CASCADE, primary_key=True, related_name="+")
    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    # What the model gives the side that the voter chose.
    probability = models.FloatField()
    # The other votes have overruled it, so a curator need not.
    outvoted = models.BooleanField()

    def __str__(self) -> str:
        return f"Doubt about vote {self.pk}"
