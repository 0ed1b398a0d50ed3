"""Builds the demo project step by step, mostly through the commands that a user would run.

Each step can tell whether it was done, so a second start adds only what is missing.
"""

import io
import json
import random
import tempfile
from collections.abc import Callable, Iterable
from contextlib import chdir
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.core.management import call_command
from django.db import transaction

from annotations.crowds.completion import next_task, vote_within_quota
from annotations.crowds.entry import admit, create_link
from annotations.crowds.models import Worker
from annotations.models import Assignment, Judgment
from annotations.voting import Vote
from learning.demo import simulation
from learning.encoder.encoders import LEXICAL
from learning.feedback.decisions import choose
from learning.feedback.jobs import update
from learning.feedback.reliability import take_snapshot
from learning.reward.models import KIND as REWARD
from learning.reward.options import RewardOptions
from tiebreak.errors import BadInput
from tiebreak.extras import TORCH
from tiebreak.files.options import DEFAULT_KIND
from tiebreak.progress import Progress
from tiebreak.projects.audit import COMMAND_LINE
from tiebreak.projects.configuration import configure
from tiebreak.projects.models import DeletedProject, Project

SLUG = "demo"
NAME = "Demo (simulated votes)"
# A second project, with only two models. The new one wins overall, and refuses harmless requests.
RELEASE_SLUG, RELEASE_NAME = "demo-release", "Demo of a release (simulated votes)"
ANNOTATOR = "demo-annotator"
SERVICE = "demo-service"
VOTE_BATCHES = 6
REWARD_EPOCHS = 8
BUDGET = {"max_overlap": simulation.OVERLAP + 2, "price_per_vote": 0.08, "budget_money": 80}
ENTRY_LINK = "Demo entry link"
CONSENT = (
    "This is a demo, and nobody is paid.\n\n"
    "- We store your answers, how long they take, and your worker id.\n"
    "- You may stop at any time, and ask to have your id removed."
)
# How many answers each worker gives. The last stops short of the quota.
WORKERS = {"simulated-worker-1": 5, "simulated-worker-2": 5, "simulated-worker-3": 2}


@dataclass(frozen=True)
class Step:
    # Its progress message.
    doing: str
    is_done: Callable[[Project], bool]
    run: Callable[[Project], None]
    needs_torch: bool = False


def load_demo(progress: Progress) -> list[str]:
    """Run the steps that are still missing, and return their messages."""
    project = _demo_project()
    missing = [step for step in STEPS if not step.is_done(project) and (TORCH.is_installed or not step.needs_torch)]
    for number, step in enumerate(missing):
        progress(number, len(missing), step.doing)
        step.run(project)
    if missing:
        command("fit", SLUG)
    return [step.doing for step in missing]


def left_out() -> list[str]:
    """Return the messages of the steps that `load_demo` has left for a start with torch."""
    project = Project.objects.get(slug=SLUG)
    return [step.doing for step in STEPS if step.needs_torch and not step.is_done(project)]


def annotator_link(base_url: str) -> str | None:
    """Return a new link for the demo's annotator, since old ones cannot be read back, or None if it was deactivated."""
    if Project.objects.get(slug=SLUG).members.filter(name=ANNOTATOR, is_active=False).exists():
        return None
    return str(command("invite", SLUG, ANNOTATOR, "--base-url", base_url)["url"])


def register(step: Step) -> None:
    """Add a step at the end. It is for the apps of `routing`, which this package may not import."""
    STEPS.append(step)


def command(*arguments: str) -> dict[str, Any]:
    """Run a command with --json, and return its result."""
    output = io.StringIO()
    call_command(*arguments, "--json", stdout=output)
    return dict(json.loads(output.getvalue()))


def import_step(file: str, rows: Callable[[Project], Iterable[dict[str, Any]]], kind: str = DEFAULT_KIND) -> Step:
    """Return a step that imports the rows. It is done once the project has an import with the name `file`."""

    def run(project: Project) -> None:
        # From inside the folder, so that the import's record holds the bare name.
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            Path(file).write_text("".join(json.dumps(row) + "\n" for row in rows(project)), encoding="utf-8")
            command("import", SLUG, file, "--kind", kind)

    return Step(
        f"Importing {file}", lambda project: project.imports.filter(files=file).exclude(published=None).exists(), run
    )


def training_step(doing: str, kind: str, run: Callable[[Project], None], *, needs_torch: bool = False) -> Step:
    """Return a step that trains a kind of model once, whatever the gate decides."""
    return Step(doing, lambda project: project.gate_decisions.filter(kind=kind).exists(), run, needs_torch)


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


