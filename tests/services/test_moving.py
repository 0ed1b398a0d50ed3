"""A backup carries a study from SQLite to PostgreSQL and back."""

import json

import pytest

from annotations.exports.formats import FORMATS
from services.study import Crowd, prepare
from support.rows import row

pytestmark = pytest.mark.service

TRIAL = {"prompt": "Unseen?", "response_a": "First answer to this.", "response_b": "Second answer to this."}


def answers(box, first=(), last=()):
    """Every export, and what the trained models say. `first` and `last` are commands to run around that."""
    route, reward, *_ = box.run_all(
        *first,
        ["router", "route", "study", "theorem proof lemma"],
        ["reward", "score", "study", "--in", box.write("trial.jsonl", [TRIAL])],
        *(["export", "study", "--format", name, "-o", f"{name}.jsonl"] for name in FORMATS),
        *last,
    )[len(first) :]
    routed = [(one["model"], one["predictions"]) for one in route["routes"]]
    return {"route": routed, "reward": reward, **{name: (box.home / f"{name}.jsonl").read_text() for name in FORMATS}}


def test_a_study_moves_to_postgresql_and_back(postgres, host):
    old, middle, new = host().migrated(), host(postgres.new_database()), host()
    tokens = prepare(old, comparisons=300)
    votes = [
        row(number, winner="a", annotator=f"simulated-{number % 3}", seconds=number / 7, metadata={"z": 1e22, "a": "é"})
        for number in range(1000, 1060)
    ]
    (uploads := old.home / "files" / "uploads").mkdir(parents=True)
    (uploads / "waiting").write_bytes(upload := json.dumps(votes).encode() * 200)
    training = [
        ["import", "study", old.write("votes.jsonl", votes)],
        ["fit", "study"],
        ["project", "study", "--set=reward_epochs=5"],
        ["reward", "train", "study"],
    ]
    before = answers(old, training, [["backup", "study.zip"]])
    assert before["judgments"].count("\n") == before["dpo"].count("\n") == len(votes)

    assert answers(middle, [["restore", old.home / "study.zip"]], [["backup", "study.zip"]]) == before
    assert answers(new, [["restore", middle.home / "study.zip"]]) == before
    assert (new.home / "files" / "uploads" / "waiting").read_bytes() == upload

    # The old tokens and invite work, and new rows get new keys.
    with Crowd(middle.serve(), tokens).working(middle):
        pass
