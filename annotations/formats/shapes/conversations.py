"""Finds the prompt and the two responses in files that give whole conversations, or a prompt in parts."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tiebreak import chat, values
from tiebreak.chat import Message
from tiebreak.embedded_json import decode
from tiebreak.errors import BadInput
from tiebreak.files.shapes import Fields

HUMAN, ASSISTANT = "\n\nHuman:", "\n\nAssistant:"
SPEAKER = re.compile(r"(?:^\s*|\n\n)(Human|Assistant): ?")
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese.
UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
SENTENCE_END = re.compile("[?!\u3002\uff01\uff1f\u0f0d\u104b\u17d4]+[\u300d\u300f\u201d\uff09]*")
SEVERAL_TURNS = "The conversations part before their last turn, so each response holds the rest of its conversation"
TURN_LISTS = "The prompt and both responses are lists of equal length, so each item was read as a turn of a chat"


def whole_prompt(row: Fields) -> Any:
    """Build the prompt from an `instruction` with its `input`, `system` and `history`, or from OpenAI's `input`."""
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
    """Count the items that both start with."""
    return next((at for at, (one, other) in enumerate(zip(a, b, strict=False)) if one != other), min(len(a), len(b)))


def split_chats(a: list[Message], b: list[Message]) -> tuple[list[Message], list[Message], list[Message]]:
    """Return the prompt and both responses, split at the last assistant turn up to which the chats are the same."""
    for at in range(min(_shared(a, b), len(a) - 1, len(b) - 1), -1, -1):
        if a[at]["role"] == b[at]["role"] == "assistant":
            return a[:at], _as_response(a[at:]), _as_response(b[at:])
    raise BadInput("the two conversations do not share a prompt that the assistant answers")


def _as_response(turns: list[Message]) -> list[Message]:
    """Keep an agent's steps as they are. Where the user speaks again, the rest of the chat becomes one text."""
    roles = {turn["role"] for turn in turns}
    if len(turns) == 1 or (roles <= {"assistant", "tool"} and ("tool" in roles or any(map(chat.called, turns)))):
        return turns
    said = [chat.bare(turn) | {"content": chat.spoken(turn)} for turn in turns]
    # Their marks stay in the text, where a message with its pictures would be spelled with their names.
    shown = [picture for turn in said for picture in turn.pop("images", ())]
    whole = Message(role="assistant", content=chat.response_text(said))
    if thoughts := [turn["reasoning_content"] for turn in turns if "reasoning_content" in turn]:
        whole["reasoning_content"] = "\n\n".join(thoughts)
    if shown:
        whole["images"] = shown
    return [whole]


def read_turn_lists(row: Fields, notes: Counter[str]) -> None:
    """Read a row whose prompt and responses are each a list with one text for every turn, in place."""
    # A row of our own export has texts that are meant as they stand.
    if not (asked := _turn_list(row.get("prompt"))) or row.get("vote_id"):
        return
    answers = [_turn_list(row.get(name)) for name in ("response_a", "response_b")]
    if any(len(side) != len(asked) for side in answers):
        return
    chats = (_history([list(turn) for turn in zip(asked, side, strict=True)]) for side in answers)
    prompt, a, b = split_chats(*(chat.read_messages(one, "prompt") for one in chats))
    row |= {"prompt": prompt, "response_a": a, "response_b": b}
    notes[TURN_LISTS] += 1
    if len(prompt) + 1 < 2 * len(asked):
        notes[SEVERAL_TURNS] += 1


def _turn_list(cell: Any) -> list[str | None]:
    if isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
        cell = decode(cell)
    return cell if isinstance(cell, list) and all(isinstance(turn, str | None) for turn in cell) else []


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
    """Split at the last space in the texts' shared start, which stays with the responses.

    In a script without spaces, split after the last sentence of that start, or else where the texts part.
    """
    shared = a[: _shared(a, b)]
    at = max(shared.rfind(" "), shared.rfind("\n"))
    if at <= 0 and UNSPACED.search(shared):
        # Each response keeps a character, and a mark stays with its letter.
        at = min(len(shared), len(a) - 1, len(b) - 1)
        at = max((end.end() for end in SENTENCE_END.finditer(shared, 0, at)), default=at)
        while at > 0 and any(unicodedata.category(text[at]).startswith("M") for text in (a, b)):
            at -= 1
    return (a[:at], a[at:], b[at:]) if at > 0 else (None, a, b)
