"""What a reward model leaves in the database besides its versions: responses' scores, and the votes it doubts."""

from django.db import models

from annotations.models import Judgment, Response
from learning.versions.models import ModelVersion
from tiebreak.projects.models import Project

# Its kind among model versions.
KIND = "reward"


class StoredReward(models.Model):
    """A response's score, kept so that a refit never has to encode a text."""

    response = models.OneToOneField(Response, models.CASCADE, primary_key=True, related_name="+")
    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    version = models.ForeignKey(ModelVersion, models.CASCADE, related_name="+")
    score = models.FloatField()

    def __str__(self) -> str:
        return f"Reward of response {self.pk}"


class Doubt(models.Model):
    """A vote that a version finds unlikely, judging by a network that did not train on its prompt."""

    version = models.ForeignKey(ModelVersion, models.CASCADE, related_name="+", db_index=False)
    judgment = models.ForeignKey(Judgment, models.CASCADE, related_name="+")
    # The model's probability for the side that the voter chose.
    probability = models.FloatField()
    # The other votes have overruled it, so a curator need not.
    outvoted = models.BooleanField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["version", "judgment"], name="doubted_once")]

    def __str__(self) -> str:
        return f"Doubt about vote {self.judgment_id}"
