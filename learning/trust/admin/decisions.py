"""The pages on which a curator decides about annotators, sees what came of it, and undoes it."""

import re
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

from django import forms
from django.contrib import messages
from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.utils.safestring import SafeString

from annotations import curation
from annotations.changes import REFIT
from annotations.crowds.anonymisation import anonymise
from annotations.models import Annotator, Judgment
from annotations.votes import MAX_REASON_LENGTH
from learning.ranking.models import Fit, latest_fit
from learning.stats.ranking.standings import compare_boards, moved
from learning.trust.decisions import MAX_ANNOTATORS, PREVIEW
from tiebreak.admin.current import page_url
from tiebreak.admin.display import badge
from tiebreak.admin.forms import PageForm, form_page, text_area
from tiebreak.admin.pages import project_page, render_page
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.models import Project
from tiebreak.text import shorten


class Decision(NamedTuple):
    label: str
    icon: str
    effect: str


DECISIONS = {
    "trust": Decision("Trust", "verified", "Their votes count in full, whatever the trust model says."),
    "watch": Decision(
        "Watch", "visibility", "They keep working and get more gold. The trust model weighs their votes."
    ),
    "weigh": Decision("Set a weight", "balance", "Your weight takes the place of the trust model's."),
    "suspend": Decision("Suspend", "pause_circle", "They get no more work. The votes they have cast stand."),
    "exclude": Decision("Exclude", "block", "They get no more work, and their votes leave every result."),
    "reinstate": Decision("Reinstate", "undo", "Lifts a suspension or exclusion; otherwise, leaves them to the model."),
}
TONES = {"trusted": "good", "watched": "warn", "suspended": "warn", "excluded": "bad"}
# SQLite cannot ask what a JSON list contains, so these read its text.
FLAGGED = Q(profile__flags__icontains='"')
TO_REVIEW = FLAGGED & Q(reviewed=False, kind=Annotator.Kind.PERSON)
# With more judgments than this, a preview is a job that shows its progress.
INLINE_JUDGMENTS = 30_000
_decision_form = partial(form_page, template="admin/trust/decide.html")


def status_badge(annotator: Annotator) -> SafeString:
    return badge(annotator.get_status_display(), TONES.get(annotator.status, "plain"))


def decision_url(project: Project, decision: str, keys: Iterable[int]) -> str:
    return f"{page_url('decide', project, decision)}?ids={','.join(map(str, keys))}"


def undo_url(project: Project, annotators: list[int]) -> str:
    """Return the page that undoes each one's last decision, or "" if none has any."""
    entries = curation.decisions_of(project).filter(details__annotator__in=annotators).order_by("pk")
    last = dict(entries.values_list("details__annotator", "pk"))
    return f"{page_url('undo_decision', project)}?entries={','.join(map(str, last.values()))}" if last else ""


class ReasonForm(PageForm):
    reason = text_area(2, max_length=MAX_REASON_LENGTH, help_text="It goes to the audit log.")


class WeightForm(ReasonForm):
    field_order = ["weight"]
    weight = forms.FloatField(min_value=0, max_value=1, help_text="From 0 (ignored) to 1 (counted in full).")


class ConfirmForm(PageForm):
    sure = forms.BooleanField(label="I understand", help_text="Their name and access cannot be brought back.")


def keys_in(request: HttpRequest, name: str) -> list[int]:
    """Return the comma-separated keys in a query parameter or a form's field."""
    parts = request.GET.get(name, request.POST.get(name, "")).split(",")[:MAX_ANNOTATORS]
    return [int(part) for part in parts if re.fullmatch(r"[0-9]{1,18}", part)]


