"""A project's fits: the newest, and a bounded history that still spans the whole study."""

from annotations.changes import data_revision
from learning.ranking.models import Fit
from tiebreak.projects.models import Project

MAX_FITS = 100
RECENT_FITS = 10
RATINGS_KEPT = 40
RESULTS = ("judgments", "comparisons", "pairs", "leaderboard", "plain_leaderboard", "crowd", "holdout")


def latest_fit(project: Project) -> Fit | None:
    return Fit.objects.filter(project=project).order_by("pk").last()


def current_fit(project: Project) -> Fit | None:
    """The latest fit, unless the data has changed since."""
    fit = latest_fit(project)
    return fit if fit and fit.revision == data_revision(project) else None


def store_fit(fit: Fit) -> Fit:
    """The same result again adds no row. The caller holds the project's refit lock, in a transaction."""
    latest = latest_fit(fit.project)
    if latest and all(getattr(latest, name) == getattr(fit, name) for name in RESULTS):
        latest.revision = fit.revision
        latest.save(update_fields=["revision"])
        return latest
    fit.ratings = {model["name"]: model["rating"] for model in fit.leaderboard.get("models", [])[:RATINGS_KEPT]}
    fit.save()
    _thin(fit.project)
    return fit


def _thin(project: Project) -> None:
    """Drop the fits that leave the smallest gaps, counted in votes. The first and the recent ones stay."""
    fits = list(Fit.objects.filter(project=project).order_by("pk").values_list("pk", "judgments"))
    while len(fits) > MAX_FITS:
        closest = min(range(1, len(fits) - RECENT_FITS), key=lambda at: abs(fits[at + 1][1] - fits[at - 1][1]))
        Fit.objects.filter(pk=fits.pop(closest)[0]).delete()
