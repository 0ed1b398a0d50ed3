"""The page that generates responses."""

from django import forms
from django.http import HttpRequest, HttpResponseBase

from annotations.generation.jobs import GENERATE
from annotations.generation.models import missing_answers
from annotations.generation.plan import HELP, MAX_SAMPLES, Order, Plan
from annotations.vocabulary import model_names
from tiebreak.admin.pages import project_page
from tiebreak.endpoints.admin import ENTRY, RunForm, endpoint_choices, run_page
from tiebreak.endpoints.models import describe_outcomes
from tiebreak.projects.models import Project

ENTRY.tabs.append(GENERATE)


class GenerateForm(RunForm):
    endpoints = forms.MultipleChoiceField(widget=forms.CheckboxSelectMultiple)
    against = forms.ChoiceField(required=False, help_text=HELP["against"])
    samples = forms.IntegerField(initial=1, min_value=1, max_value=MAX_SAMPLES, help_text=HELP["samples"])
    field_order = ["endpoints", "against", "samples"]


@project_page("generate/", name=GENERATE, title="Generate")
def generate_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    form, endpoints = GenerateForm(request), endpoint_choices(project)
    rivals = dict(endpoints) | {name: name for name in model_names(project)}
    form.offer(endpoints=endpoints, against=[("", "Every other model"), *sorted(rivals.items())])
    context = {
        "about": "Each endpoint answers the prompts that its model has not, and the responses are paired for voting.",
        "after": "admin/generation/missing.html",
        "missing": {name: describe_outcomes(counts) for name, counts in missing_answers(project).items()},
    }
    return run_page(
        request, project, GENERATE, form, lambda **order: Plan(project, Order(**order)).estimate(), **context
    )
