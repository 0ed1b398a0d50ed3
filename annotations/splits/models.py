"""The record of which side of a split each prompt is on.

Prompts are known by `prompt_hash`, so that one which is retracted and comes back finds its side again.
"""

from django.db import models

from tiebreak.projects.models import Project


class Side(models.Model):
    """The side on which an export put a prompt: the test set or the training set."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    # A hash of the options that name the split, since a seed may be too large for a column.
    split = models.BigIntegerField()
    # A test prompt is one at every larger share too, and a training prompt at every smaller one.
    share = models.FloatField()
    prompt = models.BigIntegerField()
    is_test = models.BooleanField()

    class Meta:
        indexes = [models.Index(fields=["project", "split"], name="sides_of_split")]

    def __str__(self) -> str:
        return f"A {'test' if self.is_test else 'training'} prompt"


class EarlyPrompt(models.Model):
    """A prompt that the project had under release 0.1.0, which split by a hash alone and kept no record."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    prompt = models.BigIntegerField()

    def __str__(self) -> str:
        return f"An early prompt of project {self.project_id}"
