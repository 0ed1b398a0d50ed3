"""The one parser that reads any vendor's spelling of a chat."""

import re
from dataclasses import dataclass, field
from typing import Any, TypeGuard

import orjson

from tiebreak import values
from tiebreak.chat.messages import Function, Message, ToolCall, ToolDefinition, pictures_in, pieces, to_json
from tiebreak.embedded_json import between, calls_in, structure, tools_in_prompt
from tiebreak.errors import BadInput
from tiebreak.text import PICTURE, shorten

CALLING_ROLES = ("function_call", "tool_call")
ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    **dict.fromkeys(("human", "prompter"), "user"),
    **dict.fromkeys(("gpt", "model", "bot", *CALLING_ROLES), "assistant"),
    **dict.fromkeys(("function", "observation", "tool_response", "function_response", "ipython"), "tool"),
}
REASONING = ("reasoning_content", "reasoning", "thinking", "redacted_thinking")
TEXTS = ("text", "input_text", "output_text", "refusal")
CALLS = ("tool_call", "tool_use", "server_tool_use", "function_call")
IMAGES = ("image", "image_url", "input_image")
SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
# Marks a picture's place in a text. In `images`, it is a picture that the row has yet to give.
OPEN_PLACE = "<image>"
# Where an object may hold its picture. `datasets` gives a `path` beside the `bytes`, for a file that is long gone.
PICTURE_FIELDS = ("bytes", "value", "image_url", "source", "url", "path", "image")
# Only at the start of an assistant's turn is it reasoning. Anywhere else it is quoted.
THINK = re.compile(r"(?:\A|(?<=\n\nAssistant: ))\s*<think>(.*?)(?:</think>\s*|\Z)", re.DOTALL)


@dataclass
class Chat:
    messages: list[Message] = field(default_factory=list)
    # By the index of an assistant's message: the object that it was read from.
    originals: dict[int, dict[str, Any]] = field(default_factory=dict)
    # The indexes of the messages that came with reasoning, even if it was redacted.
    reasoned: set[int] = field(default_factory=set)
    # Paths, `data:` URLs and open places, and the index of the message that each came with.
    images: list[str] = field(default_factory=list)
    images_at: list[int] = field(default_factory=list)
    # Those that a system prompt lists.
    tools: list[Any] = field(default_factory=list)
    # The shape that the messages give away, if they do.
    dialect: str = ""


def read_messages(
    value: object, place: str, default_role: str | None = None, *, pictures: bool = False
) -> list[Message]:
    """Read messages that people will judge: each text stays as it was written, and a part that is not is refused.

    With `pictures`, those are listed in their messages, for `tiebreak.images.reading` to read.
    """
    messages = _Parser(default_role, verbatim=True).read(value, place).messages
    if not pictures and (number := next((at for at, one in enumerate(messages, 1) if "images" in one), None)):
        raise BadInput(f"{place}, message {number} has a part that is not text: an image. Images cannot be read here")
    return messages


def read_log(value: object, place: str) -> Chat:
    """Read an agent's log: Hermes' tags in its texts are taken apart, and images are listed but not read."""
    return _Parser(None, verbatim=False).read(value, place)


def read_tool_definitions(value: Any) -> list[ToolDefinition]:
    """Return a prompt's tools in OpenAI's shape. A value that holds no objects is some other column of that name."""
    if isinstance(value, str):
        value = structure(value, "tools") if value.lstrip("[ \t\r\n").startswith(("{", '"{')) else None
    entries = value if isinstance(value, list) else [value]
    entries = [structure(one, "tools") if isinstance(one, str) and one.startswith("{") else one for one in entries]
    if not any(isinstance(entry, dict) for entry in entries):
        return []
    try:
        # As deep as they lie in an exported row.
        orjson.dumps([[[entries]]])
    except TypeError as error:
        raise BadInput(f"tools could not be exported again: {error}") from None
    return [_definition(entry, f"tools, entry {number}") for number, entry in enumerate(entries, 1)]


