"""A log's votes, numbered and turned as importing it into a project would leave them."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from annotations.formats import rows
from learning.logs.log import Log
from learning.logs.verdicts import Verdicts, read_verdicts
from learning.stats.votes import PURPOSES, RULING, STRONGEST, UNKNOWN, VOTE, Bools, Ints, Votes, sum_by
from tiebreak.files import values

# Without any of these, the checks of trust have nothing to go on.
TRUST_FIELDS = ("annotator", "confidence", "seconds", "purpose", "gold")
# What `parse_row` needs beside the field that it is asked about.
STAND_IN = {"model_a": "a", "model_b": "b", "winner": "a"}
TEXT_STAND_IN = {**STAND_IN, "prompt": "?", "response_a": "", "response_b": ""}


@dataclass(frozen=True, eq=False)
class Study:
    votes: Votes
    needs_trust: bool = False
    # For each annotator, whether they are a judge model.
    judges: Bools | None = None
    # The distinct response texts, and each response's place among them.
    texts: list[rows.ResponseRow] | None = None
    text: Ints | None = None


def read_study(log: Log) -> Study:
    verdicts = read_verdicts(log)
    count = log.each("count", lambda row, name: values.whole_number(row, name, 1, rows.MAX_COUNT) or 1, np.int64)
    if not any(field in log for field in (*TRUST_FIELDS, "response_a", "prompt", "prompt_id")):
        return Study(_tally(verdicts, count))

    purpose = log.each("purpose", lambda row, name: PURPOSES.index(values.choice(row, name, PURPOSES)), np.int8)
    (annotator,), annotators = log.labels("annotator")
    votes = verdicts.with_columns(
        prompt=_prompts(log),
        count=count,
        annotator=np.where(purpose == RULING, UNKNOWN, annotator),
        annotators=annotators,
        purpose=purpose,
        confidence=log.numbers("confidence", 0, 1),
        seconds=log.numbers("seconds", 0, 10**9),
        flipped=UNKNOWN if "loser" in log else log.each("shown_left", _flipped, np.int8),
    )
    needs_trust = any(field in log for field in TRUST_FIELDS)
    if not needs_trust and "response_a" not in log:
        return Study(votes)

    said, texts = _texts(log)
    model = np.stack([votes.model_a, votes.model_b], axis=1).ravel()
    response, first_use = _number(votes.prompt.repeat(2), model, said)
    votes, swapped = _turn(votes, response[::2], response[1::2])
    votes = replace(votes, truth=_truths(log, votes, swapped))
    by_model = log.each("annotator_kind", _is_judge_model, bool)
    judges = sum_by(votes.annotator + 1, by_model, len(annotators) + 1)[1:] > 0
    return Study(votes.take(verdicts.cast), needs_trust, judges, texts, said[first_use])


def _tally(votes: Verdicts, count: Ints) -> Votes:
    """Votes that say nothing else are all alike, so the engine need only see each kind and its count."""
    if len(count) < 4 * len(votes.models) ** 2:
        return votes.with_columns(count=count)
    shape = (len(votes.models), len(votes.models), 2 * STRONGEST + 1, 2, 2)
    kind = votes.model_a * shape[1]
    kind += votes.model_b
    kind *= math.prod(shape[2:])
    kind += ((votes.preference + STRONGEST) * 2 + votes.graded) * 2 + votes.both_bad
    totals = sum_by(kind, count, 0) if count.sum() > len(count) else np.bincount(kind)
    kinds = np.flatnonzero(totals)
    a, b, strength, graded, bad = np.unravel_index(kinds, shape)
    return Votes.of(
        strength - STRONGEST,
        model_a=a,
        model_b=b,
        graded=graded,
        both_bad=bad,
        count=totals[kinds],
        models=votes.models,
    )


def _number(*parts: Ints) -> tuple[Ints, Ints]:
    """Number the distinct combinations as they first appear; also where each does."""
    numbers = np.zeros(len(parts[0]), np.int64)
    for part in parts:
        keys = numbers * (int(part.max()) + 2) + part + 1
        numbers = pa.array(keys).dictionary_encode().indices.to_numpy().astype(np.int64)
    return numbers, np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))


def _prompts(log: Log) -> Ints:
    """A prompt's text says which it is; failing that, its id and turn."""
    prompt = np.full(len(log), UNKNOWN)
    if "prompt_id" in log:
        prompt = log.labels("prompt_id")[0][0]
        if "turn" in log:
            prompt = np.where(prompt == UNKNOWN, UNKNOWN, _number(prompt, log.labels("turn")[0][0])[0])
    if "prompt" in log:
        codes, keys = log.read("prompt", _prompt_key)
        if "response_a" not in log:
            keys = [key.strip() for key in keys]
        numbers = {"": UNKNOWN} | {key: number for number, key in enumerate(dict.fromkeys(filter(None, keys)))}
        text = np.array([numbers[key] for key in keys], np.int64)[codes]
        prompt = np.where(text == UNKNOWN, np.where(prompt == UNKNOWN, UNKNOWN, prompt + len(numbers) - 1), text)
    return prompt


