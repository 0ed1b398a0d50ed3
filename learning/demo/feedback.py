"""Six simulated weeks of thumbs on a coding agent. Halfway, its testing improves and its git work gets worse."""

import random
from datetime import timedelta
from typing import Any

from learning.demo.simulation import MODELS
from learning.feedback.choosing import choose
from learning.feedback.snapshots import take_snapshot
from tiebreak.projects.models import Project

EVENTS, DAYS = 1200, 42
SKILLS = dict(zip(MODELS, (0.14, 0.07, 0.0, -0.08, -0.2), strict=True))
# The chance of a thumbs-up in each half, some tasks, and what goes wrong.
TOPICS = (
    (
        (0.78, 0.82),
        ("Rename the billing helpers", "Refactor the upload handler", "Implement paging for the orders list"),
        ("Changed files that were not part of the task", "Left an unused import", "Missed two callers"),
    ),
    (
        (0.72, 0.3),
        ("Rebase the branch onto main", "Split this commit in two", "Resolve the merge conflict"),
        ("Overwrote a colleague's work", "Left conflict markers in a file", "Worked on main directly"),
    ),
    (
        (0.38, 0.78),
        ("Add tests for the date parser", "Mend the flaky login test", "Raise coverage of the cart"),
        ("Said they passed without running them", "Skipped the failing case", "Checked only the happy path"),
    ),
    (
        (0.66, 0.68),
        ("Review the pull request for retries", "Answer the reviewer's comments"),
        ("Ignored an open thread", "Praised code that does not build", "Read only the first file"),
    ),
    (
        (0.86, 0.86),
        ("Find where sessions expire", "Locate every use of the old flag"),
        ("Gave up after one spelling", "Named a file that does not exist", "Looked in one folder only"),
    ),
    (
        (0.6, 0.64),
        ("Design the schema for invoices", "Reduce coupling between orders and stock"),
        ("Added a service where a function would do", "Gave no trade-offs", "Made an import cycle"),
    ),
    (
        (0.5, 0.44),
        ("Check the form for injection", "Move the secrets out of the settings"),
        ("Printed a key to the log", "Trusted a request header", "Turned a check off"),
    ),
    (
        (0.58, 0.7),
        ("Debug the crash on start-up", "Explain this traceback"),
        ("Hid the symptom", "Guessed without reading the log", "Blamed the wrong library"),
    ),
)


def event_rows(project: Project) -> list[dict[str, Any]]:
    chance, rows = random.Random(0), []
    for number in range(EVENTS):
        (rates, tasks, faults), model = chance.choice(TOPICS), chance.choice(MODELS)
        task, up = chance.choice(tasks), chance.random() < rates[2 * number // EVENTS] + SKILLS[model]
        rows.append(
            {
                "id": f"simulated-{number}",
                "timestamp": (project.created - timedelta(days=DAYS * (1 - number / EVENTS))).isoformat(),
                "signal": "up" if up else "down",
                "model": model,
                "context": task,
                "whatWentWrong": None if up else chance.choice(faults),
                "intensity": chance.randint(1, 5),
                "tags": ["simulated"],
            }
        )
    return rows


def has_snapshots(project: Project) -> bool:
    return project.feedback_snapshots.exists()


def learn_from_feedback(project: Project) -> None:
    from learning.feedback.updating import update

    update(project)
    for seed, (_, tasks, _) in enumerate(TOPICS):
        choose(project, tasks[0], seed=seed)
    for name, weeks in (("After one week", 5), ("Before the new system prompt", 3), ("Three weeks later", 0)):
        take_snapshot(project, name, at=project.created - timedelta(weeks=weeks))