def image_paths(value: Any) -> list[str]:
    """Return the paths and `data:` URLs in a cell or a field that holds one picture or a list of them."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = structure(value, "image_paths")
    return [*filter(None, (_image(item) for item in (value if isinstance(value, list) else [value]) if item))]


def place_pictures(given: list[str], prompt: list[Message], *responses: list[Message]) -> None:
    """Put the pictures that a row lists into its messages, in place.

    They fill the open places in order: parts with no picture of their own, or else `<image>` in the texts. If there are
    neither, they go before the text of the first user's turn.
    """
    everything = [*prompt, *(message for response in responses for message in response)]
    if not given or given in (pictures_in(prompt), pictures_in(everything)):
        return
    if OPEN_PLACE not in pictures_in(everything):
        # A response may well quote the tag, as SVG has it.
        in_prompt = sum(message["content"].count(OPEN_PLACE) for message in prompt)
        for message in everything if 0 < in_prompt < len(given) else prompt:
            _open_tags(message)
    if OPEN_PLACE not in pictures_in(everything) and prompt:
        first = next((message for message in prompt if message["role"] == "user"), prompt[0])
        _set_pieces(first, [*(("", OPEN_PLACE) for _ in given), *pieces(first)])
    if (places := pictures_in(everything).count(OPEN_PLACE)) != len(given):
        raise BadInput(f"the places for pictures, such as {OPEN_PLACE}, number {places}, and the images {len(given)}")
    left = iter(given)
    for message in everything:
        if "images" in message:
            message["images"] = [next(left) if one == OPEN_PLACE else one for one in message["images"]]


@dataclass
class _Parts:
    """What one message of a file holds."""

    texts: list[str] = field(default_factory=list)
    calls: list[Any] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)
    # Redacted reasoning is an empty text.
    thoughts: list[str] = field(default_factory=list)
    # Each picture, after so many of the texts.
    images: list[tuple[int, str]] = field(default_factory=list)


class _Parser:
    def __init__(self, default_role: str | None, *, verbatim: bool) -> None:
        self.default_role, self.verbatim, self.chat = default_role, verbatim, Chat()

    def read(self, value: object, place: str) -> Chat:
        if not isinstance(value, list) or not value:
            raise BadInput(f"{place} must be a list of {{role, content}} messages, not {shorten(value)!r}")
        for number, item in enumerate(value, 1):
            if self.verbatim and _is_simple(item):
                self.chat.messages.append(Message(role=item["role"], content=item["content"]))
            else:
                self._add(item, f"{place}, message {number}")
        return self.chat

    def _add(self, item: Any, place: str) -> None:
        if not isinstance(item, dict):
            raise BadInput(f"{place} must be an object with a role and content, not {shorten(item)!r}")
        chat, given = self.chat, item.get("role") or item.get("from") or self.default_role
        spelled = str(given).strip().lower()
        if (role := ROLES.get(spelled)) is None:
            raise BadInput(f"{place} has the role {shorten(given)!r}; use system, user, assistant or tool")
        if "from" in item:
            chat.dialect = chat.dialect or "sharegpt"
        parts = self._parts(item, spelled, place)
        text = "\n".join(parts.texts) if self.verbatim else self._untag(parts, role, "\n".join(parts.texts))
        listed = image_paths(item.get("image_paths") or item.get("images"))
        if not self.verbatim:
            self._list_images([*(one for _, one in parts.images), *listed])
        chat.messages += parts.results
        if parts.results and not text and not parts.calls and not (self.verbatim and (parts.images or listed)):
            return
        message = Message(role=role, content=text)
        if item.get("name"):
            message["name"] = str(item["name"])
        if item.get("tool_call_id"):
            message["tool_call_id"] = str(item["tool_call_id"])
        if parts.calls:
            message["tool_calls"] = [_call(call, place) for call in parts.calls]
        if any(parts.thoughts):
            message["reasoning_content"] = "\n\n".join(dict.fromkeys(filter(None, parts.thoughts)))
        if isinstance(item.get("refusal"), str) and item["refusal"]:
            message["refusal"] = item["refusal"]
        if self.verbatim and (parts.images or listed):
            _add_pictures(message, parts, listed, place)
        if role == "assistant":
            chat.originals[len(chat.messages)] = item
        if parts.thoughts:
            chat.reasoned.add(len(chat.messages))
        chat.messages.append(message)

    def _parts(self, item: dict[str, Any], spelled: str, place: str) -> _Parts:
        role, content = ROLES[spelled], item.get("value") if item.get("content") is None else item["content"]
        parts = _Parts(thoughts=[_thought({name: item[name]}) for name in REASONING if item.get(name)])
        calls = structure(item.get("tool_calls") or item.get("function_call"), f"{place}: tool_calls") or []
        if spelled in CALLING_ROLES:
            parts.calls = self._spelled_calls(content, parts)
        elif self._is_blocks(content, role):
            for block in content:
                self._add_block(parts, block, place)
        elif content is not None:
            parts.texts.append(_as_text(content))
        elif "content" not in item and not self.verbatim and role not in ("assistant", "tool"):
            raise BadInput(f"{place} has no content")
        elif self.verbatim and not (calls or parts.thoughts or item.keys() & {"content", "value", "refusal"}):
            raise BadInput(f"{place} has neither content nor tool_calls")
        parts.calls += calls if isinstance(calls, list) else [calls]
        return parts

    def _is_blocks(self, content: Any, role: str) -> TypeGuard[list[Any]]:
        """Tell whether content is a list of parts. A tool's result may be any JSON, so there only known ones count."""
        if not isinstance(content, list):
            return False
        if role != "tool" or (self.verbatim and all(_written(block) is not None for block in content)):
            return True
        return all(isinstance(one, dict) and one.get("type") in (*TEXTS, *IMAGES, "tool_result") for one in content)

    def _spelled_calls(self, content: Any, parts: _Parts) -> list[Any]:
        if not isinstance(content, str) or content.lstrip().startswith(("{", "[")):
            return calls_in(content)
        rest = self._untag(parts, "assistant", content)
        return parts.calls or calls_in(rest)

    def _add_block(self, parts: _Parts, block: Any, place: str) -> None:
        if not isinstance(block, dict):
            parts.texts.append(str(block))
            return
        kind, value = block.get("type") or "text", block.get("value")
        if value is not None:
            self.chat.dialect = "typed-blocks"
        elif kind in ("tool_use", "tool_result"):
            self.chat.dialect = "anthropic"
        if kind in REASONING:
            parts.thoughts += [_thought(block)] if value is None or str(value).strip() else []
        elif kind in CALLS:
            parts.calls += [block] if value is None else calls_in(value)
        elif kind in IMAGES:
            parts.images.append((len(parts.texts), _image(block) or OPEN_PLACE))
        elif kind == "tool_result":
            parts.results.append(self._result(block, place))
        elif (text := block.get("text") or block.get("refusal") or value) is not None and kind in TEXTS:
            parts.texts.append(_as_text(text))
        elif self.verbatim:
            if (text := _written(block)) is None:
                raise BadInput(f"{place} has a part that is not text ({shorten(block)}); only text is supported")
            parts.texts.append(text)
        elif kind not in TEXTS:
            parts.texts.append(f"[{shorten(kind)}]")

    def _result(self, block: dict[str, Any], place: str) -> Message:
        inner, content = _Parts(), block.get("content", block.get("value"))
        if self._is_blocks(content, "tool"):
            for each in content:
                self._add_block(inner, each, place)
            content = "\n".join(inner.texts)
        result = Message(role="tool", content="" if content is None else _as_text(content))
        if block.get("tool_use_id"):
            result["tool_call_id"] = str(block["tool_use_id"])
        if not self.verbatim:
            self._list_images([one for _, one in inner.images])
        elif inner.images:
            _add_pictures(result, inner, [], place)
        return result

    def _list_images(self, references: list[str]) -> None:
        self.chat.images += references
        self.chat.images_at += [len(self.chat.messages)] * len(references)

    def _untag(self, parts: _Parts, role: str, text: str) -> str:
        """Move Hermes' tags into `parts`. Only an assistant's `<tool_call>` is a call: a system prompt quotes one."""
        if role == "assistant" and (thought := THINK.match(text)):
            parts.thoughts += filter(None, [thought[1].strip()])
            text = text[thought.end() :].strip()
        if role == "assistant" and "<tool_call>" in text:
            inside, rest = between(text, "tool_call")
            # A tag with no call in it is only being talked about.
            if calls := [call for each in inside for call in calls_in(each) if isinstance(call, dict)]:
                parts.calls += calls
                self.chat.dialect, text = "hermes", rest
        elif role in ("user", "tool") and text.lstrip().startswith("<tool_response>"):
            inside, text = between(text, "tool_response")
            parts.results += [Message(role="tool", content=each.strip()) for each in inside]
        elif role == "system" and "<tools>" in text:
            listed, text = tools_in_prompt(text)
            self.chat.tools += listed
        return text


