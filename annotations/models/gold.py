from django.db import models

from annotations.models.comparisons import Comparison
from tiebreak.files.models import Imported


class Gold(Imported):
    """The known answer to a comparison, which is then used to check annotators and never asked for votes."""

    class Source(models.TextChoices):
        IMPORTED = "imported"
        WRITTEN = "written"
        STARTER = "starter"
        # The votes that made it gold are not marked against it.
        PROMOTED = "promoted"

    comparison = models.OneToOneField(Comparison, models.CASCADE, related_name="gold")
    direction = models.SmallIntegerField(choices=[(1, "A"), (0, "Neither"), (-1, "B")])
    explanation = models.TextField(blank=True, help_text="Shown after the answer in the qualification round.")
    source = models.CharField(max_length=16, choices=Source, default=Source.IMPORTED)
    is_active = models.BooleanField("active", default=True, help_text="Retired gold is neither served nor marked.")

    identity, plural = "comparison_id", "gold"

    class Meta:
        verbose_name = "gold comparison"
        constraints = [models.CheckConstraint(condition=models.Q(direction__range=(-1, 1)), name="gold_direction")]

    def __str__(self) -> str:
        return f"Gold for comparison {self.comparison_id}"
