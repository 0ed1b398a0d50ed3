"""Finds the prompt and the two responses in files that give whole conversations, or a prompt in parts."""

import re
from collections.abc import Sequence
from typing import Any

from tiebreak import chat
from tiebreak.chat import Message
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.files.shapes import Fields

HUMAN, ASSISTANT = "\n\nHuman:", "\n\nAssistant:"
SPEAKER = re.compile(r"(?:^\s*|\n\n)(Human|Assistant): ?")


def whole_prompt(row: Fields) -> Any:
    """From an `instruction` with its `input`, `system` and `history`, or from OpenAI's `input`."""
    prompt, extra = row.get("prompt"), row.get("input")
    if isinstance(extra, dict):
        extra = extra.get("messages", chat.to_json(extra))
    if prompt is None or (prompt == "" and extra):
        prompt = extra
    elif not isinstance(prompt, list) and not isinstance(extra, list) and not values.is_blank(extra):
        prompt = f"{values.text(row, 'prompt')}\n\n{values.text({'input': extra}, 'input')}"
    before = [] if values.is_blank(row.get("system")) else [{"role": "system", "content": row["system"]}]
    before += _history(row.get("history") or [])
    if not before or prompt is None:
        return prompt
    if not isinstance(prompt, list):
        return [*before, {"role": "user", "content": prompt}]
    return prompt if prompt[: len(before)] == before else [*before, *prompt]


def _history(history: Any) -> list[Any]:
    if isinstance(history, list) and all(isinstance(turn, dict) for turn in history):
        return history
    if not isinstance(history, list) or not all(isinstance(turn, list) and len(turn) == 2 for turn in history):
        raise BadInput("history must be a list of messages, or of [question, answer] pairs")
    roles = ("user", "assistant")
    return [{"role": role, "content": text} for turn in history for role, text in zip(roles, turn, strict=True)]


def _shared(a: Sequence[Any], b: Sequence[Any]) -> int:
    """How many items both start with."""
    return next((at for at, (one, other) in enumerate(zip(a, b, strict=False)) if one != other), min(len(a), len(b)))


def split_chats(a: list[Message], b: list[Message]) -> tuple[list[Message], Message, Message]:
    """At the last assistant turn up to which both are the same."""
    for at in range(min(_shared(a, b), len(a) - 1, len(b) - 1), -1, -1):
        if a[at]["role"] == b[at]["role"] == "assistant":
            return a[:at], _as_one(a[at:]), _as_one(b[at:])
    raise BadInput("the two conversations do not share a prompt that the assistant answers")


def _as_one(turns: list[Message]) -> Message:
    """Chats that part before their last turn are compared from there to the end."""
    if len(turns) == 1:
        return turns[0]
    later = (f"\n\n{turn['role'].title()}: {chat.plain_text(turn)}" for turn in turns[1:])
    return Message(role="assistant", content=chat.plain_text(turns[0]) + "".join(later))


def is_transcript(text: Any) -> bool:
    return isinstance(text, str) and text.lstrip().startswith(HUMAN.strip()) and ASSISTANT in text


def split_transcripts(a: str, b: str) -> tuple[list[Message], str, str]:
    """Split as text, since a response may itself say "Assistant:"."""
    at = a.rfind(ASSISTANT, 0, _shared(a, b))
    if at < 0:
        raise BadInput("the two transcripts do not share a prompt that the assistant answers")
    _, *turns = SPEAKER.split(a[:at])
    prompt = [Message(role=chat.ROLES[who.lower()], content=text) for who, text in zip(*[iter(turns)] * 2, strict=True)]
    start = at + len(ASSISTANT)
    return prompt, a[start:].removeprefix(" "), b[start:].removeprefix(" ")


def split_texts(a: str, b: str) -> tuple[str | None, str, str]:
    """At the last space in their shared start, which stays with the responses."""
    shared = a[: _shared(a, b)]
    at = max(shared.rfind(" "), shared.rfind("\n"))
    return (a[:at], a[at:], b[at:]) if at > 0 else (None, a, b)
