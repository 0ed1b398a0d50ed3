import os
import subprocess
import sys

import numpy as np
import pytest
from django.core.management import CommandError

from annotations import adjudicating
from annotations.models import Response
from learning.encoder.encoders import DEFAULT
from learning.reward.dataset import load_dataset
from learning.reward.doubts import standing_doubts
from learning.reward.jobs import EVALUATE, SCORE, TRAIN
from learning.reward.network.examples import prompt_hash
from learning.selection import priors
from learning.stats import gate
from tiebreak.errors import BadInput
from tiebreak.jobs.queue import cancel, run_now
from tiebreak.jobs.running import run
from tiebreak.progress import silent

GOOD, BAD = "Certainly, here is the answer", "Sorry, I cannot help you with this at all today"
TRIAL = {"prompt": "Unseen?", "response_a": GOOD, "response_b": BAD}
REWARD = "/api/v1/projects/study/reward/"


def vote(number, right=True, **fields):
    """The shorter response is the better one, and it changes sides."""
    sides = [f"{GOOD} {number}", f"{BAD} {number}"][:: 1 if number % 2 else -1]
    winner = "a" if bool(number % 2) == right else "b"
    return {"prompt": f"Question {number}?", "response_a": sides[0], "response_b": sides[1], "winner": winner, **fields}


@pytest.fixture
def reward(project, command, monkeypatch):
    monkeypatch.setenv("TIEBREAK_ENCODER", "lexical")
    command("project", "study", "--set", "reward_epochs=5")
    return lambda action, *flags: command("reward", action, "study", *flags)


@pytest.fixture
def trained(load, reward):
    load([vote(number, right=number != 7) for number in range(60)])
    return reward("train")


def test_it_learns_and_reports_beside_the_length_baseline(trained, reward, jsonl):
    assert (trained["decision"], trained["version"]) == ("swap", 1)
    assert "Better than guessing" in trained["reason"]
    held = reward("evaluate")
    assert held["prompts"] == sum(prompt_hash(f"Question {number}?") % 5 == 0 for number in range(60))
    assert held["log_loss"] == pytest.approx(trained["metrics"]["log_loss"], abs=1e-5)
    fresh = reward("evaluate", "--in", jsonl([vote(number) for number in range(100, 110)]))
    assert (fresh["accuracy"], fresh["longer_wins"], fresh["decisive"]) == (1, 0, 10)


@pytest.mark.parametrize(("encoder", "sentences"), [("lexical", 100), (DEFAULT, 24)])
def test_it_sees_a_wrong_ending(default_encoder, load, reward, jsonl, encoder, sentences):
    body = "We carry the tens over, and then we add up the columns. " * sentences
    right, wrong = f"{body}So all is checked and right.", f"{body}So all is guessed and wrong."
    load([{"prompt": f"Sum {at}?", "chosen": right, "rejected": wrong} for at in range(60)])
    assert reward("train", "--encoder", encoder)["decision"] == "swap"
    (pair,) = reward("score", "--in", jsonl([{"prompt": "Sum?", "response_a": right, "response_b": wrong}]))["scores"]
    assert pair["score_a"] > pair["score_b"] + 0.01


def test_every_shape_of_row_gives_the_same_scores(trained, reward, jsonl):
    chat = {"prompt": [{"role": "user", "content": "Unseen?"}], "response": {"content": GOOD}, "id": 7}
    pool = {"prompt": "Unseen?", "responses": [{"text": BAD}, ""]}
    pair, one, many = reward("score", "--in", jsonl([TRIAL, chat, pool]))["scores"]
    assert pair["probability_a"] == pytest.approx(1 / (1 + np.exp(pair["score_b"] - pair["score_a"])), abs=1e-5)
    assert pair["probability_a"] > 0.8
    assert one["id"] == "7"
    assert [one["score"], many["scores"][0]] == pytest.approx([pair["score_a"], pair["score_b"]], abs=1e-5)


