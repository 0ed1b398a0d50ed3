"""The Queue page, and spending on the overview."""

from collections import Counter
from typing import Any

from django.http import HttpRequest, HttpResponse

from annotations import totals
from annotations.admin.display import matchup
from annotations.admin.records import VOTES, more_facts
from annotations.budget import votes_left
from annotations.models import Comparison
from annotations.models.comparisons import SHUFFLED
from learning.options import SelectionOptions
from learning.selection.queue import EXPLANATIONS, UNSETTLED, queued, reason_for
from learning.selection.spending import outlook_from, spending_sums
from tiebreak.admin.base import capped_count
from tiebreak.admin.current import page_url
from tiebreak.admin.display import badge, bar
from tiebreak.admin.pages import Suggestion, next_action, panel, project_page, render_page
from tiebreak.projects.models import Project

SHOWN = 50
TONES = {"random": "plain", SHUFFLED: "plain", UNSETTLED: "warn", "new_model": "good", "new_prompt": "good"}

VOTES.tabs.append("queue")


@project_page("queue/", name="queue", title="Queue")
def queue_page(request: HttpRequest, project: Project) -> HttpResponse:
    rows = [(each, reason_for(project, each)) for each in queued(project)[:SHOWN]]
    reasons = Counter(reason for _, reason in rows).most_common()
    context = {
        "rows": [(each, matchup(each), _badge(reason), bar(each.votes, each.wanted)) for each, reason in rows],
        "reasons": [(_badge(reason), count, EXPLANATIONS[reason]) for reason, count in reasons],
        "waiting": capped_count(queued(project)),
        "options": SelectionOptions.of(project),
        "budget_spent": votes_left(project) == 0,
    }
    return render_page(request, "admin/selection/queue.html", context)


def _badge(reason: str) -> str:
    return badge(reason.replace("_", " ").capitalize(), TONES.get(reason, "accent"))


def _why_queued(comparison: Comparison) -> dict[str, str]:
    if comparison.votes >= comparison.wanted:
        return {}
    return {"Why it is queued": EXPLANATIONS[reason_for(comparison.project, comparison)]}


more_facts.append(_why_queued)


@panel("admin/selection/panel.html", order=15, wide=True)
def spending(request: HttpRequest, project: Project) -> dict[str, Any] | None:
    if (sums := totals.recent(spending_sums, project)) is None:
        return None
    outlook = outlook_from(project, sums)
    if not (outlook.spent.votes or outlook.to_finish.votes or outlook.budget or outlook.saved):
        return None
    return {"outlook": outlook, "duration": None if outlook.hours is None else _duration(outlook.hours)}


def _duration(hours: float) -> str:
    count, unit = (hours * 60, "minute") if hours < 1.5 else (hours, "hour") if hours < 48 else (hours / 24, "day")
    return f"1 {unit}" if count < 1.5 else f"{count:,.0f} {unit}s"


@next_action(rank=55)
def raise_budget(project: Project) -> Suggestion | None:
    if votes_left(project) != 0 or not queued(project).exists():
        return None
    text = "Annotators get no more work. Raise it to go on, or export what you have."
    return Suggestion("The budget is spent.", text, page_url("settings", project), "Open the settings")
