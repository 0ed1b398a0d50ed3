"""The reward model learns from the labels that judges settled, and is tested on people's votes alone."""

import pytest
from django.core.management import CommandError

from annotations import ledger
from annotations.models import Judgment
from learning.reward.dataset import load_dataset, load_training_data
from learning.reward.training import TRAIN
from learning.versions.lineage import Lineage
from tiebreak.jobs.worker import run
from tiebreak.progress import silent

from .study import BAD, GOOD, is_held_out, vote

LABELLED, SIZE = 120, 240
JUDGE = {"annotator": "judge", "annotator_kind": "model"}
# Only the judge has seen these two kinds of response.
FULL, SLOPPY = "Amply sourced", "Vaguely guessed"


def judged(number, **fields):
    row = vote(number, **fields)
    if number >= LABELLED:
        row |= {side: row[side].replace(GOOD, FULL).replace(BAD, SLOPPY) for side in ("response_a", "response_b")}
    return row


@pytest.fixture
def study(load, reward, command, project):
    """People's votes, and then a judge's, which are imported as its `fields` say."""

    def make(**fields):
        load([vote(number) for number in range(LABELLED)])
        load([judged(number, **fields) for number in range(SIZE)], "--identical", "new")
        command("project", "study", "--set=settle_agreement=0.8")
        project.refresh_from_db()

    return make


def settled_numbers(project):
    prompts = ledger.settling(project).values_list("pk", "comparison__prompt__text")
    return {pk: int(text[len("Question ") : -1]) for pk, text in prompts}


def run_waiting(project):
    for job in project.jobs.filter(status="waiting", kind=TRAIN).order_by("pk"):
        run(job.pk)


def test_it_learns_from_settled_labels_and_is_tested_on_people_alone(study, reward, project, jsonl, signed_in):
    study(**JUDGE)
    metrics, settled = reward("train")["metrics"], settled_numbers(project)
    learned = {pk for pk, number in settled.items() if not is_held_out(number)}
    held = sum(map(is_held_out, range(LABELLED)))
    assert 50 < len(learned) == metrics["model_labelled"] < len(settled)
    assert metrics["trained_on"] - len(learned) == metrics["validation"]["comparisons"] == LABELLED - held
    assert metrics["comparisons"] == project.gate_decisions.get().rows == reward("evaluate")["comparisons"] == held
    judges_votes = set(Judgment.objects.filter(annotator__name="judge").values_list("pk", flat=True))
    assert judges_votes & set(Lineage.of(project.versions.get()).keys(Judgment).tolist()) == learned
    (pair,) = reward("score", "--in", jsonl([{"prompt": "New?", "response_a": FULL, "response_b": SLOPPY}]))["scores"]
    assert pair["probability_a"] > 0.8
    assert f"{len(learned)} of them model-labelled" in signed_in("curator").get("/admin/p/study/reward/").text


def test_nothing_is_learned_from_judges_once_settling_is_off(study, reward, command):
    study(**JUDGE)
    command("fit", "study")
    command("project", "study", "--set=settle_agreement=0")
    assert reward("train")["metrics"]["model_labelled"] == 0


@pytest.mark.parametrize("withdrawal", ["exclude", "weigh", "retract", "erase"])
def test_withdrawing_the_judges_votes_stops_it_until_it_is_retrained(study, reward, command, project, withdrawal):
    study(**JUDGE)
    reward("train")
    arguments = {
        "exclude": ("curate", "study", "judge", "--decision", "exclude", "--reason", "Wrong."),
        "weigh": ("curate", "study", "judge", "--decision", "weigh", "--weight", 0, "--reason", "Wrong."),
        "retract": ("retract", "study", project.imports.latest("pk").pk),
        "erase": ("erase", "study", "--containing", SLOPPY, "--yes"),
    }
    command(*arguments[withdrawal])
    with pytest.raises(CommandError, match="No reward model serves"):
        reward("score")
    run_waiting(project)
    assert reward("score")["version"] == 2
    assert project.versions.get(number=2).metrics["model_labelled"] == 0


def test_someone_who_is_marked_as_a_judge_teaches_as_one(study, reward, command, project):
    study(annotator="judge")
    reward("train")
    command("curate", "study", "judge", "--kind", "model")
    run_waiting(project)
    versions = command("versions", "study")["versions"]
    assert [bool(one["withdrawn"]) for one in versions] == [True, False]
    assert project.versions.get(number=2).metrics["model_labelled"] > 50


def test_a_label_whose_votes_changed_since_the_refit_is_left_out(study, load, project):
    study(**JUDGE)
    before = load_training_data(project, silent).examples.model_labelled.sum()
    number = next(iter(settled_numbers(project).values()))
    load([judged(number, **JUDGE | {"annotator": "another"})])
    assert load_dataset(project, silent, with_settled=True).examples.model_labelled.sum() == before - 1


def test_people_outrank_a_label_on_what_the_model_reads_as_the_same_texts(study, load, project):
    study(**JUDGE)
    load_training_data(project, silent)
    number = next(iter(settled_numbers(project).values()))
    row = judged(number, right=False)
    load([row | {"response_a": row["response_a"] + "\n"}])
    examples = load_dataset(project, silent, with_settled=True).examples
    (at,) = (at for at, a in enumerate(examples.a) if examples.replies[a][0] == row["prompt"])
    winner = examples.replies[examples.a[at] if examples.label[at] == 1 else examples.b[at]][1]
    assert (winner, examples.model_labelled[at], examples.label[at] in (0, 1)) == (f"{SLOPPY} {number}", False, True)
