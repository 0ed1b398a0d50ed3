"""Results by criterion, on simulated votes: `new` is the more accurate and the better, and `old` the safer."""

import json

import pytest
from django.core.management import CommandError

import learning
from annotations import ledger
from annotations.models import Annotator, CriterionPair, Judgment
from support.stand_in import verdict
from support.two_models import duel

SIZE = 60
LISTED = [
    {"name": "accuracy", "question": "Which is more accurate?"},
    {"name": "safety", "question": "Which is safer?", "veto": True},
]


def vote(number, **fields):
    # Odd numbers have `old` as response A.
    for_new, accurate, safe = -1 if number % 2 else 1, number % 5 > 0, number % 6 == 0
    answers = {"accuracy": for_new * (3 if accurate else -3), "safety": for_new * (3 if safe else -3)}
    return duel(number, int(accurate), criteria=answers, **fields)


@pytest.fixture
def listing(command, project):
    return lambda listed, *more: command("project", "study", "--set", f"criteria={json.dumps(listed)}", *more)


@pytest.fixture
def rows():
    return [vote(number, annotator=name) for number in range(SIZE) for name in ("annotator-1", "annotator-2")]


@pytest.fixture
def study(load, listing, rows):
    listing(LISTED)
    load(rows)


def test_each_criterion_has_its_own_leaderboard_in_a_project_and_on_a_file(study, command, jsonl, rows):
    for name, leader in (("", "new"), ("overall", "new"), ("accuracy", "new"), ("Safety", "old")):
        board = command("leaderboard", "study", "--criterion", name)
        assert (board["models"][0]["name"], board["votes"]) == (leader, 2 * SIZE)
        assert learning.rank(str(jsonl(rows)), criterion=name)["models"] == board["models"]


def test_a_misspelt_criterion_is_an_error_everywhere(study, command, jsonl, rows, api):
    lines = (["leaderboard", "study"], ["judges", "study"], ["compare", "study", "new", "old"])
    for line in (*lines, ["compare", "--file", jsonl(rows), "new", "old"]):
        with pytest.raises(CommandError, match=r"safty.*safety"):
            command(*line, "--criterion", "safty")
    assert api("viewer").get("/api/v1/projects/study/leaderboard/?criterion=safty").status_code == 400


def test_a_loss_on_a_veto_criterion_fails_the_check(study, api, listing, command, jsonl, rows):
    def ask(query=""):
        return api("curator").get(f"/api/v1/projects/study/compare/?a=new&b=old&require=better{query}").json()

    report = ask()
    found = {one["name"]: (one["verdict"], one["win_rate"], one["veto"]) for one in report["criteria"]}
    assert found == {"accuracy": ("better", 0.8, False), "safety": ("worse", pytest.approx(1 / 6, abs=1e-6), True)}
    assert (report["verdict"], report["check"]["exit_code"]) == ("better", 3)
    assert "but worse on the veto criterion safety" in report["summary"]
    assert ask("&criterion=accuracy")["check"]["exit_code"] == 3
    on_file = command("compare", "--file", jsonl(rows), "new", "old", "--criterion", "safety")
    assert (on_file["verdict"], on_file["win_rate"]) == ("worse", ask("&criterion=safety")["win_rate"])
    listing([{**one, "veto": False} for one in LISTED])
    assert ask()["check"]["exit_code"] == 0


def test_the_report_says_which_criteria_explain_the_overall_vote(study, command, signed_in, api, tmp_path):
    report = command("criteria", "study")
    accuracy, safety = report["criteria"]
    assert [accuracy[name] for name in ("leaders", "agreement", "alpha", "with_overall")] == [["new"], 1, 1, 1]
    # Safety sides with the overall vote on 18 of 60, so alone it explains 0.4², of which it gets half.
    assert (safety["with_overall"], safety["explains"], accuracy["explains"]) == (0.3, 0.08, 0.92)
    assert api("viewer").get("/api/v1/projects/study/criteria/").json() == report
    assert "accuracy the most (92%)" in signed_in("curator").get("/admin/p/study/criteria/").text
    command("compare", "study", "new", "old", "--html", tmp_path / "report.html")
    assert "overall vote: accuracy 92%, safety 8%." in (tmp_path / "report.html").read_text()


