"""Trains a candidate, and puts it to the gate."""

from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from annotations.changes import data_revision
from annotations.models import Judgment
from learning.encoder.cache import embed
from learning.encoder.encoders import pin
from learning.reward.dataset import load_dataset
from learning.reward.doubts import renew_doubts, store_doubts
from learning.reward.models import KIND
from learning.reward.network import scoring
from learning.reward.network.examples import Examples, losses, measure
from learning.reward.network.features import describe
from learning.reward.options import RewardOptions
from learning.reward.reports import UNPROVEN
from learning.reward.serving import RewardModel, build
from learning.stats import gate
from learning.stats.votes import Floats
from learning.versions.lineage import Lineage, original_votes
from learning.versions.serving import clean_version
from learning.versions.swapping import Candidate, submit
from tiebreak.jobs.context import JobContext

METRIC = "log likelihood"
# Batches of another size round differently, which the gate must not take for a steady gain or loss.
SAME_LEAD = 1e-4


def retrain(job: JobContext, *, encoder: str = "", dry_run: bool = False, force: bool = False) -> dict[str, Any]:
    """With `force`, the candidate serves whatever the gate finds."""
    project, options = job.project, RewardOptions.of(job.project)
    lineage, revision, active = Lineage.begin(project), data_revision(project), clean_version(project, KIND)
    finish = partial(submit, job, KIND, against=active, dry_run=dry_run)
    data = load_dataset(project, job.progress)
    examples = data.examples
    if not len(examples):
        return finish(gate.Verdict(gate.NO_DATA, "No vote counts yet that is between two different texts."))
    held = examples.held_out()
    seen = np.unique(examples.prompt) if held.all() else examples.prompt[:0]
    held &= ~np.isin(examples.prompt, seen)
    taught, tested = examples.take(~held), examples.take(held)
    pinned = pin(encoder)
    inputs = describe(examples.replies, lambda texts: embed(texts, pinned, job.progress, store=not dry_run))

    job.progress(0, None, "Loading torch")
    from learning.reward.network.training import Plan, train, unseen_leads

    plan = Plan(**{name: getattr(options, f"reward_{name}") for name in asdict(Plan())})
    trained = train(inputs, taught, plan, job.progress)
    leads = examples.leads(scoring.score(trained.arrays, inputs))
    leads[~held] = unseen_leads(trained, inputs, taught)
    metrics = {
        **measure(tested, leads[held]),
        "trained_on": len(taught),
        "left_out": data.left_out,
        "validation": measure(taught, leads[~held]) if trained.fold.max() >= 0 else None,
        "best_epochs": trained.best_epochs,
        "curves": trained.curves,
    }
    rival = build(active) if active else None
    verdict = _judge(job, tested, leads[held], rival, options.reward_margin)
    if not all(np.isfinite(array).all() for array in trained.arrays.values()):
        return finish(gate.Verdict(gate.REGRESSION, "Training diverged. Lower reward_learning_rate."))
    if verdict.decision != gate.SWAP and force:
        verdict = verdict.overruled(gate.SWAP, f"Forced past the gate. {verdict.reason}")
    elif verdict.decision != gate.SWAP and rival is None:
        verdict = verdict.overruled(verdict.decision, f"{verdict.reason} {UNPROVEN}")
    settings = {**asdict(plan), "device": trained.device, "vector_prior": trained.vector_prior}
    lineage = lineage.plus({Judgment: original_votes(project, data.judgment[~held[data.example]])})
    result = finish(verdict, Candidate({**trained.arrays, "seen": seen}, pinned, revision, settings, metrics, lineage))
    if result["swapped"]:
        store_doubts(job, project.versions.get(kind=KIND, number=result["version"]), data, leads, options.reward_doubts)
    elif rival and not dry_run:
        renew_doubts(job, rival, data, options.reward_doubts)
    return result


def _judge(job: JobContext, tested: Examples, leads: Floats, active: RewardModel | None, margin: float) -> gate.Verdict:
    """Against the active version, or against guessing."""
    before = np.zeros(len(tested))
    if active:
        unseen = ~np.isin(tested.prompt, active.seen)
        tested, leads = tested.take(unseen).trimmed(), leads[unseen]
        before = tested.leads(active.score(tested.replies, job.progress))
        before = np.where(np.abs(before - leads) < SAME_LEAD, leads, before)
    weight = tested.weight * len(tested) / max(tested.weight.sum(), 1e-12)
    new, old = (-weight * losses(tested, one) for one in (leads, before))
    against = f"version {active.version.number}" if active else "guessing"
    return gate.judge(new, old, margin=margin, clusters=tested.prompt, metric=METRIC, against=against)
