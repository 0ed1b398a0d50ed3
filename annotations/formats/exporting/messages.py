"""Prompts and responses as a trainer takes them, with one type for the whole of a column."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import Q

from annotations.formats.exporting.selection import PromptValue, as_chat
from annotations.models import Prompt, Response
from tiebreak import chat
from tiebreak.projects.models import Project

TURN = {"role": "string", "content": "string"}
TOOL_CALL = {"id": "string", "type": "string", "function": {"name": "string", "arguments": "string"}}


@dataclass
class Texts:
    """What kinds of text a project has. A column is only as wide as they need."""

    project: Project

    @cached_property
    def has_chats(self) -> bool:
        return Prompt.objects.filter(project=self.project).exclude(chat="").exists()

    @cached_property
    def has_calls(self) -> bool:
        return Response.objects.filter(project=self.project).exclude(tool_calls="").exists()

    @cached_property
    def message_type(self) -> dict[str, Any]:
        # Quotes inside a message are escaped, so these find only keys. Every tool call has a name.
        named = Q(chat__contains='"name":') | Q(chat__contains='"tool_call_id":')
        if self.has_calls or Prompt.objects.filter(named, project=self.project).exists():
            return {**TURN, "name": "string", "tool_call_id": "string", "tool_calls": [TOOL_CALL]}
        return TURN

    @property
    def prompt_type(self) -> Any:
        return [self.message_type] if self.has_chats else "string"

    @property
    def response_type(self) -> Any:
        return self.message_type if self.has_calls else "string"

    def prompt(self, value: PromptValue) -> PromptValue:
        return as_chat(value) if value is not None and self.has_chats else value

    def response(self, value: str | chat.Message | None) -> str | chat.Message | None:
        return as_reply(value) if value is not None and self.has_calls else value


def as_reply(response: str | chat.Message) -> chat.Message:
    return chat.Message(role="assistant", content=response) if isinstance(response, str) else response


def as_text(prompt: str | list[chat.Message]) -> str:
    return prompt if isinstance(prompt, str) else chat.transcript(prompt)
