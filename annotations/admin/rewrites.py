"""The page on which curators read annotators' rewrites, and accept or reject them."""

from django import forms
from django.contrib import messages
from django.core.exceptions import BadRequest
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from annotations import rewrites
from annotations.admin.display import rewrite_of, turns
from annotations.models import Judgment
from annotations.options import TaskOptions
from annotations.votes import Review, choices
from tiebreak.admin import sidebar
from tiebreak.admin.pages import project_page, render_page, showing_refusal
from tiebreak.admin.sidebar import Feature, Section
from tiebreak.projects.models import Project

PAGE = 10
LARGEST_ID = 2**63 - 1

ABOUT = "Have annotators edit the better response, and accept the edits that should be trained on."
FEATURE = Feature("rewrites", ABOUT, [Judgment.with_hidden.exclude(review="")])

sidebar.add("Rewrites", "edit_note", Section.COLLECT, 45, tabs=["rewrites"], feature=FEATURE)


class PlaceForm(forms.Form):
    review = forms.ChoiceField(choices=choices(Review), required=False)
    after = forms.IntegerField(min_value=0, max_value=LARGEST_ID, required=False)


class DecisionForm(forms.Form):
    rewrite = forms.IntegerField(min_value=1, max_value=LARGEST_ID)
    decision = forms.ChoiceField(choices=[(name, name) for name in rewrites.DECISIONS])


@project_page("rewrites/", name="rewrites", title="Rewrites")
def rewrites_page(request: HttpRequest, project: Project) -> HttpResponse:
    if request.method == "POST":
        return _decide(request, project)
    if not (place := PlaceForm(request.GET)).is_valid():
        raise BadRequest("The address names no list of rewrites.")
    only, after = place.cleaned_data["review"] or Review.PENDING, place.cleaned_data["after"] or 0
    standing = rewrites.standing(Judgment.objects.filter(project=project))
    counts = dict(standing.values_list("review").annotate(Count("pk")))
    found = list(standing.filter(review=only, pk__gt=after).select_related(*rewrites.PARTS).order_by("pk")[: PAGE + 1])
    for vote in found:
        vote.project = vote.comparison.prompt.project = project
    context = {
        "rows": [{**rewrite_of(vote), "turns": turns(vote.comparison.prompt)} for vote in found[:PAGE]],
        "tabs": [(name, label, counts.get(name, 0)) for name, label in choices(Review)],
        "only": only,
        "after": after,
        "more": found[PAGE:] and found[PAGE - 1].pk,
        "collecting": TaskOptions.of(project).rewrites,
    }
    return render_page(request, "admin/annotations/rewrites.html", context)


def _decide(request: HttpRequest, project: Project) -> HttpResponse:
    if not (form := DecisionForm(request.POST)).is_valid():
        raise BadRequest("The form names no rewrite or no decision.")
    pk, decision = form.cleaned_data["rewrite"], form.cleaned_data["decision"]
    with showing_refusal(request):
        rewrites.review(project, {pk: decision}, actor=request.user.get_username())
        messages.success(request, f"Rewrite {pk} is {rewrites.DECISIONS[decision]}.")
    return redirect(request.get_full_path())
