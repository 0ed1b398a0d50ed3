"""Users' text stays text beyond the pages of the walk, which checks each one that it opens."""

import io
import json
import re
import zipfile
from urllib.parse import quote, urlencode

import pytest
from django.contrib import admin
from markdown_it import MarkdownIt

from access.marks import HIDDEN, MARK, faults_in, faults_in_csv, faults_in_html, hostile, lines
from access.visiting import fetch
from access.world import CATEGORY, MODELS
from annotations.exports.formats import FORMATS
from annotations.models import Assignment, Judgment
from learning.offline import command as rank
from tiebreak.projects.configuration import configure, find_project

STUDY = "/api/v1/projects/study/"


@pytest.mark.parametrize(
    "page",
    ["<p>{}</p>", '<p title="{}">', "<p title='{}'>", "<script>{}</script>", "<svg><text>{}</text></svg>"],
)
def test_the_check_sees_text_that_was_not_escaped(page):
    assert faults_in_html(page.format(hostile()))
    assert faults_in_csv(f"1,{hostile()}")


def shown(world, who, url, data=None):
    """A page that holds the project's text, as text."""
    answer = fetch(world, who, "POST" if data else "GET", url, data)
    assert answer.status_code < 500, url
    assert "x-m" in answer.body, url
    assert faults_in(answer) == [], url
    return answer.body


@pytest.mark.postgres
def test_charts_filters_and_errors_quote_text_as_text(world):
    asked = {"a": MODELS[0], "b": MODELS[1], "category": CATEGORY}
    assert "<svg" in shown(world, "curator", "/admin/p/study/leaderboard/?" + urlencode(asked))
    for url in (
        "/admin/p/study/leaderboard/?" + urlencode(dict.fromkeys(("a", "since", "category"), hostile())),
        "/admin/p/study/feedback/event/?" + urlencode({"sorted_into": CATEGORY, "q": hostile()}),
        "/admin/p/study/annotations/judgment/?" + urlencode({"q": lines()}),
        "/admin/p/study/import/?kind=" + quote(hostile()),
    ):
        shown(world, "curator", url)
    shown(world, "curator", "/admin/p/study/settings/", {"name": lines(), "scale": hostile(), "guidelines": lines()})
    shown(world, "anonymous", "/login/", {"username": hostile(), "password": "wrong"})
    shown(world, "anonymous", "/admin/login/", {"username": hostile(), "password": "wrong"})


def test_rows_of_each_kind_show_their_text_as_text(world):
    """The walk opens the newest row of each model. The oldest is often of another kind."""
    for model in admin.site._registry:
        if len(keys := world.study_rows[model]) > 1 and model.__name__ not in ("User", "Project", "PreferencePair"):
            shown(
                world, "curator", f"/admin/p/study/{model._meta.app_label}/{model._meta.model_name}/{min(keys)}/change/"
            )
    shown(world, "curator", f"/admin/p/study/annotations/annotator/{world.ids.annotator}/change/")


def test_a_worker_sees_their_task_and_code_as_text(world):
    shown(world, "worker", "/p/study/")
    vote = {"assignment": Assignment.objects.latest("pk").pk, "answer": "1"}
    assert fetch(world, "worker", "POST", "/p/study/", vote).status_code == 302
    assert "https://example.com/" in shown(world, "worker", "/p/study/")


def test_gold_in_the_work_gives_nothing_away(world):
    """Beside the walk, whose tasks are plain ones. The same must hold after a right answer and a wrong one."""
    configure(find_project("study"), {"gold_rate": 1}, actor="test")
    fetch(
        world, "annotator", "POST", f"/api/v1/assignments/{world.ids.assignments['annotator']}/skip/", {"reason": "-"}
    )
    task = fetch(world, "annotator", "POST", STUDY + "assignments/")
    answers = [task, fetch(world, "annotator", "GET", "/p/study/")]
    for preference in (2, -2):
        url = f"/api/v1/assignments/{task.json()['id']}/judgment/"
        answers.append(vote := fetch(world, "annotator", "POST", url, {"preference": preference}))
        assert vote.json() == {"preference": preference, "both_bad": False, "confidence": None, "reason": ""}
    answers += [fetch(world, "annotator", "GET", f"/p/study/{page}/") for page in ("explained", "revise")]
    assert Judgment.objects.latest("pk").purpose == "gold"
    assert list(task.json()) == ["id", "prompt", "left", "right", "expires"]
    for answer in answers:
        assert not HIDDEN.search(answer.body)
        assert not re.search(r"\bgold\b", answer.body, re.IGNORECASE)


@pytest.mark.postgres
def test_exports_and_their_cards_hold_no_formula_or_markup(world):
    checked = 0
    for name in FORMATS:
        query = urlencode({"format": name, "container": "csv", "card": 1, "category": CATEGORY})
        answer = fetch(world, "curator", "GET", f"{STUDY}export/?{query}")
        if answer.status_code == 400:
            assert "category" in answer.body or "container" in answer.body, name
            continue
        assert faults_in(answer) == []
        with zipfile.ZipFile(io.BytesIO(answer.raw)) as archive:
            table, card = (archive.read(file).decode() for file in archive.namelist())
        checked += MARK in table and MARK in card
        assert faults_in_csv(table) + faults_in_html(MarkdownIt().enable("table").render(card)) == [], name
    assert checked >= 5
    assert MARK in shown(world, "curator", STUDY + "work-report/csv/")


def test_a_ranked_files_report_shows_text_as_text(tmp_path, capsys):
    column, log, page = hostile("column"), tmp_path / f"{hostile()}.jsonl", tmp_path / "report.html"
    rows = [
        {"model_a": MODELS[at % 3], "model_b": MODELS[at % 3 - 1], "winner": "ab"[at % 4 == 0], column: hostile(at % 4)}
        for at in range(60)
    ]
    log.write_text("".join(json.dumps(row) + "\n" for row in rows))
    rank.main([str(log), "--map", "annotator=" + column, "--html", str(page)])
    assert page.read_text().count(MARK) > 5
    assert faults_in_html(page.read_text()) == []


def test_a_failed_sign_in_cannot_forge_a_line_of_the_log(world, caplog):
    for url in ("/login/", "/admin/login/"):
        fetch(world, "anonymous", "POST", f"{url}?next={quote(lines())}", {"username": lines(), "password": lines()})
    assert caplog.messages
    assert not [line for line in caplog.messages if "\n" in line or MARK in line]