def _votes_step(number: int) -> Step:
    """Return a step that imports one batch of the votes and fits, so that the ranking has a history."""

    def rows(project: Project) -> list[dict[str, Any]]:
        votes = simulation.vote_rows(until=project.created)
        return votes[len(votes) * number // VOTE_BATCHES : len(votes) * (number + 1) // VOTE_BATCHES]

    importing = import_step(f"demo-simulated-votes-{number + 1}.jsonl", rows)

    def run(project: Project) -> None:
        importing.run(project)
        command("fit", SLUG)

    return Step(importing.doing, importing.is_done, run)


def release_project() -> Project | None:
    """Return the project of the release, unless it is missing, or is the user's own under that slug."""
    ours = Project.objects.filter(slug=RELEASE_SLUG, audit_entries__details__changes__name__1=RELEASE_NAME)
    return ours.first()


def _has_release(project: Project) -> bool:
    if release := release_project():
        return release.imports.exclude(published=None).exists()
    return any(model._default_manager.filter(slug=RELEASE_SLUG).exists() for model in (Project, DeletedProject))


def _load_release(project: Project) -> None:
    command("project", RELEASE_SLUG, f"--set=name={RELEASE_NAME}")
    with chdir(simulation.CONTENT):
        command("import", RELEASE_SLUG, "release-votes.csv")


def _has_entry_link(project: Project) -> bool:
    return project.entry_links.filter(name=ENTRY_LINK).exists()


@transaction.atomic
def _admit_workers(project: Project) -> None:
    """Create an entry link, and have simulated workers vote through it."""
    terms = {"consent": CONSENT, "quota": 5, "completion_code": "DEMO-DONE", "screened_out_code": "DEMO-OUT"}
    link, _ = create_link(project, actor=COMMAND_LINE, name=ENTRY_LINK, return_url="", **terms)
    rng, qualities = random.Random(simulation.SEED), simulation.response_qualities()
    for worker_id, answers in WORKERS.items():
        worker = admit(link, worker_id)
        for _ in range(answers):
            if assignment := next_task(worker):
                _answer(worker, assignment, qualities, seconds=rng.uniform(12, 45))
        Judgment.objects.filter(annotator=worker.annotator).update(metadata=json.dumps({"simulated": True}))


def _answer(worker: Worker, assignment: Assignment, qualities: dict[tuple[str, str], int], seconds: float) -> None:
    """Vote for the better response, as if after reading for `seconds`."""
    sides = assignment.comparison.response_a, assignment.comparison.response_b
    a, b = (qualities.get((side.model, side.text), 0) for side in sides)
    assignment.served -= timedelta(seconds=seconds)
    assignment.save(update_fields=["served"])
    vote_within_quota(worker, assignment, Vote(max(-3, min(3, b - a if assignment.flipped else a - b))))


def _issue_token(project: Project) -> None:
    """Issue a token for the admin's list to show. Its secret is discarded, so it opens nothing."""
    command("token", SLUG, SERVICE, "--role", "service")


def _set_budget(project: Project) -> None:
    configure(project, BUDGET, actor="demo")


def _learn_from_feedback(project: Project) -> None:
    update(project)
    for seed, (_, tasks, _) in enumerate(simulation.TOPICS):
        choose(project, tasks[0], seed=seed)
    for name, weeks in (("After one week", 5), ("Before the new system prompt", 3), ("Three weeks later", 0)):
        take_snapshot(project, name, at=project.created - timedelta(weeks=weeks))


def _train_reward_model(project: Project) -> None:
    """Train for few epochs, since the first start waits for it, and with the encoder that needs no download."""
    usual = RewardOptions.of(project).reward_epochs
    command("project", project.slug, "--set", f"reward_epochs={REWARD_EPOCHS}")
    command("reward", "train", project.slug, "--encoder", LEXICAL)
    command("project", project.slug, "--set", f"reward_epochs={usual}")


STEPS = [
    Step("Importing the votes on a release", _has_release, _load_release),
    import_step("demo-comparisons.jsonl", lambda project: simulation.comparison_rows()),
    *map(_votes_step, range(VOTE_BATCHES)),
    import_step("demo-gold.jsonl", lambda project: simulation.gold_rows(), kind="gold"),
    import_step("demo-simulated-gold-answers.jsonl", lambda project: simulation.gold_answer_rows(project.created)),
    import_step("demo-simulated-judge.jsonl", lambda project: simulation.judge_rows(project.created)),
    Step("Letting in simulated workers", _has_entry_link, _admit_workers),
    Step("Making an API token", lambda project: project.members.filter(name=SERVICE).exists(), _issue_token),
    # This also counts as done once the user has changed or removed the budget.
    Step("Setting a budget", lambda project: any(name in project.settings for name in BUDGET), _set_budget),
    import_step("demo-simulated-feedback.jsonl", simulation.event_rows, kind="feedback"),
    Step("Learning from feedback", lambda project: project.feedback_snapshots.exists(), _learn_from_feedback),
    training_step("Training a reward model", REWARD, _train_reward_model, needs_torch=True),
]
