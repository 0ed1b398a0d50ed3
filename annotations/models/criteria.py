"""What the votes on a criterion say together."""

from django.db import models

from annotations.criteria import NAME_LENGTH
from annotations.models.comparisons import Comparison, Response
from tiebreak.projects.models import Project


class CriterionPair(models.Model):
    """The consensus on one criterion, as `PreferencePair` is the overall one. Each refit rebuilds it."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    criterion = models.CharField(max_length=NAME_LENGTH)
    comparison = models.ForeignKey(Comparison, models.CASCADE, related_name="criterion_pairs")
    chosen = models.ForeignKey(Response, models.CASCADE, related_name="+")
    rejected = models.ForeignKey(Response, models.CASCADE, related_name="+")
    margin = models.FloatField()
    probability = models.FloatField()
    votes = models.PositiveBigIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "criterion", "comparison"], name="criterion_pair_once")
        ]

    def __str__(self) -> str:
        return f"{self.criterion} on comparison {self.comparison_id}"
