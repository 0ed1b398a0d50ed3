"""Trust on the overview."""

from typing import Any

from django.http import HttpRequest

from annotations.models import Annotator
from annotations.options import CollectingOptions
from annotations.votes import Quality, choices
from learning.ranking.history import latest_fit
from learning.trust.admin import words
from tiebreak.admin.cells import list_url
from tiebreak.admin.panels import Suggestion, next_action, panel
from tiebreak.projects.models import Project
from tiebreak.text import shorten

SHOWN = 4
# A fair coin strays this many standard errors from a half once in a hundred studies.
SIDE_BIAS_ERRORS = 2.58


@panel("admin/trust/panel.html", order=35, wide=True)
def trust_panel(request: HttpRequest, project: Project) -> dict[str, Any] | None:
    fit = latest_fit(project)
    if fit is None or not fit.crowd:
        return None
    crowd, everyone = fit.crowd, Annotator.objects.filter(project=project).select_related("profile")
    flagged = everyone.filter(words.FLAGGED, kind=Annotator.Kind.PERSON).exclude(status=Annotator.Status.EXCLUDED)
    sided = crowd["left"] + crowd["right"]
    return {
        "crowd": crowd,
        "sided": sided,
        "biased": abs(crowd["left"] - crowd["right"]) > SIDE_BIAS_ERRORS * sided**0.5,
        "classes": [(name, label, crowd["classes"].get(name, 0)) for name, label in choices(Quality)],
        "classed": sum(crowd["classes"].values()),
        "flagged": [
            (one, words.status_badge(one)) for one in flagged.order_by("reviewed", "-profile__risk", "name")[:SHOWN]
        ],
        "flagged_count": flagged.count(),
        "judges": everyone.filter(kind=Annotator.Kind.MODEL, profile__isnull=False).order_by("-profile__votes")[:SHOWN],
        "judges_count": CollectingOptions.of(project).count_model_votes,
    }


@next_action(rank=30)
def review_flagged(project: Project) -> Suggestion | None:
    waiting = Annotator.objects.filter(words.TO_REVIEW, project=project)
    worst = waiting.select_related("profile").order_by("-profile__risk", "name").first()
    if worst is None:
        return None
    count = waiting.count()
    title = "1 annotator is flagged." if count == 1 else f"{count:,} annotators are flagged."
    text = f"{shorten(worst)} {worst.profile.reasons[0]}."
    return Suggestion(title, text, list_url(Annotator, flag="review"), "Review annotators")
