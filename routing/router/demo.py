"""Trains the demo's router on simulated scores, with an encoder that needs no download."""

import json
import random
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

from learning.demo import steps
from learning.demo.steps import command
from learning.encoder.encoders import LEXICAL
from routing.router.models import KIND
from tiebreak.projects.models import Project

# Each model's skill, and its input and output prices.
MODELS = {"demo-small": (0.35, 0.1, 0.3), "demo-medium": (0.62, 0.6, 1.8), "demo-large": (0.95, 3.0, 12.0)}
# Each kind of task's difficulty, on the scale of the skills.
TASKS = {
    "Fix the spelling in this note about {}": 0.05,
    "Give a short title for a post on {}": 0.12,
    "Summarise this page on {} in two sentences": 0.25,
    "Write a SQL query that reports weekly totals for {}": 0.47,
    "Draft a polite reply to a complaint about {}": 0.42,
    "Find the race condition in the service that handles {}": 0.76,
    "Prove that the scheduling algorithm for {} always terminates": 0.82,
}
SUBJECTS = ("invoices", "train tickets", "library loans", "parcel tracking", "hotel bookings", "payroll", "exam marks")
CUSTOMERS = ("a school", "a clinic", "a bakery", "a museum", "a charity", "an airline", "a farm", "a bank", "a gym")
REFERENCE_ROWS, ROUTED_ROWS = 360, 60


def simulated_rows() -> list[dict[str, Any]]:
    """Return score rows in which a model passes more often the further its skill is above the task's difficulty."""
    draw, rows = random.Random(0), []
    for task, difficulty in TASKS.items():
        for topic in (f"{subject} at {customer}" for subject in SUBJECTS for customer in CUSTOMERS):
            scores = {name: int(skill > draw.gauss(difficulty, 0.12)) for name, (skill, *_) in MODELS.items()}
            rows.append({"task": task.format(topic), "scores": scores, "source": "simulated"})
    draw.shuffle(rows)
    return rows


def train_router(project: Project) -> None:
    rows, prices = simulated_rows(), {name: {"input": one[1], "output": one[2]} for name, one in MODELS.items()}
    files = {
        "demo-simulated-scores.json": rows[:REFERENCE_ROWS],
        "prices.json": prices,
        "tasks.json": rows[-ROUTED_ROWS:],
    }
    # From inside the folder, so that the batch has the bare name.
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, content in files.items():
            Path(name).write_text(json.dumps(content), encoding="utf-8")
        scores, price_list, tasks = files
        command("router", "retrain", project.slug, "--seed-rows", scores, "--prices", price_list, "--encoder", LEXICAL)
        command("router", "route", project.slug, "--in", tasks)


steps.register(steps.training_step("Training a router", KIND, train_router))
