"""From two models' direct votes to the report: a verdict overall and in each slice, and whether a check passes."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from annotations.slices import MAX_SLICES, describe_where
from learning.compare.engine import sentences
from learning.compare.engine.direct_votes import DirectVotes, ReadTexts
from learning.compare.engine.names import Masking, masking
from learning.compare.engine.question import (
    BETTER,
    FAILED,
    MET,
    NO_SLICES,
    TOO_FEW_VOTES,
    Check,
    CriterionResult,
    Question,
    Report,
    Result,
    Slice,
    Voter,
)
from learning.stats import compare
from learning.stats.compare import Interval, Method
from learning.stats.criteria import explained_shares
from learning.stats.judges.assistance import used_alone
from learning.stats.ranking.standings import ALONE, COMBINED, UNUSED, JudgeUse, by_judges_alone
from learning.stats.votes import OMISSION_CODES, UNKNOWN, Votes, count_omissions, plain_omissions, sum_by
from learning.stats.witnesses import task_shares

DECIMALS = 6
VOTERS_LISTED = 20
# The intervals have been measured from this many prompts up.
FEW_PROMPTS = 15
# The votes under each field and value.
Parts = dict[tuple[str, str], DirectVotes]


def make_report(by_criterion: Mapping[str, DirectVotes], question: Question, vetoes: Collection[str] = ()) -> Report:
    """Answer the question, given the overall votes under "" and each criterion's. A bad slice raises `BadInput`."""
    direct = by_criterion.get(question.criterion) or by_criterion[""].take(np.zeros(0, np.int64))
    chosen = direct.slicer.select(question.filters)
    asked, judges = _use_judges((direct if chosen is None else direct.among(chosen)).unescalated(), question)
    counted, alone = asked.counted(), bool(judges and judges["mode"] == ALONE)
    mask: Masking = (lambda field, value: value) if question.named else masking(direct)
    method = compare.sequential_interval if question.sequential else compare.clustered_interval
    sample, warnings = asked.sample(), list(_warnings(counted))
    overall = _result(counted, method(sample, compare.ALPHA) if sample.prompts else None, question.margin)
    parts = _split(asked, question, chosen, warnings)
    slices = _slices(parts, method, question.margin)
    disputed = _losses_that_trust_hides(parts, slices, method, question.margin)
    if disputed:
        places = sentences.listed([f"where {by} is {mask(by, value)}" for by, value in disputed])
        warnings.append(sentences.hidden_by_trust(question.a, places))
    required = [*question.required_slices, *disputed]
    criteria = _criteria(by_criterion, question, vetoes, chosen, method)
    if unasked := [name for name in vetoes if not any(one["name"] == name and one["votes"] for one in criteria)]:
        warnings.append(f"No vote between the two counts on the veto criterion {sentences.listed(unasked)}.")
    check = _check(question, overall, slices, criteria, required, mask) if question.require else None
    if check and check["passed"] and alone and not question.allow_judges_alone:
        check |= {"passed": False, "exit_code": TOO_FEW_VOTES, "reason": sentences.NEEDS_PEOPLE}
    elif check and alone:
        check["reason"] = by_judges_alone(check["reason"])
    more = compare.more_prompts(sample, method, question.margin) if sample.prompts else None
    slices = [{**one, "value": mask(one["by"], one["value"])} for one in slices]
    wins, ties, losses = sum_by(counted.votes.answers(), counted.votes.count, 3).astype(int).tolist()
    voters = _voters(counted, mask)
    omitted = asked.omitted * ~(asked.judged() & asked.assisted)
    found = Report(
        a=question.a,
        b=question.b,
        verdict=overall["verdict"],
        win_rate=overall["win_rate"],
        low=overall["low"],
        high=overall["high"],
        votes=overall["votes"],
        prompts=overall["prompts"],
        more_prompts=more and math.ceil(more * overall["prompts"] / sample.prompts),
        slices=slices,
        summary="",
        wins=wins,
        ties=ties,
        losses=losses,
        where=describe_where({name: [mask(name, one) for one in values] for name, values in question.filters.items()}),
        margin=question.margin,
        supported_margin=None if overall["low"] is None else max(math.floor(100 * (0.5 - overall["low"])) + 1, 0) / 100,
        sequential=question.sequential,
        annotators=len(voters),
        voters=voters[:VOTERS_LISTED],
        left_out=count_omissions(asked.votes, plain_omissions(omitted) if question.plain else omitted),
        method=sentences.method(question, len(slices), by_conversation=sample.prompts < overall["prompts"]),
        warnings=warnings,
    )
    if question.criterion:
        found["criterion"] = question.criterion
    if criteria:
        found["criteria"] = criteria
    if judges:
        found["judges"] = judges
        if judges["mode"] == COMBINED:
            found["method"] += f" {judges['note']}"
        else:
            warnings.insert(0, judges["note"])
    found["summary"] = sentences.summary(found)
    if check:
        found["check"] = check
    if question.why:
        from learning.compare.engine.why import explain

        found["why"] = explain(counted)
    return found


