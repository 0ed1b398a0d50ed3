"""One model of a chat, and the one parser that reads any vendor's spelling into it. It imports no Django.

The model is OpenAI's, with `content` always text. A prompt and a response are each a list of messages.
A picture stands in that text as the character PICTURE, and the message's `images` has one entry for each, in order.
Stored keys are hashes of these messages as JSON, so the order in which their fields are set must not change.
"""

from tiebreak.chat.messages import (
    Function,
    Message,
    ToolCall,
    ToolDefinition,
    bare,
    called,
    content_parts,
    last_user_turn,
    picture_name,
    pictures_in,
    pieces,
    plain_text,
    response_text,
    separate_reasoning,
    spoken,
    to_json,
    transcript,
    url_part,
    with_parts,
    with_picture_names,
)
from tiebreak.chat.parser import (
    IMAGES,
    OPEN_PLACE,
    ROLES,
    SCHEMA_KEYS,
    Chat,
    image_paths,
    place_pictures,
    read_log,
    read_messages,
    read_tool_definitions,
)

__all__ = [
    "IMAGES",
    "OPEN_PLACE",
    "ROLES",
    "SCHEMA_KEYS",
    "Chat",
    "Function",
    "Message",
    "ToolCall",
    "ToolDefinition",
    "bare",
    "called",
    "content_parts",
    "image_paths",
    "last_user_turn",
    "picture_name",
    "pictures_in",
    "pieces",
    "place_pictures",
    "plain_text",
    "read_log",
    "read_messages",
    "read_tool_definitions",
    "response_text",
    "separate_reasoning",
    "spoken",
    "to_json",
    "transcript",
    "url_part",
    "with_parts",
    "with_picture_names",
]
