"""What is wrong with each annotator, as flags and in words."""

from dataclasses import dataclass, field

import numpy as np

from learning.stats.trust import favouritism
from learning.stats.trust.assessment import BENEFIT_OF_DOUBT, Assessment
from learning.stats.trust.kinds import HONEST, KINDS
from learning.stats.trust.records import Records
from learning.stats.trust.rules import Rules
from learning.stats.votes import VOTE, Floats, Votes

FLAGS = {
    "random": "Votes at random",
    "one_sided": "Keeps to one side",
    "always_tie": "Nearly always ties",
    "inverted": "Votes against the others",
    "favours_model": "Favours a model",
    "favours_length": "Goes by length",
    "too_fast": "Too fast",
    "fails_gold": "Fails gold",
    "inconsistent": "Inconsistent",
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
        if flag not in self.flags:
            self.flags.append(flag)
        self.reasons.append(reason)


def find_faults(votes: Votes, result: Assessment, rules: Rules, lengths: Floats | None = None) -> list[Finding]:
    """One finding for each annotator. `lengths` is (responses,), where texts are known."""
    findings = [_own_faults(result, who, rules) for who in range(len(votes.annotators))]
    real = votes.take(votes.purpose == VOTE)
    expected = result.expected[votes.purpose == VOTE]
    for favour in favouritism.favoured_models(real, expected):
        findings[favour.annotator].add("favours_model", _favour(votes.models[favour.subject], favour))
    for favour in [] if lengths is None else favouritism.favoured_lengths(real, expected, lengths):
        subject = "the shorter response" if favour.subject else "the longer response"
        findings[favour.annotator].add("favours_length", _favour(subject, favour))
    for finding, weight in zip(findings, result.model_weight.tolist(), strict=True):
        if finding.flags[:1] == ["random"] and any(flag.startswith("favours") for flag in finding.flags):
            # What looked like noise has an explanation.
            del finding.flags[0], finding.reasons[0]
        finding.risk = round(1 - weight * (1 - RISK_PER_FLAG) ** len(finding.flags), 4)
    return findings


def _own_faults(result: Assessment, who: int, rules: Rules) -> Finding:
    records = result.records
    if not result.judged[who]:
        return Finding("uncertain")
    finding = Finding(KINDS[HONEST])
    if result.model_weight[who] < BENEFIT_OF_DOUBT:
        finding.verdict = KINDS[1 + int(np.argmax(result.kinds[who, 1:]))]
        finding.add(*_kind_in_words(finding.verdict, records, who))
    if records.hurried[who] > POOR_RATE:
        finding.add("too_fast", f"took under {rules.min_seconds:g} s for {records.hurried[who]:.0%} of their votes")
    if (seen := records.gold_seen[who]) >= MIN_CHECKS and records.gold_rate[who] < POOR_RATE:
        finding.add("fails_gold", f"passed {seen * records.gold_rate[who]:,.0f} of {seen:,.0f} gold comparisons")
    if (seen := records.repeats[who]) >= MIN_CHECKS and records.consistency[who] < POOR_RATE:
        finding.add("inconsistent", f"kept to {seen * records.consistency[who]:,.0f} of {seen:,.0f} repeated answers")
    return finding


def _kind_in_words(kind: str, records: Records, who: int) -> tuple[str, str]:
    votes = f"{records.votes[who]:,.0f} votes"
    if kind in ("always_left", "always_right") and records.sided[who]:
        side, share = ("left", records.left[who]) if kind == "always_left" else ("right", records.right[who])
        return "one_sided", f"picked {side} in {share:.0%} of {records.sided[who]:,.0f} votes"
    if kind == "always_tie" and records.votes[who]:
        return kind, f"picked neither side in {records.neither[who]:.0%} of {votes}"
    opposed = records.opposed[who]
    detail = "" if np.isnan(opposed) else f" (against them {opposed:.0%} of the times that both took a side)"
    if kind == "inverted":
        return kind, f"mostly picked what the others rejected in {votes}{detail}"
    return "random", f"followed the others little better than chance in {votes}{detail}"


def _favour(subject: str, favour: favouritism.Favour) -> str:
    return f"gave {subject} {favour.share:.0%} of {favour.votes:,} votes, where others would give {favour.others:.0%}"
