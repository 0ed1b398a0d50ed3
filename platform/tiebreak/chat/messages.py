"""The model of a chat, and the ways to spell its messages."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NotRequired, TypedDict

from tiebreak.text import PICTURE


class Function(TypedDict):
    name: str
    # As the model wrote them, even if they are malformed.
    arguments: str


class ToolCall(TypedDict):
    id: NotRequired[str]
    type: str
    function: Function


class Message(TypedDict):
    role: str
    content: str
    name: NotRequired[str]
    tool_call_id: NotRequired[str]
    tool_calls: NotRequired[list[ToolCall]]
    reasoning_content: NotRequired[str]
    refusal: NotRequired[str]
    # Keys of `tiebreak.images`. Until an import has read the pictures, their paths or `data:` URLs.
    images: NotRequired[list[str]]


ToolDefinition = dict[str, Any]
THINK_TAG = re.compile(r"</?think(?:ing)?>")
# At the start of an assistant's turn; `response_text` puts several turns in one text. Anywhere else it is quoted.
THINK_BLOCKS = re.compile(
    r"(?:\A|(?<=\n\nAssistant: ))(?:\s*+<think(?:ing)?>.*?(?:</think(?:ing)?>\s*|\Z))+", re.DOTALL
)
# Where a chat template opened the tag, only its end is in the response. A text about the tag quotes it, or spaces it.
THINK_END = re.compile(r"(?<![`'\"])(?:(?<! )</think>|</think>(?=\n))\s*")


def to_json(value: object) -> str:
    """Stored as text, since PostgreSQL's JSON type reorders keys."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def called(message: Message) -> list[str]:
    return [call["function"]["name"] for call in message.get("tool_calls", [])]


def pictures_in(messages: Sequence[Mapping[str, Any]]) -> list[str]:
    return [key for message in messages for key in message.get("images") or ()]


def pieces(message: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each text of a message with the picture that follows it. Either may be empty."""
    text, keys = message.get("content") or "", message.get("images") or ()
    # Taking reasoning out of a text may take a mark with it. No picture is lost for that.
    texts = text.split(PICTURE, len(keys))
    return zip([*[""] * (len(keys) + 1 - len(texts)), *texts], [*keys, ""], strict=True)


def with_parts(messages: Sequence[Mapping[str, Any]], part: Callable[[str], Any]) -> list[dict[str, Any]]:
    """Return copies in which a message with pictures has a list of parts as its content. `part` spells a picture."""
    copies = [dict(message) for message in messages]
    for copy in copies:
        if "images" in copy:
            copy["content"] = content_parts(copy, part)
            del copy["images"]
    return copies


def content_parts(message: Mapping[str, Any], part: Callable[[str], Any]) -> list[Any]:
    """Return a message's content as a list of OpenAI's text parts, and what `part` makes of each picture's key."""
    spelled = ((text and {"type": "text", "text": text}, key and part(key)) for text, key in pieces(message))
    return [one for pair in spelled for one in pair if one]


def url_part(url: str) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": url}}


def with_picture_names(message: Mapping[str, Any]) -> str:
    """Return a message's text with a name in the place of each picture, so that different pictures differ."""
    return "".join(text + (key and picture_name(key)) for text, key in pieces(message))


def picture_name(key: str) -> str:
    return f"[{key[:20].replace('-', ' ')}]"


def last_user_turn(messages: list[Message]) -> str | None:
    """Return what the user said last. It is the text of a chat that models learn from and are asked about."""
    return next((message["content"] for message in reversed(messages) if message["role"] == "user"), None)


def spoken(message: Message) -> str:
    """Return what a message says to the user: its text, or else its refusal."""
    return message["content"] or message.get("refusal", "")


def bare(message: Message) -> Message:
    """Return a copy without the fields for reasoning and a refusal."""
    copy = message.copy()
    copy.pop("reasoning_content", None)
    copy.pop("refusal", None)
    return copy


def separate_reasoning(message: Message) -> Message:
    """Return a copy in which what an assistant wrote in `<think>` tags is its `reasoning_content`."""
    copy = message.copy()
    if message["role"] == "assistant" and "think" in (text := message["content"]):
        thoughts = [message.get("reasoning_content", "")]
        if (end := THINK_END.search(text)) and "<think>" not in text[: end.start()]:
            thoughts.append(text[: end.start()].strip())
            text = text[end.end() :]
        for blocks in THINK_BLOCKS.findall(text):
            thoughts += [thought.strip() for thought in THINK_TAG.split(blocks)]
        copy["content"] = THINK_BLOCKS.sub("", text)
        if any(thoughts):
            copy["reasoning_content"] = "\n\n".join(filter(None, thoughts))
    return copy


def plain_text(message: Message) -> str:
    """Return the message as one string, with its tool calls spelled out and its pictures named."""
    calls = [f"<tool_call>{to_json(call['function'])}</tool_call>" for call in message.get("tool_calls", [])]
    text = with_picture_names(message) if "images" in message else spoken(message)
    return "\n".join([text, *calls] if text else calls)


def response_text(messages: list[Message]) -> str:
    """Return a response as one string, with reasoning in `<think>` tags and each later message under its role."""
    text = ""
    for at, message in enumerate(messages):
        text += f"\n\n{message['role'].title()}: " if at else ""
        text += f"<think>{message['reasoning_content']}</think>" if "reasoning_content" in message else ""
        text += plain_text(message)
    return text


def transcript(messages: list[Message]) -> str:
    """Return a chat as one string that ends where the assistant's next turn starts."""
    return "".join(f"{message['role'].title()}: {plain_text(message)}\n\n" for message in messages) + "Assistant:\n"
