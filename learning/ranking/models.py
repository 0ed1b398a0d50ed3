"""What a refit stores about a ranking, and a bounded history of it that still spans the whole study."""

from typing import Any

from django.db import models
from django.utils import timezone

from annotations.changes import data_revision
from annotations.models import Response
from tiebreak.projects.models import Project

MAX_FITS = 100
RECENT_FITS = 10
RATINGS_KEPT = 40
RESULTS = ("judgments", "comparisons", "pairs", "leaderboard", "plain_leaderboard", "crowd", "holdout")


class Fit(models.Model):
    """What a refit found. The newest is the project's ranking; older ones are its history."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="fits")
    revision = models.CharField(max_length=64, help_text="The last state of the data that gave this result.")
    created = models.DateTimeField(default=timezone.now)
    judgments = models.PositiveBigIntegerField()
    comparisons = models.PositiveBigIntegerField(help_text="Those with at least one vote.")
    pairs = models.PositiveBigIntegerField()
    # Both are a `learning.stats.ranking.standings.Leaderboard`.
    leaderboard = models.JSONField()
    plain_leaderboard = models.JSONField()
    # From `learning.stats.trust.findings.summarise_crowd`.
    crowd = models.JSONField(default=dict)
    # A `learning.stats.ranking.holdout.Holdout`, or empty if there was too little to split.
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
    """The newest ranking: the last full refit's, with the incremental updates since."""

    project = models.OneToOneField(Project, models.CASCADE, primary_key=True)
    rested = models.DateTimeField(default=timezone.now, help_text="When the rests that past refits need are over.")
    last_vote = models.BigIntegerField(help_text="The key of the last judgment that is in it.")
    newest = models.FloatField(help_text="The moment at which a decaying vote has its full weight.")
    updated = models.DateTimeField()
    leaderboard = models.JSONField()
    # A `learning.stats.ranking.standings.WinRates`, as of the full refit.
    win_rates = models.JSONField()
    # A `learning.stats.ranking.incremental.Totals`, and the models' names in its order.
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
    """The strength of a response that has votes. Each refit rebuilds it."""

    value = models.FloatField(help_text="In log-odds, on the scale of the models' scores.")
    variance = models.FloatField()
    votes = models.PositiveBigIntegerField()

    def __str__(self) -> str:
        return f"Strength of response {self.pk}"


class Style(OfResponse):
    """A response's counts of `learning.stats.ranking.games.FEATURES`, kept once style control has needed them."""

    length = models.PositiveIntegerField()
    lists = models.PositiveIntegerField()
    headers = models.PositiveIntegerField()
    bold = models.PositiveIntegerField()

    def __str__(self) -> str:
        return f"Style of response {self.pk}"


def latest_fit(project: Project) -> Fit | None:
    return Fit.objects.filter(project=project).order_by("pk").last()


def current_fit(project: Project) -> Fit | None:
    """Return the latest fit, or None if the data has changed since."""
    fit = latest_fit(project)
    return fit if fit and fit.revision == data_revision(project) else None


def newest_tally(project: Project) -> Tally | None:
    return Tally.objects.filter(project=project).defer("totals", "names").first()


def store_fit(fit: Fit) -> Fit:
    """Save a fit, unless it equals the latest. The caller holds the project's refit lock, in a transaction."""
    latest = latest_fit(fit.project)
    if latest and all(getattr(latest, name) == getattr(fit, name) for name in RESULTS):
        latest.revision = fit.revision
        latest.save(update_fields=["revision"])
        return latest
    fit.ratings = {model["name"]: model["rating"] for model in fit.leaderboard.get("models", [])[:RATINGS_KEPT]}
    fit.save()
    _thin_history(fit.project)
    return fit


def _thin_history(project: Project) -> None:
    """Drop the fits that leave the smallest gaps, counted in votes. The first and the recent ones stay."""
    fits = list(Fit.objects.filter(project=project).order_by("pk").values_list("pk", "judgments"))
    while len(fits) > MAX_FITS:
        closest = min(range(1, len(fits) - RECENT_FITS), key=lambda at: abs(fits[at + 1][1] - fits[at - 1][1]))
        Fit.objects.filter(pk=fits.pop(closest)[0]).delete()
