#!/usr/bin/env python
"""Write docs/reference.md from the commands' parsers and the registry of project settings."""

import argparse
import dataclasses
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import django
from django.core.management import BaseCommand, get_commands, load_command_class

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/reference.md"
PACKAGES = ("tiebreak", "annotations", "learning", "routing")
# The upper limit of a setting that declares none.
UNBOUNDED = 10**9
INTRODUCTION = """\
# Reference

`python scripts/reference.py` writes this page from the code, so do not edit it. It lists the [commands](#commands) and
the [project settings](#settings). Environment variables are [listed apart](deployment.md#environment).

## Commands

Commands work in the foreground and need no running server. They exit 0 on success, 1 on bad input and 2 on wrong usage.
With `--json`, standard output is one JSON document. `tiebreak help --all` also lists Django's commands.
"""
SETTINGS = """\
## Settings

Change a setting with `tiebreak project PROJECT --set NAME=VALUE`, under **Settings** in the admin, or through the API.
Changes go to the audit log.
"""


def render() -> str:
    """Return the text of the page. Django must be set up."""
    return "\n".join([INTRODUCTION, *_commands(), SETTINGS, *_settings()])


def _commands() -> Iterator[str]:
    djangos = {action.dest for action in BaseCommand().create_parser("", "")._actions}
    for name, app in sorted(get_commands().items()):
        if app.partition(".")[0] in PACKAGES:
            parser = load_command_class(app, name).create_parser("tiebreak", name)
            actions = [one for one in parser._actions if one.dest not in djangos and one.help != argparse.SUPPRESS]
            yield from _command(name, parser.description or "", actions)


def _command(name: str, description: str, actions: list[argparse.Action]) -> Iterator[str]:
    usage = [_spelling(action) for action in actions if _in_usage(action)]
    usage += ["[--json]" for action in actions if action.dest == "json"]
    yield f"### {name}\n\n`{' '.join(['tiebreak', name, *usage])}`\n\n{_escape(description)}\n"
    listed = [action for action in actions if action.dest != "json" and (action.help or not _in_usage(action))]
    if listed:
        yield _table(["Argument", "Meaning"], ([f"`{_spelling(action)}`", _meaning(action)] for action in listed))


def _in_usage(action: argparse.Action) -> bool:
    return action.required or not action.option_strings


def _spelling(action: argparse.Action) -> str:
    if isinstance(action.metavar, tuple):
        value = " ".join(action.metavar)
    elif action.choices:
        value = "|".join(map(str, action.choices))
    else:
        value = action.metavar or action.dest.upper()
    forms: dict[object, str] = {0: "", "?": f"[{value}]", "*": f"[{value}...]", "+": f"{value}..."}
    return f"{', '.join(action.option_strings)} {forms.get(action.nargs, value)}".strip()


def _meaning(action: argparse.Action) -> str:
    text = _escape((action.help or "") % vars(action))
    # A default that the help describes in words may differ from one machine to the next.
    if action.nargs is not None or action.default in (None, "", []) or "default" in text.lower():
        return text
    return f"{text} Default: `{action.default}`.".strip()


def _settings() -> Iterator[str]:
    from tiebreak.projects.options import groups

    for group in sorted(groups, key=lambda group: group.title):
        yield f"### Settings: {group.title}\n"
        yield _table(["Setting", "Default", "Values", "Meaning"], map(_setting, dataclasses.fields(group)))


def _setting(field: dataclasses.Field[Any]) -> list[str]:
    default = str(field.default).lower() if isinstance(field.default, bool) else str(field.default)
    default = "[]" if field.default == () else default
    return [f"`{field.name}`", default and f"`{default}`", _values(field), _escape(field.metadata["help"])]


def _values(field: dataclasses.Field[Any]) -> str:
    if field.metadata["choices"]:
        return ", ".join(f"`{choice}`" for choice in field.metadata["choices"])
    if isinstance(field.default, bool | str | tuple):
        return ""
    return ("≥ {low:,}" if field.metadata["high"] >= UNBOUNDED else "{low:,}–{high:,}").format(**field.metadata)


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:], ""])


def _escape(text: str) -> str:
    """Put a help text on one line, and keep Markdown from reading it as markup outside code spans."""
    return re.sub(r"(`[^`]*`)|([<*])", lambda match: match[1] or f"\\{match[2]}", " ".join(text.split()))


if __name__ == "__main__":
    sys.path[:0] = [str(ROOT), str(ROOT / "platform")]
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tiebreak.settings")
    django.setup()
    PAGE.write_text(render(), "utf-8")
