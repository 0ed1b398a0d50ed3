"""The controller in the admin: its page with a box to try a chat, and the lists of conversations and live samples."""

import json
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import BooleanField, ExpressionWrapper, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.utils.safestring import mark_safe
from django.views.decorators.http import require_POST

from learning.plots.charts import line_chart
from learning.versions.admin import outcome_badge, training_records, withdrawal_notice
from learning.versions.serving import active_version
from learning.versions.trainer import request_training
from routing.controller import replay
from routing.controller.conversations.shapes import typed_tools
from routing.controller.conversations.transcripts import Decision, Transcript
from routing.controller.engine.evaluation import head_figure
from routing.controller.engine.samples import BY_NAME, NO_TOOL, TOOL, Sample
from routing.controller.jobs import TRAIN
from routing.controller.models import KIND, Conversation, ReplaySample, superseded
from routing.controller.options import ControllerOptions
from routing.controller.serving import UNREAD, UNTRAINED, Session
from routing.controller.training_data import count_samples
from tiebreak.admin import sidebar
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.current import current_project, page_url
from tiebreak.admin.display import badge, bar, two_lines
from tiebreak.admin.forms import PageForm, text_area
from tiebreak.admin.pages import project_page, render_page, showing_refusal
from tiebreak.admin.sidebar import Feature, Section
from tiebreak.chat import Message, plain_text
from tiebreak.errors import BadInput
from tiebreak.images.picture import MAX_BYTES, data_url
from tiebreak.jobs.models import storable_json
from tiebreak.projects.models import Project
from tiebreak.text import percent, storable

SOURCES_SHOWN, TURNS_SHOWN, TOOLS_SHOWN, MESSAGES_SHOWN, TOOLS_SUGGESTED = 20, 400, 200, 12, 20
MAX_CHARACTERS = 200_000
SHARES = ("accuracy", "baseline_accuracy", "no_tool_recall", "no_tool_precision", "ranking_accuracy", "top_5_recall")

FEATURE = Feature(
    "controller",
    "Learn from an agent's conversations which tool it should call next.",
    used_by=[Conversation._base_manager.all(), ReplaySample.objects.all(), *training_records(KIND, TRAIN)],
)
sidebar.add(
    "Controller", "smart_toy", Section.MODELS, 30, tabs=["controller", Conversation, ReplaySample], feature=FEATURE
)


class ChatForm(PageForm):
    chat = text_area(3, label="A user's message, or a chat as JSON", max_length=MAX_CHARACTERS)
    tools = forms.CharField(
        label="Tools on offer: JSON, names, or lines like “name: description”",
        required=False,
        max_length=MAX_CHARACTERS,
        widget=forms.Textarea({"rows": 6, "wrap": "off", "spellcheck": "false"}),
    )
    picture = forms.FileField(label="A picture", required=False, widget=forms.FileInput({"accept": "image/*"}))


@project_page("controller/", name="controller", title="Controller")
def controller_page(request: HttpRequest, project: Project) -> HttpResponse:
    version, decision = active_version(project, KIND), project.gate_decisions.filter(kind=KIND).order_by("pk").last()
    form = ChatForm(request, label_suffix="", initial={"tools": _suggested_tools(project)})
    if not (version and version.metrics.get("pictures", {}).get("learned")):
        del form.fields["picture"]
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
        **(_try_chat(project, form) if form.is_valid() else {}),
        **(_figures(measured.metrics) if measured and measured.metrics else {}),
    }
    return render_page(request, "admin/controller/page.html", context)


@project_page("controller/train/", name="train_controller")
@require_POST
def train_page(request: HttpRequest, project: Project) -> HttpResponse:
    with showing_refusal(request):
        request_training(TRAIN, project)
    return redirect(page_url("controller", project))


def _suggested_tools(project: Project) -> str:
    """Return the tools of the newest conversation that has any, as JSON with one tool to a line."""
    newest = Conversation.objects.filter(project=project, tools__gt=0).order_by("pk").last()
    tools = newest.transcript.tools[:TOOLS_SUGGESTED] if newest else ()
    return "[" + ",\n".join(json.dumps(vars(tool), ensure_ascii=False) for tool in tools) + "]" if tools else ""


def _try_chat(project: Project, form: ChatForm) -> dict[str, Any]:
    """Predict the next step of the form's chat, or add to the form why that cannot be done."""
    try:
        row, tools = _parse_chat(form.cleaned_data["chat"]), typed_tools(form.cleaned_data["tools"])
        if upload := form.cleaned_data.get("picture"):
            # One byte too many is enough to have it refused.
            row["image_paths"] = [data_url(upload.read(MAX_BYTES + 1))]
        session = Session(project)
        result = session.predict([session.query({"tools": tools, **row})])
    except BadInput as error:
        form.add_error(None, str(error))
        return {}
    [answer] = result["predictions"]
    choices = [*answer["top"], {"tool": NO_TOOL, "confidence": answer["no_tool"]}] if answer["tool"] else []
    choices.sort(key=lambda one: -one["confidence"])
    return {
        "tried": True,
        "unread": UNREAD in result.get("note", "") and UNREAD,
        "uploaded": upload and upload.name,
        "choices": [(one["tool"], bar(one["confidence"], 1, percent(one["confidence"]))) for one in choices],
        "facts": {name: _head_in_words(**head) for name, head in answer["heads"].items() if head},
    }