def _use_judges(asked: DirectVotes, question: Question) -> tuple[DirectVotes, JudgeUse | None]:
    """Decide once, for the whole and for all its slices, what the judges' votes are used for."""
    if not question.with_judges:
        return asked, None
    if (judged := asked.judged()).any() and not asked.weight.any():
        return asked.by_judges(), used_alone(asked.votes, judged)
    use = asked.assistance().use
    if question.sequential:
        use |= {"mode": UNUSED, "gain": 1.0, "note": sentences.NO_JUDGES_IN_SEQUENCE}
    if use["mode"] == UNUSED and judged.any():
        rate = np.average(asked.votes.hard_labels()[judged], weights=asked.votes.count[judged])
        use["note"] += f" By themselves, the judges would give {question.a} {rate:.1%}."
    return replace(asked, assisted=use["mode"] == COMBINED), use


def with_texts(report: Report, read: ReadTexts, hidden_names: Collection[str]) -> Report:
    """Return the report with the texts of its losses, if it has any, and without `hidden_names` in the reasons."""
    if "why" not in report:
        return report
    from learning.compare.engine.why import show_losses

    return {**report, "why": {**report["why"], "losses": show_losses(report["why"]["losses"], read, hidden_names)}}


def _result(counted: DirectVotes, interval: Interval | None, margin: float) -> Result:
    if interval is None:
        return Result(verdict="undecided", win_rate=None, low=None, high=None, votes=0, prompts=0)
    # Rounded first, so that the verdict agrees with the figures as they are shown.
    shown = Interval(*(round(one, DECIMALS) for one in (interval.win_rate, interval.low, interval.high)))
    votes = counted.votes
    prompts = np.unique(votes.prompt[votes.prompt != UNKNOWN]).size + _unplaced(votes)
    rate, low, high, cast = shown.win_rate, shown.low, shown.high, int(votes.count.sum())
    return Result(verdict=shown.verdict(margin), win_rate=rate, low=low, high=high, votes=cast, prompts=prompts)


def _unplaced(votes: Votes) -> int:
    """Count the votes and rankings that name no prompt."""
    return round(float((votes.count * task_shares(votes))[votes.prompt == UNKNOWN].sum()))


def _split(asked: DirectVotes, question: Question, chosen: set[int] | None, warnings: list[str]) -> Parts:
    """Return the votes of each slice that has any, even if none has weight, and of each that the check requires."""
    slicer, cast = asked.slicer, asked.take(asked.evidence | (asked.weight > 0) | (asked.judged() & asked.assisted))

    def parts_by(field: str) -> Parts:
        found = {(field, value): cast.among(ids) for value, ids in slicer.split(field, chosen).items()}
        return {name: part for name, part in found.items() if len(part.ids)}

    parts = {name: part for field in question.by if field != NO_SLICES for name, part in parts_by(field).items()}
    # A loss in one category should not hide just because nobody thought to ask, or asked about something else.
    if asked.has_categories and (not question.by or (question.require and NO_SLICES not in question.by)):
        if len(slicer.groups("category")) > MAX_SLICES:
            warnings.append(f"There are over {MAX_SLICES} categories, so they have no verdicts of their own.")
        elif len(categories := parts_by("category")) > 1:
            parts |= categories
    for field, value in question.required_slices:
        slicer.check(field, value, field="require_slice")
        parts[field, value] = cast.among(slicer.groups(field).get(value, ()))
    return parts


def _results(parts: Parts, method: Method, margin: float) -> dict[tuple[str, str], Result]:
    """Give each part a verdict, with intervals that are widened for their number."""
    samples = {name: part.sample() for name, part in parts.items() if part.weight.any()}
    intervals = dict(zip(samples, compare.corrected_intervals(list(samples.values()), method), strict=True))
    return {name: _result(part.counted(), intervals.get(name), margin) for name, part in parts.items()}


def _slices(parts: Parts, method: Method, margin: float) -> list[Slice]:
    return [Slice(by=by, value=value, **result) for (by, value), result in _results(parts, method, margin).items()]


