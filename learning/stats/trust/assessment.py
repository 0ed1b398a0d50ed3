"""The way into the trust model: `assess` goes from votes to a weight for each annotator and each vote."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from numpy.typing import NDArray

from annotations.votes import carries_weight, is_counted, is_evidence
from learning.stats.trust import quality
from learning.stats.trust.mixture import Mixture, fit_mixture
from learning.stats.trust.observations import Observations, build_observations, ruled_answers
from learning.stats.trust.quality import Records, find_records, others_answers
from learning.stats.trust.rules import Rules
from learning.stats.trust.swarms import Swarm, find_partisans, find_swarms
from learning.stats.votes import RULING, UNKNOWN, VOTE, Bools, Floats, Ints, Votes, omission_codes, sum_by
from learning.stats.witnesses import DECIMALS

# Nobody with too few votes to judge falls below this, except in a swarm or for a plain habit.
BENEFIT_OF_DOUBT = 0.5
# One or two rankings that keep to a habit may be slips, however many pairs they have.
RANKINGS_FOR_HABIT = 3
# Finer changes would rewrite every pair after every vote.
WEIGHT_DECIMALS = 2


@dataclass(frozen=True, eq=False)
class Decisions:
    """What curators have decided. Each array is (annotators,)."""

    heard: Bools  # False for those left out of results; they are still assessed, but affect nobody
    weight: Floats  # NaN where it is left to the model
    judges: Bools  # judge models that no curator has withdrawn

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
    judged: Bools  # they have voted enough to be judged
    swarm: Ints  # the place in `swarms` of the one that they are part of, or UNKNOWN
    vouched: Bools  # their quick votes count
    model_weight: Floats
    weight: Floats  # the model's, unless a curator has overruled it
    score: Floats
    trusted: Bools
    # For each vote:
    classes: NDArray[np.int8]
    heard: Bools
    counted: Bools  # a real vote that is heard
    evidence: Bools  # counted, and not marked against gold: what a plain ranking rests on
    ruled: Bools  # its comparison has a ruling
    weights: Floats  # in results, rulings included
    omitted: NDArray[np.int8]  # why it is in no result, from `omission_codes`


def assess(
    votes: Votes,
    rules: Rules | None = None,
    decisions: Decisions | None = None,
    each_round: Callable[[int], None] = lambda _: None,
) -> Assessment:
    """Weigh every annotator and vote. An excluded annotator is still assessed, but affects nobody else.

    `each_round` is told the number of each round of EM, for progress.
    """
    rules, decisions = rules or Rules(), decisions or Decisions.none(len(votes.annotators))

    def each_vote(fact: Bools, anonymous: bool) -> Bools:
        return np.append(fact, anonymous)[votes.annotator]

    heard, marked = each_vote(decisions.heard, True), votes.truth != UNKNOWN
    counted = is_counted(is_vote=votes.purpose == VOTE, is_heard=heard)
    evidence = is_evidence(counted=counted, marked=marked)
    data, mixture, swarms = _fit(
        _with_prompts_categories(_as_if_unnamed(votes)), evidence, rules, decisions, each_round
    )

    tasks, pairs = (sum_by(data.who, one, data.people)[:-1].round(DECIMALS) for one in (data.tasks, data.votes.count))
    has_habit = mixture.has_habit[:-1] & ((tasks >= RANKINGS_FOR_HABIT) | (tasks == pairs))
    judged = (tasks >= rules.trusted_votes) | has_habit
    swarm = _members(votes, swarms, evidence)
    own = np.where(judged, mixture.weight[:-1], np.maximum(mixture.weight[:-1], BENEFIT_OF_DOUBT))
    model_weight = (own * (swarm == UNKNOWN)).round(WEIGHT_DECIMALS)
    settled = ~np.isnan(decisions.weight)
    weight = np.where(settled, decisions.weight, model_weight if rules.trust_model else 1.0) * decisions.heard
    voter_weight = np.append(weight, 1)[votes.annotator]

    quick, believed = quality.is_quick(votes, rules), model_weight >= BENEFIT_OF_DOUBT
    vouched = settled | believed & quality.quick_and_right(data, mixture.forecast, quick)[:-1]
    hurried = quick & ~each_vote(vouched, False)
    ruled = ruled_answers(votes)
    consensus = np.where(ruled == UNKNOWN, others_answers(data.votes, data.others, voter_weight), ruled)
    records = find_records(votes, consensus, hurried)
    score = quality.quality_scores(records, rules)
    # Honest people disagree where it is close, so a low score counts only against those whom the model doubts.
    poor = quality.is_poor(records, score, rules) & ~settled & ~believed
    swarmed = _rows_of(votes, swarms) & rules.trust_model
    classes = quality.classify(votes, rules, hurried=hurried, suspect=each_vote(poor, False) | swarmed)
    trains = quality.may_train(classes, rules)
    carries = carries_weight(evidence=evidence, trains=trains, ruled=ruled != UNKNOWN)
    omitted = omission_codes(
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
        classes=classes,
        heard=heard,
        counted=counted,
        evidence=evidence,
        ruled=ruled != UNKNOWN,
        weights=np.where(votes.purpose == RULING, 1.0, voter_weight * carries),
        omitted=omitted,
    )


def _fit(
    votes: Votes, evidence: Bools, rules: Rules, decisions: Decisions, each_round: Callable[[int], None]
) -> tuple[Observations, Mixture, list[Swarm]]:
    """Find the swarms, and judge people without their votes. If that changes whom swarms are tested against, repeat."""
    rounds, settled = count(), ~np.isnan(decisions.weight)

    def swarms_at(weight: Floats | float, has_habit: Bools) -> list[Swarm]:
        credibility = np.append(np.where(settled, decisions.weight, weight), 1)
        return find_swarms(votes, credibility[votes.annotator] * evidence, settled, has_habit, rules.trusted_votes)

    def judge_without(swarms: list[Swarm]) -> tuple[Observations, Mixture, list[Swarm]]:
        data = build_observations(votes, decisions.heard, _rows_of(votes, swarms))
        mixture = fit_mixture(data, decisions.heard, decisions.weight, lambda: each_round(next(rounds)))
        return data, mixture, swarms

    data, mixture, first = judge_without(swarms_at(1.0, np.zeros(len(settled) + 1, np.bool_)))
    swarms = swarms_at(np.maximum(mixture.weight[:-1], 1e-6), mixture.has_habit)
    swarms += find_partisans(data, mixture, settled, _rows_of(votes, swarms))
    same = np.array_equal(_rows_of(votes, first), _rows_of(votes, swarms))
    return (data, mixture, swarms) if same else judge_without(swarms)


def _as_if_unnamed(votes: Votes) -> Votes:
    """Hide the models of escalated votes. Judges chose those, so an honest voter may well go against the ranking."""
    if not (escalated := votes.escalated()).any():
        return votes
    a, b = (np.where(escalated, UNKNOWN, model) for model in (votes.model_a, votes.model_b))
    return replace(votes, model_a=a, model_b=b)


def _with_prompts_categories(votes: Votes) -> Votes:
    """Give all the votes on a prompt one category, or a bloc whose import names another would be alone in it."""
    of_prompt = np.full(votes.prompt.max(initial=0) + 1, UNKNOWN)
    np.maximum.at(of_prompt, votes.prompt[votes.prompt != UNKNOWN], votes.category[votes.prompt != UNKNOWN])
    return replace(votes, category=np.where(votes.prompt == UNKNOWN, votes.category, of_prompt[votes.prompt]))


def _rows_of(votes: Votes, swarms: list[Swarm]) -> Bools:
    among = np.zeros(len(votes), np.bool_)
    for swarm in swarms:
        among[swarm.rows] = True
    return among


def _members(votes: Votes, swarms: list[Swarm], evidence: Bools) -> Ints:
    """Return each annotator's swarm, if most of their votes went its way. The rest lose only those on its model."""
    size, members = len(votes.annotators), np.full(len(votes.annotators), UNKNOWN)
    cast = sum_by(votes.annotator + 1, votes.count * evidence, size + 1)[1:]
    for place, swarm in enumerate(swarms):
        theirs = votes.take(swarm.rows)
        for_model = np.sign(theirs.preference) * np.where(theirs.model_a == swarm.model, 1, -1)
        its_way = for_model == np.sign(swarm.share - swarm.expected)
        members[sum_by(theirs.annotator, theirs.count * its_way, size) > cast / 2] = place
    return members
