"""Decides whether a candidate controller may serve: it must beat the similarity baseline and the active version."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from learning.stats import gate
from learning.stats.votes import Floats, Ints
from routing.controller.engine.predictions import Answer, Predictor, scaled_error
from routing.controller.engine.samples import BY_NAME, HEADS, TOOL, Head, Sample
from routing.controller.engine.text import Embed

COLUMNS = (TOOL, *BY_NAME)
BASELINE = "the similarity baseline"
# How far a head's score may fall, since among so many one would often dip by chance. Tool accuracy gets no slack.
HEAD_SLACK = 0.02


@dataclass(frozen=True)
class Scores:
    """A predictor's score on each held-out sample, from 0 to 1. Higher is better."""

    by_head: Floats  # (samples, COLUMNS), NaN where a sample has no label
    clusters: Ints  # (samples,): the number of each sample's group

    def of(self, head: str | None = None) -> tuple[Floats, Ints]:
        """Return the scores and clusters of the samples that label `head`, or each sample's mean over its heads."""
        scores = self.by_head if head is None else self.by_head[:, [COLUMNS.index(head)]]
        labelled = ~np.isnan(scores).all(1)
        return np.nanmean(scores[labelled], 1), self.clusters[labelled]


def score_samples(predictor: Predictor, samples: Iterable[Sample], embed: Embed) -> Scores:
    groups: dict[str, int] = {}
    scores, clusters = [], []
    for sample, prediction in predictor.paired(samples, embed):
        hit = float(prediction.tool in sample.correct) if sample.correct else math.nan
        scores.append(np.array([hit, *(_score(head, sample, prediction.heads[head.name]) for head in HEADS)]))
        clusters.append(groups.setdefault(sample.group, len(groups)))
    return Scores(np.array(scores).reshape(-1, len(COLUMNS)), np.array(clusters, np.int64))


def _score(head: Head, sample: Sample, answer: Answer | None) -> float:
    """Return 1 − Brier/2 for a choice and 1/(1 + error) for a number. No answer counts as an even guess, or as 0."""
    label = head.read(sample.labels.get(head.name))
    if label is None:
        return math.nan
    if isinstance(label, float):
        return 1 / (1 + scaled_error(head, label, answer))
    if not (answer and answer.probabilities):
        return (1 + 1 / head.outputs) / 2
    return (1 + 2 * answer.probabilities.get(label, 0) - sum(p**2 for p in answer.probabilities.values())) / 2


def refuse_if_too_few(scores: Scores) -> gate.Verdict | None:
    """Return a verdict if these samples are too few for any comparison, so that training can be skipped."""
    rows, clusters = scores.of()
    verdict = gate.judge(rows, rows, clusters=clusters)
    if verdict.decision != gate.BELOW_THRESHOLD:
        return None
    rule = "One imported conversation in ten is held out. Copies count as one, and so do those with the same pictures."
    return verdict.overruled(verdict.decision, f"{verdict.reason} {rule}")


def decide(candidate: Scores, baseline: Scores, active: tuple[str, Scores] | None, margin: float) -> gate.Verdict:
    """Judge the candidate against both rivals. `active` is the serving version's name and scores, if there is one."""
    verdicts = [_against_baseline(candidate, baseline, margin)]
    if active:
        verdicts.insert(0, _against_active(candidate, *active, margin))
    worst = min(verdicts, key=lambda one: (one.decision != gate.REGRESSION, one.decision == gate.SWAP))
    return worst.overruled(worst.decision, " ".join(one.reason for one in verdicts))


def _against_baseline(candidate: Scores, baseline: Scores, margin: float) -> gate.Verdict:
    """Compare tool accuracy first, so that easy gains on heads that the baseline lacks cannot hide a loss there."""
    tool = _compare(candidate, baseline, BASELINE, TOOL)
    return tool if (tool.improvement or 0) < 0 else _compare(candidate, baseline, BASELINE, None, margin)


def _against_active(candidate: Scores, name: str, active: Scores, margin: float) -> gate.Verdict:
    for head in COLUMNS:
        (new, clusters), (old, _) = candidate.of(head), active.of(head)
        slack = 0 if head == TOOL else HEAD_SLACK
        if gate.judge(new + slack, old, clusters=clusters).decision == gate.REGRESSION:
            return _compare(candidate, active, name, head)
    return _compare(candidate, active, name, None, margin)


def _compare(candidate: Scores, other: Scores, name: str, head: str | None, margin: float = 0) -> gate.Verdict:
    (new, clusters), (old, _) = candidate.of(head), other.of(head)
    metric = {None: "score", TOOL: "tool accuracy"}.get(head, f"{head} score")
    return gate.judge(new, old, margin=margin, clusters=clusters, metric=metric, against=name)
