"""Rows from a file or a request, as texts to score or votes to evaluate on. It imports no Django."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypedDict

import numpy as np

from annotations.formats.rows import MAX_POOL, PromptRow, parse_prompt, parse_response, parse_row
from annotations.formats.shapes import detect
from annotations.votes import FULL_CONFIDENCE, PURPOSES
from learning.reward.network.examples import Examples, pool, prompt_hash
from learning.reward.network.features import Reply
from learning.stats.votes import Votes
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.files.reading import Reader, Source
from tiebreak.files.rows import faults_at, file_rows, request_rows
from tiebreak.files.shapes import SAMPLE_ROWS, Hints, Sample, take_sample


@dataclass(frozen=True)
class Query:
    shape: Literal["one", "comparison", "pool"]
    replies: list[Reply]
    id: str


class Vote(TypedDict):
    """Plain JSON, so that it can be a job's argument."""

    prompt: str
    a: str
    b: str
    preference: int
    weight: float
    purpose: int


def wording(text: str, tool_calls: str) -> str:
    """A response as the model reads it. Outer white space cannot be seen on a page, so it earns nothing."""
    return f"{text}\n{tool_calls}".strip()


def file_votes(source: Source, hints: Hints) -> Iterator[Vote]:
    """From any shape that an import reads."""
    return _shaped_votes(source.name, take_sample(Reader(source), hints), hints, partial(file_rows, source))


def request_votes(rows: Sequence[dict[str, Any]]) -> list[Vote]:
    return list(_shaped_votes("rows", Sample(rows[:SAMPLE_ROWS]), Hints(), partial(request_rows, rows)))


def _shaped_votes(
    name: str, sample: Sample, hints: Hints, each_record: Callable[..., Iterable[list[Vote]]]
) -> Iterator[Vote]:
    with faults_at(name):
        shape = detect(sample, hints)
    for votes in each_record(lambda record: [parse_vote(row) for row in shape.rows(record)]):
        yield from votes
    with faults_at(name):
        shape.finish()


def parse_query(fields: dict[str, Any]) -> Query:
    if fields.get("prompt") is None:
        raise BadInput("prompt is missing")
    # Read as an import reads it, so that a chat is scored as it was trained on.
    prompt, name = parse_prompt({"prompt": fields["prompt"]}), values.label(fields, "id")
    if isinstance(items := fields.get("responses"), list) and 0 < len(items) <= MAX_POOL:
        entries = (item if isinstance(item, dict) else {"text": item} for item in items)
        return Query("pool", [_reply(prompt, entry, "text") for entry in entries], name)
    if items is not None:
        raise BadInput(f"responses must be a list of 1 to {MAX_POOL:,} texts or {{text}} objects")
    if fields.get("response_a") is not None or fields.get("response_b") is not None:
        return Query("comparison", [_reply(prompt, fields, f"response_{side}") for side in "ab"], name)
    return Query("one", [_reply(prompt, fields, "response")], name)


def _reply(prompt: PromptRow, fields: dict[str, Any], name: str) -> Reply:
    if fields.get(name) is None:
        raise BadInput(f'{name} is missing; an empty response is ""')
    response = parse_response({name: fields[name]}, name, "model", prompt)
    return prompt.text, wording(response.text, response.tool_calls)


def parse_vote(fields: dict[str, Any]) -> Vote:
    row = parse_row(fields)
    if row.vote is None:
        raise BadInput("a row to evaluate on needs a winner or a preference")
    if not row.responses[0].has_text:
        raise BadInput("a row to evaluate on needs the texts response_a and response_b")
    a, b = (wording(response.text, response.tool_calls) for response in row.responses)
    weight = row.vote.count * (1 if row.vote.confidence is None else min(row.vote.confidence / FULL_CONFIDENCE, 1))
    purpose = PURPOSES.index(row.vote.purpose)
    return Vote(prompt=row.prompt.text, a=a, b=b, preference=row.vote.preference, weight=weight, purpose=purpose)


def examples_of(votes: Iterable[Vote]) -> Examples:
    """Votes between two equal texts say nothing, and are left out."""
    places: dict[Reply, int] = {}
    table = []
    for vote in votes:
        if vote["a"] != vote["b"] and vote["weight"] > 0:
            a, b = (places.setdefault((vote["prompt"], text), len(places)) for text in (vote["a"], vote["b"]))
            table.append((a, b, prompt_hash(vote["prompt"]), vote["preference"], vote["purpose"], vote["weight"]))
    a_side, b_side, prompts, preference, purpose, weight = zip(*table, strict=True) if table else [()] * 6
    arrays = Votes.of(preference, response_a=a_side, response_b=b_side, prompt=prompts, purpose=purpose)
    return pool(list(places), arrays, np.array(weight, np.float64))[0]