def _is_simple(item: Any) -> bool:
    """Tell whether a message is only a role and a text, as most are. Those skip the rest of the parser."""
    is_pair = isinstance(item, dict) and len(item) == 2 and isinstance(item.get("content"), str)
    return is_pair and item.get("role") in ("user", "assistant", "system")


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value)


def _written(block: Any) -> str | None:
    text = block.get("text") if isinstance(block, dict) else block
    return text if isinstance(text, str) else None


def _thought(value: Any) -> str:
    """Return the readable text of some reasoning, without its signature or encrypted data."""
    if isinstance(value, dict):
        keys = ("reasoning_content", "reasoning", "thinking", "text", "value", "content", "summary")
        return _thought(next(filter(None, map(value.get, keys)), None))
    if isinstance(value, list):
        return "\n\n".join(filter(None, map(_thought, value)))
    return value if isinstance(value, str) else ""


def _call(given: Any, place: str) -> ToolCall:
    function = given.get("function") or given if isinstance(given, dict) else None
    if not isinstance(function, dict) or not (name := values.label(function, "name")):
        raise BadInput(f"{place} has a tool call without a name")
    spellings = map(function.get, ("arguments", "input", "parameters", "args"))
    arguments = _as_text(next((one for one in spellings if one is not None), {}))
    call = ToolCall(type="function", function=Function(name=name, arguments=arguments))
    if given.get("id"):
        call["id"] = str(given["id"])
    return call


