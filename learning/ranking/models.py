from django.db import models
from django.utils import timezone

from tiebreak.projects.models import Project


class Fit(models.Model):
    """What a refit found. The newest is the project's ranking; older ones are its history."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="fits")
    revision = models.CharField(max_length=64, help_text="The last state of the data that gave this result.")
    created = models.DateTimeField(default=timezone.now)
    judgments = models.PositiveBigIntegerField()
    comparisons = models.PositiveBigIntegerField(help_text="Those with at least one vote.")
    pairs = models.PositiveBigIntegerField()
    # Both are a `learning.stats.standings.Leaderboard`.
    leaderboard = models.JSONField()
    plain_leaderboard = models.JSONField()
    # From `learning.stats.trust.crowd.summarise_crowd`.
    crowd = models.JSONField(default=dict)

    def __str__(self) -> str:
        return f"Fit {self.pk}"

    def summary(self) -> dict[str, int]:
        return {
            "fit": self.pk,
            "judgments": self.judgments,
            "comparisons": self.comparisons,
            "pairs": self.pairs,
            "models": len(self.leaderboard["models"]),
        }
