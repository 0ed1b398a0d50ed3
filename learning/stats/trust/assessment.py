"""From votes to a weight for each annotator and each vote."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from annotations.votes import carries_weight, is_counted, is_evidence
from learning.stats.trust import quality
from learning.stats.trust.beliefs import Others
from learning.stats.trust.kinds import HONEST
from learning.stats.trust.mixture import fit_mixture
from learning.stats.trust.records import Records, find_records, others_answers
from learning.stats.trust.rules import Rules
from learning.stats.trust.testimony import as_testimony, ruled_answers
from learning.stats.votes import RULING, UNKNOWN, VOTE, Bools, Floats, Ints, Votes

# Nobody with too few votes to judge falls below this.
BENEFIT_OF_DOUBT = 0.5
# Finer changes would rewrite every pair after every vote.
WEIGHT_DECIMALS = 2


@dataclass(frozen=True, eq=False)
class Decisions:
    """What curators have settled. Each array is (annotators,)."""

    heard: Bools  # False for those left out of results; they are still assessed, but affect nobody
    weight: Floats  # NaN where it is left to the model

    @classmethod
    def none(cls, annotators: int) -> "Decisions":
        return cls(np.ones(annotators, np.bool_), np.full(annotators, np.nan))


@dataclass(frozen=True, eq=False)
class Assessment:
    # For each annotator:
    decisions: Decisions
    records: Records
    kinds: Floats
    judged: Bools  # they have voted enough for a verdict
    model_weight: Floats
    weight: Floats  # the model's, unless a curator has overruled it
    score: Floats
    trusted: Bools
    # For each vote:
    expected: Floats
    consensus: Ints  # of the others
    classes: NDArray[np.int8]
    heard: Bools
    counted: Bools  # a real vote that is heard
    evidence: Bools  # counted, and not marked against gold: what a plain ranking rests on
    weights: Floats  # in results, rulings included


def assess(
    votes: Votes,
    rules: Rules | None = None,
    decisions: Decisions | None = None,
    each_round: Callable[[int], None] = lambda _: None,
) -> Assessment:
    rules, decisions = rules or Rules(), decisions or Decisions.none(len(votes.annotators))
    others = Others(votes)
    testimony = as_testimony(votes, others, decisions.heard)
    mixture = fit_mixture(testimony, others, decisions.heard, decisions.weight, each_round)
    cast = np.bincount(votes.annotator + 1, testimony.count, len(votes.annotators) + 1)[1:]
    judged = cast >= rules.trusted_votes
    honest = mixture.kinds[:, HONEST]
    model_weight = np.where(judged, honest, np.maximum(honest, BENEFIT_OF_DOUBT)).round(WEIGHT_DECIMALS)
    settled = ~np.isnan(decisions.weight)
    weight = np.where(settled, decisions.weight, model_weight if rules.trust_model else 1.0) * decisions.heard

    # The appended entry is for anonymous votes.
    voter_weight = np.append(weight, 1.0)[votes.annotator]
    ruled = ruled_answers(votes)
    consensus = np.where(ruled == UNKNOWN, others_answers(testimony, others, voter_weight), ruled)
    records = find_records(votes, consensus, rules.min_seconds)
    score = quality.quality_scores(records, rules)
    classes = quality.classify(votes, quality.is_poor(records, score, rules) & ~settled, rules)
    heard = np.append(decisions.heard, True)[votes.annotator]
    counted = is_counted(is_vote=votes.purpose == VOTE, is_heard=heard)
    evidence = is_evidence(counted=counted, marked=votes.truth != UNKNOWN)
    carries = carries_weight(evidence=evidence, trains=quality.may_train(classes, rules), ruled=ruled != UNKNOWN)
    return Assessment(
        decisions=decisions,
        records=records,
        kinds=mixture.kinds,
        judged=judged,
        model_weight=model_weight,
        weight=weight,
        score=score,
        trusted=quality.is_trusted(records, score, rules),
        expected=mixture.expected,
        consensus=consensus,
        classes=classes,
        heard=heard,
        counted=counted,
        evidence=evidence,
        weights=np.where(votes.purpose == RULING, 1.0, voter_weight * carries),
    )
