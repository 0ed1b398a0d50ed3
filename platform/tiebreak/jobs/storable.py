"""Turn what a job reports into values that both databases store alike."""

import json
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder

from tiebreak.text import storable


def storable_json(value: Any) -> Any:
    """Plain JSON values: arrays become lists, dates text, and NaN and infinities null."""
    return _scrub(json.loads(json.dumps(value, default=_plain), parse_constant=lambda _: None))


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else DjangoJSONEncoder().default(value)


def _scrub(value: Any) -> Any:
    if isinstance(value, dict):
        return {storable(key): _scrub(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_scrub(item) for item in value]
    return storable(value) if isinstance(value, str) else value