def _definition(entry: Any, place: str) -> ToolDefinition:
    if not isinstance(entry, dict):
        raise BadInput(f"{place} must be an object with a name, not {shorten(entry)!r}")
    function = entry["function"] if isinstance(entry.get("function"), dict) else entry
    # Parquet gives each tool the fields of all, as nulls.
    fields = {name: value for name, value in function.items() if value is not None}
    if not isinstance(fields.get("name"), str) or not fields["name"]:
        if function is entry and entry.get("type") not in (None, "function"):
            # A provider's built-in tool has only a type.
            return fields
        raise BadInput(f"{place} has no name")
    schemas = [structure(fields.pop(key), f"{place}: {key}") for key in SCHEMA_KEYS if key in fields]
    fields.pop("type", None)
    return {"type": "function", "function": fields | ({"parameters": schemas[0]} if schemas and schemas[0] else {})}


def _image(value: Any) -> str:
    """Return the path or `data:` URL in any vendor's spelling of a picture, or an empty text if there is none."""
    while isinstance(value, dict):
        if isinstance(value.get("data"), str):
            return f"data:image/*;base64,{value['data']}"
        value = next(filter(None, map(value.get, PICTURE_FIELDS)), None)
    return "" if value is None else _as_text(value).strip()


def _add_pictures(message: Message, parts: _Parts, listed: list[str], place: str) -> None:
    """Give a message the pictures among its parts, and those that it lists."""
    if parts.images:
        ends = [*parts.images, (len(parts.texts), "")]
        spans = zip([0, *(end for end, _ in parts.images)], ends, strict=True)
        _set_pieces(message, [("\n".join(parts.texts[start:end]), image) for start, (end, image) in spans])
    elif message["content"].count(PICTURE) == len(listed):
        # It has been read before.
        message["images"] = listed
    try:
        place_pictures(listed, [message])
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from None


def _open_tags(message: Message) -> None:
    """Turn each `<image>` in a message's text into an open place."""
    if OPEN_PLACE in message["content"]:
        split = [(text.split(OPEN_PLACE), key) for text, key in pieces(message)]
        opened = (zip(texts, [*[OPEN_PLACE] * (len(texts) - 1), key], strict=True) for texts, key in split)
        _set_pieces(message, [piece for some in opened for piece in some])


def _set_pieces(message: Message, given: list[tuple[str, str]]) -> None:
    # A text that was pasted from a word processor may have marks of its own.
    message["content"] = "".join(text.replace(PICTURE, "") + PICTURE * bool(key) for text, key in given)
    message["images"] = [key for _, key in given if key]
