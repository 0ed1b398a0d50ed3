"""The adjudication queue, and the page on which a curator rules."""

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from annotations import adjudication
from annotations.admin.display import matchup
from annotations.admin.records import VOTES, comparison_context
from annotations.models import Comparison
from learning.trust.admin.decisions import keys_in
from learning.trust.conduct import training_votes, weights_by_answer
from tiebreak.admin.current import page_url
from tiebreak.admin.pages import project_page, render_page
from tiebreak.errors import BadInput
from tiebreak.projects.models import Project

PAGE = 25
PARTS = ("prompt", "response_a", "response_b")

VOTES.tabs.append("adjudication")


@project_page("adjudication/", name="adjudication", title="Adjudication")
def queue_page(request: HttpRequest, project: Project) -> HttpResponse:
    only, after = _cause(request), max(keys_in(request, "after"), default=0)
    found = list(adjudication.queue(project, only).filter(pk__gt=after).select_related(*PARTS)[: PAGE + 1])
    page = found[:PAGE]
    causes, splits = adjudication.causes_of(project, page), _splits(project, page)
    context = {
        "rows": [(each, matchup(each), _labels(causes[each.pk]), splits.get(each.pk)) for each in page],
        "tabs": [("", "All"), *sorted((name, each.label) for name, each in adjudication.CAUSES.items())],
        "only": only,
        "after": after,
        "more": found[PAGE:] and page[-1].pk,
    }
    return render_page(request, "admin/trust/queue.html", context)


@project_page("adjudication/<int:pk>/", name="adjudicate", under="adjudication")
def ruling_page(request: HttpRequest, project: Project, pk: int) -> HttpResponse:
    comparison = get_object_or_404(Comparison.objects.select_related(*PARTS), project=project, pk=pk)
    only, answer, reason, error = _cause(request), request.POST.get("answer", ""), request.POST.get("reason", ""), ""
    if request.method == "POST":
        actor, seen = request.user.get_username(), max(keys_in(request, "seen"), default=0)
        try:
            if answer == "withdraw":
                adjudication.withdraw(comparison, actor=actor, reason=reason, seen=seen)
                messages.success(request, "The ruling is withdrawn, so the votes decide again.")
                return redirect(request.get_full_path())
            if answer != "pass":
                adjudication.rule(comparison, answer, actor=actor, reason=reason, seen=seen)
                messages.success(request, f"{comparison}: {adjudication.LABELS[answer]}.")
            following = adjudication.queue(project, only).filter(pk__gt=pk).values_list("pk", flat=True).first()
            url = page_url("adjudicate", project, following) if following else page_url("adjudication", project)
            return redirect(f"{url}?cause={only}")
        except BadInput as refusal:
            error = str(refusal)
    context = {
        **comparison_context(comparison),
        "title": f"Rule on comparison {pk}",
        "original": comparison,
        "causes": _labels(adjudication.causes_of(project, [comparison])[pk]),
        "split": _splits(project, [comparison]).get(pk),
        "winners": adjudication.LABELS,
        "reason": reason,
        "error": error,
    }
    return render_page(request, "admin/trust/ruling.html", context)


def _cause(request: HttpRequest) -> str:
    if (name := request.GET.get("cause", "")) and name not in adjudication.CAUSES:
        raise Http404("The queue has no such cause.")
    return name


def _labels(causes: list[str]) -> list[str]:
    return [adjudication.CAUSES[name].label for name in causes]


def _splits(project: Project, comparisons: list[Comparison]) -> dict[int, list[tuple[str, str, float]]]:
    """Return for each comparison the colour, label and weight of each answer that has some weight."""
    votes = training_votes(project).filter(comparison__in=comparisons).values_list("comparison")

    return {
        pk: [part for part in (("a", "A", a), ("plain", "Neither", neither), ("b", "B", b)) if part[2] >= 0.05]
        for pk, a, neither, b in votes.annotate(**weights_by_answer())
    }