def test_bad_rows_name_file_line_and_cause(trained, reward, jsonl):
    for action, good, bad, cause in [
        ("score", TRIAL, {"prompt": "Q"}, "response is missing"),
        ("score", TRIAL, {"response": "R"}, "prompt is missing"),
        ("score", TRIAL, {"prompt": "Q", "responses": "R"}, "responses must be a list"),
        ("evaluate", vote(1), TRIAL, "needs a winner"),
        ("evaluate", vote(1), {"model_a": "x", "model_b": "y", "winner": "a"}, "needs the texts"),
    ]:
        with pytest.raises(CommandError, match=rf"rows-\d+\.jsonl, line 2: .*{cause}"):
            reward(action, "--in", jsonl([good, bad]))
    with pytest.raises(CommandError, match="no rows"):
        reward("score", "--in", jsonl([]))


def test_the_gate_refuses_the_same_model_takes_a_better_one_and_rolls_back(trained, load, reward, project):
    assert reward("train")["decision"] == "no-improvement"
    load([vote(number, right=False, count=9) for number in range(60)], "--identical", "new")
    assert reward("train", "--dry-run")["decision"] == "would-swap"
    assert reward("train")["version"] == 2
    assert reward("evaluate")["accuracy"] == 1
    assert reward("rollback")["version"] == 1
    assert reward("evaluate")["accuracy"] == 0


@pytest.mark.parametrize("held_out", [False, True])
def test_one_vote_gives_a_first_version_only_by_force(load, reward, held_out):
    assert reward("train")["decision"] == "no-data"
    load([next(vote(n) for n in range(99) if (prompt_hash(f"Question {n}?") % 5 == 0) == held_out)])
    assert reward("train")["decision"] == "below-threshold"
    with pytest.raises(CommandError, match="no reward model yet"):
        reward("score")
    first = reward("train", "--force")
    assert (first["swapped"], first["metrics"]["accuracy"]) == (True, None)
    with pytest.raises(CommandError, match="No held-out prompt"):
        reward("evaluate")
    assert reward("train")["decision"] == "below-threshold"
    assert reward("train", "--force")["version"] == 2


def test_gold_excluded_and_textless_votes_are_left_out(load, project):
    load([vote(1), vote(2), vote(3, annotator="annotator-1"), {"model_a": "x", "model_b": "y", "winner": "a"}])
    load([vote(2)], "--kind", "gold")
    project.annotator_set.update(status="excluded")
    assert {prompt for prompt, _ in load_dataset(project, silent).examples.replies} == {"Question 1?"}


def test_a_wrong_vote_is_queued_until_it_is_ruled_on(trained, project, reward):
    (comparison,) = adjudicating.queue(project, "doubted")
    assert comparison.prompt.text == "Question 7?"
    adjudicating.rule(comparison, "a", actor="curator")
    assert not adjudicating.queue(project, "doubted")
    reward("train")
    assert not standing_doubts(project)


def test_the_prior_reads_stored_scores_and_asks_for_missing_ones(trained, project, load, reward):
    load([TRIAL])
    ids = np.array(Response.objects.order_by("pk").values_list("pk", flat=True))
    project.jobs.all().delete()
    assert np.isnan(priors.rewards_of(project, ids)).tolist() == [False] * 120 + [True] * 2
    assert project.jobs.filter(kind=SCORE, queue="training").count() == 1
    assert run_now(SCORE, project, progress=silent)["scored"] == 2
    assert priors.rewards_of(project, ids).tolist() == [one["score"] for one in reward("score")["scores"]]


def test_cancelling_stores_nothing(load, reward, project, monkeypatch):
    monkeypatch.setattr("tiebreak.jobs.context.PROGRESS_SECONDS", 0)
    load([vote(number) for number in range(9)])
    with pytest.raises(BadInput, match="cancelled"):
        run_now(TRAIN, project, progress=lambda _, __, doing: "epoch 2" in doing and cancel(project.jobs.first()))
    assert not project.gate_decisions.exists()


