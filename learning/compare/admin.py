"""The Compare page, with its download and its buttons for collecting, and the links that share its report."""

from dataclasses import replace
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict
from django.shortcuts import redirect
from django.utils.html import format_html
from django.utils.http import urlencode
from django.utils.safestring import mark_safe
from django.views.decorators.http import require_POST

from annotations.admin.slices import slice_controls
from annotations.exports.options import RepeatedField, YesNoField
from annotations.ledger import judges
from annotations.models.comparisons import LABEL_LENGTH
from annotations.questions import criterion_names
from annotations.slices import describe_where, parse_where
from annotations.vocabulary import model_names
from learning.compare import collecting, links
from learning.compare.engine.page import render_body
from learning.compare.engine.page import render_page as render_report
from learning.compare.engine.question import MARGIN, NO_SLICES, Question
from learning.compare.models import ReportLink
from learning.compare.reports import quick_report
from learning.ranking.models import newest_tally
from tiebreak.admin import sidebar
from tiebreak.admin.current import page_url
from tiebreak.admin.display import badge
from tiebreak.admin.forms import PageForm, form_page
from tiebreak.admin.members import CredentialAdmin
from tiebreak.admin.pages import (
    Shortcut,
    Suggestion,
    next_action,
    project_page,
    render_page,
    secret_page,
    shortcuts,
    showing_refusal,
)
from tiebreak.admin.sidebar import Section
from tiebreak.errors import BadInput, check_parameters
from tiebreak.jobs.models import Job
from tiebreak.projects.models import Project

sidebar.add("Compare", "compare_arrows", Section.RESULTS, 5, tabs=["compare", ReportLink])
shortcuts.append(Shortcut(5, "Compare models", "compare_arrows", "compare"))


class QuestionForm(forms.Form):
    a = forms.CharField(required=False, max_length=LABEL_LENGTH)
    b = forms.CharField(required=False, max_length=LABEL_LENGTH)
    criterion = forms.CharField(required=False, max_length=LABEL_LENGTH)
    where = RepeatedField(required=False)
    by = RepeatedField(required=False)
    margin = forms.FloatField(required=False)
    sequential = YesNoField(required=False)
    plain = YesNoField(required=False)
    with_judges = YesNoField(required=False)


class LinkForm(PageForm):
    days = forms.IntegerField(label="Days until it expires", initial=links.DAYS, min_value=1, max_value=links.MAX_DAYS)
    texts = forms.BooleanField(
        label="Show texts",
        required=False,
        help_text="Prompts, responses and reasons. Annotators' names are taken out, but a text may give one away.",
    )


def _asked(project: Project, given: QueryDict) -> dict[str, Any]:
    """Return the fields of a `Question` from a query. Without models, it is about the two that lead."""
    check_parameters(given.lists(), QuestionForm.base_fields, ("where", "by"))
    form = QuestionForm(given)
    for name, errors in form.errors.items():
        raise BadInput(f"{name}: {errors[0]}", field=name)
    asked = form.cleaned_data
    if not (asked["a"] or asked["b"]):
        asked["a"], asked["b"] = _usual_pair(project)
    # The page always sends `by`, and leaves it blank for no slices.
    asked["by"] = [name for name in asked["by"] if name] or [NO_SLICES] * ("by" in given)
    return asked | {"margin": MARGIN if asked["margin"] is None else asked["margin"]}


def _usual_pair(project: Project) -> list[str]:
    if focus := collecting.focus_of(project):
        return [focus.model_a, focus.model_b]
    tally = newest_tally(project)
    leaders = [model["name"] for model in tally.leaderboard["models"][:2]] if tally else []
    return [*(leaders or model_names(project)), "", ""][:2]


@project_page("compare/", name="compare", title="Compare two models")
def compare_page(request: HttpRequest, project: Project) -> HttpResponse:
    names, context = model_names(project), dict[str, Any]()
    asked: dict[str, Any] = {"a": "", "b": "", "where": [], "by": [], "margin": MARGIN}
    try:
        asked = _asked(project, request.GET)
        if len(names) > 1:
            context = _report_context(project, Question(**asked, why=True))
    except BadInput as error:
        context["error"] = str(error)
    split_by = asked["by"] or [one["by"] for one in context.get("report", {}).get("slices", [])]
    context |= {
        "asked": asked,
        "has_judges": judges(project).exists(),
        "criteria": criterion_names(project),
        "names": list(dict.fromkeys(filter(None, [*names, asked["a"], asked["b"]]))),
        "query": urlencode(
            {name: value for name, value in asked.items() if value is not False and value != ""}, doseq=True
        ),
        "slicing": slice_controls(project, asked["where"], [name for name in split_by if name != NO_SLICES]),
    }
    if focus := collecting.focus_of(project):
        context |= {"focus": focus, "state": collecting.state_of(focus)}
    return render_page(request, "admin/compare/page.html", context)


