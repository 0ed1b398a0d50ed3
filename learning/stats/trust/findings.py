"""What is wrong with each annotator, as flags and in words."""

from dataclasses import dataclass, field

import numpy as np

from learning.stats.trust import kinds
from learning.stats.trust.assessment import BENEFIT_OF_DOUBT, Assessment
from learning.stats.trust.mixture import Mixture
from learning.stats.votes import UNKNOWN, Votes

FLAGS = {
    "random": "Votes at random",
    "one_sided": "Keeps to one side",
    "always_tie": "Nearly always ties",
    "inverted": "Votes against the others",
    "favours_model": "Favours a model",
    "favours_length": "Goes by length",
    "swarm": "Part of a swarm",
    "too_fast": "Too fast",
    "fails_gold": "Fails gold",
    "inconsistent": "Inconsistent",
}
# For each habit: its flag, and what it picks.
HABITS = {
    kinds.LEFT: ("one_sided", "left"),
    kinds.RIGHT: ("one_sided", "right"),
    kinds.TIE: ("always_tie", "neither side"),
    kinds.LONGER: ("favours_length", "the longer response"),
    kinds.SHORTER: ("favours_length", "the shorter response"),
    kinds.PARTISAN: ("favours_model", "{model}"),
}
# Gold answers or repeats needed before a poor rate is worth a flag.
MIN_CHECKS = 5
POOR_RATE = 0.5
# Each flag raises the risk by this share of what is left.
RISK_PER_FLAG = 0.4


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
    records, finding = result.records, Finding(kinds.KINDS[kinds.HONEST])
    if result.mixture.weight[who].round(2) < BENEFIT_OF_DOUBT:
        kind = _likeliest_fault(result.mixture, who)
        finding.verdict = kinds.KINDS[kind]
        finding.add(*_kind_in_words(kind, votes, result, who))
    if records.hurried[who] > POOR_RATE:
        finding.add("too_fast", f"took too little time to read in {records.hurried[who]:.0%} of their votes")
    if (seen := records.gold_seen[who]) >= MIN_CHECKS and records.gold_rate[who] < POOR_RATE:
        finding.add("fails_gold", f"passed {seen * records.gold_rate[who]:,.0f} of {seen:,.0f} gold comparisons")
    if (seen := records.repeats[who]) >= MIN_CHECKS and records.consistency[who] < POOR_RATE:
        finding.add("inconsistent", f"kept to {seen * records.consistency[who]:,.0f} of {seen:,.0f} repeated answers")
    return finding


def _likeliest_fault(mixture: Mixture, who: int) -> int:
    chance, kept = mixture.kinds[who], mixture.evidence.habits.share[who]
    kind, side = 1 + int(np.argmax(chance[1:])), max(kinds.LEFT, kinds.RIGHT, key=lambda side: kept[side])
    # Where a model is always shown on one side, the side is the plainer explanation.
    return side if kind == kinds.PARTISAN and chance[side] > 0 and kept[side] >= kept[kind] else kind


def _kind_in_words(kind: int, votes: Votes, result: Assessment, who: int) -> tuple[str, str]:
    evidence = result.mixture.evidence
    if kind in HABITS:
        (flag, what), habits = HABITS[kind], evidence.habits
        what = what.format(model=votes.models[evidence.favoured[who]] if kind == kinds.PARTISAN else "")
        picked = f"picked {what} in {habits.share[who, kind]:.0%} of {habits.votes[who, kind]:,.0f} votes"
        return flag, f"{picked}, where others would in {habits.forecast[who, kind]:.0%}"
    cast, opposed = f"{result.records.votes[who]:,.0f} votes", result.records.opposed[who]
    detail = "" if np.isnan(opposed) else f" (against them {opposed:.0%} of the times that both took a side)"
    if kind == kinds.INVERTED:
        return "inverted", f"mostly picked what the others rejected in {cast}{detail}"
    return "random", f"followed the others little better than chance in {cast}{detail}"
