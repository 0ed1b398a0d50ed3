import json
import os
import random
import subprocess
import sys
from itertools import combinations

import pytest
from django.core.management import CommandError

from annotations import adjudication, ledger
from annotations.models import Comparison
from support.two_models import duel, duels, hidden_loss


def slices(report):
    return {one["value"]: one["verdict"] for one in report["slices"]}


def test_the_win_rate_counts_direct_votes_whichever_side_they_were_on(load, compare):
    load([*duels(wins=30, ties=4, losses=6), duel(50, 0, swap=False, model_b="third")])
    report, mirrored = compare(), compare(pair=("old", "new"))
    assert (report["verdict"], report["win_rate"], report["votes"], report["prompts"]) == ("better", 0.8, 40, 40)
    assert (report["wins"], report["ties"], report["losses"], report["more_prompts"]) == (30, 4, 6, 0)
    assert (mirrored["verdict"], mirrored["low"]) == ("worse", pytest.approx(1 - report["high"]))
    assert mirrored["exit"] == 0


def test_a_loss_in_one_category_fails_a_win_overall_even_unasked(load, compare):
    load(hidden_loss())
    for flags in ((), ("--by", "category"), ("--sequential",)):
        report = compare("--require", "better", *flags)
        assert (report["verdict"], report["exit"]) == ("better", 3)
        assert slices(report) == {"code": "better", "maths": "better", "safety": "worse"}
        assert report["summary"].startswith("new is better than old, but worse where category is safety (20.0%).")
    assert [compare("--require", "better", "--by", field)["exit"] for field in ("length", "none")] == [3, 0]
    narrowed = compare("--require", "better", "--where", "category=code", "--where", "category=maths")
    assert (narrowed["votes"], narrowed["exit"], narrowed["where"]) == (160, 0, "category is code or maths")


@pytest.mark.parametrize(
    ("votes", "verdict", "better", "not_worse"),
    [
        ((40, 0, 10), "better", 0, 0),
        ((10, 0, 40), "worse", 3, 3),
        ((10, 180, 10), "same", 3, 0),
        ((58, 0, 42), "undecided", 4, 0),
        ((6, 0, 6), "undecided", 4, 4),
    ],
)
def test_exit_codes(load, compare, votes, verdict, better, not_worse):
    load(duels(*votes))
    assert compare()["verdict"] == verdict
    assert [compare("--require", name)["exit"] for name in ("better", "not-worse")] == [better, not_worse]


def test_an_undecided_result_names_the_margin_that_passes(load, compare):
    load(duels(wins=20, losses=20))
    report = compare("--require", "not-worse")
    margin = report["supported_margin"]
    assert (report["exit"], margin) == (4, 0.15)
    assert "not worse at a margin of 0.15" in report["summary"]
    assert report["more_prompts"] > 100
    assert [compare("--require", "not-worse", "--margin", one)["exit"] for one in (margin, margin - 0.01)] == [0, 4]


def test_a_required_slice_needs_enough_votes_of_its_own(load, compare):
    others = duel(300, 1, swap=False, model_b="third", category="legal")
    load([*duels(wins=60, losses=5, category="code"), *duels(wins=2, losses=1, start=100, category="safety"), others])
    codes = {
        name: compare("--require", "not-worse", "--by", "none", "--require-slice", f"category={name}")["exit"]
        for name in ("code", "safety", "legal")
    }
    assert codes == {"code": 0, "safety": 4, "legal": 4}
    assert compare("--require", "not-worse")["exit"] == 0
    assert compare("--require", "not-worse", "--where", "category=legal")["exit"] == 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--where", "category=saftey"), "Did you mean 'safety'"),
        (("--require-slice", "category=saftey"), "The known ones are: code, maths, safety"),
        (("--by", "topic"), "There is no field 'topic'"),
        (("--where", "category="), "FIELD=VALUE"),
        (("--margin", "5"), "such as 0.05"),
        (("--margin", "nan"), "such as 0.05"),
        (("--by", "none", "--by", "category"), "`none` alone"),
        (("--map", "winner=x"), "how to read a --file"),
        (("--queue", "--where", "category=code"), "Give no --where"),
    ],
)
def test_a_mistake_is_an_ordinary_error_and_never_a_pass(load, compare, flags, message):
    load([duel(number, 1, category=name) for number, name in enumerate(("code", "maths", "safety"))])
    with pytest.raises(CommandError, match=message):
        compare("--require", "better", *flags)


