"""The box in which a curator tries a chat."""

import json
from typing import Any

from django import forms

from routing.controller.conversations.tools import typed_tools
from routing.controller.models import Conversation
from routing.controller.rows import parse_query
from tiebreak.admin.forms import PageForm
from tiebreak.errors import BadInput
from tiebreak.jobs.storable import storable_json
from tiebreak.projects.models import Project

MAX_CHARACTERS = 200_000
TOOLS_SUGGESTED = 20


class ChatForm(PageForm):
    chat = forms.CharField(
        label="A user's message, or a chat as JSON",
        max_length=MAX_CHARACTERS,
        widget=forms.Textarea({"rows": 3, "dir": "auto"}),
    )
    tools = forms.CharField(
        label="Tools on offer: JSON, names, or lines like “name: description”",
        required=False,
        max_length=MAX_CHARACTERS,
        widget=forms.Textarea({"rows": 6, "wrap": "off", "spellcheck": "false"}),
    )


def suggested_tools(project: Project) -> str:
    """Those of the newest conversation that has any, one to a line."""
    newest = Conversation.objects.filter(project=project, tools__gt=0).order_by("pk").last()
    tools = newest.transcript.tools[:TOOLS_SUGGESTED] if newest else ()
    return "[" + ",\n".join(json.dumps(vars(tool), ensure_ascii=False) for tool in tools) + "]" if tools else ""


def try_chat(project: Project, form: ChatForm) -> dict[str, Any] | None:
    """What is refused is shown on the form."""
    if not form.is_valid():
        return None
    from routing.controller.serving import predict

    chat, tools = form.cleaned_data["chat"], form.cleaned_data["tools"]
    try:
        row = _chat(chat)
        return dict(predict(project, [parse_query({"tools": typed_tools(tools), **row})])["predictions"][0])
    except BadInput as error:
        form.add_error(None, str(error))
        return None


def _chat(text: str) -> dict[str, Any]:
    if not _is_json(text):
        return {"messages": [{"role": "user", "content": text}]}
    found = _decode(text)
    return found if isinstance(found, dict) else {"messages": found}


def _is_json(text: str) -> bool:
    """A message may well start with a bracket, as in "[urgent]"."""
    return text.lstrip("[ \t\r\n").startswith("{") or text == "[]"


def _decode(text: str) -> Any:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"The chat is not valid JSON: {error}.") from None
    return storable_json(found)
