"""Prompts and responses as a trainer takes them, with one type for the whole of a column."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import orjson
from django.db.models import Q

from annotations.exports.selection import PromptValue, as_chat
from annotations.formats.rows import parse_prompt, parse_response
from annotations.models import Judgment, Prompt, Response
from annotations.votes import Reach
from tiebreak import chat
from tiebreak.files.writers import Columns, Row
from tiebreak.projects.models import Project

TURN = {"role": "string", "content": "string"}
TOOL_CALL = {"id": "string", "type": "string", "function": {"name": "string", "arguments": "string"}}
# A text, or the messages of a response that is more than one.
ResponseValue = str | list[chat.Message] | None


@dataclass
class TextSchema:
    """The column types that a project's prompts and responses need, and the conversion of values to them."""

    project: Project

    @cached_property
    def has_chats(self) -> bool:
        return Prompt.objects.filter(project=self.project).exclude(chat="").exists()

    @cached_property
    def has_tools(self) -> bool:
        return Prompt.objects.filter(project=self.project).exclude(tools="").exists()

    @cached_property
    def has_calls(self) -> bool:
        return Response.objects.filter(project=self.project).exclude(tool_calls="").exists()

    @cached_property
    def has_steps(self) -> bool:
        return Response.objects.filter(project=self.project).exclude(steps="").exists()

    @cached_property
    def message_type(self) -> dict[str, Any]:
        kind: dict[str, Any] = dict(TURN)
        # Quotes inside a message are escaped, so these find only keys. Every tool call has a name.
        if self.has_calls or self.has_steps or self._chats_hold('"name":', '"tool_call_id":'):
            kind |= {"name": "string", "tool_call_id": "string", "tool_calls": [TOOL_CALL]}
        if self.has_steps or self._chats_hold('"reasoning_content":', '"refusal":'):
            kind |= {"reasoning_content": "string", "refusal": "string"}
        return kind

    @cached_property
    def template_message_type(self) -> Any:
        """Return the type of what `for_template` returns.

        A struct would give every message every field, and Llama's template takes a null `tool_calls` for a call.
        """
        tagged = Response.objects.filter(project=self.project, text__contains="<think>")
        return "object" if self.message_type != TURN or self._chats_hold("<think>") or tagged.exists() else TURN

    @property
    def tools_column(self) -> Columns:
        return {"tools": ["object"]} if self.has_tools else {}

    @cached_property
    def reach_column(self) -> Columns:
        """Give the column without which a ranking would take escalated votes for a fair sample, if there are any."""
        escalated = Judgment.objects.filter(project=self.project, reached_by=Reach.ESCALATION)
        return {"reached_by": "string"} if escalated.exists() else {}

    @property
    def prompt_type(self) -> Any:
        return [self.message_type] if self.has_chats else "string"

    @property
    def response_type(self) -> Any:
        return [self.message_type] if self.has_steps else self.message_type if self.has_calls else "string"

    def tools(self, offered: list[chat.ToolDefinition] | None) -> Row:
        """Return a row's cell of `tools_column`. It is null, since Llama's template takes an empty list for tools."""
        return {"tools": offered or None} if self.has_tools else {}

    def prompt(self, value: PromptValue) -> PromptValue:
        return as_chat(value) if value is not None and self.has_chats else value

    def response(self, value: ResponseValue) -> ResponseValue | chat.Message:
        if value is None or not (self.has_steps or self.has_calls):
            return value
        return as_reply(value) if self.has_steps else as_reply(value)[0]

    def _chats_hold(self, *texts: str) -> bool:
        holding = Q(*(("chat__contains", text) for text in texts), _connector=Q.OR)
        return self.has_chats and Prompt.objects.filter(holding, project=self.project).exists()


def as_reply(response: str | list[chat.Message]) -> list[chat.Message]:
    return [chat.Message(role="assistant", content=response)] if isinstance(response, str) else response


def as_text(prompt: str | list[chat.Message]) -> str:
    return prompt if isinstance(prompt, str) else chat.transcript(prompt)


def for_openai(messages: list[chat.Message]) -> list[chat.Message]:
    """Return messages to train on: a refusal is the text, since trainers read no other field."""
    copies = [message | {"content": chat.spoken(message)} for message in messages]
    for message in copies:
        message.pop("refusal", None)
    return copies


def for_template(messages: list[chat.Message]) -> list[Row]:
    """Return messages as chat templates take them, with reasoning apart and each call's arguments as an object."""
    rows: list[Row] = [dict(chat.separate_reasoning(message)) for message in for_openai(messages)]
    for row in rows:
        if "tool_calls" in row:
            row["tool_calls"] = [call | {"function": _with_object(call["function"])} for call in row["tool_calls"]]
    return rows


def _with_object(function: Row) -> Row:
    """Decode a call's arguments. Malformed ones stay the text that the model wrote."""
    with suppress(ValueError, TypeError, RecursionError):
        text = function["arguments"].strip() or "{}"
        # Unlike `json`, it refuses NaN and half an emoji, but it would round a long whole number.
        orjson.loads(text)
        if isinstance(arguments := json.loads(text), dict):
            # What could not be written, as deep as it lies in a row, stays text too.
            orjson.dumps([[[[[[arguments]]]]]])
            return function | {"arguments": arguments}
    return function


def exported_prompt_keys(messages: list[chat.Message], tools: str) -> set[str]:
    """Return the keys that a chat has when a training format's file is imported again."""
    changed = [one for one in (for_openai(messages), for_template(messages)) if one != messages]
    return {parse_prompt({"prompt": one, "tools": tools}).key for one in (chat.transcript(messages), *changed)}


def exported_text_hashes(messages: list[chat.Message]) -> list[int]:
    """Return a response's `text_hash` when a file of strings, OpenAI's or a chat template's is imported again."""
    spellings = (chat.response_text(messages), for_openai(messages), for_template(messages))
    return [parse_response({"text": one}, "text", "model", parse_prompt({})).text_hash for one in spellings]
