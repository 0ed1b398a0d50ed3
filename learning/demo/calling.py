"""Runs a command as a script would."""

import io
import json
from typing import Any

from django.core.management import call_command


def command(*arguments: str) -> dict[str, Any]:
    output = io.StringIO()
    call_command(*arguments, "--json", stdout=output)
    return dict(json.loads(output.getvalue()))
