"""Loads the demo as a user would: through the commands. To add a part, add a step to `STEPS`."""

import json
import tempfile
from collections.abc import Callable, Iterable
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from learning.demo import feedback, simulation
from learning.demo.budget import has_budget, set_budget
from learning.demo.calling import command
from learning.demo.crowd import add_entry_link, has_entry_link
from learning.demo.reward import train_reward_model
from learning.reward.models import KIND as REWARD
from tiebreak.errors import BadInput
from tiebreak.files.kinds import DEFAULT_KIND
from tiebreak.progress import Progress
from tiebreak.projects.models import Project

SLUG = "demo"
NAME = "Demo (simulated votes)"
ANNOTATOR = "demo-annotator"
SERVICE = "demo-service"
INSTALMENTS = 6


@dataclass(frozen=True)
class Step:
    doing: str
    is_done: Callable[[Project], bool]
    run: Callable[[Project], None]


def import_step(file: str, rows: Callable[[Project], Iterable[dict[str, Any]]], kind: str = DEFAULT_KIND) -> Step:
    """Imports the rows once. The record of an import under the name `file` shows that it was done."""

    def run(project: Project) -> None:
        # From inside the folder, so that the record holds the bare name.
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            Path(file).write_text("".join(json.dumps(row) + "\n" for row in rows(project)), encoding="utf-8")
            command("import", SLUG, file, "--kind", kind)

    return Step(
        f"Importing {file}", lambda project: project.imports.filter(files=file).exclude(published=None).exists(), run
    )


def instalment_step(number: int) -> Step:
    """A part of the simulated votes, oldest first, and a fit, so that the ranking has a history."""

    def rows(project: Project) -> list[dict[str, Any]]:
        votes = simulation.vote_rows(until=project.created)
        return votes[len(votes) * number // INSTALMENTS : len(votes) * (number + 1) // INSTALMENTS]

    importing = import_step(f"demo-simulated-votes-{number + 1}.jsonl", rows)

    def run(project: Project) -> None:
        importing.run(project)
        command("fit", SLUG)

    return Step(importing.doing, importing.is_done, run)


def training_step(doing: str, kind: str, run: Callable[[Project], None]) -> Step:
    """It is tried once, whatever the gate decides."""
    return Step(doing, lambda project: project.gate_decisions.filter(kind=kind).exists(), run)


def _issue_token(project: Project) -> None:
    """To show one in the list. Its secret is dropped, so it opens nothing."""
    command("token", SLUG, SERVICE, "--role", "service")


STEPS = [
    import_step("demo-comparisons.jsonl", lambda project: simulation.comparison_rows()),
    *map(instalment_step, range(INSTALMENTS)),
    import_step("demo-gold.jsonl", lambda project: simulation.gold_rows(), kind="gold"),
    import_step("demo-simulated-gold-answers.jsonl", lambda project: simulation.gold_answer_rows(project.created)),
    import_step("demo-simulated-judge.jsonl", lambda project: simulation.judge_rows(project.created)),
    Step("Letting in simulated workers", has_entry_link, add_entry_link),
    Step("Making an API token", lambda project: project.members.filter(name=SERVICE).exists(), _issue_token),
    Step("Setting a budget", has_budget, set_budget),
    import_step("demo-simulated-feedback.jsonl", feedback.event_rows, kind="feedback"),
    Step("Learning from feedback", feedback.has_snapshots, feedback.learn_from_feedback),
    training_step("Training a reward model", REWARD, train_reward_model),
]


def register(step: Step) -> None:
    """For a higher floor, which this one may not import. Call it as the app gets ready."""
    STEPS.append(step)


def load_demo(progress: Progress) -> list[str]:
    """Take the steps that are still missing, and say which those were."""
    project = _demo_project()
    missing = [step for step in STEPS if not step.is_done(project)]
    for number, step in enumerate(missing):
        progress(number, len(missing), step.doing)
        step.run(project)
    if missing:
        command("fit", SLUG)
    return [step.doing for step in missing]


def annotator_link(base_url: str) -> str | None:
    """A new link each time, since the old ones cannot be read back. None if the annotator's access was ended."""
    if Project.objects.get(slug=SLUG).members.filter(name=ANNOTATOR, is_active=False).exists():
        return None
    return str(command("invite", SLUG, ANNOTATOR, "--base-url", base_url)["url"])


def _demo_project() -> Project:
    if not Project.objects.filter(slug=SLUG).exists():
        guidelines = (simulation.CONTENT / "guidelines.md").read_text(encoding="utf-8")
        settings = {"name": NAME, "guidelines": guidelines, "overlap": simulation.OVERLAP}
        command("project", SLUG, *(f"--set={key}={value}" for key, value in settings.items()))
    project = Project.objects.get(slug=SLUG)
    # The audit log remembers the first name, whatever the project has been called since.
    if not project.audit_entries.filter(details__changes__name__1=NAME).exists():
        raise BadInput(
            f"The project {SLUG!r} is your own, so it gets no simulated votes. "
            "Run `tiebreak serve` without --demo, or set TIEBREAK_HOME to another folder."
        )
    return project
