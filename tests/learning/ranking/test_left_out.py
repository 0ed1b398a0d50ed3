"""Every result of a project says which votes it lacks, and its card gives an honest alpha."""

import pytest
from django.core.management import call_command

from support.rows import row

LONG = {"response_a": "A long answer. " * 40, "response_b": "Another long answer. " * 40}


def counts(report):
    return {one["reason"]: one["votes"] for one in report["left_out"]}


@pytest.fixture
def export(command, tmp_path):
    return lambda name, *flags: command("export", "study", "--format", name, "-o", tmp_path / "out.jsonl", *flags)


@pytest.fixture
def card(export, tmp_path):
    def read():
        export("dpo", "--card")
        return (tmp_path / "out.card.md").read_text()

    return read


def test_every_result_counts_what_it_leaves_out(load, command, api, export, card):
    cast = {"kept": 4, "gone": 3, "light": 2}
    load([row(n, winner="a", annotator=name) for name, votes in cast.items() for n in range(votes)])
    load([row(9, winner="a", annotator="hasty", seconds=1, model_b="model-gamma", **LONG)])
    command("curate", "study", "gone", "--decision", "exclude", "--reason", "A test")
    command("curate", "study", "light", "--decision", "weigh", "--weight", 0.3, "--reason", "A test")
    expected, words = {"excluded": 3, "too_quick": 1}, "3 by excluded annotators; 1 cast too quickly"

    assert counts(export("dpo")) == counts(export("arena", "--min-weight", 0)) == expected
    assert counts(export("arena")) == counts(export("pairs")) == {**expected, "low_weight": 2}
    assert counts(export("judgments")) == counts(command("leaderboard", "study", "--plain")) == {"excluded": 3}
    board = command("leaderboard", "study")
    assert counts(board) == counts(api("curator").get("/api/v1/projects/study/leaderboard/").json()) == expected
    assert board["warnings"][0].startswith("Not ranked: model-gamma. Their votes are left out: 1 cast too quickly.")
    assert words in card()


def test_an_empty_result_names_the_remedy(load, tmp_path, capsys):
    load([row(n, winner="a", annotator="hasty", seconds=1, **LONG) for n in range(3)])
    for arguments in (["leaderboard", "study"], ["export", "study", "--format", "dpo", "-o", tmp_path / "out.jsonl"]):
        call_command(*arguments)
        said = " ".join(capsys.readouterr().out.split())
        assert "3 cast too quickly. To count them, lower the setting min_seconds" in said


def test_alpha_is_the_same_with_the_winner_first(load, card):
    # Two raters agree on 35 of 40. With balanced sides, alpha = 1 - 79·10/(2·40·40).
    rows = [row(n, winner="a", annotator="first") for n in range(40)]
    load(rows + [row(n, winner="b" if n < 5 else "a", annotator="second") for n in range(40)])
    assert "is 0.753 for the votes that count" in card()


def test_alpha_is_undefined_where_raters_meet_only_themselves(load, card):
    load([row(n, winner="ab"[n % 2], annotator=f"r{n // 10}", vote_id=f"{n}-{k}") for n in range(20) for k in "12"])
    assert "is undefined for the votes that count" in card()
