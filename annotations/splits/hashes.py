"""The hashes by which a split knows a prompt. They are stored, so they cannot change. It imports no Django."""

import json
from collections.abc import Iterable

from annotations.keys import content_key
from tiebreak.chat import Message, bare, to_json


def stored_chat_json(text: str, chat: str) -> str:
    """Return a stored prompt as the JSON of a chat."""
    return chat_json(json.loads(chat) if chat else [{"role": "user", "content": text}])


def chat_json(messages: Iterable[Message]) -> str:
    """Return a chat's JSON without reasoning, which release 0.1.0 dropped, so that it has one side either way."""
    return to_json([bare(message) for message in messages])


def prompt_hash(turns: str) -> int:
    """Hash a chat's JSON into a number that fits a column."""
    return int(content_key(turns)[:15], 16)


def random_position(turns: str, seed: int) -> float:
    """Return a chat's position, from 0 to 1, in the random order of this seed."""
    return int(content_key(str(seed), turns)[:13], 16) / 16**13


def split_hash(seed: int, *, fresh: bool) -> int:
    """Hash the options that tell one split from another."""
    return int(content_key(str(seed), str(fresh))[:15], 16)