def test_unknown_models_are_errors(load, compare, jsonl):
    load(duels(wins=1))
    for source in (("study",), ("--file", jsonl(duels(wins=1)))):
        with pytest.raises(CommandError, match="The known ones are: new, old"):
            compare(source=source, pair=("new", "odl"))
    with pytest.raises(CommandError, match="two different models"):
        compare(pair=("new", "new"))


def test_a_project_its_export_and_the_ledger_agree_on_every_kind_of_vote(project, load, command, compare, tmp_path):
    chance, rows = random.Random(0), []
    for number in range(60):
        for name in ("ann", "bob", "cat", "gone", "judge"):
            kind, said = "model" if name == "judge" else "person", chance.choice([None, 0, 0.45, 1])
            vote = {"annotator": name, "annotator_kind": kind, "confidence": said, "count": chance.choice([1, 1, 3])}
            share = chance.choice([1, 0.5, 0]) if chance.random() < 0.2 else int(number % 3 > 0)
            rows.append(
                duel(number, share, category=f"c{number % 2}", metadata={"lang": "de" if number < 9 else "en"}, **vote)
            )
    load(rows)
    load([duel(1, 1)], "--kind", "gold")
    adjudication.rule(Comparison.objects.get(prompt__text="Question 4?"), "b", actor="test")
    command("curate", "study", "gone", "--decision", "exclude", "--reason", "A test")

    report = compare("--by", "category", "--by", "metadata.lang")
    won = total = 0
    for vote in ledger.weighed(project):
        weight = vote.weight * vote.count * min((vote.confidence or 1) / 0.9, 1)
        lead = vote.preference * (1 if vote.comparison.response_a.model == "new" else -1)
        won, total = won + weight * (0.5 if not lead else lead > 0), total + weight
    assert (report["win_rate"], report["votes"]) == (round(won / total, 6), ledger.count_votes(ledger.weighed(project)))
    assert {one["reason"] for one in report["left_out"]} >= {"judge", "excluded", "gold", "ruled", "no_confidence"}
    assert {one["reason"] for one in compare("--plain")["left_out"]} == {"judge", "excluded", "gold"}

    command("export", "study", "--format", "judgments", "-o", file := tmp_path / "votes.jsonl")
    for flags in (("--by", "category", "--by", "metadata.lang", "--why"), ("--plain", "--by", "annotator")):
        ours, theirs = compare(*flags), compare(*flags, source=("--file", file))
        names = ("verdict", "win_rate", "low", "high", "votes", "prompts", "slices", "voters", "why")
        assert [theirs.get(name) for name in names] == [ours.get(name) for name in names]


def test_a_spammer_does_not_decide_it(load, compare):
    honest = [duel(n, int(n % 10 < 7), swap=False, annotator=name) for name in ("ann", "bob", "cat") for n in range(60)]
    load([*honest, *(duel(n, 0, swap=False, annotator="spam", count=3) for n in range(60))])
    assert compare("--plain")["win_rate"] == 0.35
    assert compare()["win_rate"] == pytest.approx(0.7, abs=0.02)


def test_a_loss_that_only_distrusted_people_saw_never_passes(load, compare, command):
    crowd = [row for name in ("ann", "bob") for row in duels(wins=70, losses=10, category="code", annotator=name)]
    load([*crowd, *duels(wins=4, losses=36, start=100, category="safety", annotator="red")])
    assert compare("--require", "better")["exit"] == 3
    command("curate", "study", "red", "--decision", "weigh", "--weight", "0", "--reason", "A test")
    report = compare("--require", "better")
    assert (report["exit"], slices(report)) == (4, {"code": "better", "safety": "undecided"})
    assert report["warnings"][0].startswith("If every vote counts alike, new is worse where category is safety.")
    command("curate", "study", "red", "--decision", "exclude", "--reason", "A test")
    assert compare("--require", "better")["exit"] == 0


