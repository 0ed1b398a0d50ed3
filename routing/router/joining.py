"""From lines to one row per task. It imports no Django."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from routing.router.lines import DECISION, OUTCOME, SCORES, Line


@dataclass(frozen=True, slots=True)
class Entry:
    """A line, and where it stands with the gate."""

    line: Line
    reference: bool = False
    # Places in a list of batches.
    batches: frozenset[int] = frozenset()
    # It is in the file that this retrain was given.
    given: bool = False
    # No retrain has judged it yet.
    new: bool = False
    # The stored rows that it is made of: each table, with primary keys in it.
    sources: tuple[tuple[Any, Sequence[int]], ...] = ()
    # Those of its batches that gave only the task, and so are not to blame for its scores.
    blameless: frozenset[int] = frozenset()


def join(entries: Iterable[Entry]) -> tuple[list[Entry], list[Entry]]:
    """Score rows, and the lines that lack their other half. `entries` are in order of arrival.

    The latest decision and the latest outcome of a `task_hash` make a row. Of score rows that share a `task_hash`,
    which is then a decision id, the last stands.
    """
    rows: dict[object, Entry] = {}
    halves: dict[tuple[bool, str], dict[str, Entry]] = defaultdict(dict)
    for place, entry in enumerate(entries):
        line = entry.line
        if line.type == SCORES:
            rows[line.task_hash or place] = entry
            continue
        pair = halves[entry.reference, line.task_hash]
        held = pair.get(line.type)
        if held is None or line.time is None or held.line.time is None or line.time >= held.line.time:
            pair[line.type] = entry
    paired, unpaired = list(rows.values()), list[Entry]()
    for pair in halves.values():
        if len(pair) == 2 and (pair[OUTCOME].line.scores or pair[DECISION].line.model):
            paired.append(_joined(pair[DECISION], pair[OUTCOME]))
        else:
            unpaired.extend(pair.values())
    return paired, unpaired


def _joined(decision: Entry, outcome: Entry) -> Entry:
    scores = outcome.line.scores or {decision.line.model: outcome.line.quality or 0.0}
    line = replace(decision.line, type=SCORES, scores=scores, source=outcome.line.source)
    batches, given = decision.batches | outcome.batches, decision.given or outcome.given
    sources, blameless = decision.sources + outcome.sources, decision.batches - outcome.batches
    return Entry(line, decision.reference, batches, given, sources=sources, blameless=blameless)


def task_key(line: Line) -> int:
    content = line.task.strip().encode() or line.embedding or b""
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), signed=True)


def by_task(rows: Iterable[Entry]) -> list[Entry]:
    """Each task once, with the mean of its scores, so that no task is on both sides of a held-out test."""
    groups: dict[int, list[Entry]] = defaultdict(list)
    for row in rows:
        groups[task_key(row.line)].append(row)
    return [group[0] if len(group) == 1 else _merged(group) for group in groups.values()]


def _merged(group: list[Entry]) -> Entry:
    lines = [entry.line for entry in reversed(group)]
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
