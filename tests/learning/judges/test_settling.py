"""The random sample, and judges that settle the easy comparisons while people get the rest."""

import json
import re

import pytest
from django.core.management import CommandError

import learning
from annotations.leasing import lease_next
from annotations.models import Assignment, Comparison, Judgment, PreferencePair
from annotations.voting import Vote, cast_vote
from support.crowd import new_annotator
from support.judged import is_easy, judge_votes, peoples_votes, truth_of
from support.two_models import duel

SIZE, LABELLED = 400, 150


def number_of(text):
    return int(re.search(r"\d+", text)[0])


def vote_truly(annotator, times):
    for _ in range(times):
        if (task := lease_next(annotator)[0]) is None:
            return
        new_wins = truth_of(number_of(task.comparison.prompt.text))
        cast_vote(annotator, task, Vote(3 if new_wins == (task.left.model == "new") else -3))


@pytest.fixture
def configure(project, command):
    def change(**settings):
        command("project", "study", *(f"--set={name}={value}" for name, value in settings.items()))
        command("fit", "study")
        project.refresh_from_db()

    command("project", "study", "--set=overlap=1", "--set=min_seconds=0", "--set=gold_rate=0")
    return change


@pytest.fixture
def settling(load, configure):
    load([*judge_votes(range(SIZE), category="quiz"), *peoples_votes(range(LABELLED), category="quiz")])
    configure(settle_agreement=0.85)


@pytest.fixture
def export(command, tmp_path):
    def read(*flags):
        command("export", "study", "-o", path := tmp_path / "out.jsonl", *flags)
        return [json.loads(line) for line in path.read_text().splitlines()]

    return read


def test_each_vote_records_why_it_was_asked_and_the_sample_is_a_prefix_of_the_draw(project, load, configure):
    load(judge_votes(range(200)))
    configure(random_share=0.25)
    voter = new_annotator(project)
    for _ in range(4):
        vote_truly(voter, 20)
        configure()
    reasons = list(Assignment.objects.values_list("queue_reason", flat=True))
    assert (reasons.count("random"), "" in reasons) == (20, False)
    sample = set(Judgment.objects.filter(reached_by="random").values_list("comparison__key", flat=True))
    assert len(sample) > 20
    assert sample == set(Comparison.objects.order_by("key").values_list("key", flat=True)[: len(sample)])
    assert Judgment.objects.filter(reached_by="selection").count() == 80 - len(sample)
    vote_truly(voter, 200)
    configure()
    assert Judgment.objects.filter(reached_by="random").count() == 200


def test_judges_settle_the_easy_ones_and_a_random_share_stays_with_people(settling, command):
    unvoted = list(Comparison.objects.filter(votes=0).select_related("prompt"))
    for one in unvoted:
        number = number_of(one.prompt.text)
        expected = "" if one.key < "1999" else "settled" if is_easy(number) or number % 7 == 0 else "unsure"
        assert (one.triage, one.wanted) == (expected, int(expected != "settled"))
    report = command("judges", "study")["settling"]
    assert report["settled"] == PreferencePair.objects.filter(model_labelled=True).count() > 100
    assert report["agreed"] / report["tested"] > 0.85


def test_nothing_is_settled_unasked_without_proof_or_once_it_is_off(load, configure, command):
    load([*judge_votes(range(SIZE)), *peoples_votes(range(LABELLED))])
    for agreement, settles in ((0, False), (0.99, False), (0.85, True), (0, False)):
        configure(settle_agreement=agreement)
        assert PreferencePair.objects.filter(model_labelled=True).exists() == settles
        assert (
            Comparison.objects.filter(wanted=0).exists()
            == Comparison.objects.filter(triage="settled").exists()
            == settles
        )
    with pytest.raises(CommandError, match="Guessing agrees"):
        configure(settle_agreement=0.4)


@pytest.mark.parametrize("format", ["dpo", "dpo-chat", "reward", "kto", "sft", "openai-dpo"])
def test_exports_mark_the_model_labelled_rows(settling, export, format):
    rows, people = export("--format", format), export("--format", format, "--people-only")
    each, settled = 2 if format == "kto" else 1, Comparison.objects.filter(triage="settled").count()
    kinds = [row["annotator_kind"] for row in rows]
    assert (kinds.count("model"), kinds.count("person"), len(people)) == (each * settled, *[each * LABELLED] * 2)
    assert "annotator_kind" not in people[0]
    assert len(export("--format", format, "--where", "category=quiz")) == len(rows)


