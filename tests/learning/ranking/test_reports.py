import io

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from annotations import adjudication
from annotations.models import Comparison
from support.rows import row
from tiebreak.jobs.worker import run
from tiebreak.projects.configuration import find_or_create_project

STUDY = "/api/v1/projects/study/"
ROUTE = "/api/v1/projects/study/leaderboard/"


def names(board):
    return [model["name"] for model in board["models"]]


def printed(*arguments):
    call_command(*arguments, stdout=(out := io.StringIO()))
    return out.getvalue()


@pytest.fixture
def voted(load):
    """Beta wins on strength, alpha on numbers."""
    load([row(0, preference=1, category="code", count=2), row(1, preference=-3, category="poems")])


def test_it_is_never_stale(voted, load, command):
    before = command("leaderboard", "study")
    command("fit", "study")
    assert command("leaderboard", "study") == before
    assert set(before["models"][0]) >= {"name", "score", "low", "high", "rating", "rank", "votes"}
    load([row(2, winner="a", count=9)])
    after = command("leaderboard", "study")
    assert (names(before)[0], names(after)[0], after["votes"]) == ("model-beta", "model-alpha", 12)


@pytest.mark.parametrize(
    ("flags", "query", "leader", "votes"),
    [
        ([], "", "model-beta", 3),
        (["--plain"], "plain=true", "model-alpha", 3),
        (["--category", "code"], "category=code", "model-alpha", 2),
    ],
)
def test_the_command_and_the_api_agree(voted, command, api, flags, query, leader, votes):
    board = command("leaderboard", "study", *flags)
    assert (names(board)[0], board["votes"]) == (leader, votes)
    command("fit", "study")
    assert api("service").get(f"{STUDY}leaderboard/?{query}").json() == board
    assert leader in printed("leaderboard", "study", *flags)


@pytest.mark.parametrize(
    ("rows", "flags", "line"),
    [
        ([row()], [], "no votes yet"),
        ([row(winner="a", model_a=None, model_b=None)], [], "model_a and model_b"),
        ([row(winner="a"), row(1, category="code")], ["--category", "code"], "No vote is in the category"),
    ],
)
def test_an_empty_board_says_why(load, command, rows, flags, line):
    load(rows)
    command("fit", "study")
    assert command("leaderboard", "study", *flags)["models"] == []
    assert line in printed("leaderboard", "study", *flags)


def test_api_roles_and_bad_input(voted, api):
    assert api("annotator").get(f"{STUDY}leaderboard/").status_code == 403
    assert api("service").post(f"{STUDY}fit/").status_code == 403
    curator = api("curator")
    assert curator.get(f"{STUDY}leaderboard/?plain=perhaps").status_code == 400
    answer = curator.post(f"{STUDY}fit/")
    assert answer.status_code == 202
    run(answer.json()["id"])
    assert curator.get(answer.json()["url"]).json()["result"]["pairs"] == 2


def test_admin_pages_draw_the_fit_for_its_curators_only(project, load, command, signed_in):
    web = signed_in("curator")
    assert "No ranking yet" in web.get("/admin/p/study/").text
    load([row(winner="a", model_a="<b>bold</b>")])
    detail = f"/admin/p/study/ranking/fit/{command('fit', 'study')['fit']}/change/"
    for url in ("/admin/p/study/", "/admin/p/study/ranking/fit/", detail, f"{detail}?plain"):
        page = web.get(url).text
        assert "&lt;b&gt;bold" in page
        assert "<b>bold" not in page
    stranger = signed_in("curator", "other", find_or_create_project("other"))
    assert "bold&lt;" not in stranger.get(detail, follow=True).text


@pytest.fixture
def dated(load):
    days = ("2024-03-01T00:00Z", "2024-03-02T23:59:59Z", "2024-03-03T00:00Z", None)
    load([row(number, winner="a", count=2**number, time=day) for number, day in enumerate(days)])


@pytest.mark.parametrize(
    ("query", "votes"),
    [
        ({"since": "2024-03-02"}, 6),
        ({"until": "2024-03-02"}, 3),
        ({"since": "2024-03-02", "until": "2024-03-02"}, 2),
        ({"until": "2024-03-03T00:30+01:00"}, 1),
        ({"since": "2025-01-01"}, 0),
    ],
)
def test_a_period_includes_both_its_days_and_no_undated_vote(dated, command, api, query, votes):
    board = command("leaderboard", "study", *(f"--{name}={value}" for name, value in query.items()))
    assert board["votes"] == votes
    assert api("service").get(ROUTE, query).json() == board


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"since": "yesterday"}, "YYYY-MM-DD"),
        ({"since": "2024-03-02", "until": "2024-03-01"}, "is after until"),
        ({"a": "model-alpha"}, "two different models"),
        ({"a": "model-alpha", "b": "nobody"}, "model-alpha, model-beta"),
    ],
)
def test_a_bad_query_is_explained_and_the_page_keeps_its_board(dated, api, signed_in, query, cause):
    answer = api("service").get(ROUTE, query)
    assert (answer.status_code, cause in answer.text) == (400, True)
    page = signed_in("curator").get("/admin/p/study/leaderboard/", query).text
    assert cause in page
    assert "Ratings of the models" in page


