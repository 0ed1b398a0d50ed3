"""What a split knows a prompt by. These hashes are part of stored data, and cannot change. It imports no Django."""

import json
from collections.abc import Iterable

from annotations.formats.rows import content_key
from tiebreak.chat import Message, bare, to_json


def spelled(text: str, chat: str) -> str:
    """Return a stored prompt as the JSON of a chat."""
    return spelled_messages(json.loads(chat) if chat else [{"role": "user", "content": text}])


def spelled_messages(messages: Iterable[Message]) -> str:
    """Leave out reasoning, which release 0.1.0 did not keep, so that a prompt has one side with it and without."""
    return to_json([bare(message) for message in messages])


def prompt_hash(turns: str) -> int:
    """Hash a chat's JSON into a number that fits a column."""
    return int(content_key(turns)[:15], 16)


def place_of(turns: str, seed: int) -> float:
    """Give a chat's JSON its place, from 0 to 1, in the random order of this seed."""
    return int(content_key(str(seed), turns)[:13], 16) / 16**13


def split_hash(seed: int, *, fresh: bool) -> int:
    """Hash the options that tell one split from another."""
    return int(content_key(str(seed), str(fresh))[:15], 16)
