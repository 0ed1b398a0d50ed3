"""From two models' direct votes to the report: a verdict overall and in each slice, and whether a check passes."""

import math
from collections.abc import Callable, Collection, Iterator

import numpy as np

from annotations.slices import MAX_SLICES, describe_where
from learning.compare.engine import sentences
from learning.compare.engine.direct_votes import DirectVotes, ReadTexts
from learning.compare.engine.question import (
    BETTER,
    FAILED,
    MET,
    NO_SLICES,
    TOO_FEW_VOTES,
    Check,
    Question,
    Report,
    Result,
    Slice,
    Voter,
)
from learning.stats import compare
from learning.stats.compare import Interval, Method
from learning.stats.votes import UNKNOWN, count_omissions, plain_omissions, sum_by

DECIMALS = 6
VOTERS_LISTED = 20
# The intervals have been measured from this many prompts up.
FEW_PROMPTS = 15
# From a field and a value to the value as the report may show it.
Masking = Callable[[str, str], str]


def make_report(direct: DirectVotes, question: Question) -> Report:
    """Answer the question. An unknown field or value raises `BadInput`."""
    chosen = direct.slicer.select(question.filters)
    asked = direct if chosen is None else direct.among(chosen)
    counted, mask = asked.take(asked.weight > 0), _masking(direct, question)
    method = compare.sequential_interval if question.sequential else compare.clustered_interval
    sample, warnings = counted.sample(), list(_warnings(counted))
    overall = _result(counted, method(sample, compare.ALPHA) if sample.prompts else None, question.margin)
    slices = _slices(_split(counted, question, chosen, warnings), method, question.margin)
    check = _check(question, overall, slices, mask) if question.require else None
    slices = [{**one, "value": mask(one["by"], one["value"])} for one in slices]
    wins, ties, losses = sum_by(counted.votes.answers(), counted.votes.count, 3).astype(int).tolist()
    voters = _voters(counted, mask)
    found = Report(
        a=question.a,
        b=question.b,
        verdict=overall["verdict"],
        win_rate=overall["win_rate"],
        low=overall["low"],
        high=overall["high"],
        votes=overall["votes"],
        prompts=overall["prompts"],
        more_prompts=compare.more_prompts(sample, method, question.margin) if sample.prompts else None,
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
        left_out=count_omissions(asked.votes, plain_omissions(asked.omitted) if question.plain else asked.omitted),
        method=sentences.method(question, len(slices)),
        warnings=warnings,
    )
    found["summary"] = sentences.summary(found)
    if check:
        found["check"] = check
    if question.why:
        from learning.compare.engine.why import explain

        found["why"] = explain(counted)
    return found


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
    prompts = np.unique(votes.prompt[votes.prompt != UNKNOWN]).size + int(votes.count[votes.prompt == UNKNOWN].sum())
    rate, low, high, cast = shown.win_rate, shown.low, shown.high, int(votes.count.sum())
    return Result(verdict=shown.verdict(margin), win_rate=rate, low=low, high=high, votes=cast, prompts=prompts)


def _split(
    counted: DirectVotes, question: Question, chosen: set[int] | None, warnings: list[str]
) -> dict[tuple[str, str], DirectVotes]:
    """Return the votes of each slice that has any, and of each that the check requires."""
    slicer, fields = counted.slicer, [field for field in question.by if field != NO_SLICES]
    # A loss in one category should not hide just because nobody thought to ask.
    by_default = not question.by and counted.has_categories
    if by_default and len(slicer.groups("category")) > MAX_SLICES:
        warnings.append(f"There are over {MAX_SLICES} categories, so they have no verdicts of their own.")
    elif by_default:
        fields = ["category"]
    parts = {
        (field, value): part
        for field in fields
        for value, ids in slicer.split(field, chosen).items()
        if len((part := counted.among(ids)).ids)
    }
    if by_default and len(parts) == 1:
        parts = {}
    for field, value in question.required_slices:
        slicer.check(field, value, field="require_slice")
        parts[field, value] = counted.among(slicer.groups(field).get(value, ()))
    return parts


def _slices(parts: dict[tuple[str, str], DirectVotes], method: Method, margin: float) -> list[Slice]:
    samples = {name: part.sample() for name, part in parts.items() if len(part.ids)}
    intervals = dict(zip(samples, compare.corrected_intervals(list(samples.values()), method), strict=True))
    return [
        Slice(by=by, value=value, **_result(part, intervals.get((by, value)), margin))
        for (by, value), part in parts.items()
    ]


def _check(question: Question, overall: Result, slices: list[Slice], mask: Masking) -> Check:
    """Hold the whole and each required slice to the requirement. Any other slice fails it only by a clear loss."""
    places: list[tuple[str, Result, bool]] = [("overall", overall, True)]
    for one in slices:
        place = f"where {one['by']} is {mask(one['by'], one['value'])}"
        places.append((place, one, (one["by"], one["value"]) in question.required_slices))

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
        reason += ", and no slice shows a clear loss." if slices else "."
    return Check(require=question.require, passed=code == MET, exit_code=code, reason=reason)


def _masking(direct: DirectVotes, question: Question) -> Masking:
    """Return a function that, unless names are allowed, gives annotators numbers: from 1, by their votes."""
    if question.named:
        return lambda field, value: value
    names = direct.votes.annotators
    busiest = np.argsort(-sum_by(direct.votes.annotator + 1, direct.votes.count, len(names) + 1)[1:], kind="stable")
    numbers = {names[who]: f"Annotator {number}" for number, who in enumerate(busiest.tolist(), 1)}

    def mask(field: str, value: str) -> str:
        # A column of metadata may hold the voter's name again.
        holds_names = field == "annotator" or (field.startswith("metadata.") and not value.isdigit())
        return numbers.get(value, value) if holds_names else value

    return mask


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
    if unplaced := int(votes.count[votes.prompt == UNKNOWN].sum()):
        yield (
            f"Votes that name no prompt are each taken for one: {unplaced:,}. If many share a prompt, the interval is "
            "too narrow."
        )
    elif 0 < (prompts := np.unique(votes.prompt).size) < FEW_PROMPTS:
        yield f"Prompts: only {prompts}. The interval is rough, and new prompts help more than new votes."
    is_judge = np.array([*(name in counted.judges for name in votes.annotators), False])[votes.annotator]
    if is_judge.any():
        yield f"Model-labelled votes are counted: {votes.count[is_judge].sum():,} of {votes.count.sum():,}."