def test_settled_labels_are_the_judges_and_never_come_back_as_peoples(settling, export, command, tmp_path):
    rows = [row for row in export("--format", "dpo", "--card") if row["annotator_kind"] == "model"]
    numbers = [number_of(row["prompt"]) for row in rows]
    assert [row["chosen"][:3] for row in rows] == ["Old" if is_easy(n) and not truth_of(n) else "New" for n in numbers]
    assert f"{len(rows)} rows are model-labelled" in (tmp_path / "out.card.md").read_text()
    command("import", "copy", tmp_path / "out.jsonl")
    assert Judgment.objects.filter(project__slug="copy", annotator__kind="model").count() == len(rows)


def test_a_persons_vote_takes_the_place_of_a_settled_label(settling, load, configure):
    pair = PreferencePair.objects.filter(model_labelled=True, chosen__model="new").first()
    load([duel(number_of(pair.chosen.text), 0)])
    configure()
    pair.refresh_from_db()
    assert (pair.model_labelled, pair.chosen.model, pair.comparison.triage) == (False, "old", "released")


def test_escalated_votes_give_labels_but_do_not_tilt_a_verdict(project, settling, configure, command, export, tmp_path):
    vote_truly(new_annotator(project), SIZE)
    configure()
    escalated = Judgment.objects.filter(reached_by="escalation")
    assert escalated.count() == Comparison.objects.filter(triage="unsure").count() > 30
    assert PreferencePair.objects.count() == SIZE
    fair = Judgment.objects.filter(annotator__kind="person").count() + LABELLED - escalated.count()
    results = [command("compare", "study", "new", "old", *flags) for flags in ((), ["--plain"], ["--with-judges"])]
    results += [command("leaderboard", "study", *flags) for flags in ((), ["--plain"], ["--category", "quiz"])]
    for format in ("judgments", "arena", "pairs"):
        export("--format", format)
        results += [
            learning.rank(str(tmp_path / "out.jsonl"), min_seconds=0),
            command("compare", "--file", tmp_path / "out.jsonl", "new", "old", "--min-seconds", "0"),
        ]
    for result in results:
        left_out = {one["reason"]: one["votes"] for one in result["left_out"]}
        assert (result["votes"], left_out["escalated"]) == (fair, escalated.count())


def test_a_curators_request_overrules_the_judges_and_makes_the_votes_a_fair_sample(
    project, settling, configure, command
):
    voter = new_annotator(project)
    vote_truly(voter, SIZE)
    settled = Comparison.objects.filter(triage="settled").count()
    assert command("compare", "study", "new", "old", "--queue")["queued"] == settled
    configure()
    vote_truly(voter, settled // 2)
    configure()
    counted = Judgment.objects.filter(reached_by="random").values_list("comparison__key", flat=True)
    unvoted = Comparison.objects.filter(votes=0).order_by("key").first()
    assert max(counted) < unvoted.key
    assert not Judgment.objects.filter(reached_by="escalation", comparison__key__lt=max(counted)).exists()
    assert Judgment.objects.filter(reached_by="escalation").exists()


def test_retracting_the_easy_comparisons_makes_no_fair_sample_of_the_hard_ones(project, load, configure, command):
    judges = load(judge_votes(range(SIZE)))["batch"]
    load(peoples_votes(range(LABELLED)))
    configure(settle_agreement=0.85)
    vote_truly(new_annotator(project), SIZE)
    configure()
    before = command("compare", "study", "new", "old")
    command("retract", "study", judges)
    configure()
    after = command("compare", "study", "new", "old")
    assert Judgment.objects.filter(reached_by="escalation").count() > 30
    assert (after["votes"], after["win_rate"]) == (before["votes"], pytest.approx(before["win_rate"], abs=0.01))


@pytest.mark.parametrize("ending", ["off", "retracted", "a larger share"])
def test_once_settling_ends_the_votes_that_count_are_still_a_fair_sample(project, load, configure, command, ending):
    load([duel(n) for n in range(SIZE)])
    judges = load(judge_votes(range(SIZE)))["batch"]
    load(peoples_votes(range(LABELLED)))
    configure(settle_agreement=0.85)
    vote_truly(voter := new_annotator(project), SIZE)
    if ending == "retracted":
        command("retract", "study", judges)
    configure(**{"off": {"settle_agreement": 0}, "a larger share": {"random_share": 0.8}}.get(ending, {}))
    vote_truly(voter, 60)
    configure()
    collected = Judgment.objects.filter(batch=None).exclude(reached_by="escalation")
    asked = Comparison.objects.select_related("prompt")
    keys = sorted(collected.values_list("comparison__key", flat=True))
    unimported = [one.key for one in asked.order_by("key") if number_of(one.prompt.text) >= LABELLED]
    assert len(keys) > 80
    assert keys == unimported[: len(keys)]
