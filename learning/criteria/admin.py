"""The page of the report on the criteria."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from annotations.criteria import EXAMPLE
from annotations.models import CriterionPair, Question
from learning.criteria.reports import COLUMNS, KEY, cells, quick_report
from tiebreak.admin import sidebar
from tiebreak.admin.pages import project_page, render_page
from tiebreak.admin.sidebar import Feature, Section
from tiebreak.jobs.models import Job
from tiebreak.projects.models import Project

ABOUT = "Ask about accuracy, brevity or safety beside the overall vote, and see which of them explain it."
FEATURE = Feature("criteria", ABOUT, [Question.objects.all(), CriterionPair.objects.all()])

sidebar.add("Criteria", "checklist", Section.RESULTS, 12, tabs=["criteria"], feature=FEATURE)


@project_page("criteria/", name="criteria", title="Criteria")
def criteria_page(request: HttpRequest, project: Project) -> HttpResponse:
    context: dict[str, Any] = {"columns": COLUMNS, "key": KEY, "about": ABOUT, "example": EXAMPLE}
    if isinstance(report := quick_report(project), Job):
        context["job"] = report
    else:
        context |= {"report": report, "rows": [(one, cells(one)) for one in (report["overall"], *report["criteria"])]}
    return render_page(request, "admin/criteria/report.html", context)
