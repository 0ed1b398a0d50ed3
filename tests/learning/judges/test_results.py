"""`--with-judges` in the leaderboard, `rank` and `compare`, and the report card."""

import io
import json

import pytest
from django.core.management import CommandError, call_command

import learning
from annotations import totals
from support.judged import JUDGE, judge_votes, peoples_votes, truth_of
from support.stand_in import verdict
from support.two_models import duel, duels
from tiebreak.jobs.worker import run

ALONE = "By judge models alone: "
MIXED = [*judge_votes(range(600), category="all"), *peoples_votes(range(120), category="all")]


def output(*arguments):
    """Return what a command prints, and its exit code."""
    out = io.StringIO()
    try:
        call_command(*map(str, arguments), stdout=out, stderr=io.StringIO())
    except SystemExit as stop:
        return out.getvalue(), stop.code
    return out.getvalue(), 0


def width(result):
    return result["high"] - result["low"]


def test_judges_narrow_peoples_interval_and_only_when_asked(load, command):
    load(MIXED)
    people, helped = (command("compare", "study", "new", "old", *flag) for flag in ((), ("--with-judges",)))
    assert (people["win_rate"], "judges" in people) == (pytest.approx(sum(map(truth_of, range(120))) / 120), False)
    assert (helped["votes"], helped["left_out"], helped["judges"]["mode"]) == (120, [], "combined")
    assert helped["low"] < sum(map(truth_of, range(600))) / 600 < helped["high"]
    assert width(helped) / width(people) == pytest.approx(helped["judges"]["gain"] ** -0.5, rel=0.05)
    assert helped["judges"]["gain"] > 1.5
    (whole,) = command("compare", "study", "new", "old", "--with-judges", "--by", "category")["slices"]
    assert (whole["low"], whole["high"]) == (helped["low"], helped["high"])
    turned = command("compare", "study", "old", "new", "--with-judges")
    assert turned["high"] == pytest.approx(1 - helped["low"], abs=1e-5)


@pytest.mark.parametrize("flags", [(), ("--plain",), ("--style-control",)])
def test_a_project_and_its_file_agree(load, command, jsonl, flags):
    load(MIXED)
    file = jsonl(MIXED)
    board = command("leaderboard", "study", "--with-judges", *flags)
    ranked = learning.rank(str(file), with_judges=True, **{flag[2:].replace("-", "_"): True for flag in flags})
    assert (board["models"], board["judges"]) == (ranked["models"], ranked["judges"])
    assert width(board["models"][0]) < 0.85 * width(command("leaderboard", "study", *flags)["models"][0])
    assert "worth about" in board["method"]
    ours, theirs = (command("compare", *at, "new", "old", "--with-judges") for at in (["study"], ["--file", file]))
    assert (ours["low"], ours["high"]) == (theirs["low"], theirs["high"])


def test_a_few_peoples_votes_are_not_outvoted(load, command):
    load([*duels(wins=300, **JUDGE), *duels(losses=10)])
    report = command("compare", "study", "new", "old", "--with-judges")
    assert (report["win_rate"], report["judges"]["mode"]) == (0, "unused")
    assert report["warnings"][0].endswith("people alone. By themselves, the judges would give new 100.0%.")
    assert command("leaderboard", "study", "--with-judges")["models"][0]["name"] == "old"


def test_the_sequential_test_and_an_excluded_judge_give_people_alone(load, command):
    load(MIXED)
    plain, asked = (
        command("compare", "study", "new", "old", "--sequential", *more) for more in ((), ["--with-judges"])
    )
    assert (asked["low"], asked["judges"]["mode"]) == (plain["low"], "unused")
    command("curate", "study", "judge", "--decision", "exclude", "--reason", "Biased")
    for result in (
        command("compare", "study", "new", "old", "--with-judges"),
        command("leaderboard", "study", "--with-judges"),
    ):
        assert result["judges"]["judged"] == 0


def test_a_result_from_judges_alone_says_so_wherever_it_is_shown(load, command, jsonl, tmp_path, api, signed_in):
    load(rows := duels(wins=60, losses=10, category="code", **JUDGE))
    file, page, curator, web = jsonl(rows), tmp_path / "page.html", api("curator", "script"), signed_in("curator")
    assert "give --with-judges" in command("leaderboard", "study")["note"]
    assert command("compare", "study", "new", "old")["votes"] == 0
    shown = [
        output("compare", "study", "new", "old", "--with-judges", "--html", page)[0],
        page.read_text(),
        output("compare", "study", "new", "old", "--with-judges", "--markdown")[0],
        output("compare", "--file", file, "new", "old")[0],
        output("leaderboard", "study", "--with-judges")[0],
        command("leaderboard", "study", "--with-judges", "--versus", "new", "old")["matchup"]["verdict"],
        output("leaderboard", "study", "--with-judges", "--by", "category")[0].partition("By category")[2],
        output("rank", file, "--html", page)[0],
        page.read_text(),
    ]
    pair = {"a": "new", "b": "old", "with_judges": True}
    for route in ("compare", "leaderboard"):
        answer = curator.get(f"/api/v1/projects/study/{route}/", pair)
        assert answer.json()["judges"]["mode"] == "alone"
        shown += [answer.text, web.get(f"/admin/p/study/{route}/", pair).text]
    link = curator.post("/api/v1/projects/study/report-links/", pair, format="json").json()["url"]
    shown += [web.get(link).text, web.get("/admin/p/study/compare/report.html", pair).text]
    assert [at for at, text in enumerate(shown) if ALONE not in text] == []


