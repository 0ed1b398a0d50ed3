"""Reads one field of a record as the type it should have, or says why it cannot."""

import json
import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from tiebreak.errors import BadInput
from tiebreak.text import shorten

# Seconds since 1970 that are past this are milliseconds.
LATEST_EPOCH_SECONDS = 10**11
ANNOTATOR_KINDS = ("person", "model")


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def text(record: dict[str, Any], name: str) -> str | None:
    """Exactly as written. A number or boolean in its place is taken as its JSON spelling."""
    value = record.get(name)
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool | int | float):
        return json.dumps(value)
    raise BadInput(f"{name} must be text, not {shorten(value)}")


def label(record: dict[str, Any], name: str, limit: int = 200) -> str:
    """A name or an id: trimmed, and empty if missing."""
    value = record.get(name)
    if value is None:
        return ""
    # Data frames turn a column of whole numbers into floats as soon as one is missing.
    whole = isinstance(value, float) and value.is_integer()
    found = str(int(value)) if whole else (text(record, name) or "").strip()
    if len(found) > limit:
        raise BadInput(f"{name} is longer than {limit} characters")
    return found


def choice(record: dict[str, Any], name: str, choices: Sequence[str], *, required: bool = False) -> str:
    """The first of `choices` if it is missing."""
    found = label(record, name).lower() or ("" if required else choices[0])
    if found not in choices:
        raise BadInput(f"{name} must be {', '.join(choices[:-1])} or {choices[-1]}, not {shorten(found)!r}")
    return found


def number(record: dict[str, Any], name: str, low: float, high: float) -> float | None:
    value: Any = record.get(name)
    if is_blank(value):
        return None
    try:
        found = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        found = math.nan
    if not low <= found <= high:
        raise BadInput(f"{name} must be a number from {low:,} to {high:,}, not {shorten(value)!r}")
    return found


def whole_number(record: dict[str, Any], name: str, low: int, high: int) -> int | None:
    found = number(record, name, low, high)
    if found is not None and not found.is_integer():
        raise BadInput(f"{name} must be a whole number from {low:,} to {high:,}, not {found}")
    return None if found is None else int(found)


def moment(record: dict[str, Any], name: str) -> datetime | None:
    """ISO 8601, or seconds or milliseconds since 1970. No time zone means UTC."""
    value = record.get(name)
    if is_blank(value):
        return None
    try:
        if isinstance(value, int | float) and not isinstance(value, bool):
            return datetime.fromtimestamp(value / 1000 if value > LATEST_EPOCH_SECONDS else value, UTC)
        found = datetime.fromisoformat(str(value).strip())
        found = found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
        # The very ends of the calendar overflow when shown in another time zone.
        if not 1000 < found.year < 9000:
            raise ValueError(found)
    except (ValueError, OverflowError, OSError):
        raise BadInput(f"{name} must be a time such as 2025-03-31T14:00:00Z, not {shorten(value)!r}") from None
    return found