def _parse_chat(text: str) -> dict[str, Any]:
    """Read a chat as JSON, or else as a user's message, which may well start with a bracket, as in "[urgent]"."""
    if not text.lstrip("[ \t\r\n").startswith("{") and text != "[]":
        return {"messages": [{"role": "user", "content": text}]}
    try:
        found = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"The chat is not valid JSON: {error}.") from None
    return dict(storable_json(found if isinstance(found, dict) else {"messages": found}))


def _head_in_words(value: bool | str | float, confidence: float | None) -> str:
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


@admin.register(Conversation)
class ConversationAdmin(ReadOnlyProjectAdmin):
    add_page, add_label = "import", "Import"
    add_query = {"kind": "conversations"}
    empty_text = "The controller learns from an agent's conversations. Import a file with the kind Conversations."
    change_form_template = "admin/controller/conversation.html"
    list_display = ("about", "shape", "source", "sample_count", "calls", "tools")
    list_filter = ("shape", "source")
    search_fields = ("body",)
    ordering = ("pk",)

    def get_queryset(self, request: HttpRequest) -> Any:
        replaced = ExpressionWrapper(superseded(), output_field=BooleanField())
        return super().get_queryset(request).defer("body").annotate(replaced=replaced)

    @admin.display(description="first message")
    def about(self, row: Conversation) -> str:
        return two_lines(row, row.external_id)

    @admin.display(description="samples", ordering="samples")
    def sample_count(self, row: Any) -> str:
        return badge("superseded") if row.replaced else f"{row.samples:,}"

    def page_context(self, request: HttpRequest, row: Conversation) -> dict[str, Any]:
        transcript = row.transcript
        turns = _turns(transcript)
        facts = {
            "Shape": row.shape,
            "Samples": self.sample_count(row),
            "Tool calls": f"{row.calls:,}",
            "Source model": row.source,
            "Mood": ", ".join(f"{number:g}" for number in transcript.mood or ()),
            "Pictures not read": ", ".join(transcript.image_paths),
            "Id in the file": row.external_id,
            "Imported from": row.batch,
        }
        return {
            "turns": turns[:TURNS_SHOWN],
            "more_turns": len(turns[TURNS_SHOWN:]),
            "tools": transcript.tools[:TOOLS_SHOWN],
            "more_tools": len(transcript.tools[TOOLS_SHOWN:]),
            "facts": facts,
        }


def _turns(transcript: Transcript) -> list[dict[str, Any]]:
    badges = {decision.at: _badges(decision) for decision in transcript.decisions}
    messages = [*transcript.messages, *([{"role": "next"}] if len(transcript.messages) in badges else [])]
    return [{"message": message, "badges": badges.get(at)} for at, message in enumerate(messages)]


def _badges(decision: Decision) -> list[str]:
    tools = [badge("no tool") if name == NO_TOOL else badge(name, "accent") for name in sorted(decision.correct or ())]
    labels = {head: label if isinstance(label, str) else f"{label:g}" for head, label in decision.labels.items()}
    return [*tools, *(badge(f"{head}: {label}", "b") for head, label in labels.items())]


@admin.register(ReplaySample)
class ReplaySampleAdmin(ReadOnlyProjectAdmin):
    empty_text = (
        "A running agent sends its decisions to the API's controller/samples/, and they wait here for training."
    )
    change_form_template = "admin/controller/replay_sample.html"
    list_display = ("about", "source", "how_surprising", "created")
    list_filter = ("source",)
    search_fields = ("asked", "choice")
    actions = ("remove",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).defer("body")

    @admin.display(description="asked, and the step taken")
    def about(self, row: ReplaySample) -> str:
        return two_lines(row.asked or row, row.choice)

    @admin.display(description="surprise", ordering="surprise")
    def how_surprising(self, row: ReplaySample) -> str:
        return bar(row.surprise, 1, f"{row.surprise:.2f}")

    @admin.action(description="Remove from the buffer")
    def remove(self, request: HttpRequest, chosen: QuerySet[ReplaySample]) -> None:
        if project := current_project(request):
            _remove(request, project, list(chosen.values_list("pk", flat=True)))

    def page_context(self, request: HttpRequest, row: ReplaySample) -> dict[str, Any]:
        sample = Sample.from_json(json.loads(row.body))
        facts = {"Step taken": row.choice, "Surprise": f"{row.surprise:.2f}", "Source model": row.source}
        return {
            "facts": facts | {"Arrived": row.created, **{head: str(label) for head, label in sample.labels.items()}},
            "chat": [(one, storable(plain_text(_without_images(one)))) for one in sample.messages[-MESSAGES_SHOWN:]],
            "earlier": len(sample.messages[:-MESSAGES_SHOWN]),
            "tools": storable(", ".join(tool.name for tool in sample.tools)),
        }


def _without_images(message: Message) -> Message:
    copy = message.copy()
    copy.pop("images", None)
    return copy


@project_page("controller/clear/", name="clear_replay", title="Clear the replay buffer", under=ReplaySample)
def clear_page(request: HttpRequest, project: Project) -> HttpResponse:
    if request.method != "POST":
        return render_page(request, "admin/controller/clear.html", replay.clear(project, actor="", dry_run=True))
    _remove(request, project)
    return redirect(page_url("controller", project))


def _remove(request: HttpRequest, project: Project, ids: list[int] | None = None) -> None:
    report = replay.clear(project, actor=request.user.get_username(), ids=ids)
    removed, notes = report["removed"], report["notes"]
    messages.success(request, " ".join([f"Removed {removed:,} sample{pluralize(removed)}.", *notes]))
