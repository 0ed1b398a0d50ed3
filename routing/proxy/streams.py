"""Reads an endpoint's answer: splits a stream into events, and puts their pieces together again."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from tiebreak.chat import to_json
from tiebreak.endpoints.models import Usage
from tiebreak.endpoints.replies import read_usage

DONE = b"[DONE]"
DATA, ERROR, COMMENT = b"data", b"error", b""
TEXT_FIELDS = ("content", "refusal", "reasoning", "reasoning_content")


class Event(NamedTuple):
    # DATA, COMMENT for a keep-alive, or ERROR, which older llama.cpp writes as a field of its own.
    kind: bytes
    data: bytes


class EventReader:
    """Splits server-sent events as bytes, since a read may end inside a character and JSON may hold U+2028."""

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._data: list[bytes] = []
        self._kind, self._after_return = DATA, False
        # The lines that belong to no event. A server may answer with a plain body instead of a stream.
        self.other: list[bytes] = []

    def read(self, block: bytes) -> Iterator[Event]:
        # A read may also end between the two bytes of CRLF.
        lines = (block.removeprefix(b"\n") if self._after_return else block).splitlines(keepends=True)
        self._after_return = block.endswith(b"\r")
        for line in lines:
            self._unfinished.append(line)
            if line.endswith((b"\n", b"\r")):
                whole, self._unfinished = b"".join(self._unfinished).rstrip(b"\r\n"), []
                if event := self._take(whole):
                    yield event

    def finish(self) -> Iterator[Event]:
        """Yield the last event, if the stream ended without a blank line."""
        self._after_return = False
        return self.read(b"\n\n")

    def _take(self, line: bytes) -> Event | None:
        field, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
        if not line:
            event = Event(self._kind, b"\n".join(self._data).strip())
            self._data, self._kind = [], DATA
            return event if event.data else None
        if field == COMMENT:
            return Event(COMMENT, b"")
        if field in (DATA, ERROR):
            self._data.append(value.removeprefix(b" "))
        elif field not in (b"event", b"id", b"retry"):
            self.other.append(line)
        if field == ERROR or (field, value.strip()) == (b"event", ERROR):
            self._kind = ERROR
        return None


class Transcript:
    """What an answer has said so far. Of several choices, it keeps the words of the first."""

    def __init__(self) -> None:
        self.usage: Usage | None = None
        # Whether any token has come, and the characters of all of them.
        self.has_begun, self.characters = False, 0
        self._finishes: dict[Any, str] = {}
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._calls: defaultdict[Any, _ToolCalls] = defaultdict(_ToolCalls)
        self._function_call = False

    def add(self, chunk: dict[str, Any]) -> bool:
        """Take in a chunk. Return whether it had to be changed, for the caller's SDK to tell its tool calls apart."""
        if isinstance(usage := chunk.get("usage"), dict):
            self.usage = read_usage(usage) or self.usage
        changed = False
        for choice in choices_of(chunk):
            number, delta = str(choice.get("index") or 0), choice.get("delta")
            self._finishes[number] = str(choice.get("finish_reason") or self._finishes.get(number, ""))
            self.has_begun |= bool(self._finishes[number])
            for name, value in delta.items() if isinstance(delta, dict) else ():
                if value and name != "role":
                    self.has_begun = True
                    changed |= self._add_part(number, name, value)
        return changed

    def _add_part(self, choice: str, name: str, value: Any) -> bool:
        if name == "tool_calls" and isinstance(value, list):
            pieces = [piece for piece in value if isinstance(piece, dict)]
            self.characters += sum(len(str(piece.get("function", ""))) for piece in pieces)
            return sum(map(self._calls[choice].add, pieces)) > 0
        self._function_call |= name == "function_call"
        if name in TEXT_FIELDS and isinstance(value, str):
            self.characters += len(value)
            if choice == "0":
                self._texts[name].append(value)
        return False

    @property
    def is_whole(self) -> bool:
        return bool(self._finishes) and all(self._finishes.values())

    @property
    def finish_reason(self) -> str:
        return self._finishes.get("0", "")

    @property
    def first_call(self) -> dict[str, Any] | None:
        calls = self._calls["0"].calls
        return calls[0] if calls else {"id": ""} if self._function_call else None

    def message(self) -> dict[str, Any]:
        """Return the first choice's message as it would have come without a stream."""
        message: dict[str, Any] = {name: "".join(pieces) for name, pieces in self._texts.items()}
        if calls := self._calls["0"].calls:
            message["tool_calls"] = calls
        return message


class _ToolCalls:
    """Joins the pieces of one choice's calls. Some servers leave the index out or keep it at 0, so ids outrank it."""

    def __init__(self) -> None:
        self.calls: list[dict[str, Any]] = []
        # The call that each of the server's indexes last stood for.
        self._places: dict[str, int] = {}

    def add(self, piece: dict[str, Any]) -> bool:
        """Add a piece and spell it as OpenAI would, with its call's own index. Return whether that changed it."""
        function = piece["function"] if isinstance(piece.get("function"), dict) else {}
        given, call_id, name = piece.get("index"), piece.get("id") or "", function.get("name") or ""
        place, is_repeat = self._place_of(self._places.get(str(given)), call_id, name), False
        if place is None:
            place = len(self.calls)
            self.calls.append({"id": call_id, "type": "function", "function": {"name": "", "arguments": ""}})
        elif is_repeat := bool(call_id):
            # The SDK would append it to the id that it has.
            del piece["id"]
        joined, arguments = self.calls[place]["function"], function.get("arguments") or ""
        if name and name == joined["name"]:
            is_repeat = bool(function.pop("name"))
        joined["name"] = joined["name"] or name
        joined["arguments"] += arguments if isinstance(arguments, str) else to_json(arguments)
        piece["index"] = self._places[str(given)] = place
        return is_repeat or given != place

    def _place_of(self, last: int | None, call_id: str, name: str) -> int | None:
        """Return the call that a piece belongs to, or None for a new one. `last` is that of its index so far."""
        if last is None:
            return None
        call = self.calls[last]
        if call_id and call_id != call["id"]:
            return next((at for at, other in enumerate(self.calls) if other["id"] == call_id), None)
        # Without ids, only a name after closed arguments shows that another call has begun.
        return None if name and not call["id"] and call["function"]["arguments"].rstrip().endswith("}") else last


def choices_of(body: dict[str, Any]) -> list[dict[str, Any]]:
    choices = body.get("choices")
    return [one for one in choices if isinstance(one, dict)] if isinstance(choices, list) else []


def error_in(body: dict[str, Any]) -> Any:
    """Return the error in a completion or a chunk, which may be beside its choices or inside one."""
    for part in (body, *choices_of(body)):
        if part.get("error") or part.get("finish_reason") == "error":
            return part.get("error") or "The model stopped with an error."
    return None


def as_chunk(completion: dict[str, Any]) -> dict[str, Any] | None:
    """Return a whole completion as the one chunk of a stream, or None if it is no completion."""
    choices = choices_of(completion)
    if not choices or not all(isinstance(choice.get("message"), dict) for choice in choices):
        return None
    turned = []
    for number, choice in enumerate(choices):
        rest = {name: value for name, value in choice.items() if name != "message"}
        finish = choice.get("finish_reason") or "stop"
        turned.append({"index": number, **rest, "delta": choice["message"], "finish_reason": finish})
    return completion | {"object": "chat.completion.chunk", "choices": turned}
