"""The job that trains a reward model, puts it to the gate, and stores its doubts.

A doubt is a vote that the model finds unlikely. Doubts send their comparisons to the adjudication queue.
"""

from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from django.db.models import Q, QuerySet

from annotations.adjudication import cause
from annotations.changes import data_revision
from annotations.ledger import left_out
from annotations.models import Annotator, Judgment
from learning.encoder.cache import embed
from learning.encoder.encoders import pin
from learning.reward.dataset import Dataset, load_training_data
from learning.reward.models import KIND, Doubt
from learning.reward.network import scoring
from learning.reward.network.scoring import Examples, losses, measure, win_probability
from learning.reward.options import RewardOptions
from learning.reward.serving import RewardModel, build
from learning.stats import gate
from learning.stats.votes import Floats
from learning.versions.lineage import LEARNERS, Learner, Lineage, original_votes
from learning.versions.models import ModelVersion
from learning.versions.serving import clean_version
from learning.versions.swapping import Candidate, lock_versions, submit
from tiebreak.db import bulk
from tiebreak.extras import TORCH
from tiebreak.jobs import queue
from tiebreak.jobs.queue import JobContext
from tiebreak.projects.models import Project

TRAIN = "train_reward"
METRIC = "log likelihood"
# Batches of another size round differently, which the gate must not take for a steady gain or loss.
SAME_LOGIT = 1e-4
FORCE_HINT = ", or train with --force"
UNPROVEN = f"A reward model serves once it beats guessing. Collect votes on more prompts{FORCE_HINT}."
DOUBTFUL_BELOW = 0.3


def retrain(job: JobContext, *, encoder: str = "", dry_run: bool = False, force: bool = False) -> dict[str, Any]:
    """Train a candidate and return the gate's decision. With `force`, it serves whatever the gate finds."""
    project, options = job.project, RewardOptions.of(job.project)
    lineage, revision, active = Lineage.begin(project), data_revision(project), clean_version(project, KIND)
    finish = partial(submit, job, KIND, against=active, dry_run=dry_run)
    data = load_training_data(project, job.progress)
    examples = data.examples
    if not len(examples):
        return finish(gate.Verdict(gate.NO_DATA, "No vote counts yet that is between two different texts."))
    held = examples.held_out()
    # If every prompt is held out, it trains on them all, and remembers never to be tested on them.
    seen = np.unique(examples.prompt) if held.all() else examples.prompt[:0]
    held &= ~np.isin(examples.prompt, seen)
    tested, validated = held & ~examples.model_labelled, ~held & ~examples.model_labelled
    train_set, test_set = examples.take(~held), examples.take(tested)
    pinned = pin(encoder)
    encode = partial(embed, encoder=pinned, progress=job.progress, store=not dry_run)
    inputs = scoring.extract_features(examples.replies, encode, pinned)

    job.progress(0, None, "Loading torch")
    from learning.reward.network.training import Hyperparameters, out_of_fold_logits, train

    hyper = Hyperparameters(**{name: getattr(options, f"reward_{name}") for name in asdict(Hyperparameters())})
    trained = train(inputs, train_set, hyper, job.progress)
    logits = examples.logits(scoring.score(trained.arrays, inputs))
    logits[~held] = out_of_fold_logits(trained, inputs, train_set)
    metrics = {
        **measure(test_set, logits[tested]),
        "trained_on": len(train_set),
        "model_labelled": int(train_set.model_labelled.sum()),
        "left_out": data.left_out,
        "validation": measure(examples.take(validated), logits[validated]) if trained.fold.max() >= 0 else None,
        "best_epochs": trained.best_epochs,
        "curves": trained.curves,
    }
    incumbent = build(active) if active else None
    verdict = _judge(job, test_set, logits[tested], incumbent, options.reward_margin)
    if not all(np.isfinite(array).all() for array in trained.arrays.values()):
        return finish(gate.Verdict(gate.REGRESSION, "Training diverged. Lower reward_learning_rate."))
    if verdict.decision != gate.SWAP and force:
        verdict = verdict.overruled(gate.SWAP, f"Forced past the gate. {verdict.reason}")
    elif verdict.decision != gate.SWAP and incumbent is None:
        verdict = verdict.overruled(verdict.decision, f"{verdict.reason} {UNPROVEN}")
    settings = {**asdict(hyper), "device": trained.device, "vector_prior": trained.vector_prior}
    judges = data.judges.settling & np.isin(data.judges.prompt, train_set.prompt)
    lineage = lineage.plus({Judgment: original_votes(project, data.judgment[~held[data.example]])})
    lineage = lineage.plus({Judgment: data.judges.judgment[judges], Annotator: data.judges.judge[judges]})
    result = finish(verdict, Candidate({**trained.arrays, "seen": seen}, pinned, revision, settings, metrics, lineage))
    if result["swapped"]:
        version = project.versions.get(kind=KIND, number=result["version"])
        _store_doubts(job, version, data, logits, options.reward_doubts)
    elif incumbent and not dry_run:
        _renew_doubts(job, incumbent, data, options.reward_doubts)
    return result


