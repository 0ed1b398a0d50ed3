import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from learning.offline.command import main
from tiebreak import cli

MANAGE = Path(__file__).resolve().parents[3] / "manage.py"
VOTES = "left,right,winner,worker\n<i>x,y\x1b[2J,left,<b>w\n<i>x,y\x1b[2J,tie,<b>w\n"


@pytest.fixture
def votes(tmp_path):
    (tmp_path / "votes.csv").write_text(VOTES)
    return str(tmp_path / "votes.csv")


def test_it_reads_a_pipe_without_django_or_a_home(tmp_path):
    line = [sys.executable, "-X", "importtime", MANAGE, "rank", "-", "--json"]
    env = os.environ | {"TIEBREAK_HOME": str(tmp_path / "home")}
    done = subprocess.run(line, input=VOTES, env=env, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["models"][0]["name"] == "<i>x"
    assert "django" not in done.stderr
    assert not (tmp_path / "home").exists()


def test_names_stay_text_in_the_terminal_and_the_report(votes, tmp_path, capsys):
    main([votes, "--html", str(tmp_path / "report.html"), "--name-annotators"])
    out, page = capsys.readouterr().out, (tmp_path / "report.html").read_text()
    assert "<i>x" in out
    assert "\x1b[2J" not in out
    assert all(text in page for text in ("&lt;i&gt;x", "&lt;b&gt;w", 'class="ip"', 'class="hm"'))
    assert not any(text in page for text in ("<i>", "<b>", "<script", "http:", "https:"))


def test_the_report_names_no_annotator_unless_asked(votes, tmp_path):
    rows = [f"x,y,left,{name}\n" for name in ("ada-1", "bob-2") for _ in range(30)]
    Path(votes).write_text("left,right,winner,worker\n" + "".join(rows))
    main([votes, "--html", str(tmp_path / "report.html")])
    page = (tmp_path / "report.html").read_text()
    assert ("ada-1" in page, "bob-2" in page, "Annotator 2" in page) == (False, False, True)
    with pytest.raises(SystemExit, match="goes with --html"):
        main([votes, "--name-annotators"])


@pytest.mark.parametrize("slicing", [("--by", "metadata.sheet"), ("--where", "metadata.sheet=Ada-1 (May).xlsx")])
def test_the_report_names_no_annotator_in_a_slice_of_metadata(votes, tmp_path, slicing):
    rows = [f"x,y,left,{name},{name.title()} (May).xlsx\n" for name in ("ada-1", "bob-2") for _ in range(30)]
    Path(votes).write_text("left,right,winner,worker,sheet\n" + "".join(rows))
    main([votes, "--html", str(tmp_path / "report.html"), *slicing])
    page = (tmp_path / "report.html").read_text()
    assert ("ada-1" in page.lower(), "bob-2" in page.lower(), "Annotator 1 (May).xlsx" in page) == (False, False, True)


def test_an_error_names_the_line_and_is_json_too(votes, capsys):
    Path(votes).write_text("Votes\n\n" + VOTES + "\nx,y,2,w\n")
    with pytest.raises(SystemExit, match=r"votes\.csv, line 7: winner '2'"):
        main([votes, "--json"])
    assert "--winners" in json.loads(capsys.readouterr().out)["error"]


def test_the_report_never_replaces_the_votes(votes):
    with pytest.raises(SystemExit, match="would replace the votes"):
        main([votes, "--html", votes])
    assert Path(votes).read_text() == VOTES


def test_help_lists_our_commands_and_the_version_is_ours(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tiebreak", *arguments])
        cli.main()
        return capsys.readouterr().out

    assert "Rank the models in a vote log" in run()
    assert "sqlflush" not in run("--help")
    assert "sqlflush" in run("help", "--all")
    assert run("--version").startswith("tiebreak ")
