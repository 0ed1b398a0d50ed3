"""Reads one field of a record as the type it should have, or says why it cannot."""

import json
import math
import re
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from tiebreak.errors import BadInput
from tiebreak.text import shorten

# Seconds since 1970 that are past this are milliseconds.
LATEST_EPOCH_SECONDS = 10**11
ANNOTATOR_KINDS = ("person", "model")
DATE_ORDERS = ("dmy", "mdy")
# How R, pandas, SQL and Excel write a missing number or time. In a text, these are text.
MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none"}
# Digits in groups of three, as in 1,234.5. It captures the separator of the groups, and the decimals.
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,'’ ])\d{3}(?:\1\d{3})*(?:(?!\1)[.,](\d+))?")
EPOCH = re.compile(r"\d{9,13}(?:[.,]\d+)?")
# A spreadsheet counts days from this one. Only counts from 1982 to 2064 are taken for dates.
SERIAL_START, SERIAL_DAYS = datetime(1899, 12, 30, tzinfo=UTC), range(30_000, 60_000)
SERIAL = re.compile(r"(\d{5})(?:[.,]\d+)?")
# Hours east of UTC. Names that stand for several zones in common use, such as CST, IST and BST, are not here.
ZONES = {
    **{"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CDT": -5, "EST": -5, "EDT": -4, "AKST": -9, "AKDT": -8, "HST": -10},
    **{"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11},
}
SHORT_DATE = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-]\d\d")


def bare(name: str) -> str:
    """Return a header or a label without its case, spaces and punctuation, for comparing it."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _is_missing(value: object) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in MISSING)


def truth(value: object) -> bool | None:
    """Read true or false as JSON or a spreadsheet writes it. Anything else is None."""
    if isinstance(value, str):
        return {"true": True, "false": False}.get(value.strip().lower())
    return value if isinstance(value, bool) else None


def text(record: dict[str, Any], name: str) -> str | None:
    """Read a text exactly as it was written. A number or boolean in its place is taken as its JSON spelling."""
    value = record.get(name)
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool | int | float):
        return json.dumps(value)
    raise BadInput(f"{name} must be text, not {shorten(value)}")


def label(record: dict[str, Any], name: str, limit: int = 200) -> str:
    """Read a name or an id, trimmed. A missing one is ""."""
    value = record.get(name)
    if value is None:
        return ""
    if isinstance(value, str) and value.isascii() and len(value) <= limit:
        return value.strip()
    # Data frames turn a column of whole numbers into floats as soon as one is missing.
    whole = isinstance(value, float) and value.is_integer()
    found = str(int(value)) if whole else (text(record, name) or "").strip()
    if len(found) > limit:
        raise BadInput(f"{name} is longer than {limit} characters")
    # macOS may write an accent as a character of its own.
    return unicodedata.normalize("NFC", found)


def choice(record: dict[str, Any], name: str, choices: Sequence[str], *, required: bool = False) -> str:
    """Read one of `choices`, whatever its case. A missing one is the first, unless it is `required`."""
    if record.get(name) is None and not required:
        return choices[0]
    found = label(record, name).lower() or ("" if required else choices[0])
    if found not in choices:
        raise BadInput(f"{name} must be {', '.join(choices[:-1])} or {choices[-1]}, not {shorten(found)!r}")
    return found


def number(record: dict[str, Any], name: str, low: float, high: float, *, whole: bool = False) -> float | None:
    value: Any = record.get(name)
    if _is_missing(value):
        return None
    try:
        spelling = _plain_number(value, name, high, whole) if isinstance(value, str) else value
        found = math.nan if isinstance(value, bool) else float(spelling)
    except BadInput:
        raise
    except (TypeError, ValueError, OverflowError):
        found = math.nan
    if not low <= found <= high:
        raise BadInput(f"{name} must be a number from {low:,} to {high:,}, not {shorten(value)!r}")
    return found


def _plain_number(text: str, name: str, high: float, whole: bool) -> str:
    """Respell a spreadsheet's 0,8 or 80% or 1,234.5 so that `float` reads it. Refuse what could be two numbers."""
    text = unicodedata.normalize("NFKC", text).strip().replace("\u2212", "-")
    if text.endswith("%") and high == 1:
        return text[:-1].strip().replace(",", ".") + "e-2"
    if not (grouped := GROUPED.fullmatch(text)):
        return text.replace(",", ".")
    separator = grouped[1]
    thousands, decimal = text.replace(separator, "").replace(",", "."), text.replace(",", ".")
    if grouped[2] or separator not in ".," or text.count(separator) > 1:
        return thousands
    if abs(int(thousands)) > high or (separator == "." and not whole):
        return decimal
    if whole and not text.endswith(".000"):
        return thousands
    raise BadInput(f"{name} {text!r} could be {thousands} or {float(decimal):g}; write it as one of those")


