"""The export formats. Each yields rows a page at a time, so memory stays flat."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson

from annotations.changes import refit_if_stale
from annotations.formats.judgments import judgment_rows
from annotations.models import PreferencePair
from annotations.models.comparisons import response_message
from tiebreak import bulk, chat
from tiebreak.errors import BadInput
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project
from tiebreak.text import shorten

Rows = Iterator[dict[str, Any]]
PAGE = 500


@dataclass(frozen=True)
class Format:
    description: str
    rows: Callable[[Project], Rows]
    # The same with the votes of excluded annotators, for a format that lists votes.
    with_excluded: Callable[[Project], Rows] | None = None


def dpo_rows(project: Project) -> Rows:
    pairs = PreferencePair.objects.filter(project=project, comparison__askable=True)
    sides = [f"{side}__{part}" for side in ("chosen", "rejected") for part in ("text", "tool_calls")]
    for page in bulk.pages(pairs, "comparison__prompt__text", "comparison__prompt__chat", *sides, size=PAGE):
        for _, text, turns, chosen, chosen_calls, rejected, rejected_calls in page:
            yield {
                "prompt": chat.transcript(json.loads(turns)) if turns else text,
                "chosen": chat.plain_text(response_message(chosen, chosen_calls)),
                "rejected": chat.plain_text(response_message(rejected, rejected_calls)),
            }


FORMATS = {
    "dpo": Format("Chosen and rejected responses, for TRL's DPOTrainer", dpo_rows),
    "judgments": Format(
        "Every vote; imports again without loss", judgment_rows, partial(judgment_rows, include_excluded=True)
    ),
}


def export_rows(project: Project, name: str, progress: Progress = silent, *, include_excluded: bool = False) -> Rows:
    """Never stale: new votes are fitted first."""
    if name not in FORMATS:
        raise BadInput(f"There is no format {shorten(name)!r}. The formats are: {', '.join(FORMATS)}.", field="format")
    rows = FORMATS[name].with_excluded if include_excluded else FORMATS[name].rows
    if rows is None:
        raise BadInput(
            f"The format {name} never draws on excluded annotators; judgments can.", field="include_excluded"
        )
    refit_if_stale(project, progress)
    return rows(project)


def json_lines(rows: Rows) -> Iterator[bytes]:
    for chunk in bulk.chunks(rows, 100):
        yield b"".join(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z) for row in chunk)
