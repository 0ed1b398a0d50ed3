"""Stores what the events say now. Nothing is added to earlier results, so a repeat changes nothing."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from django.db import transaction

from learning.feedback import extracting, reliability
from learning.feedback.jobs import DEFAULT_BETA, MAX_BETA, MIN_BETA
from learning.feedback.loading import Log, load_log
from learning.feedback.models import Policy, Posterior, Summary
from learning.feedback.preferences import fit_policy
from tiebreak import bulk
from tiebreak.files import values
from tiebreak.locks import exclusive
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project

Commit = Callable[[], AbstractContextManager[Any]]


def update(project: Project, progress: Progress = silent, *, commit: Commit = transaction.atomic) -> dict[str, Any]:
    """Posteriors and rules. It reads no text that is already sorted, and weighs every event afresh."""
    return _refresh(project, progress, commit, reliability.current_beta(project), sort_again=False)[1]


def train(
    project: Project,
    progress: Progress = silent,
    *,
    commit: Commit = transaction.atomic,
    beta: float = DEFAULT_BETA,
    sort_again: bool = False,
) -> dict[str, Any]:
    """`update`, then the DPO policy."""
    values.number({"The DPO beta": beta}, "The DPO beta", MIN_BETA, MAX_BETA)
    log, report = _refresh(project, progress, commit, beta, sort_again=sort_again)
    shifts, policy = fit_policy(project, log, beta, progress)
    with commit():
        fields = {"beta": beta, "shifts": shifts, "report": policy, "trained": log.now}
        Policy.objects.update_or_create(project=project, defaults=fields)
    return {**report, "policy": policy}


def _refresh(
    project: Project, progress: Progress, commit: Commit, beta: float, *, sort_again: bool
) -> tuple[Log, dict[str, Any]]:
    with exclusive(f"feedback {project.pk}", lambda: progress(0, None, "Waiting for another feedback update")):
        log = load_log(project, progress, sort_again=sort_again)
        report, history = reliability.report_on(log, beta), reliability.history_of(log)
        rules = extracting.extract_rules(project, log)
        arms = [
            (category, model, one["alpha"], one["beta"])
            for category, whole in report["categories"].items()
            for model, one in whole["models"].items()
        ]
        with commit():
            fields = {"report": report, "history": history, "updated": log.now}
            Summary.objects.update_or_create(project=project, defaults=fields)
            Posterior.objects.filter(project=project).delete()
            bulk.insert(Posterior, ("category", "model", "alpha", "beta"), arms, project=project)
            extracting.store_rules(project, rules)
    return log, report
