"""What an assessment found, for people to read: each annotator's flags with reasons, and a summary of the crowd."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from annotations.votes import CLASSES
from learning.stats.trust.assessment import BENEFIT_OF_DOUBT, Assessment
from learning.stats.trust.mixture import HONEST, INVERTED, KINDS, LEFT, LONGER, PARTISAN, RIGHT, SHORTER, TIE, Mixture
from learning.stats.trust.observations import OtherVoters
from learning.stats.votes import GOLD, UNKNOWN, Floats, Ints, Votes, count_omissions, sum_by
from learning.stats.witnesses import task_shares

# For each habit: its flag, and what it picks.
HABITS = {
    LEFT: ("one_sided", "left"),
    RIGHT: ("one_sided", "right"),
    TIE: ("always_tie", "neither side"),
    LONGER: ("favours_length", "the longer response"),
    SHORTER: ("favours_length", "the shorter response"),
    PARTISAN: ("favours_model", "{model}"),
}
IN_RANKINGS = {LEFT: "the response shown earlier", RIGHT: "the response shown later"}
# Gold answers or repeats needed before a poor rate is worth a flag.
MIN_CHECKS = 5
POOR_RATE = 0.5
# Each flag raises the risk by this share of what is left.
RISK_PER_FLAG = 0.4
DECIMALS = 6


@dataclass
class Finding:
    verdict: str  # a kind, or "uncertain"
    flags: list[str] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    risk: float = 0.0

    def add(self, flag: str, reason: str) -> None:
        self.flags.append(flag)
        self.reasons.append(reason)


def find_faults(votes: Votes, result: Assessment) -> list[Finding]:
    """Return one finding for each annotator."""
    findings = []
    for who, weight in enumerate(result.model_weight.tolist()):
        finding = _own_faults(votes, result, who) if result.judged[who] else Finding("uncertain")
        if result.swarm[who] != UNKNOWN:
            swarm = result.swarms[result.swarm[who]]
            gave = f"gave {votes.models[swarm.model]} {swarm.share:.0%} of their votes on it"
            group = f"one of {swarm.accounts:,} accounts with few other votes"
            finding.add("swarm", f"{group} that {gave}, where proven voters would give {swarm.expected:.0%}")
        finding.risk = round(1 - weight * (1 - RISK_PER_FLAG) ** len(finding.flags), 4)
        findings.append(finding)
    return findings


def _own_faults(votes: Votes, result: Assessment, who: int) -> Finding:
    records, finding = result.records, Finding(KINDS[HONEST])
    if result.mixture.weight[who].round(2) < BENEFIT_OF_DOUBT:
        kind = _likeliest_fault(result.mixture, who)
        finding.verdict = KINDS[kind]
        finding.add(*_kind_in_words(kind, votes, result, who))
    if records.hurried[who] > POOR_RATE:
        finding.add("too_fast", f"took too little time to read in {records.hurried[who]:.0%} of their votes")
    if (seen := records.gold_seen[who]) >= MIN_CHECKS and records.gold_rate[who] < POOR_RATE:
        finding.add("fails_gold", f"passed {seen * records.gold_rate[who]:,.0f} of {seen:,.0f} gold comparisons")
    if (seen := records.repeats[who]) >= MIN_CHECKS and records.consistency[who] < POOR_RATE:
        finding.add("inconsistent", f"kept to {seen * records.consistency[who]:,.0f} of {seen:,.0f} repeated answers")
    return finding


def _likeliest_fault(mixture: Mixture, who: int) -> int:
    chance, kept = mixture.kinds[who], mixture.likelihoods.habits.share[who]
    kind, side = 1 + int(np.argmax(chance[1:])), max(LEFT, RIGHT, key=lambda side: kept[side])
    # Where a model is always shown on one side, the side is the plainer explanation.
    return side if kind == PARTISAN and chance[side] > 0 and kept[side] >= kept[kind] else kind


def _kind_in_words(kind: int, votes: Votes, result: Assessment, who: int) -> tuple[str, str]:
    likelihoods, ranks = result.mixture.likelihoods, result.records.rankings[who] > 0
    cast = f"{result.records.votes[who]:,.0f} {'tasks' if ranks else 'votes'}"
    if kind in HABITS:
        (flag, what), habits = HABITS[kind], likelihoods.habits
        what = what.format(model=votes.models[likelihoods.favoured[who]] if kind == PARTISAN else "")
        what, shown = (
            (IN_RANKINGS.get(kind, what), f"the pairs in {cast}")
            if ranks
            else (what, f"{habits.votes[who, kind]:,.0f} votes")
        )
        picked = f"picked {what} in {habits.share[who, kind]:.0%} of {shown}"
        return flag, f"{picked}, where others would in {habits.forecast[who, kind]:.0%}"
    opposed = result.records.opposed[who]
    detail = "" if np.isnan(opposed) else f" (against them {opposed:.0%} of the times that both took a side)"
    if kind == INVERTED:
        return "inverted", f"mostly picked what the others rejected in {cast}{detail}"
    return "random", f"followed the others little better than chance in {cast}{detail}"


def summarise_crowd(votes: Votes, result: Assessment, flagged: int) -> dict[str, Any]:
    """Return what a fit stores about its crowd. `trusted_alpha` is over the votes that weigh a half or more."""
    counted = votes.take(result.counted)
    for_left, tasks = counted.preference * counted.left_signs(), counted.count * task_shares(counted)
    classed = result.counted | (result.heard & (votes.purpose == GOLD))
    classes = sum_by(result.classes[classed].astype(np.int64), votes.count[classed], len(CLASSES))
    return {
        "alpha": json_number(_direction_alpha(counted)),
        "trusted_alpha": json_number(_direction_alpha(votes.take(result.counted & (result.weights >= 0.5)))),
        "left": round(tasks[for_left > 0].sum()),
        "right": round(tasks[for_left < 0].sum()),
        "classes": dict(zip(CLASSES, classes.astype(int).tolist(), strict=True)),
        "flagged": flagged,
        "left_out": count_omissions(votes, result.omitted),
    }


def krippendorff_alpha(item: Ints, value: Ints, count: Floats | Ints, levels: int) -> float:
    """Return ordinal alpha, 1 - observed / expected disagreement on one item, or NaN where it is undefined.

    The scale has no direction: each item also counts mirrored, so it does not matter which response is A.
    """
    table = sum_by(item * levels + value, count, (item.max(initial=0) + 1) * levels).reshape(-1, levels)
    table = table[table.sum(axis=1) > 1]
    # The diagonal, which would need each value's pairing with itself taken off, has no distance anyway.
    coincidences = (table / (table.sum(axis=1, keepdims=True) - 1)).T @ table
    totals = (table + table[:, ::-1]).sum(axis=0) / 2
    rank = np.cumsum(totals) - totals / 2
    distance = np.subtract.outer(rank, rank) ** 2
    expected = totals @ distance @ totals
    return float(1 - (totals.sum() - 1) * (coincidences * distance).sum() / expected) if expected else math.nan


def _direction_alpha(votes: Votes) -> float:
    """Return alpha on A, neither or B, over comparisons whose prompt is known. Nobody agrees with themselves."""
    count = OtherVoters(votes).final_counts(votes, votes.prompt != UNKNOWN)
    return krippendorff_alpha(votes.comparison, votes.answers(), count, 3)


def json_number(value: float) -> float | None:
    """Round a rate or a score for storing, and give None for NaN."""
    return None if math.isnan(value) else round(float(value), DECIMALS)