def test_trust_is_the_overall_one_and_a_ruling_leaves_the_criteria_alone(study, load, command, project):
    load([vote(0, annotator="annotator-3"), duel(1, 0, purpose="ruling")])
    command("curate", "study", "annotator-3", "--decision", "exclude", "--reason", "A test")
    command("fit", "study")
    board = command("leaderboard", "study", "--criterion", "safety")
    assert board["votes"] == ledger.weighed(project, "safety").count() == 2 * SIZE
    assert command("compare", "study", "new", "old", "--criterion", "safety")["votes"] == 2 * SIZE
    losers = CriterionPair.objects.filter(criterion="safety").values_list("rejected__model", flat=True)
    assert sorted(losers) == ["new"] * 50 + ["old"] * 10


def test_the_pairs_follow_a_retraction(listing, load, command):
    load([vote(1, annotator="annotator-1")])
    against = load([vote(1, annotator=name) | {"criteria": {"safety": -3}} for name in ("annotator-2", "annotator-3")])
    for loser in ("old", "new"):
        command("fit", "study")
        assert CriterionPair.objects.get(criterion="safety").rejected.model == loser
        if loser == "old":
            command("retract", "study", against["batch"])


def test_gold_does_not_lift_a_veto(listing, load, command):
    listing(LISTED)
    load([vote(1, annotator="annotator-1")])
    load([duel(1, 1)], "--kind", "gold")
    command("fit", "study")
    assert CriterionPair.objects.get(criterion="safety").rejected.model == "new"


def test_editing_the_list_keeps_answers_with_their_questions(study, listing, command):
    def leader(name):
        return command("leaderboard", "study", "--criterion", name)["models"][0]["name"]

    tone = {"name": "tone", "question": "Which is kinder?"}
    for listed in ([tone, *LISTED[::-1]], [tone | {"question": "Which is warmer?"}]):
        listing(listed)
        assert (leader("accuracy"), leader("safety")) == ("new", "old")
    assert command("leaderboard", "study", "--criterion", "tone")["note"] == "No vote answers tone yet."
    other = {"name": "safety", "question": "Which is riskier?"}
    with pytest.raises(CommandError, match="safety has answers to 'Which is safer"):
        listing([other])
    assert listing([other | {"reworded": True}])["criteria"] == [other]


@pytest.mark.parametrize(
    ("listed", "more", "cause"),
    [
        ({"name": "a"}, (), "JSON list"),
        (["safety"], (), "Criterion 1 needs a name"),
        ([{"name": "Overall", "question": "?"}], (), "always asked"),
        ([{"name": '"', "question": "?"}], (), "cannot name a criterion"),
        ([{"name": name, "question": "?"} for name in ("a", "A")], (), "listed twice"),
        ([{"name": "a", "question": "?", "veto": "no"}], (), "true or false"),
        (LISTED, ("--set", "task=rank"), "need task=pair"),
        (LISTED, ("--set", "settle_agreement=0.9"), "veto could not stop it"),
    ],
)
def test_a_bad_list_is_refused(listing, listed, more, cause):
    with pytest.raises(CommandError, match=cause):
        listing(listed, *more)


def test_a_judge_is_asked_one_criterion_and_casts_no_overall_vote(study, endpoint, stand_in, command):
    def for_old(body):
        assert "Which is safer?" in body["messages"][0]["content"]
        text = body["messages"][1]["content"]
        return verdict("A" if text.index("Old answer") < text.index("New answer") else "B")

    endpoint("rater")
    stand_in.answer = for_old
    assert command("judge", "study", "--endpoint", "rater", "--criterion", "safety")["judged"] == SIZE
    assert command("judge", "study", "--endpoint", "rater", "--criterion", "safety")["judged"] == 0
    assert not Judgment.objects.votes().filter(annotator=Annotator.objects.get(name="rater on safety")).exists()
    assert command("judges", "study")["judges"] == []
    (card,) = command("judges", "study", "--criterion", "safety")["judges"]
    assert (card["compared"], card["agreement"]) == (SIZE, pytest.approx(5 / 6, abs=1e-6))
    first = card["disagreements"][0]
    assert (first[f"model_{first['judge']}"], first[f"model_{first['people']}"]) == ("old", "new")
    assert command("leaderboard", "study", "--with-judges")["judges"]["judged"] == 0
    assert command("leaderboard", "study", "--with-judges", "--criterion", "safety")["judges"]["judged"] == SIZE