def _prompt_key(row: dict[str, Any], name: str) -> str:
    if not isinstance(row[name], list):
        return values.text(row, name) or ""
    prompt = rows.parse_row(STAND_IN | row).prompt
    return f"\0{prompt.key}" if prompt.chat else prompt.text


def _texts(log: Log) -> tuple[Ints, list[rows.ResponseRow] | None]:
    """The place of A's text and then B's among the distinct texts, row by row; and those."""
    if "response_a" not in log:
        return np.zeros(2 * len(log), np.int64), None
    numbers: dict[tuple[str, str], int] = {}
    texts: dict[int, rows.ResponseRow] = {}
    sides = []
    for field in ("response_a", "response_b"):
        codes, responses = log.read(field, _response)
        places = [numbers.setdefault((one.text, one.tool_calls), len(numbers)) for one in responses]
        texts.update(zip(places, responses, strict=True))
        sides.append(np.array(places, np.int64)[codes])
    return np.stack(sides, axis=1).ravel(), list(texts.values())


def _response(row: dict[str, Any], name: str) -> rows.ResponseRow:
    if isinstance(row[name], list | dict):
        return rows.parse_row(TEXT_STAND_IN | row).responses[name == "response_b"]
    return rows.ResponseRow("", "", values.text(row, name) or "", "", row[name] is not None, 0)


def _is_judge_model(row: dict[str, Any], name: str) -> bool:
    return values.choice(row, name, values.ANNOTATOR_KINDS) == "model"


def _flipped(row: dict[str, Any], name: str) -> int:
    flipped = rows.SHOWN_LEFT[values.choice(row, name, ("a", "b", "unknown"))]
    return UNKNOWN if flipped is None else int(flipped)


def _turn(votes: Votes, a: Ints, b: Ints) -> tuple[Votes, Bools]:
    """Put each vote in the order of its comparison's first row; also say which that swaps."""
    comparison, first = _number(np.minimum(a, b), np.maximum(a, b))
    leader = first[comparison]
    swapped = a != a[leader]
    turned = replace(
        votes,
        comparison=comparison,
        response_a=a[leader],
        response_b=b[leader],
        model_a=votes.model_a[leader],
        model_b=votes.model_b[leader],
        preference=np.where(swapped, -votes.preference, votes.preference),
        flipped=np.where(votes.flipped == UNKNOWN, votes.flipped, votes.flipped ^ swapped),
    )
    return turned, swapped


def _truths(log: Log, votes: Votes, swapped: Bools) -> Any:
    """The answer that each vote is marked against, from the `gold` that an export of judgments carries."""
    codes, golds = log.read("gold", lambda row, _: rows.parse_row(TEXT_STAND_IN | row).gold)
    if not any(golds):
        return votes.truth
    facts = [(one.direction, one.is_active, one.source == "promoted") if one else (0, 0, 0) for one in golds]
    # The first row that gives a comparison's answer speaks for all.
    giving = np.flatnonzero(np.array([one is not None for one in golds])[codes])[::-1]
    known = np.zeros((votes.comparison.max() + 1, 3), np.int64)
    given = np.array(facts, np.int64)[codes[giving]]
    given[swapped[giving], 0] *= -1
    known[votes.comparison[giving]] = given
    direction, active, promoted = known[votes.comparison].T
    marked = (active > 0) & ((votes.purpose != VOTE) | (promoted == 0))
    return np.where(marked, 1 - direction, UNKNOWN).astype(np.int8)
