"""The page that has a judge vote."""

from django import forms
from django.http import HttpRequest, HttpResponseBase

from annotations.judging.jobs import JUDGE
from annotations.judging.plan import HELP, Order, Plan
from annotations.judging.rubric import instructions
from annotations.options import TaskOptions
from tiebreak.admin.pages import project_page
from tiebreak.endpoints.admin import ENTRY, RunForm, endpoint_choices, run_page
from tiebreak.projects.models import Project

ENTRY.tabs.append(JUDGE)


class JudgeForm(RunForm):
    endpoint = forms.ChoiceField(help_text=HELP["endpoint"])
    criterion = forms.ChoiceField(label="Question", required=False, help_text=HELP["criterion"])
    limit = forms.IntegerField(required=False, min_value=1, max_value=10**9, help_text=HELP["limit"])
    field_order = ["endpoint", "criterion", "limit"]


@project_page("judge/", name=JUDGE, title="Judge")
def judge_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    form = JudgeForm(request)
    criteria = [(one.name, one.name) for one in TaskOptions.of(project).asked]
    form.offer(endpoint=endpoint_choices(project), criterion=[("", "Overall"), *criteria])
    if not criteria:
        del form.fields["criterion"]
    context = {
        "about": "The judge sees each comparison in both orders. Annotators never see its votes.",
        "after": "admin/judging/instructions.html",
        "instructions": instructions(project.guidelines),
    }
    return run_page(request, project, JUDGE, form, lambda **order: Plan(project, Order(**order)).estimate(), **context)
