"""Pictures in a call: where they stand in its messages, and how many tokens they come to.

A request names them by key until it is sent, so that those which wait take no memory.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from django.db.models import QuerySet

from tiebreak import chat
from tiebreak.images import store
from tiebreak.images.picture import size_of
from tiebreak.projects.models import Project
from tiebreak.text import PICTURE

PIXELS_PER_TOKEN = 750
# The least and the most tokens for a picture. Servers scale a large one down, and some a small one up.
USUAL_TOKENS = (255, 1600)
MOST_TOKENS = (2000, 16_384)
# The answer to such a call is not stored, since its prompt or response has gone too.
GONE = {"type": "text", "text": "[picture]"}


def in_user_turns(messages: Sequence[chat.Message]) -> list[chat.Message]:
    """Move any other role's pictures to the user's next turn, where alone servers take them. Their names link them."""
    sent, waiting = [], list[str]()
    for message in messages:
        if message["role"] == "user" and waiting:
            message, waiting = _after_pictures(waiting, message), []
        elif message["role"] != "user" and "images" in message:
            waiting += message["images"]
            message = message | {"content": chat.with_picture_names(message)}
            del message["images"]
        sent.append(message)
    return [*sent, _after_pictures(waiting, chat.Message(role="user", content=""))] if waiting else sent


def _after_pictures(keys: list[str], message: chat.Message) -> chat.Message:
    moved = "".join(f"{chat.picture_name(key)}{PICTURE}\n" for key in keys)
    return message | {"content": moved + message["content"], "images": [*keys, *message.get("images", [])]}


def parts_for(project: Project, request: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the content part that holds each of a request's pictures, by key."""
    found = {key: store.find(project, key) for key in set(chat.pictures_in(request["messages"]))}
    return {key: chat.url_part(picture.data_url) if picture else GONE for key, picture in found.items()}


def most_tokens(request: Mapping[str, Any]) -> int:
    return _tokens(chat.pictures_in(request["messages"]), *MOST_TOKENS)


def usual_tokens(rows: QuerySet[Any], *columns: str) -> Counter[int]:
    """Return the tokens that each row's pictures usually come to, by its id. `columns` hold its messages."""
    tokens: Counter[int] = Counter()
    for column in columns:
        tokens.update({pk: _tokens(keys, *USUAL_TOKENS) for pk, keys in store.keys_by_row(rows, column)})
    return tokens


def _tokens(keys: Sequence[str], least: int, most: int) -> int:
    return sum(min(max(width * height // PIXELS_PER_TOKEN, least), most) for width, height in map(size_of, keys))
