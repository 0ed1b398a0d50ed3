"""The page that has a judge vote."""

from django import forms
from django.http import HttpRequest, HttpResponseBase

from annotations.judging.jobs import JUDGE
from annotations.judging.plan import HELP, Order, Plan
from annotations.judging.rubric import instructions
from tiebreak.admin.pages import project_page
from tiebreak.endpoints.admin import ENTRY, RunForm, endpoint_choices, run_page
from tiebreak.projects.models import Project

ENTRY.tabs.append(JUDGE)


class JudgeForm(RunForm):
    endpoint = forms.ChoiceField(help_text=HELP["endpoint"])
    limit = forms.IntegerField(required=False, min_value=1, max_value=10**9, help_text=HELP["limit"])
    field_order = ["endpoint", "limit"]


@project_page("judge/", name=JUDGE, title="Judge")
def judge_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    form = JudgeForm(request)
    form.offer(endpoint=endpoint_choices(project))
    context = {
        "about": "The judge sees each comparison in both orders. Annotators never see its votes.",
        "after": "admin/judging/instructions.html",
        "instructions": instructions(project.guidelines),
    }
    return run_page(request, project, JUDGE, form, lambda **order: Plan(project, Order(**order)).estimate(), **context)
