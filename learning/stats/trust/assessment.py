"""From votes to a weight for each annotator and each vote."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import NDArray

from annotations.votes import carries_weight, is_counted, is_evidence
from learning.stats.omissions import first_reasons
from learning.stats.trust import quality
from learning.stats.trust.mixture import Mixture, fit_mixture
from learning.stats.trust.partisans import find_partisans
from learning.stats.trust.records import Records, find_records, others_answers
from learning.stats.trust.rules import Rules
from learning.stats.trust.swarms import Swarm, find_swarms
from learning.stats.trust.testimony import Testimony, as_testimony, ruled_answers
from learning.stats.votes import RULING, UNKNOWN, VOTE, Bools, Floats, Ints, Votes, sum_by

# Nobody with too few votes to judge falls below this, except in a swarm or for a plain habit.
BENEFIT_OF_DOUBT = 0.5
# Finer changes would rewrite every pair after every vote.
WEIGHT_DECIMALS = 2


@dataclass(frozen=True, eq=False)
class Decisions:
    """What curators have settled. Each array is (annotators,)."""

    heard: Bools  # False for those left out of results; they are still assessed, but affect nobody
    weight: Floats  # NaN where it is left to the model
    judges: Bools  # judge models, not people

    @classmethod
    def none(cls, annotators: int) -> "Decisions":
        return cls(np.ones(annotators, np.bool_), np.full(annotators, np.nan), np.zeros(annotators, np.bool_))


@dataclass(frozen=True, eq=False)
class Assessment:
    mixture: Mixture
    swarms: list[Swarm]
    # For each annotator:
    decisions: Decisions
    records: Records
    judged: Bools  # they have voted enough for a verdict
    swarm: Ints  # the place in `swarms` of the one that they are part of, or UNKNOWN
    vouched: Bools  # their quick votes count
    model_weight: Floats
    weight: Floats  # the model's, unless a curator has overruled it
    score: Floats
    trusted: Bools
    # For each vote:
    consensus: Ints  # of the others
    classes: NDArray[np.int8]
    heard: Bools
    counted: Bools  # a real vote that is heard
    evidence: Bools  # counted, and not marked against gold: what a plain ranking rests on
    weights: Floats  # in results, rulings included
    omitted: NDArray[np.int8]  # why it is in no result, from `omissions.first_reasons`


def assess(
    votes: Votes,
    rules: Rules | None = None,
    decisions: Decisions | None = None,
    each_round: Callable[[int], None] = lambda _: None,
) -> Assessment:
    rules, decisions = rules or Rules(), decisions or Decisions.none(len(votes.annotators))

    def each_vote(fact: Bools, anonymous: bool) -> Bools:
        return np.append(fact, anonymous)[votes.annotator]

    heard, marked = each_vote(decisions.heard, True), votes.truth != UNKNOWN
    counted = is_counted(is_vote=votes.purpose == VOTE, is_heard=heard)
    evidence = is_evidence(counted=counted, marked=marked)
    testimony, mixture, swarms = _fit(votes, evidence, rules, decisions, each_round)

    judged = sum_by(testimony.who, testimony.votes.count, testimony.people)[:-1] >= rules.trusted_votes
    judged |= mixture.lazy[:-1]
    swarm = _members(votes, swarms, evidence)
    own = np.where(judged, mixture.weight[:-1], np.maximum(mixture.weight[:-1], BENEFIT_OF_DOUBT))
    model_weight = (own * (swarm == UNKNOWN)).round(WEIGHT_DECIMALS)
    settled = ~np.isnan(decisions.weight)
    weight = np.where(settled, decisions.weight, model_weight if rules.trust_model else 1.0) * decisions.heard
    voter_weight = np.append(weight, 1)[votes.annotator]

    quick, believed = quality.is_quick(votes, rules), model_weight >= BENEFIT_OF_DOUBT
    vouched = settled | believed & quality.quick_and_right(testimony, mixture.forecast, quick)[:-1]
    hurried = quick & ~each_vote(vouched, False)
    ruled = ruled_answers(votes)
    consensus = np.where(ruled == UNKNOWN, others_answers(testimony.votes, testimony.others, voter_weight), ruled)
    records = find_records(votes, consensus, hurried)
    score = quality.quality_scores(records, rules)
    # Honest people disagree where it is close, so a low score alone condemns nobody.
    poor = quality.is_poor(records, score, rules) & ~settled & ~believed
    swarmed = _rows_of(votes, swarms) & rules.trust_model
    classes = quality.classify(votes, rules, hurried=hurried, suspect=each_vote(poor, False) | swarmed)
    trains = quality.may_train(classes, rules)
    carries = carries_weight(evidence=evidence, trains=trains, ruled=ruled != UNKNOWN)
    omitted = first_reasons(
        votes,
        judge=~heard & each_vote(decisions.judges, False),
        excluded=~heard,
        gold=marked,
        ruled=ruled != UNKNOWN,
        swarm=swarmed & (~trains | (voter_weight == 0)),
        distrusted=voter_weight == 0,
        too_quick=hurried & ~trains,
        low_class=~trains,
        no_confidence=votes.confidence == 0,
    )
    return Assessment(
        mixture=mixture,
        swarms=swarms,
        decisions=decisions,
        records=records,
        judged=judged,
        swarm=swarm,
        vouched=vouched,
        model_weight=model_weight,
        weight=weight,
        score=score,
        trusted=quality.is_trusted(records, score, rules),
        consensus=consensus,
        classes=classes,
        heard=heard,
        counted=counted,
        evidence=evidence,
        weights=np.where(votes.purpose == RULING, 1.0, voter_weight * carries),
        omitted=omitted,
    )


def _fit(
    votes: Votes, evidence: Bools, rules: Rules, decisions: Decisions, each_round: Callable[[int], None]
) -> tuple[Testimony, Mixture, list[Swarm]]:
    """Find the swarms, and judge people without their votes. If that changes whom swarms are tested against, repeat."""
    rounds, settled = count(), ~np.isnan(decisions.weight)

    def swarms_at(weight: Floats | float, lazy: Bools) -> list[Swarm]:
        credit = np.append(np.where(settled, decisions.weight, weight), 1)
        return find_swarms(votes, credit[votes.annotator] * evidence, settled, lazy, rules.trusted_votes)

    def judge_without(swarms: list[Swarm]) -> tuple[Testimony, Mixture, list[Swarm]]:
        testimony = as_testimony(votes, decisions.heard, _rows_of(votes, swarms))
        mixture = fit_mixture(testimony, decisions.heard, decisions.weight, lambda: each_round(next(rounds)))
        return testimony, mixture, swarms

    testimony, mixture, first = judge_without(swarms_at(1.0, np.zeros(len(settled) + 1, np.bool_)))
    swarms = swarms_at(np.maximum(mixture.weight[:-1], 1e-6), mixture.lazy)
    swarms += find_partisans(testimony, mixture, settled, _rows_of(votes, swarms))
    same = np.array_equal(_rows_of(votes, first), _rows_of(votes, swarms))
    return (testimony, mixture, swarms) if same else judge_without(swarms)


def _rows_of(votes: Votes, swarms: list[Swarm]) -> Bools:
    among = np.zeros(len(votes), np.bool_)
    for swarm in swarms:
        among[swarm.rows] = True
    return among


def _members(votes: Votes, swarms: list[Swarm], evidence: Bools) -> Ints:
    """Find who cast most of their votes a swarm's way. The others in its group lose only their votes on its model."""
    size, members = len(votes.annotators), np.full(len(votes.annotators), UNKNOWN)
    cast = sum_by(votes.annotator + 1, votes.count * evidence, size + 1)[1:]
    for place, swarm in enumerate(swarms):
        theirs = votes.take(swarm.rows)
        for_model = np.sign(theirs.preference) * np.where(theirs.model_a == swarm.model, 1, -1)
        its_way = for_model == np.sign(swarm.share - swarm.expected)
        members[sum_by(theirs.annotator, theirs.count * its_way, size) > cast / 2] = place
    return members
