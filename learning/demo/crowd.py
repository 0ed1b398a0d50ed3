"""The demo's entry link, and simulated workers who came through it."""

import json
import random
from datetime import timedelta

from django.db import transaction

from annotations.crowds.entering import admit
from annotations.crowds.links import create_link
from annotations.crowds.models import Worker
from annotations.crowds.working import next_task, vote_within_quota
from annotations.models import Assignment, Judgment
from annotations.voting import Vote
from learning.demo import simulation
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.models import Project

NAME = "Demo entry link"
CONSENT = (
    "This is a demo, and nobody is paid.\n\n"
    "- We store your answers, how long they take, and your worker id.\n"
    "- You may stop at any time, and ask to have your id removed."
)
# How many answers each gives. The last stops short of the quota.
WORKERS = {"simulated-worker-1": 5, "simulated-worker-2": 5, "simulated-worker-3": 2}


def has_entry_link(project: Project) -> bool:
    return project.entry_links.filter(name=NAME).exists()


@transaction.atomic
def add_entry_link(project: Project) -> None:
    terms = {"consent": CONSENT, "quota": 5, "completion_code": "DEMO-DONE", "screened_out_code": "DEMO-OUT"}
    link, _ = create_link(project, actor=COMMAND_LINE, name=NAME, return_url="", **terms)
    chance, qualities = random.Random(simulation.SEED), simulation.qualities()
    for worker_id, answers in WORKERS.items():
        worker = admit(link, worker_id)
        for _ in range(answers):
            if assignment := next_task(worker):
                _answer(worker, assignment, qualities, seconds=chance.uniform(12, 45))
        Judgment.objects.filter(annotator=worker.annotator).update(metadata=json.dumps({"simulated": True}))


def _answer(worker: Worker, assignment: Assignment, qualities: dict[tuple[str, str], int], seconds: float) -> None:
    """Prefers the better response, as if after reading for that long."""
    sides = assignment.comparison.response_a, assignment.comparison.response_b
    a, b = (qualities.get((side.model, side.text), 0) for side in sides)
    assignment.served -= timedelta(seconds=seconds)
    assignment.save(update_fields=["served"])
    vote_within_quota(worker, assignment, Vote(max(-3, min(3, b - a if assignment.flipped else a - b))))
