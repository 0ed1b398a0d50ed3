"""The imported conversations, and what the controller takes from each."""

from typing import Any

from django.contrib import admin
from django.db.models import BooleanField, ExpressionWrapper
from django.http import HttpRequest
from django.utils.html import format_html

from routing.controller.conversations.samples import NO_TOOL
from routing.controller.conversations.transcripts import Decision, Transcript
from routing.controller.models.conversations import Conversation, superseded
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.cells import badge

TURNS_SHOWN = 400
TOOLS_SHOWN = 200


@admin.register(Conversation)
class ConversationAdmin(ReadOnlyProjectAdmin):
    section, icon, position = "Models", "forum", 70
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
        return format_html('<span class="tb-snippet"><b dir="auto">{}</b><span>{}</span></span>', row, row.external_id)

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
            "Unused images": ", ".join(transcript.image_paths),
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