def test_head_to_head_in_the_terminal_and_on_the_page(dated, command, signed_in):
    flags = ("leaderboard", "study", "--versus", "model-beta", "model-alpha")
    matchup = command(*flags)["matchup"]
    assert (matchup["votes"], matchup["win_probability"] < 0.1) == (15, True)
    call_command(*flags, stdout=(out := io.StringIO()))
    assert f"model-beta wins {matchup['win_probability']:.0%}" in out.getvalue()
    assert (
        "They met in 15 votes"
        in signed_in("curator").get("/admin/p/study/leaderboard/?a=model-beta&b=model-alpha").text
    )
    with pytest.raises(CommandError, match="No model 'nobody'"):
        command(*flags[:-1], "nobody")


def test_style_control_discounts_length_and_reads_each_text_once(load, command, api):
    """The longer response wins, and it is mostly alpha's."""
    sides = ["aaab"[number % 4] for number in range(60)]
    load([row(n, winner=side, **{f"response_{side}": "Words. " * 40}) for n, side in enumerate(sides)])
    plain, styled = command("leaderboard", "study"), command("leaderboard", "study", "--style-control")
    assert abs(styled["models"][0]["score"]) < plain["models"][0]["score"] / 2
    assert {effect["name"]: effect["coefficient"] for effect in styled["style"]}["length"] > 1
    with CaptureQueriesContext(connection) as queries:
        assert api("service").get(ROUTE, {"style_control": "true"}).json() == styled
    assert not any('."text"' in query["sql"] for query in queries)


def test_the_held_out_score_is_as_if_the_excluded_had_never_voted(load, command, jsonl, signed_in):
    kept = [row(number, winner="aab"[number % 3], annotator="annotator-1") for number in range(40)]
    load([*(row(number, winner="b", annotator="annotator-2") for number in range(60, 20, -1)), *kept])
    command("curate", "study", "annotator-2", "--decision=exclude", "--reason", "A test")
    command("import", "clean", jsonl(kept))
    held = command("fit", "study")["holdout"]
    assert held == command("fit", "clean")["holdout"]
    assert 0 < held["votes"] < 20
    assert f"<b>{held['loss']:.3f}</b>" in signed_in("curator").get("/admin/p/study/leaderboard/").text


@pytest.mark.parametrize("query", ["categroy=x", "category=x", "since=2024-03-02&since=2024-03-03", "plain=maybe"])
def test_the_page_says_what_it_cannot_filter_by(dated, signed_in, query):
    web = signed_in("curator")
    assert "The leaderboard below is for all votes." in web.get(f"/admin/p/study/leaderboard/?{query}").text
    assert web.get(f"/admin/p/study/export/dpo/?{query}").url == "/admin/p/study/export/"


def test_a_large_project_refuses_a_misspelt_category_at_once(dated, api, monkeypatch):
    monkeypatch.setattr("annotations.totals.LARGE_PROJECT_ROWS", 1)
    assert list(api("viewer").get(ROUTE, {"category": "x"}).json()) == ["category"]


def test_the_export_form_lists_the_categories(load, signed_in):
    load([row(winner="a", category="safety")])
    page = signed_in("curator").post("/admin/p/study/export/", {"format": "dpo", "category": "saftey"})
    assert "The known ones are: safety." in page.text


def rule_for_b(project):
    for comparison in Comparison.objects.filter(project=project):
        adjudication.rule(comparison, "b", actor="test")


def exported(command, tmp_path, name, *flags):
    return command("export", "study", "--format", name, "-o", tmp_path / "rows.jsonl", *flags)


def test_rulings_on_undated_votes_are_in_no_period(project, load, command, tmp_path):
    load([row(number, winner="a") for number in range(3)])
    rule_for_b(project)
    board = command("leaderboard", "study", "--since", "2020-01-01")
    assert (board["models"], board["verdict"]) == ([], "")
    assert "without a time are in no period, and are left out: 3" in board["note"]
    for name in ("dpo", "arena"):
        report = exported(command, tmp_path, name, "--since", "2020-01-01")
        assert (report["rows"], report["left_out"][0]["reason"]) == (0, "undated")


def test_a_ruling_is_in_the_period_of_the_votes_that_it_replaces(project, dated, command, tmp_path):
    rule_for_b(project)
    board = command("leaderboard", "study", "--until", "2024-03-02")
    assert (board["votes"], board["models"][0]["name"]) == (2, "model-beta")
    assert "left out: 8" in board["warnings"][0]
    assert command("leaderboard", "study", "--since", "2025-01-01")["models"] == []
    for name in ("dpo", "arena"):
        assert exported(command, tmp_path, name, "--until", "2024-03-02")["rows"] == 2
        assert exported(command, tmp_path, name, "--since", "2025-01-01")["rows"] == 0
