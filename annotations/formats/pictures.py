"""Puts the pictures that a row lists beside its texts into its prompt and its responses."""

from typing import Any

from tiebreak import chat, values
from tiebreak.errors import BadInput
from tiebreak.images.picture import KEY
from tiebreak.images.reading import Pictures

# The prompt's pictures, and those of A and of B.
PICTURE_FIELDS = ("images", "images_a", "images_b")
NONE_LISTED = {*values.MISSING, "[]", "0", "no", "false"}


def has_media(cell: Any) -> bool:
    return bool(cell) and not (isinstance(cell, str) and cell[:20].strip().lower() in NONE_LISTED)


def read_chat(value: Any, place: str, role: str | None = None) -> list[chat.Message]:
    """Read messages that may hold pictures. Parts that stand in no message make one."""
    if isinstance(value, list) and any(map(_is_picture, value)):
        parts = [{"type": "image", **one} if _is_picture(one) else one for one in value]
        value = [{"role": role or "user", "content": parts}]
    return chat.read_messages(value, place, role, pictures=True)


def _is_picture(item: Any) -> bool:
    return isinstance(item, dict) and (item.get("type") in chat.IMAGES or item.keys() == {"bytes", "path"})


def with_keys(messages: list[chat.Message], place: str, pictures: Pictures | None) -> list[chat.Message]:
    """Return the messages with a key for each picture. Without `pictures`, they must have their keys already."""
    if pictures is not None:
        return pictures.attach(messages, place)
    if not all(map(KEY.fullmatch, chat.pictures_in(messages))):
        raise BadInput(f"{place} has a part that is not text: an image. Images cannot be read here")
    return messages


def place_listed(record: dict[str, Any]) -> dict[str, Any]:
    """Return the row with what its `PICTURE_FIELDS` list in its messages. A row with no prompt has no use for them."""
    listed = {name: _references(record[name]) for name in PICTURE_FIELDS if has_media(record.get(name))}
    if not listed or record.get("prompt") is None:
        return record
    read = {"prompt": _messages(record, "prompt", "user")}
    for name, own in (("response_a", "images_a"), ("response_b", "images_b"), ("response", "")):
        if record.get(name) is not None or own in listed:
            read[name] = _messages(record, name, "assistant")
            chat.place_pictures(listed.get(own, []), read[name])
    chat.place_pictures(listed.get("images", []), *read.values())
    return record | {name: messages for name, messages in read.items() if chat.pictures_in(messages)}


def _references(cell: Any) -> list[str]:
    # As pandas writes a list.
    is_python = isinstance(cell, str) and cell.startswith("['") and '"' not in cell
    return chat.image_paths(cell.replace("'", '"') if is_python else cell)


def _messages(record: dict[str, Any], name: str, role: str) -> list[chat.Message]:
    if isinstance(value := record.get(name), list | dict):
        return read_chat(value if isinstance(value, list) else [value], name, None if name == "prompt" else role)
    return [chat.Message(role=role, content=values.text(record, name) or "")]
