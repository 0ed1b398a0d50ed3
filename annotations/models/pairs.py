from django.db import models

from annotations.models.comparisons import Comparison, Response
from tiebreak.projects.models import Project


class PreferencePair(models.Model):
    """The consensus on a comparison that has a winner. Derived: the refit job rebuilds it from the votes.

    Comparisons of the same two texts share one pair, so that no export says both A > B and B > A.
    """

    comparison = models.OneToOneField(Comparison, models.CASCADE, primary_key=True, related_name="pair")
    project = models.ForeignKey(Project, models.CASCADE)
    chosen = models.ForeignKey(Response, models.CASCADE, related_name="+")
    rejected = models.ForeignKey(Response, models.CASCADE, related_name="+")
    margin = models.FloatField(help_text="The weighted mean preference for the chosen one, from 0 to 3.")
    probability = models.FloatField(help_text="That the chosen one is truly the better.")
    votes = models.PositiveBigIntegerField()

    class Meta:
        constraints = [models.CheckConstraint(condition=~models.Q(chosen=models.F("rejected")), name="pair_differs")]
        indexes = [models.Index(fields=["project", "comparison"], name="pairs_in_order")]

    def __str__(self) -> str:
        return f"Pair for comparison {self.pk}"
