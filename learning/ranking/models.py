from typing import Any

from django.db import models
from django.utils import timezone

from annotations.models import Response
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
    # A `learning.stats.holdout.Holdout`, or empty if there was too little to split.
    holdout = models.JSONField(default=dict)
    # The leading models' ratings by name, so that drawing the history reads no whole leaderboard.
    ratings = models.JSONField(default=dict)

    def __str__(self) -> str:
        return f"Fit {self.pk}"

    def summary(self) -> dict[str, Any]:
        return {
            "fit": self.pk,
            "judgments": self.judgments,
            "comparisons": self.comparisons,
            "pairs": self.pairs,
            "models": len(self.leaderboard["models"]),
            "holdout": self.holdout or None,
        }


class Tally(models.Model):
    """The newest ranking: the last full refit's, moved on by each incremental update since."""

    project = models.OneToOneField(Project, models.CASCADE, primary_key=True)
    refit_seconds = models.FloatField(help_text="How long the last full refit took.")
    last_vote = models.BigIntegerField(help_text="The key of the last judgment that is in it.")
    newest = models.FloatField(help_text="The moment at which a decaying vote has its full weight.")
    updated = models.DateTimeField()
    leaderboard = models.JSONField()
    # A `learning.stats.standings.WinRates`, as of the full refit.
    win_rates = models.JSONField()
    # A `learning.stats.incremental.Totals`, and the models' names in its order.
    totals = models.BinaryField()
    names = models.JSONField()

    def __str__(self) -> str:
        return f"Tally of project {self.pk}"


class OfResponse(models.Model):
    response = models.OneToOneField(Response, models.CASCADE, primary_key=True, related_name="%(class)s")
    project = models.ForeignKey(Project, models.CASCADE)

    class Meta:
        abstract = True


class Strength(OfResponse):
    """Of a response that has votes. Derived: the refit job rebuilds it."""

    value = models.FloatField(help_text="In log-odds, on the scale of the models' scores.")
    variance = models.FloatField()
    votes = models.PositiveBigIntegerField()

    def __str__(self) -> str:
        return f"Strength of response {self.pk}"


class Style(OfResponse):
    """The counts of `learning.stats.style.FEATURES`, kept from the first time that style control needed them."""

    length = models.PositiveIntegerField()
    lists = models.PositiveIntegerField()
    headers = models.PositiveIntegerField()
    bold = models.PositiveIntegerField()

    def __str__(self) -> str:
        return f"Style of response {self.pk}"
