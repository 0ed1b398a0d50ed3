"""A small simulated study with a little of everything in it, and the questions that show it is whole."""

import io
from datetime import UTC, datetime

import numpy as np

from annotations.crowds.completion import next_task, vote_within_quota
from annotations.crowds.entry import admit, create_link
from annotations.exports.formats import FORMATS
from annotations.voting import Vote, skip
from learning.demo import simulation
from learning.versions.models import ModelVersion
from routing.controller import demo as controller
from routing.router import demo as router
from tiebreak.projects.configuration import find_project

from .asking import command, write_files

STEPS = """
project study --set overlap=6 --set feedback_decay=none --set reward_epochs=8 --set min_seconds=0
import study comparisons.jsonl votes.jsonl
import study gold.jsonl --kind gold
import study gold-answers.jsonl
import study conversations.jsonl --kind conversations
curate study simulated-11 --decision exclude --reason Inverted
"""
TRAINING = """
fit study
feedback study --train
reward train study
router retrain study --seed-rows scores.jsonl --prices prices.json
controller train study --epochs 4
"""
QUESTIONS = [
    *(f"export study --format {name}" for name in FORMATS),
    "leaderboard study",
    "leaderboard study --plain",
    "annotators study",
    "gold study",
    "work-report study",
    "feedback study --reliability",
    "reward score study --in replies.jsonl",
    "router route study --in tasks.jsonl",
    "controller predict study --in chats.jsonl",
    # The rows are known again only while their keys are made in the same way.
    "import study comparisons.jsonl votes.jsonl --dry-run",
]
LARGE, GRID = 10_000, 1 / 128


def build():
    """Fills the database. Returns the files that `QUESTIONS` name. Scratch files go to the working directory."""
    day, scores, chats = datetime(2026, 1, 1, tzinfo=UTC), router.simulated_rows(), controller.simulated_rows()
    comparisons = simulation.comparison_rows()
    asked = {
        "comparisons.jsonl": comparisons,
        "votes.jsonl": simulation.vote_rows(day),
        "replies.jsonl": [{"prompt": row["prompt"], "response": row["response_a"]} for row in comparisons[::10]],
        "tasks.jsonl": [{"task": row["task"]} for row in scores[-12:]],
        "chats.jsonl": [{"messages": chat["messages"][:1], "tools": chat["tools"]} for chat in chats[-12:]],
    }
    others = {
        "gold.jsonl": simulation.gold_rows(),
        "gold-answers.jsonl": simulation.gold_answer_rows(day),
        "conversations.jsonl": chats[:200],
        "scores.jsonl": scores[:120],
        "prices.json": [{name: {"input": one[1], "output": one[2]} for name, one in router.MODELS.items()}],
    }
    write_files(asked | others)
    _run(STEPS)
    project = find_project("study")
    write_files({"feedback.jsonl": simulation.event_rows(project)[::10]})
    _run("import study feedback.jsonl --kind feedback")
    _add_crowd(project)
    _run(TRAINING)
    for version in ModelVersion.objects.all():
        _coarsen(version)
    return asked


def _run(lines):
    for line in lines.strip().splitlines():
        command(*line.split())


def _add_crowd(project):
    """One worker finishes. The other skips a comparison and revises a vote."""
    terms = {"name": "Simulated crowd", "consent": "Simulated.", "quota": 3, "completion_code": "DONE"}
    link, _ = create_link(project, actor="fixture", **terms)
    steady, unsure = (admit(link, f"simulated-worker-{number}") for number in (1, 2))
    for preference in (2, -1, 3):
        vote_within_quota(steady, next_task(steady), Vote(preference, confidence=0.9, reason="Simulated."))
    skip(unsure.annotator, next_task(unsure), "Simulated.")
    assignment = next_task(unsure)
    for preference in (1, -2):
        vote_within_quota(unsure, assignment, Vote(preference))


def _coarsen(version):
    """Rounds the largest arrays, whose digits would take 2 MB. Names, shapes and types stay as they were stored."""
    arrays = {
        name: np.round(array / GRID) * GRID + 0.0 if array.size > LARGE and array.dtype.kind == "f" else array
        for name, array in version.arrays().items()
    }
    np.savez(artifact := io.BytesIO(), **arrays)
    ModelVersion.objects.filter(pk=version.pk).update(artifact=artifact.getvalue())
