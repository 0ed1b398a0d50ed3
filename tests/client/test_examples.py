"""Runs the manual's examples against a real server. A `text` block after one is its output, where … is anything."""

import inspect
import os
import re
import shutil
import subprocess

import pytest

import tiebreak_client
from services.sandbox import ROOT
from support.stand_in import StandIn
from support.two_models import duels
from tiebreak_client import Client, Project


def page(name, server):
    return (ROOT / "docs" / name).read_text("utf-8").replace("http://127.0.0.1:8000", server.url)


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```\n(?:\n```text\n(.*?)```)?", text, re.DOTALL)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    (tmp_path / "learning").symlink_to(ROOT / "learning")
    monkeypatch.chdir(tmp_path)


def test_the_clients_page_runs_as_written(server, monkeypatch, capsys):
    monkeypatch.setenv("TOKEN", server.token)
    with StandIn() as models:
        text, names = page("client.md", server).replace("http://127.0.0.1:11434/v1", models.url), {}
        steps = blocks(text, "python")
        assert len(steps) + sum(bool(expected) for _, expected in steps) == text.count("```") // 2 > 10
        for code, expected in steps:
            exec(code, names)
            printed = capsys.readouterr().out
            lines = (re.escape(line).replace("…", ".*") for line in expected.splitlines())
            assert re.search("".join(rf"^{line}\n(?:.*\n)*" for line in lines), printed, re.MULTILINE), code + printed
    names["client"].close()


def test_the_page_covers_the_whole_public_surface():
    text = (ROOT / "docs/client.md").read_text("utf-8")
    methods = [name for kind in (Client, Project) for name, _ in inspect.getmembers(kind) if name[0] != "_"]
    names = {*tiebreak_client.__all__, *methods} - {"Project"}
    assert [name for name in names if not re.search(rf"[`.]{name}\b", text)] == []


@pytest.mark.parametrize("language", ["python", "sh"])
def test_the_api_page_imports_and_exports(server, started, jsonl, tmp_path, monkeypatch, language):
    if language == "sh" and not (shutil.which("curl") and shutil.which("jq")):
        pytest.skip("curl or jq is not installed.")
    monkeypatch.setenv("TOKEN", started["token"])
    jsonl(duels(wins=3)).rename("rows.jsonl")
    code, _ = blocks(page("api.md", server).replace("study", started["slug"]), language)[0]
    if language == "python":
        exec(code, {})
    else:
        printed = subprocess.check_output(["bash", "-eo", "pipefail", "-c", code], env=os.environ, timeout=240)
        assert b'"succeeded"' in printed
    assert (tmp_path / "dpo.jsonl").read_text().count('"chosen":"New answer') == 3
