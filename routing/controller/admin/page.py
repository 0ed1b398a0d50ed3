"""The controller's page: training, figures and a box to try a chat."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.safestring import mark_safe
from django.views.decorators.http import require_POST

from learning.plots.lines import line_chart
from learning.versions.admin import outcome_badge, withdrawal_notice
from learning.versions.models import GateDecision
from learning.versions.serving import active_version
from routing.controller.admin.trying import ChatForm, suggested_tools, try_chat
from routing.controller.conversations.samples import NO_TOOL
from routing.controller.engine.heads import BY_NAME, TOOL
from routing.controller.jobs import TRAIN
from routing.controller.loading import count_samples
from routing.controller.models import KIND, ReplaySample
from routing.controller.options import ControllerOptions
from routing.controller.reports import UNTRAINED, head_figure, percent
from tiebreak.admin.cells import bar
from tiebreak.admin.current import page_url
from tiebreak.admin.pages import project_page, render_page
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.models import Project

SOURCES_SHOWN = 20
SHARES = ("accuracy", "baseline_accuracy", "no_tool_recall", "no_tool_precision", "ranking_accuracy", "top_5_recall")


@project_page("controller/", name="controller", title="Controller", section="Models", icon="smart_toy", position=68)
def controller_page(request: HttpRequest, project: Project) -> HttpResponse:
    version, decision = (
        active_version(project, KIND),
        GateDecision.objects.filter(project=project, kind=KIND).order_by("pk").last(),
    )
    form = ChatForm(request, label_suffix="", initial={"tools": suggested_tools(project)})
    # Until a version serves, the last candidate's figures say what is missing.
    measured = version or decision
    context = {
        "version": version,
        "untrained": UNTRAINED,
        "withdrawal": withdrawal_notice(project, KIND),
        "job": project.jobs.filter(kind=TRAIN).first(),
        "decision": decision,
        "reason": decision and decision.reason.removesuffix(UNTRAINED),
        "outcome": decision and outcome_badge(decision),
        "imported": count_samples(project),
        "live": ReplaySample.objects.filter(project=project).count(),
        "options": ControllerOptions.of(project),
        "form": form,
        **(_answer(answer) if (answer := try_chat(project, form)) else {}),
        **(_figures(measured.metrics) if measured and measured.metrics else {}),
    }
    return render_page(request, "admin/controller/page.html", context)


@project_page("controller/train/", name="train_controller")
@require_POST
def train_page(request: HttpRequest, project: Project) -> HttpResponse:
    enqueue(TRAIN, project)
    return redirect(page_url("controller", project))


def _answer(answer: dict[str, Any]) -> dict[str, Any]:
    choices = [*answer["top"], {"tool": NO_TOOL, "confidence": answer["no_tool"]}] if answer["tool"] else []
    choices.sort(key=lambda one: -one["confidence"])
    return {
        "tried": True,
        "choices": [(one["tool"], bar(one["confidence"], 1, percent(one["confidence"]))) for one in choices],
        "facts": {name: _said(**head) for name, head in answer["heads"].items() if head},
    }


def _said(value: bool | str | float, confidence: float | None) -> str:
    word = ("yes" if value else "no") if isinstance(value, bool) else value
    return f"{value:.3g}" if confidence is None else f"{word} ({confidence:.0%})"


def _figures(metrics: dict[str, Any]) -> dict[str, Any]:
    curve, labelled, by_head = metrics["curve"], metrics["labelled"], metrics["by_head"]
    epochs = [str(one["epoch"]) for one in curve]
    losses = {name: [one[f"{name.lower()}_loss"] for one in curve] for name in ("Training", "Validation")}
    right = [None if one["validation_accuracy"] is None else 100 * one["validation_accuracy"] for one in curve]
    sources = sorted(metrics["by_source"].items(), key=lambda one: (-one[1]["samples"], one[0]))
    return {
        "metrics": metrics,
        "shares": {name: percent(metrics[name]) for name in (*SHARES, "tool_tokens_saved_share")},
        # `line_chart` escapes what it is given.
        "losses": mark_safe(line_chart("Loss by epoch", epochs, losses)),
        "accuracies": mark_safe(line_chart("Tool accuracy by epoch", epochs, {"Validation": right}, "%")),
        "heads": [
            (name, labelled[name], by_head.get(name), head_figure(by_head[name]) if name in by_head else "–")
            for name in (TOOL, *BY_NAME)
            if labelled.get(name)
        ],
        "unlabelled": [name for name in (TOOL, *BY_NAME) if not labelled.get(name)],
        "sources": [
            (name, one["samples"], percent(one["accuracy"]), percent(one["no_tool_recall"]))
            for name, one in sources[:SOURCES_SHOWN]
        ],
        "more_sources": len(sources[SOURCES_SHOWN:]),
    }