def whole_number(record: dict[str, Any], name: str, low: int, high: int) -> int | None:
    if record.get(name) is None:
        return None
    found = number(record, name, low, high, whole=True)
    if found is not None and not found.is_integer():
        raise BadInput(f"{name} must be a whole number from {low:,} to {high:,}, not {found}")
    return None if found is None else int(found)


def moment(record: dict[str, Any], name: str, order: str = "") -> datetime | None:
    """Read ISO 8601, seconds or milliseconds since 1970, a spreadsheet's serial date, or a date as people write it.

    No time zone means UTC. `order` is one of DATE_ORDERS, for dates such as 01/02/2024.
    """
    value = record.get(name)
    if _is_missing(value):
        return None
    try:
        if isinstance(value, str) and EPOCH.fullmatch(value.strip()):
            value = float(value.replace(",", "."))
        if isinstance(value, int | float) and not isinstance(value, bool):
            return datetime.fromtimestamp(value / 1000 if value > LATEST_EPOCH_SECONDS else value, UTC)
        try:
            found = datetime.fromisoformat(str(value).strip())
        except ValueError:
            found = serial_date(value) or _written_date(shorten(value, 100), name, order)
        found = found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
        # The very ends of the calendar overflow when shown in another time zone.
        if not 1000 < found.year < 9000:
            raise ValueError(found)
    except BadInput:
        raise
    except (ValueError, ArithmeticError, OSError):
        raise BadInput(f"{name} must be a time such as 2025-03-31T14:00:00Z, not {shorten(value)!r}") from None
    return found


def serial_date(value: object) -> datetime | None:
    """Return the time, to the second, that a spreadsheet means by a number such as 45730.5."""
    if (serial := SERIAL.fullmatch(str(value).strip())) and int(serial[1]) in SERIAL_DAYS:
        return SERIAL_START + timedelta(seconds=round(float(serial[0].replace(",", ".")) * 86_400))
    return None


def _written_date(text: str, name: str, order: str) -> datetime:
    from dateutil import parser

    def zone(abbreviation: str | None, offset: int | None) -> int | None:
        if abbreviation in ZONES and offset is None:
            return ZONES[abbreviation] * 3600
        if abbreviation and offset is None:
            raise BadInput(f"{name} {text!r} has the time zone {abbreviation}; give its offset, such as -05:00")
        return offset

    short = SHORT_DATE.search(text) if not re.search(r"\d{4}[/.-]", text) else None
    if short and not order and short[1].lstrip("0") != short[2].lstrip("0") and max(map(int, short.groups())) <= 12:
        raise BadInput(f"{name} {text!r} could have the day or the month first. Say which with --dates dmy or mdy")
    # The parser takes "GMT+2" as POSIX does, for two hours west.
    spelling = re.sub(r"(?:GMT|UTC)(?=[-+]\d)", "", text)
    # What it lacks comes from the default, so two defaults show whether it is a whole date.
    first, second = (
        parser.parse(spelling, default=default, dayfirst=bool(short) and order == "dmy", tzinfos=zone)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001
    )
    if first != second:
        raise ValueError(text)
    found: datetime = first
    return found
