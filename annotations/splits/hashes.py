"""What a split knows a prompt by. These hashes are part of stored data, and cannot change. It imports no Django."""

from annotations.formats.rows import content_key
from tiebreak.chat import to_json


def spelled(text: str, chat: str) -> str:
    """Return a stored prompt as the JSON of a chat."""
    return chat or to_json([{"role": "user", "content": text}])


def prompt_hash(turns: str) -> int:
    """Hash a chat's JSON into a number that fits a column."""
    return int(content_key(turns)[:15], 16)


def place_of(turns: str, seed: int) -> float:
    """Give a chat's JSON its place, from 0 to 1, in the random order of this seed."""
    return int(content_key(str(seed), turns)[:13], 16) / 16**13


def split_hash(seed: int, *, fresh: bool) -> int:
    """Hash the options that tell one split from another."""
    return int(content_key(str(seed), str(fresh))[:15], 16)