def _criteria(
    by_criterion: Mapping[str, DirectVotes],
    question: Question,
    vetoes: Collection[str],
    chosen: set[int] | None,
    method: Method,
) -> list[CriterionResult]:
    """Give a verdict on each criterion. The vetoes are corrected only for each other, so that no other blunts them."""
    if len(by_criterion) == 1:
        return []
    asked = {
        name: _use_judges((direct if chosen is None else direct.among(chosen)).unescalated(), question)[0]
        for name, direct in by_criterion.items()
    }
    overall = asked.pop("")
    shares = explained_shares(
        overall.votes, overall.weight * overall.votes.count, {n: one.votes for n, one in asked.items()}
    )
    found = []
    for veto in (True, False):
        parts = {("", name): part for name, part in asked.items() if (name in vetoes) == veto}
        for (_, name), result in _results(parts, method, question.margin).items():
            explains = round(shares[name], DECIMALS) if name in shares else None
            found.append(CriterionResult(name=name, veto=veto, explains=explains, **result))
    return found


def _losses_that_trust_hides(parts: Parts, slices: list[Slice], method: Method, margin: float) -> list[tuple[str, str]]:
    """Return the slices that are a clear loss in a plain count, and not once most of their weight is gone.

    Votes alone cannot always tell a slice's own experts from a bloc, so a curator has to look.
    """

    def is_thinned(part: DirectVotes) -> bool:
        cast = part.votes.count * (part.evidence & (part.omitted != OMISSION_CODES["ruled"]))
        return bool(cast @ part.weight < cast.sum() / 2)

    not_worse = ((one["by"], one["value"]) for one in slices if one["verdict"] != "worse")
    thinned = {name for name in not_worse if is_thinned(parts[name])}
    plain = _slices({name: part.plainly() for name, part in parts.items()}, method, margin) if thinned else []
    return [name for one in plain if one["verdict"] == "worse" and (name := (one["by"], one["value"])) in thinned]


def _check(
    question: Question,
    overall: Result,
    slices: list[Slice],
    criteria: list[CriterionResult],
    required_slices: list[tuple[str, str]],
    mask: Masking,
) -> Check:
    """Hold the whole and each required slice to the requirement. Other slices and vetoes fail by a clear loss."""
    whole = f"on {question.criterion}" if question.criterion else "overall"
    places: list[tuple[str, Result, bool]] = [(whole, overall, True)]
    vetoes = (one for one in criteria if one["veto"] and one["name"] != question.criterion)
    places += [(f"on the veto criterion {one['name']}", one, False) for one in vetoes]
    for one in slices:
        place = f"where {one['by']} is {mask(one['by'], one['value'])}"
        places.append((place, one, (one["by"], one["value"]) in required_slices))

    def is_met(result: Result) -> bool:
        if question.require == BETTER:
            return result["verdict"] == "better"
        return result["low"] is not None and result["low"] > 0.5 - question.margin

    worse = [place for place, result, _ in places if result["verdict"] == "worse"]
    unmet = [(place, result) for place, result, required in places if required and not is_met(result)]
    same = [place for place, result in unmet if result["verdict"] == "same"]
    a, b = question.a, question.b
    if worse:
        code, reason = FAILED, f"{a} is worse than {b} {sentences.listed(worse)}."
    elif same:
        code, reason = FAILED, f"{a} is no better than {b} {sentences.listed(same)}: they are the same."
    elif unmet:
        code, reason = TOO_FEW_VOTES, f"There are too few votes to say {sentences.listed([one[0] for one in unmet])}."
    else:
        code, reason = MET, f"{a} is {question.require.replace('-', ' ')} than {b}"
        reason += f" {whole}" * bool(question.criterion)
        reason += ", and no slice shows a clear loss." if slices else "."
    return Check(require=question.require, passed=code == MET, exit_code=code, reason=reason)


def _voters(counted: DirectVotes, mask: Masking) -> list[Voter]:
    """Return those whose votes count, the busiest first."""
    votes, names = counted.votes, counted.votes.annotators
    cast, weight, won = (
        sum_by(votes.annotator + 1, votes.count * values, len(names) + 1)[1:]
        for values in (1, counted.weight, votes.hard_labels())
    )
    return [
        Voter(
            name=mask("annotator", names[who]),
            kind="model" if names[who] in counted.judges else "person",
            votes=int(cast[who]),
            weight=round(weight[who] / cast[who], 2).item(),
            win_rate=round(won[who] / cast[who], DECIMALS).item(),
        )
        for who in np.argsort(-cast, kind="stable")[: np.count_nonzero(cast)].tolist()
    ]


def _warnings(counted: DirectVotes) -> Iterator[str]:
    votes = counted.votes
    if unplaced := _unplaced(votes):
        yield (
            f"Votes that name no prompt are each taken for one: {unplaced:,}. If many share a prompt, the interval is "
            "too narrow."
        )
    elif 0 < (prompts := np.unique(votes.conversation).size) < FEW_PROMPTS:
        yield f"Prompts: only {prompts}. The interval is rough, and new prompts help more than new votes."