def _report_context(project: Project, question: Question) -> dict[str, Any]:
    report = quick_report(project, question)
    if isinstance(report, Job):
        return {"job": report}
    # The report escapes all that it quotes.
    return {"report": collecting.with_collecting(project, report), "body": mark_safe(render_body(report))}


@project_page("compare/report.html", name="compare_download")
def download(request: HttpRequest, project: Project) -> HttpResponse:
    with showing_refusal(request):
        report = quick_report(project, Question(**_asked(project, request.GET), why=True, named=False))
        if isinstance(report, Job):
            raise BadInput("The report for download is being worked out. Try again in a moment.")
        headers = {"Content-Disposition": f'attachment; filename="{project.slug}-report.html"'}
        return HttpResponse(render_report(report, project.name), headers=headers)
    return _back(request, project)


@project_page("compare/collect/", name="compare_collect")
@require_POST
def collect(request: HttpRequest, project: Project) -> HttpResponse:
    actor, action = request.user.get_username(), request.POST.get("action")
    with showing_refusal(request):
        if action == "release":
            collecting.release(project, actor=actor)
            messages.success(request, "The project hands out every comparison again.")
            return _back(request, project)
        question = replace(Question(**_asked(project, request.GET)), criterion="", where=(), plain=False)
        if action == "queue":
            queued = collecting.queue_pair(project, question.a, question.b, actor=actor)
        elif action == "collect":
            queued = collecting.start_collecting(project, question, actor=actor)
        else:
            raise BadInput("Choose queue, collect or release.")
        messages.success(request, f"Comparisons at the head of the queue: {queued:,}.")
    return _back(request, project, **({"sequential": "on"} if action == "collect" else {}))


def _back(request: HttpRequest, project: Project, **changes: str) -> HttpResponse:
    return redirect(f"{page_url('compare', project)}?{urlencode(dict(request.GET.lists()) | changes, doseq=True)}")


@project_page("compare/link/", name="report_link", title="Share the report", under=ReportLink)
def link_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    def create(days: int, texts: bool) -> HttpResponse:
        question = Question(**_asked(project, request.GET))
        link, secret = links.create_link(project, question, days=days, texts=texts, actor=request.user.get_username())
        advice = f"Anyone who has it sees the current report on {question.a} against {question.b}."
        url = links.link_url(secret, request.build_absolute_uri("/"))
        return secret_page(request, link, url, advice, {"revoked": None})

    return form_page(request, LinkForm(request), create, button="Create link")


@admin.register(ReportLink)
class ReportLinkAdmin(CredentialAdmin):
    empty_text = "A report link shows a comparison of two models to someone with no account. Make one under Compare."
    list_display = ("start", "report", "shows_texts", "status", "expires", "created", "revoke_button")
    list_filter = (("revoked", admin.EmptyFieldListFilter),)
    list_select_related = ()
    search_fields = ("prefix",)

    def report(self, link: ReportLink) -> str:
        asked = link.question
        where = describe_where(parse_where(asked["where"]))
        return format_html('{} against {} <span class="tb-muted">{}</span>', asked["a"], asked["b"], where)

    def status(self, link: ReportLink) -> str:
        if link.revoked:
            return badge("Revoked", "bad")
        return badge("Works", "good") if link.works else badge("Expired")


@next_action(rank=15)
def see_verdict(project: Project) -> Suggestion | None:
    if (focus := collecting.focus_of(project)) is None or (state := collecting.state_of(focus)) == "collecting":
        return None
    title = f"{focus} is decided." if state == "decided" else f"{focus} has run out of comparisons."
    text = "Annotators get no work until you release the project."
    return Suggestion(title, text, page_url("compare", project) + "?sequential=on", "See the report")
