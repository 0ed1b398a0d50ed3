"""Prompts and responses as a trainer takes them, with one type for the whole of a column."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import orjson
from django.db.models import Q, QuerySet

from annotations import ledger
from annotations.exports import rewrites
from annotations.exports.selection import Item, PromptValue, Selection, as_chat
from annotations.exports.vetoes import Vetoes
from annotations.formats.rows import chat_columns, parse_prompt, parse_response, response_columns
from annotations.keys import prompt_key, response_keys
from annotations.models import Judgment, Prompt, Response
from annotations.votes import Reach
from tiebreak import chat
from tiebreak.files.writers import Columns, Row
from tiebreak.images import store
from tiebreak.projects.models import Project
from tiebreak.text import PICTURE

TURN = {"role": "string", "content": "string"}
TOOL_CALL = {"id": "string", "type": "string", "function": {"name": "string", "arguments": "string"}}
# With pictures, a content is a list of parts. TRL's picture part is bare, and OpenAI's holds the picture.
TEMPLATE_PART = {"type": "string", "text": "string"}
PART = {**TEMPLATE_PART, "image_url": {"url": "data_url"}}
# A text, or the messages of a response that is more than one.
ResponseValue = str | list[chat.Message] | None


@dataclass
class TextSchema:
    """The column types that a project's prompts and responses need, and the conversion of values to them."""

    project: Project
    # The criterion whose answers take the place of the overall vote, if one does.
    criterion: str = ""

    @cached_property
    def vetoes(self) -> Vetoes:
        return Vetoes(self.project)

    @cached_property
    def has_rewrites(self) -> bool:
        return not self.criterion and rewrites.accepted(self.project).exists()

    @cached_property
    def ranking_column(self) -> Columns:
        """Give the column that marks the votes of one ranking as one witness, if there are any."""
        return {"ranking": "string"} if self._votes_have("ranking") else {}

    @cached_property
    def answer_columns(self) -> Columns:
        """Give the columns for criteria and rewrites, each only where some vote has them."""
        if self.criterion:
            return {}
        answers = {"criteria": "json"} if self._votes_have("criteria") else {}
        return answers | dict.fromkeys(
            ("rewrite", "rewritten", "review") if self._votes_have("review") else (), "string"
        )

    @property
    def vote_columns(self) -> Columns:
        """Give the columns that end every format which lists votes."""
        return {**self.ranking_column, **({"criterion": "string"} if self.criterion else {}), **self.tools_column}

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
    def has_response_pictures(self) -> bool:
        return self._shows_pictures(Response.objects.exclude(steps=""), "steps")

    @cached_property
    def has_pictures(self) -> bool:
        return self.has_response_pictures or self._shows_pictures(Prompt.objects.all(), "chat")

    @property
    def message_type(self) -> dict[str, Any]:
        return self._message_fields | {"content": [PART]} if self.has_pictures else self._message_fields

    @cached_property
    def _message_fields(self) -> dict[str, Any]:
        kind: dict[str, Any] = dict(TURN)
        # Quotes inside a message are escaped, so these find only keys. Every tool call has a name.
        if self.has_calls or self.has_steps or self._chats_hold('"name":', '"tool_call_id":'):
            kind |= {"name": "string", "tool_call_id": "string", "tool_calls": [TOOL_CALL]}
        if self.has_steps or self._chats_hold('"reasoning_content":', '"refusal":'):
            kind |= {"reasoning_content": "string", "refusal": "string"}
        return kind

    @cached_property
    def template_message_type(self) -> Any:
        """Return the type of what `templated` returns.

        A struct would give every message every field, and Llama's template takes a null `tool_calls` for a call.
        """
        tagged = Response.objects.filter(project=self.project, text__contains="<think>")
        if self._message_fields != TURN or self._chats_hold("<think>") or tagged.exists():
            return "object"
        return TURN | {"content": [TEMPLATE_PART]} if self.has_pictures else TURN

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

    def prompt(self, value: PromptValue) -> Any:
        return self.messages(as_chat(value)) if value is not None and self.has_chats else value

    def response(self, value: ResponseValue) -> Any:
        if value is None or not (self.has_steps or self.has_calls):
            return value
        messages = self.messages(as_reply(value))
        return messages if self.has_steps else messages[0]

    def messages(self, messages: list[chat.Message]) -> Sequence[Any]:
        """Return messages of `message_type`, in which the writer will put each picture as a `data:` URL."""
        return _in_parts(messages, chat.url_part) if self.has_pictures else messages

    def templated(self, messages: list[chat.Message]) -> list[Row]:
        """Return messages as TRL takes them, with a bare part where each of the row's `images` goes."""
        rows = for_template(messages)
        return _in_parts(rows, lambda key: {"type": "image"}) if self.has_pictures else rows

    def images_columns(self, *responses: str) -> Columns:
        """Give `images`, and a column such as `chosen_images` for each of these responses if any has a picture."""
        names = ["images", *(f"{name}_images" for name in responses if self.has_response_pictures)]
        return {name: ["image"] for name in names} if self.has_pictures else {}

    def images(self, prompt: PromptValue, **responses: list[chat.Message]) -> Row:
        """Return a row's cells of `images_columns`."""
        if not self.has_pictures:
            return {}
        shown = map(chat.pictures_in, (as_chat(prompt), *responses.values()))
        return dict(zip(self.images_columns(*responses), shown, strict=False))

    def _shows_pictures(self, rows: QuerySet[Any], column: str) -> bool:
        showing = rows.filter(store.has_pictures(column), project=self.project)
        return store.shown(self.project).exists() and showing.exists()

    def _votes_have(self, column: str) -> bool:
        return ledger.standing(self.project).exclude(**{column: ""}).exists()

    def _chats_hold(self, *texts: str) -> bool:
        holding = Q(*(("chat__contains", text) for text in texts), _connector=Q.OR)
        return self.has_chats and Prompt.objects.filter(holding, project=self.project).exists()