def _judge(
    job: JobContext, test_set: Examples, logits: Floats, active: RewardModel | None, margin: float
) -> gate.Verdict:
    """Compare the candidate's held-out logits with those of the active version, or else with guessing."""
    before = np.zeros(len(test_set))
    if active:
        unseen = ~np.isin(test_set.prompt, active.seen_prompts)
        test_set, logits = test_set.take(unseen).trimmed(), logits[unseen]
        before = test_set.logits(active.score(test_set.replies, job.progress))
        before = np.where(np.abs(before - logits) < SAME_LOGIT, logits, before)
    weight = test_set.weight * len(test_set) / max(test_set.weight.sum(), 1e-12)
    new, old = (-weight * losses(test_set, one) for one in (logits, before))
    against = f"version {active.version.number}" if active else "guessing"
    return gate.judge(new, old, margin=margin, clusters=test_set.prompt, metric=METRIC, against=against)


def standing_doubts(project: Project) -> QuerySet[Doubt]:
    """Return the active version's doubts, except on votes that were since revised or whose voter was left out."""
    doubts = Doubt.objects.filter(version__serving__project=project, version__kind=KIND, judgment__superseded=False)
    return doubts.exclude(judgment__annotator__in=left_out(project))


@cause("doubted", "Doubted by the reward model")
def doubted(project: Project) -> Q:
    return Q(pk__in=standing_doubts(project).filter(outvoted=False).values("judgment__comparison"))


def _store_doubts(job: JobContext, version: ModelVersion, data: Dataset, logits: Floats, limit: int) -> None:
    """Store the doubtful votes on `limit` comparisons where they prevailed, and on as many where they were outvoted.

    `logits` has one entry per example, from networks that did not train on its prompt.
    """
    probability = win_probability(logits[data.example] * data.side)
    doubtful = (probability < DOUBTFUL_BELOW) & ~np.isin(data.example, data.ruled)
    outvoted = (data.examples.label[data.example] - 0.5) * data.side < 0
    rows: list[tuple[int, float, bool]] = []
    for group in (doubtful & outvoted, doubtful & ~outvoted):
        found = np.unique(data.example[group])
        kept = group & np.isin(data.example, found[np.argsort(-np.abs(logits[found]), kind="stable")[:limit]])
        rows += zip(data.judgment[kept].tolist(), probability[kept].tolist(), outvoted[kept].tolist(), strict=True)
    with job.commit():
        # Two training runs with different arguments take turns here.
        lock_versions(job.project)
        Doubt.objects.filter(version=version).delete()
        # A correction may have removed a vote since it was read.
        existing = Judgment.objects.only("pk").in_bulk([row[0] for row in rows])
        rows = [row for row in rows if row[0] in existing]
        bulk.insert(Doubt, ["judgment", "probability", "outvoted"], rows, version=version)


def _renew_doubts(job: JobContext, model: RewardModel, data: Dataset, limit: int) -> None:
    """Have a stored version judge today's votes. On prompts that it trained on, its earlier doubts stand."""
    examples, logits = data.examples, np.zeros(len(data.examples))
    learned = np.isin(np.append(data.judgment, data.judges.judgment), Lineage.of(model.version).keys(Judgment))
    seen = np.append(examples.prompt[data.example], data.judges.prompt)[learned]
    unseen = ~np.isin(examples.prompt, seen) & ~examples.model_labelled
    for judgment, probability in Doubt.objects.filter(version=model.version).values_list("judgment", "probability"):
        if (at := np.searchsorted(data.judgment, judgment)) < len(data.judgment) and data.judgment[at] == judgment:
            logits[data.example[at]] = data.side[at] * np.log(max(probability, 1e-12) / (1 - probability))
    fresh = examples.take(unseen).trimmed()
    logits[unseen] = fresh.logits(model.score(fresh.replies, job.progress))
    _store_doubts(job, model.version, data, logits, limit)


def run_training(job: JobContext) -> dict[str, Any]:
    TORCH.require()
    return retrain(job, **job.arguments)


queue.register(TRAIN, run_training, label="Reward model training", queue="training")
LEARNERS[KIND] = Learner(TRAIN)