def test_the_api(trained, api, project):
    service, curator = api("service"), api("curator")
    one = service.post(REWARD, {"prompt": "Unseen?", "response": GOOD}, format="json").json()
    many = service.post(REWARD, {"rows": [TRIAL]}, format="json").json()
    assert (one["version"], one["score"]) == (1, pytest.approx(many["scores"][0]["score_a"], abs=1e-5))
    for body in ({}, {"rows": []}, {"rows": [TRIAL] * 65}, {"prompt": 1, "response": [1, 2]}):
        assert service.post(REWARD, body, format="json").status_code == 400
    assert api("annotator").post(REWARD, TRIAL, format="json").status_code == 403
    assert service.post(REWARD + "train/").status_code == 403
    assert curator.post(REWARD + "train/").status_code == 202
    assert curator.post(REWARD + "evaluate/", {"rows": [vote(100)]}, format="json").status_code == 202
    arguments = project.jobs.get(kind=EVALUATE).arguments
    assert run_now(EVALUATE, project, arguments, progress=silent)["accuracy"] == 1


def test_the_admin_page(trained, signed_in, project):
    web = signed_in("curator")
    page = web.post("/admin/p/study/reward/", {**TRIAL, "prompt": "</textarea><b>"}).text
    assert all(part in page for part in ("The longer one wins", "Question 7?", "the first wins", "&lt;/textarea&gt;"))
    assert web.get("/admin/p/study/reward/train/").status_code == 405
    assert "Waiting for a worker" in web.post("/admin/p/study/reward/train/", follow=True).text
    assert "Longer wins" in web.get(f"/admin/p/study/versions/modelversion/{project.versions.get().pk}/change/").text