# Applies the selection's filters itself, and gives the same rows in the same order each time: sampling reads twice.
Source = Callable[[TextSchema, Selection], Iterator[Item]]


def as_reply(response: str | list[chat.Message]) -> list[chat.Message]:
    return [chat.Message(role="assistant", content=response)] if isinstance(response, str) else response


def as_text(prompt: str | list[chat.Message]) -> str:
    return prompt if isinstance(prompt, str) else chat.transcript(prompt)


def prompt_string(prompt: str | list[chat.Message], mark: str) -> str:
    """Return a prompt for a format of strings, with `mark` where each of the row's `images` goes."""
    if isinstance(prompt, str) or not chat.pictures_in(prompt):
        return as_text(prompt)
    return _pictured_string(prompt, mark)


def response_string(response: list[chat.Message], mark: str = chat.OPEN_PLACE) -> str:
    return chat.response_text(_marked(response, mark))


def _pictured_string(prompt: list[chat.Message], mark: str) -> str:
    """Spell a prompt that has pictures. A lone question is a chat only for their sake, so it is no transcript."""
    first, *others = marked = _marked(prompt, mark)
    return first["content"] if not others and first == as_chat(first["content"])[0] else chat.transcript(marked)


def _marked(messages: list[chat.Message], mark: str) -> list[chat.Message]:
    """Return the messages without their pictures, and with `mark` in the place of each."""
    copies = [one.copy() if "images" in one else one for one in messages]
    for copy in copies:
        if "images" in copy:
            copy["content"] = "".join(text + (key and mark) for text, key in chat.pieces(copy))
            del copy["images"]
    return copies


def _in_parts(messages: Sequence[Mapping[str, Any]], part: Callable[[str], Row]) -> list[Row]:
    """Make every content a list of parts, since a column has one type. OpenAI refuses an empty list."""
    return [
        {name: value for name, value in one.items() if name != "images"}
        | {"content": chat.content_parts(one, part) or [{"type": "text", "text": ""}]}
        for one in messages
    ]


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
    if pictures := chat.pictures_in(messages):
        string = chat.Message(role="user", content=_pictured_string(messages, PICTURE), images=pictures)
        spellings: list[Any] = [[string], *changed]
        return {prompt_key(*chat_columns(_as_read(one)), "", tools) for one in spellings}
    return {parse_prompt({"prompt": one, "tools": tools}).key for one in (chat.transcript(messages), *changed)}


def exported_text_hashes(messages: list[chat.Message]) -> list[int]:
    """Return a response's `text_hash` when a file of strings, OpenAI's or a chat template's is imported again."""
    if pictures := chat.pictures_in(messages):
        string = chat.Message(role="assistant", content=response_string(messages, PICTURE), images=pictures)
        each = ([string], for_openai(messages), for_template(messages))
        return [response_keys("", "", *response_columns(_as_read(one)))[1] for one in each]
    spellings = (chat.response_text(messages), for_openai(messages), for_template(messages))
    return [parse_response({"text": one}, "text", "model", parse_prompt({})).text_hash for one in spellings]


def _as_read(messages: Sequence[Any]) -> list[chat.Message]:
    """Return messages as an import would store them. Their pictures would get the keys that they have."""
    return chat.read_messages(list(messages), "an export", pictures=True)
