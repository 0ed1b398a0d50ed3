import io

import pytest
from django.core.management import call_command

from support.rows import row
from tiebreak.jobs.running import run
from tiebreak.projects.configuring import find_or_create_project

ROUTE = "/api/v1/projects/study/"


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
    assert api("service").get(f"{ROUTE}leaderboard/?{query}").json() == board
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
    assert api("annotator").get(f"{ROUTE}leaderboard/").status_code == 403
    assert api("service").post(f"{ROUTE}fit/").status_code == 403
    curator = api("curator")
    assert curator.get(f"{ROUTE}leaderboard/?plain=perhaps").status_code == 400
    answer = curator.post(f"{ROUTE}fit/")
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