def test_serving_loads_no_torch(tmp_path):
    code = "import django, sys; django.setup(); import learning.reward.api; sys.exit('torch' in sys.modules)"
    settings = {"DJANGO_SETTINGS_MODULE": "tiebreak.settings", "TIEBREAK_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=os.environ | settings, check=True)


def test_evaluate_reads_the_shapes_that_import_does(trained, reward, jsonl, tmp_path, api):
    (table := tmp_path / "votes.csv").write_text(f'Prompt,Response A,Response B,Winner\nUnseen?,"{BAD}","{GOOD}",B\n')
    dpo = {"prompt": "Unseen?", "chosen": GOOD, "rejected": BAD}
    turns = {name: {"from": "gpt", "value": dpo[name]} for name in ("chosen", "rejected")}
    factory = {"conversations": [{"from": "human", "value": "Unseen?"}], **turns}
    for path in (table, jsonl([dpo]), jsonl([factory])):
        assert reward("evaluate", "--in", path)["accuracy"] == 1
    coded = jsonl([{"instruction": "Unseen?", "output_1": BAD, "output_2": GOOD, "preference": 2}])
    with pytest.raises(CommandError, match="codes for the sides"):
        reward("evaluate", "--in", coded)
    assert reward("evaluate", "--in", coded, "--map", "winner=preference", "--winners", "1=a,2=b")["accuracy"] == 1
    assert api("curator").post(REWARD + "evaluate/", {"rows": [dpo]}, format="json").status_code == 202


def is_held_out(number):
    return prompt_hash(f"Question {number}?") % 5 == 0


def test_a_first_version_that_does_not_beat_guessing_does_not_serve(load, reward, signed_in):
    load([vote(number, right=not is_held_out(number)) for number in range(60)])
    result = reward("train")
    assert (result["swapped"], result["version"]) == (False, None)
    assert "serves once it beats guessing" in result["reason"]
    assert "Train and serve untested" in signed_in("curator").get("/admin/p/study/reward/").text


@pytest.mark.parametrize("large", [False, True])
def test_the_page_measures_it_on_todays_held_out_votes(trained, load, project, signed_in, monkeypatch, large):
    web, before = signed_in("curator"), trained["metrics"]["decisive"]
    assert f"On {before} comparisons" in web.get("/admin/p/study/reward/").text
    load([vote(number, right=False) for number in range(60, 120)])
    if large:
        monkeypatch.setattr("learning.reward.evaluating.INLINE_VOTES", 100)
        assert "Held-out accuracy" not in web.get("/admin/p/study/reward/").text
        run(project.jobs.get(kind="measure_reward").pk)
    page, today = web.get("/admin/p/study/reward/").text, sum(map(is_held_out, range(120)))
    assert f"<b>{before / today:.1%}</b><small>On {today} comparisons" in page


def test_the_doubts_are_those_of_the_version_that_serves(trained, load, reward, project, command, monkeypatch):
    def doubted():
        return {one.judgment.comparison.prompt.text for one in standing_doubts(project)}

    command("project", "study", "--set", "reward_doubts=1000")
    monkeypatch.setattr(gate, "judge", lambda *_, **__: gate.Verdict(gate.NO_IMPROVEMENT, "Not clearly better."))
    # After these, a candidate has no idea which side wins, and doubts little.
    load([vote(number, right=False) for number in range(60, 120)])
    assert not reward("train")["swapped"]
    of_the_first = {f"Question {number}?" for number in (7, *range(60, 120))}
    assert doubted() == of_the_first
    reward("train", "--force")
    assert doubted() != of_the_first
    reward("rollback")
    assert doubted() == of_the_first


def test_excluding_a_voter_stops_it_until_it_is_trained_without_them(load, reward, command, project):
    load([vote(number) for number in range(60)])
    load([vote(number, annotator="ann") for number in range(60, 70)])
    load([vote(next(filter(is_held_out, range(70, 99))), annotator="held-out")])
    reward("train")

    def decide(name, decision, *flags):
        return command("curate", "study", name, "--decision", decision, "--reason", "Because.", *flags)

    decide("held-out", "exclude")
    assert reward("score")["version"] == 1
    preview = decide("ann", "exclude", "--preview")
    for decision, *flags in (["exclude"], ["weigh", "--weight", 0]):
        decide("ann", decision, *flags)
        with pytest.raises(CommandError, match=r"No reward model serves .* annotator \d+ no longer count"):
            reward("score")
        decide("ann", "reinstate")
        assert reward("score")["version"] == 1
    assert "would stop serving" in preview["notes"][0]
    assert "has stopped serving" in command("curate", "study", "ann", "--kind", "model")["notes"][0]
    for job in project.jobs.filter(status="waiting").order_by("pk"):
        run(job.pk)
    assert (reward("score")["version"], project.jobs.filter(status="failed").count()) == (2, 0)


def test_a_text_that_is_replaced_while_retracted_taints_it_for_good(trained, command, reward, project):
    batch = project.imports.get().pk
    command("retract", "study", batch)
    command("erase", "study", "--containing", "Sorry", "--replace", "Alas", "--yes")
    command("retract", "study", batch, "--undo")
    with pytest.raises(CommandError, match="No reward model serves"):
        reward("score")
    assert reward("train")["version"] == 2
    assert [one["withdrawn"] for one in command("versions", "study")["versions"]] == [["a text was erased"], []]


def test_a_text_that_is_replaced_during_training_voids_the_run(load, reward, command, project):
    load([vote(number) for number in range(60)])
    pending = [("erase", "study", "--containing", "Sorry", "--replace", "Alas", "--yes")]

    def meanwhile(done, total, doing):
        if "epoch" in doing and pending:
            command(*pending.pop())

    assert run_now(TRAIN, project, progress=meanwhile)["decision"] == "withdrawn"
    run(project.jobs.get(kind=TRAIN, status="waiting").pk)
    assert reward("score")["version"] == 1
