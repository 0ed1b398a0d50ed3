"""Turns parsed lines into the engine's rows: joins decisions to outcomes, merges repeats, and encodes the tasks."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from learning.encoder.cache import embed
from learning.encoder.encoders import Pin, Vectors, load_encoder
from learning.encoder.prompts import encode_prompts
from routing.router.engine import Rows
from routing.router.formats import DECISION, OUTCOME, SCORES, Line
from tiebreak.errors import BadInput
from tiebreak.progress import Progress, silent

# Up to this many tasks skip the encoder's cache. A request's tasks seldom repeat, so it would only add queries.
UNCACHED_TASKS = 128


@dataclass(frozen=True, slots=True)
class Example:
    """A line to learn from, with where it came from."""

    line: Line
    reference: bool = False
    batches: frozenset[int] = frozenset()  # Indexes into a `BatchList`.
    given: bool = False  # It is in the file that this retrain was given.
    new: bool = False  # No retrain has judged it yet.
    # The stored rows that it is made of, as (table, primary keys).
    sources: tuple[tuple[Any, Sequence[int]], ...] = ()
    # Those of its batches that gave only the task, and so are not to blame for its scores.
    blameless: frozenset[int] = frozenset()


def join_trajectories(examples: Iterable[Example]) -> tuple[list[Example], list[Example]]:
    """Return the score rows, and the decisions and outcomes that lack their other half.

    `examples` are in order of arrival. The latest decision and the latest outcome of a `task_hash` make a row. Of score
    rows that share a `task_hash`, which is then a decision id, the last is kept.
    """
    rows: dict[object, Example] = {}
    halves: dict[tuple[bool, str], dict[str, Example]] = defaultdict(dict)
    for index, example in enumerate(examples):
        line = example.line
        if line.type == SCORES:
            rows[line.task_hash or index] = example
            continue
        pair = halves[example.reference, line.task_hash]
        earlier = pair.get(line.type)
        if earlier is None or line.time is None or earlier.line.time is None or line.time >= earlier.line.time:
            pair[line.type] = example
    paired, unpaired = list(rows.values()), list[Example]()
    for pair in halves.values():
        if len(pair) == 2 and (pair[OUTCOME].line.scores or pair[DECISION].line.model):
            paired.append(_joined(pair[DECISION], pair[OUTCOME]))
        else:
            unpaired.extend(pair.values())
    return paired, unpaired


def _joined(decision: Example, outcome: Example) -> Example:
    scores = outcome.line.scores or {decision.line.model: outcome.line.quality or 0.0}
    line = replace(decision.line, type=SCORES, scores=scores, source=outcome.line.source)
    batches, given = decision.batches | outcome.batches, decision.given or outcome.given
    sources, blameless = decision.sources + outcome.sources, decision.batches - outcome.batches
    return Example(line, decision.reference, batches, given, sources=sources, blameless=blameless)


def task_key(line: Line) -> int:
    content = line.task.strip().encode() or line.embedding or b""
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), signed=True)


def merge_by_task(rows: Iterable[Example]) -> list[Example]:
    """Return each task once, with the mean of its scores, so that no task is on both sides of a held-out test."""
    groups: dict[int, list[Example]] = defaultdict(list)
    for row in rows:
        groups[task_key(row.line)].append(row)
    return [group[0] if len(group) == 1 else _merged(group) for group in groups.values()]


def _merged(group: list[Example]) -> Example:
    lines = [example.line for example in reversed(group)]
    line = replace(
        lines[0],
        scores=_means(one.scores for one in lines),
        costs=_means(one.costs for one in lines),
        embedding=next((one.embedding for one in lines if one.embedding), None),
        tier=next((one.tier for one in lines if one.tier), ""),
    )
    return replace(group[0], line=line, new=any(one.new for one in group))


def _means(tables: Iterable[dict[str, float]]) -> dict[str, float]:
    seen: dict[str, list[float]] = defaultdict(list)
    for table in tables:
        for model, value in table.items():
            seen[model].append(value)
    return {model: fmean(found) for model, found in seen.items()}


def check_encoder(encoder: Pin, size: int) -> None:
    """Raise unless the encoder's vectors have the size of the embeddings that they are to be used with."""
    if (own := load_encoder(encoder).size) != size:
        raise BadInput(
            f"The embeddings have size {size}, but a task without one gets size {own} from the encoder "
            f"{encoder.name!r}. Give every task an embedding, or none, or use the encoder that made them.",
            field="embedding",
        )


def vectors_of(
    lines: Sequence[Line], encoder: Pin, progress: Progress = silent, *, size: int = 0, store: bool = True
) -> Vectors:
    """Return each line's own embedding, or else the encoder's. `size` is that of a trained router, if any."""
    sizes = {line.size for line in lines} | {size}
    if len(sizes := sizes - {0}) > 1:
        whose = f"the router takes size {size}" if size else "all must have one size"
        found = " and ".join(map(str, sorted(sizes - {size})))
        raise BadInput(f"There are embeddings of size {found}, but {whose}.", field="embedding")
    bare = [index for index, line in enumerate(lines) if not line.size]
    if bare and sizes:
        check_encoder(encoder, *sizes)
    vectors = np.empty((len(lines), sizes.pop() if sizes else load_encoder(encoder).size), np.float32)
    if texts := [lines[index].task for index in bare]:
        cached = partial(embed, encoder=encoder, progress=progress, store=store)
        encode = load_encoder(encoder).encode if size and len(texts) <= UNCACHED_TASKS else cached
        vectors[bare] = encode_prompts(texts, encode, encoder)
    for index, line in enumerate(lines):
        if line.embedding:
            vectors[index] = np.frombuffer(line.embedding, "<f4")
    return vectors


def rows_of(examples: Sequence[Example], vectors: Vectors) -> Rows:
    lines = [example.line for example in examples]
    return Rows.build(
        [line.task for line in lines],
        vectors,
        [line.scores for line in lines],
        costs=[line.costs for line in lines],
        tiers=[line.tier for line in lines],
        categories=[line.category for line in lines],
        reference=[example.reference for example in examples],
        keys=np.array([task_key(line) for line in lines], np.int64),
    )


class TaskVectors:
    """The vectors of a retrain's tasks, which are encoded once however many subsets of them are trained on."""

    def __init__(self, examples: Sequence[Example], progress: Progress, *, store: bool) -> None:
        self.lines, self.progress, self.store = [example.line for example in examples], progress, store
        self.indexes = {(example.reference, task_key(example.line)): at for at, example in enumerate(examples)}
        self.vectors: dict[Pin, Vectors] = {}

    def rows(self, examples: Sequence[Example], encoder: Pin) -> Rows:
        """Return the examples as the engine's rows, leaving out those whose tasks were not encoded."""
        if encoder not in self.vectors:
            self.vectors[encoder] = vectors_of(self.lines, encoder, self.progress, store=self.store)
        indexes = [self.indexes.get((example.reference, task_key(example.line))) for example in examples]
        kept = [example for example, index in zip(examples, indexes, strict=True) if index is not None]
        found, vectors = [index for index in indexes if index is not None], self.vectors[encoder]
        # The whole array is not copied, since it is most of a retrain's memory.
        return rows_of(kept, vectors if found == list(range(len(vectors))) else vectors[found])
