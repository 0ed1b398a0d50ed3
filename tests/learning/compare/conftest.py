import io
import json

import pytest
from django.core.management import call_command


@pytest.fixture
def run(db):
    """Runs `compare` and returns its output and its exit code."""

    def compare(*arguments):
        out = io.StringIO()
        try:
            call_command("compare", *map(str, arguments), stdout=out)
        except SystemExit as stop:
            return out.getvalue(), stop.code
        return out.getvalue(), 0

    return compare


@pytest.fixture
def compare(run):
    """Compares `new` with `old` in the project, and returns the document with its exit code as `exit`."""

    def document(*flags, source=("study",), pair=("new", "old")):
        text, code = run(*source, *pair, *flags, "--json")
        return json.loads(text) | {"exit": code}

    return document
