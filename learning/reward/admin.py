"""The admin's page for the reward model: its figures, its learning curve, a form to try it, and its doubts."""

from typing import Any

from django.core.paginator import Paginator
from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.safestring import mark_safe
from django.views.decorators.http import require_POST

from annotations.admin.display import matchup, verdict
from annotations.models import Judgment
from learning.plots.charts import line_chart
from learning.reward.curve import COLUMNS, CURVE, curve_rows, draw_curve, tested_on
from learning.reward.evaluation import latest_figures
from learning.reward.models import KIND
from learning.reward.serving import parse_query, score_rows
from learning.reward.training import FORCE_HINT, TRAIN, standing_doubts
from learning.versions.admin import outcome_badge, training_records, withdrawal_notice
from learning.versions.models import GateDecision, ModelVersion
from learning.versions.serving import active_version
from learning.versions.trainer import request_training
from tiebreak.admin import sidebar
from tiebreak.admin.current import page_url
from tiebreak.admin.forms import PageForm, text_area
from tiebreak.admin.pages import project_page, render_page, showing_refusal
from tiebreak.admin.sidebar import Feature, Section
from tiebreak.errors import BadInput
from tiebreak.jobs.models import Job, Status
from tiebreak.projects.models import Project

DOUBTS_PER_PAGE = 10
MAX_TRIED_CHARACTERS = 100_000

FEATURE = Feature(
    "reward",
    "Train a model on your votes that scores any response and points out votes that look wrong.",
    used_by=[*training_records(KIND, TRAIN), Job.objects.filter(kind=CURVE)],
)
sidebar.add("Reward model", "social_leaderboard", Section.MODELS, 10, tabs=["reward"], feature=FEATURE)


class TrialForm(PageForm):
    prompt = text_area(2, label="Prompt", max_length=MAX_TRIED_CHARACTERS)
    response_a = text_area(3, label="Response", required=False, max_length=MAX_TRIED_CHARACTERS)
    response_b = text_area(3, label="Another response (optional)", required=False, max_length=MAX_TRIED_CHARACTERS)


@project_page("reward/", name="reward", title="Reward model")
def reward_page(request: HttpRequest, project: Project) -> HttpResponse:
    version, form = active_version(project, KIND), TrialForm(request)
    decision = GateDecision.objects.filter(project=project, kind=KIND).order_by("pk").last()
    context = {
        "version": version,
        "job": project.jobs.filter(kind=TRAIN).first(),
        "decision": decision,
        "outcome": decision and outcome_badge(decision),
        "withdrawal": withdrawal_notice(project, KIND),
        "reason": decision and decision.reason.replace(FORCE_HINT, ""),
        # Too few prompts are held out to test a version on, or the first did not beat guessing.
        "unproven": decision and (decision.decision == "below-threshold" or FORCE_HINT in decision.reason),
        "form": form,
        "trial": _trial(project, form),
        **(_figures(project, version) if version else {}),
        **_curve(project),
        **_doubts(project, request.GET.get("page")),
    }
    return render_page(request, "admin/reward/page.html", context)


@project_page("reward/train/", name="train_reward")
@require_POST
def train_page(request: HttpRequest, project: Project) -> HttpResponse:
    with showing_refusal(request):
        request_training(TRAIN, project, {"force": True} if "force" in request.POST else {})
    return redirect(page_url("reward", project))


@project_page("reward/curve/", name="reward_curve")
@require_POST
def curve_page(request: HttpRequest, project: Project) -> HttpResponse:
    with showing_refusal(request):
        request_training(CURVE, project)
    return redirect(page_url("reward", project))


def _curve(project: Project) -> dict[str, Any]:
    """Return the context for the latest learning curve, and for the latest job that was to draw one."""
    jobs = project.jobs.filter(kind=CURVE)
    if (done := jobs.filter(status=Status.SUCCEEDED).first()) is None:
        return {"curve_job": jobs.first()}
    curve = {
        "advice": done.result["advice"],
        # `curve_chart` escapes what it is given.
        "chart": mark_safe(draw_curve(done.result)),
        "columns": COLUMNS,
        "rows": curve_rows(done.result),
        "tested_on": tested_on(done.result),
        "drawn": done.finished,
    }
    return {"curve_job": jobs.first(), "curve": curve}


def _trial(project: Project, form: TrialForm) -> dict[str, Any] | None:
    """Return the scores of the form's responses, if it was sent."""
    if not form.is_valid():
        return None
    row = form.cleaned_data
    if not row["response_b"]:
        row = {"prompt": row["prompt"], "response": row["response_a"]}
    try:
        return dict(score_rows(project, [parse_query(row)])["scores"][0])
    except BadInput as error:
        form.add_error(None, str(error))
        return None


def _figures(project: Project, version: ModelVersion) -> dict[str, Any]:
    """Return the page's context for the loss curves and the held-out figures."""
    curves = version.metrics["curves"]
    epochs = [str(epoch + 1) for epoch in range(len(curves["training_loss"]))]
    series = {"Training": curves["training_loss"], "Validation": curves["validation_loss"]}
    # `line_chart` escapes what it is given.
    context: dict[str, Any] = {"curves": mark_safe(line_chart("Log loss by epoch", epochs, series))}
    try:
        today, job = latest_figures(project, version)
    except BadInput as error:
        return context | {"unmeasured": str(error)}
    shares = {name: f"{today[name]:.1%}" for name in ("accuracy", "longer_wins") if today and today[name] is not None}
    return context | shares | {"today": today, "measuring": job, "unmeasured": job and job.error}


def _doubts(project: Project, number: str | None) -> dict[str, Any]:
    """Return the context for one page of the doubts that no curator has ruled on."""
    ruled = Judgment.objects.rulings().filter(comparison=OuterRef("judgment__comparison"))
    unruled = standing_doubts(project).filter(~Exists(ruled))
    parts = (f"judgment__comparison__{part}" for part in ("prompt", "response_a", "response_b"))
    doubts = unruled.select_related("judgment__annotator", *parts).order_by("probability", "pk")
    page = Paginator(doubts, DOUBTS_PER_PAGE).get_page(number)
    return {"page": page, "doubts": [(one, matchup(one.judgment.comparison), verdict(one.judgment)) for one in page]}