def test_the_turns_of_a_question_are_one_unit_of_evidence(load, compare, jsonl):
    def asked(question, turn):
        chat = [{"role": "user", "content": f"Question {question}?"}]
        more = [{"role": "assistant", "content": "An answer."}, {"role": "user", "content": "Go on."}]
        return {"prompt_id": f"{question}/{turn}", "prompt": chat + more * (turn - 1)}

    once = [duel(n, int(n < 26), **asked(n, 1)) for n in range(40)]
    twice = [duel(n, int(n < 26), **asked(n, turn)) for n in range(40) for turn in (1, 2)]
    load(twice)
    single = compare(source=("--file", jsonl(once)))
    for report in (compare(), compare(source=("--file", jsonl(twice)))):
        assert (report["verdict"], report["prompts"]) == ("undecided", 80)
        assert (report["low"], report["high"]) == pytest.approx((single["low"], single["high"]), abs=0.005)
        assert "turns of a conversation count as one prompt" in report["method"]


def test_a_slice_that_waits_for_its_first_vote_is_known(load, compare):
    load([*duels(wins=30, category="code"), duel(99, category="safety", metadata={"lang": "de"})])
    for name in ("category=safety", "metadata.lang=de"):
        assert compare("--require", "better", "--require-slice", name)["exit"] == 4


def test_a_missing_file_name_is_refused(compare):
    with pytest.raises(CommandError, match="name is empty"):
        compare(source=("--file", ""))
    with pytest.raises(CommandError, match="--file FILE"):
        compare(source=("votes.csv",))


def test_a_log_of_counts_without_prompts_says_what_it_assumes(load, compare, jsonl):
    rows = [{"model_a": "new", "model_b": "old", "winner": side, "count": n} for side, n in (("a", 700), ("b", 300))]
    load(rows)
    for report in (compare("--why"), compare("--why", source=("--file", jsonl(rows)))):
        assert (report["win_rate"], report["prompts"], round(report["low"], 3)) == (0.7, 1000, 0.671)
        assert "name no prompt" in report["warnings"][0]
        assert report["why"]["losses"] == []


def test_mt_bench_agrees_with_a_plain_count(real_data, command, compare):
    file = real_data / "preferences" / "mtbench" / "human.jsonl"
    rows = [json.loads(line) for line in file.read_text().splitlines()]
    command("import", "study", file)
    for pair in combinations(sorted({row["model_a"] for row in rows}), 2):
        direct = [row for row in rows if {row["model_a"], row["model_b"]} == set(pair)]
        won = sum(row[row["winner"]] == pair[0] if row["winner"] in row else 0.5 for row in direct)
        report = compare("--plain", "--by", "turns", pair=pair)
        assert (report["votes"], report["win_rate"]) == (len(direct), round(won / len(direct), 6))
        assert [one["value"] for one in report["slices"]] == ["1", "2"]


def test_a_file_needs_no_home_and_sets_the_exit_code(jsonl, tmp_path):
    arguments = ["compare", "--file", jsonl(hidden_loss()), "new", "old", "--require", "better"]
    environment = os.environ | {"TIEBREAK_HOME": str(tmp_path / "home")}
    done = subprocess.run(
        [sys.executable, "-m", "tiebreak", *arguments], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 3
    assert (
        done.stdout.splitlines()[-1] == "The check for better failed. new is worse than old where category is safety."
    )
    assert not (tmp_path / "home").exists()


def test_the_api_gives_what_the_command_does_and_a_service_no_names(load, compare, api):
    load(hidden_loss(annotator="ann"))
    url, query = "/api/v1/projects/study/compare/", {"a": "new", "b": "old", "require": "better", "by": ["category"]}
    expected = compare("--require", "better", "--why")
    del expected["exit"]
    assert api("viewer").get(url, query | {"why": "true"}).json() == expected | {"stale": False}
    service = api("service")
    assert [one["name"] for one in service.get(url, query).json()["voters"]] == ["Annotator 1"]
    naming = ({"by": "annotator"}, {"by": "metadata.rater"}, {"where": "annotator=x"}, {"require_slice": "annotator=x"})
    for extra in ({"why": "true"}, *naming):
        assert service.get(url, query | extra).status_code == 403
    assert "safety" in service.get(url, query | {"where": "category=saftey"}).json()["where"][0]
