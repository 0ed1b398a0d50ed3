"""The judges' report cards, and the page that takes a new user from prompts to a verdict."""

from dataclasses import dataclass
from typing import Any

from django.core.files.base import ContentFile
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect

from annotations import ledger
from annotations.admin.slices import slice_controls
from annotations.generation.jobs import GENERATE
from annotations.generation.plan import answerable
from annotations.judging.jobs import JUDGE
from annotations.models import Comparison, Judgment
from annotations.questions import criterion_names
from learning.judges.reports import COLUMNS, KEY, Query, cells, quick_cards
from learning.stats.ranking.standings import LEAST_LABELS
from tiebreak.admin.base import capped_count
from tiebreak.admin.current import page_url
from tiebreak.admin.forms import PageForm, form_page, text_area
from tiebreak.admin.pages import Shortcut, Suggestion, next_action, project_page, render_page, shortcuts
from tiebreak.chat import to_json
from tiebreak.endpoints.admin import ENTRY
from tiebreak.errors import BadInput, check_parameters
from tiebreak.files.options import ImportOptions
from tiebreak.files.uploads import start_import
from tiebreak.jobs.models import Job
from tiebreak.projects.models import Project
from tiebreak.text import storable

ENTRY.tabs.insert(0, "steps")
ENTRY.tabs.append("judges")
shortcuts.append(Shortcut(3, "Start from prompts", "neurology", "steps"))


@project_page("judges/", name="judges", title="Report cards")
def judges_page(request: HttpRequest, project: Project) -> HttpResponse:
    asked = {name: [storable(one).strip() for one in request.GET.getlist(name) if one] for name in ("where", "by")}
    context: dict[str, Any] = {"columns": COLUMNS, "key": KEY, "slicing": slice_controls(project, *asked.values())}
    criterion = request.GET.get("criterion", "")
    context |= {"criteria": criterion_names(project), "asked": {"criterion": criterion}}
    try:
        check_parameters(request.GET.lists(), (*asked, "criterion"), asked)
        report = quick_cards(project, Query(**asked, criterion=criterion))
    except BadInput as error:
        return render_page(request, "admin/judges/cards.html", context | {"error": str(error)})
    for card in () if isinstance(report, Job) else report["judges"]:
        card["rows"] = [("All", cells(card)), *((f"{one['by']}: {one['value']}", cells(one)) for one in card["slices"])]
    return render_page(
        request, "admin/judges/cards.html", context | {"job" if isinstance(report, Job) else "report": report}
    )


@dataclass(frozen=True)
class Step:
    title: str
    text: str
    done: bool
    # What the project has so far, and each button's label and address.
    so_far: str
    buttons: dict[str, str]


def _steps(project: Project) -> list[Step]:
    def page(name: str) -> str:
        return page_url(name, project)

    prompts, people = answerable(project), ledger.counted(project)
    comparisons = Comparison.objects.filter(project=project, askable=True, gold=None)
    judged = Judgment.objects.filter(annotator__in=ledger.judges(project))
    endpoints = list(project.endpoints.order_by("name").values_list("name", flat=True))
    return [
        Step(
            "Prompts",
            "Bring the questions that your users really ask. A few hundred are enough to start with.",
            prompts.exists(),
            f"Prompts: {capped_count(prompts)}",
            {"Paste prompts": page("paste_prompts"), "Import a file": page("import")},
        ),
        Step(
            "Models",
            "Add an endpoint for each model or system prompt to compare, and one for the judge.",
            len(endpoints) > 1 or comparisons.exists(),
            f"Endpoints: {', '.join(endpoints) or 'none'}",
            {"Add an endpoint": page("endpoint")},
        ),
        Step(
            "Generate",
            "Each model answers the prompts. You see an estimate first, and can cap the cost.",
            comparisons.exists(),
            f"Comparisons: {capped_count(comparisons)}",
            {"Generate responses": page(GENERATE)},
        ),
        Step(
            "Judge",
            "A judge model votes on every comparison, by the guidelines that people get too. You can skip this.",
            judged.exists(),
            f"Model-labelled votes: {capped_count(judged)}",
            {"Judge the comparisons": page(JUDGE), "Write guidelines": page("settings")},
        ),
        Step(
            "Invite people",
            f"People's votes decide. Once they have labelled {LEAST_LABELS} comparisons at random, the judge can help.",
            people[LEAST_LABELS - 1 :].exists(),
            f"People's votes: {capped_count(people)}",
            {"Invite annotators": page("invite"), "See the judge's report card": page("judges")},
        ),
        Step(
            "Verdict",
            "Is the new model better, and where is it worse? The report says what it owes to judges.",
            False,
            "",
            {"See the verdict": page("compare") + "?with_judges=on" * judged.exists()},
        ),
    ]


@project_page("steps/", name="steps", title="From prompts to a verdict")
def steps_page(request: HttpRequest, project: Project) -> HttpResponse:
    steps = _steps(project)
    # Judging is optional, so it is not asked for once people have voted.
    current = next(step for step in steps if not (step.done or (step.title == "Judge" and steps[-2].done)))
    return render_page(request, "admin/judges/steps.html", {"steps": steps, "current": current})


class PromptsForm(PageForm):
    prompts = text_area(14, max_length=10**6, help_text="One prompt to a line. For chats or categories, import a file.")


@project_page("steps/prompts/", name="paste_prompts", title="Paste prompts", under="steps")
def paste_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    def start(prompts: str) -> HttpResponseBase:
        rows = "".join(f"{to_json({'prompt': line.strip()})}\n" for line in prompts.split("\n") if line.strip())
        file = ContentFile(rows.encode(), name="pasted-prompts.jsonl")
        job = start_import(project, file, ImportOptions(), actor=request.user.get_username())
        return redirect(page_url("import_progress", project, job.pk))

    return form_page(request, PromptsForm(request), start, button="Import")


@next_action(rank=9)
def start_from_prompts(project: Project) -> Suggestion | None:
    if Comparison.objects.filter(project=project).exists():
        return None
    if not (answerable(project).exists() or project.endpoints.exists()):
        return None
    text = "Have models answer your prompts, and then compare their responses."
    return Suggestion("There is nothing to compare yet.", text, page_url("steps", project), "See the steps")