@pytest.mark.parametrize("on_file", [False, True])
def test_judges_alone_pass_a_check_only_where_that_is_allowed(load, jsonl, on_file):
    load(rows := duels(wins=60, losses=10, **JUDGE))
    check = ("compare", "--require", "better", *(("--file", jsonl(rows)) if on_file else ("--with-judges", "study")))
    said, code = output(*check, "new", "old")
    assert (code, "--allow-judges-alone" in said) == (4, True)
    assert (output(*check, "new", "old", "--allow-judges-alone")[1], output(*check, "old", "new")[1]) == (0, 3)


def test_a_slice_that_only_judges_saw_meets_no_requirement(load):
    load([*judge_votes(range(400), category="code"), *duels(wins=99, start=900, category="safety", **JUDGE)])
    load(peoples_votes(range(300), category="code"))
    asked = ("compare", "study", "new", "old", "--with-judges", "--require", "not-worse")
    assert (output(*asked)[1], output(*asked, "--require-slice", "category=safety")[1]) == (0, 4)


def test_the_setting_that_pooled_votes_is_gone(project, command):
    with pytest.raises(CommandError, match="no setting 'count_model_votes'"):
        command("project", "study", "--set", "count_model_votes=true")


def test_the_report_card(load, command, signed_in):
    # On "code" it follows people. On "maths" it always takes `new`, its own model, which people never do.
    judge = {"annotator": "judge-of-newest", "annotator_kind": "model", "reason": "It sounds sure."}
    rows = [*peoples_votes(range(80), category="code"), *peoples_votes(range(80), category="code", **judge)]
    rows += duels(losses=20, start=100, category="maths", reason="It is wrong.")
    rows += duels(wins=20, start=100, category="maths", **judge)
    load(json.loads(json.dumps(rows).replace('"new"', '"newest"')))
    (card,) = command("judges", "study", "--by", "category")["judges"]
    assert [card[name] for name in ("compared", "agreement", "usable", "own_models")] == [100, 0.8, True, ["newest"]]
    assert {one["value"]: one["agreement"] for one in card["slices"]} == {"code": 1, "maths": 0}
    assert card["summary"][-1] == "It gives its own model 20 points more than people do."
    first, *rest = card["disagreements"]
    assert (len(rest), first["reasoning"], first["reasons"]) == (9, "It sounds sure.", ["It is wrong."])
    assert (first[f"model_{first['judge']}"], first[f"model_{first['people']}"]) == ("newest", "old")
    assert command("judges", "study", "--where", "category=code")["judges"][0]["disagreements"] == []
    assert "80.0%" in output("judges", "study")[0]
    assert "It sounds sure." in signed_in("curator").get("/admin/p/study/judges/").text


def test_a_judge_that_always_takes_the_first_is_shown_up(load, endpoint, stand_in, command):
    load(peoples_votes(range(60)))
    endpoint("lazy", "--model", "shared")
    endpoint("new", "--model", "shared")
    stand_in.answer = lambda body: verdict("A")
    command("judge", "study", "--endpoint", "lazy")
    (card,) = command("judges", "study")["judges"]
    assert [card[name] for name in ("first_share", "inconsistent", "agreement", "gain", "usable")] == [
        1,
        1,
        0,
        1,
        False,
    ]
    assert (card["own_models"], "comes first 50 points more" in str(card["summary"])) == (["new"], True)


def test_a_judge_without_people_has_an_empty_card(load, command):
    assert command("judges", "study")["judges"] == []
    load([duel(0, 1, **JUDGE)])
    (card,) = command("judges", "study")["judges"]
    assert [card[name] for name in ("compared", "agreement", "kappa", "usable")] == [0, None, None, False]
    assert "nothing is known" in output("judges", "study")[0]


def test_a_large_project_works_the_cards_out_in_a_job(load, api, monkeypatch):
    load(MIXED)
    monkeypatch.setattr(totals, "LARGE_PROJECT_ROWS", 10)
    viewer, url = api("viewer"), "/api/v1/projects/study/judges/"
    run(viewer.get(url).json()["id"])
    assert viewer.get(url).json()["judges"][0]["compared"] == 120


def test_a_judge_that_saw_one_order_leans_to_a_side_only_if_it_does_so_more_than_people(load, command):
    load([*duels(wins=80, losses=20, swap=False), *duels(wins=80, losses=20, swap=False, **JUDGE)])
    (card,) = command("judges", "study")["judges"]
    assert (card["first_share"], card["bias"]["first"]["value"], len(card["summary"])) == (0.8, 0, 1)