@project_page("decide/<str:decision>/", name="decide", under=Annotator)
def decide_page(request: HttpRequest, project: Project, decision: str) -> HttpResponseBase:
    chosen = Annotator.objects.filter(project=project, pk__in=keys_in(request, "ids")).select_related("profile")
    annotators = list(chosen.order_by("pk"))
    if decision not in DECISIONS or not annotators:
        raise Http404
    about, keys = DECISIONS[decision], [one.pk for one in annotators]
    who = annotators[0].name if len(annotators) == 1 else f"{len(annotators)} annotators"

    def submit(**answers: Any) -> HttpResponse:
        before, seen = latest_fit(project), max(keys_in(request, "seen"), default=None)
        if not curation.decide(project, annotators, decision, actor=request.user.get_username(), seen=seen, **answers):
            messages.info(request, "That had been decided already, so nothing changed.")
            return redirect("admin:annotations_annotator_changelist")
        return _to_outcome(project, before, keys)

    preview: dict[str, Any] = {}
    if decision == "exclude" and request.method == "GET":
        if job := project.jobs.filter(kind=PREVIEW, pk__in=keys_in(request, "job"), arguments__annotators=keys).first():
            preview = {"job": job, "preview": None if job.active or job.error else job.result}
        elif Judgment.objects.filter(project=project)[INLINE_JUDGMENTS:].exists():
            job = enqueue(PREVIEW, project, {"annotators": keys})
            return redirect(f"{decision_url(project, decision, keys)}&job={job.pk}")
        else:
            from learning.trust.preview import preview_exclusion

            preview = {"preview": preview_exclusion(project, keys)}
    form = (WeightForm if decision == "weigh" else ReasonForm)(request)
    title = f"{about.label}{' for' * (decision == 'weigh')} {who}"
    last = curation.last_decision(project, annotators)
    context = {"title": title, "effect": about.effect, "last": last, **preview}
    return _decision_form(request, form, submit, button=about.label, annotators=annotators, **context)


@project_page("decisions/undo/", name="undo_decision", under=Annotator)
def undo_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    entries = list(curation.decisions_of(project).filter(pk__in=keys_in(request, "entries")))
    keys = [entry.details["annotator"] for entry in entries]
    if not (annotators := list(Annotator.objects.filter(project=project, pk__in=keys).order_by("pk"))):
        raise Http404

    def submit(reason: str) -> HttpResponse:
        before = latest_fit(project)
        curation.undo_all(entries, actor=request.user.get_username(), reason=reason)
        return _to_outcome(project, before, keys)

    title, effect = f"Undo {len(entries)} decisions", "Each will be as they were before their last decision."
    if len(entries) == 1:
        status, weight = (entries[0].details["before"][name] for name in ("status", "fixed_weight"))
        at = "with no fixed weight" if weight is None else f"at weight {weight:g}"
        title = f"Undo “{entries[0].action}” for {shorten(annotators[0])}"
        effect = f"They will be {status} again, {at}."
    context = {"title": title, "effect": effect, "annotators": annotators}
    return _decision_form(request, ReasonForm(request), submit, button="Undo", **context)


@project_page("decisions/anonymise/<int:pk>/", name="anonymise_annotator", under=Annotator)
def anonymise_page(request: HttpRequest, project: Project, pk: int) -> HttpResponseBase:
    annotator = get_object_or_404(Annotator, project=project, pk=pk)

    def submit(sure: bool) -> HttpResponse:
        report: dict[str, int] = {}
        alias = anonymise(annotator, actor=request.user.get_username(), report=report)
        messages.success(request, f"They are now {alias}.")
        if pending := report.get("rewrites_pending"):
            messages.warning(request, f"Accepted rewrites that had their name, and are pending again: {pending:,}.")
        return redirect("admin:annotations_annotator_change", pk)

    effect = "They get a random name, and lose their ids and access. Their votes are kept. Pay them first."
    context = {"title": f"Anonymise {annotator}", "effect": effect, "final": True, "annotators": [annotator]}
    return _decision_form(request, ConfirmForm(request), submit, button="Anonymise", **context)


@project_page("decisions/outcome/", name="decision_outcome", under=Annotator)
def outcome_page(request: HttpRequest, project: Project) -> HttpResponse:
    annotators = Annotator.objects.filter(project=project, pk__in=keys_in(request, "ids"))
    before, after = Fit.objects.filter(project=project, pk__in=keys_in(request, "fit")).first(), latest_fit(project)
    models = compare_boards(before.leaderboard, after.leaderboard) if before and after else []
    context = {
        "title": "Decision saved",
        "annotators": [(one, status_badge(one)) for one in annotators],
        "job": project.jobs.filter(kind=REFIT, pk__in=keys_in(request, "job")).first(),
        "undo": undo_url(project, [one.pk for one in annotators]),
        "before": before,
        "after": after,
        "models": models,
        "ranks_moved": len(moved(models)),
        "to_review": Annotator.objects.filter(TO_REVIEW, project=project).count(),
    }
    return render_page(request, "admin/trust/outcome.html", context)


def _to_outcome(project: Project, before: Fit | None, keys: list[int]) -> HttpResponse:
    job = enqueue(REFIT, project)
    query = f"?job={job.pk}&fit={before.pk if before else ''}&ids={','.join(map(str, keys))}"
    return redirect(page_url("decision_outcome", project) + query)
