"""Exit codes, and that no command lets one option replace another or passes over a name that it does not know."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from django.core.management import CommandError, get_commands, load_command_class

from learning.offline.command import main as rank
from support.rows import row
from tiebreak.cli import PACKAGES, main

MANAGE = Path(__file__).resolve().parents[3] / "manage.py"
OURS = sorted(name for name, app in get_commands().items() if app.partition(".")[0] in PACKAGES)


def test_a_fresh_home_is_migrated_and_bad_input_exits_1(tmp_path, jsonl):
    env = {key: value for key, value in os.environ.items() if key not in ("DATABASE_URL", "DJANGO_SETTINGS_MODULE")}

    def run(*arguments):
        line = [sys.executable, MANAGE, *arguments]
        return subprocess.run(line, env=env | {"TIEBREAK_HOME": str(tmp_path)}, capture_output=True, text=True)

    assert json.loads(run("import", "study", jsonl([row(winner="a")]), "--json").stdout)["added"] == 1
    assert json.loads(run("export", "study", "--format", "dpo").stdout)["chosen"] == "First answer to 0."
    refused = run("import", "study", jsonl([row(preference=9)]), "--json")
    assert (refused.returncode, json.loads(refused.stdout)["rejected"][0]["line"]) == (1, 1)
    assert "rows-1.jsonl, line 1: preference" in refused.stderr
    assert "Traceback" not in refused.stderr


@pytest.mark.parametrize("line", ["export study", "no-such-command"])
def test_wrong_usage_exits_2(monkeypatch, line):
    monkeypatch.setattr(sys, "argv", ["tiebreak", *line.split()])
    with pytest.raises(SystemExit, match=r"^2$"):
        main()


SAMPLES = {"DATE": "2025-03-01"}


@pytest.mark.parametrize("name", OURS)
def test_an_option_with_one_value_is_taken_only_once(name):
    parser = load_command_class(get_commands()[name], name).create_parser("tiebreak", name)
    for action in parser._actions:
        if action.option_strings and action.nargs != 0 and not isinstance(action, argparse._AppendAction):
            value = next(iter(action.choices)) if action.choices else SAMPLES.get(action.metavar, 0)
            once = [action.option_strings[0], *[str(value)] * (action.nargs or 1)]
            with pytest.raises(CommandError, match="more than once"):
                parser.parse_args(once * 2)


def test_rank_takes_an_option_only_once_without_django(capsys):
    with pytest.raises(SystemExit, match="2"):
        rank(["votes.csv", "--winners", "names", "--winners", "sides"])
    assert "more than once" in capsys.readouterr().err


@pytest.mark.parametrize(
    "line",
    [
        "project study --set overlap=2 --set overlap=3",
        "import study FILE --map prompt=prompt --map prompt=response_a",
        "import study FILE --winners a=a,a=b",
        "rank FILE --map winner=winner --map winner=prompt",
        "reward evaluate study --in FILE --map prompt=a --map prompt=b",
    ],
)
def test_a_key_is_given_only_one_value(project, command, jsonl, line):
    with pytest.raises(CommandError, match="more than once"):
        command(*line.replace("FILE", str(jsonl([row(winner="a")]))).split())


def test_a_queued_response_has_one_author(project, command):
    with pytest.raises(CommandError, match="takes one --model"):
        command("feedback", "study", "--queue", "1", "--model", "x", "--model", "y")


@pytest.mark.parametrize("line", ["leaderboard study", "export study --format dpo"])
def test_a_misspelt_category_is_an_error(load, command, line):
    load([row(winner="a", category="safety")])
    with pytest.raises(CommandError, match=r"no category 'saftey'.*known ones are: safety"):
        command(*line.split(), "--category", "saftey")
