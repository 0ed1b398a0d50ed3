"""The export formats. Each yields rows a page at a time, so memory stays flat."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from annotations.changes import refit_if_stale
from annotations.models import Judgment, PreferencePair
from annotations.models.comparisons import response_message
from annotations.models.votes import winner_name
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


def judgment_rows(project: Project) -> Rows:
    votes = Judgment.objects.votes().filter(project=project)
    related = votes.select_related(
        "annotator", *(f"comparison__{part}" for part in ("prompt", "response_a", "response_b"))
    )
    for page in bulk.pages(votes, size=PAGE):
        for vote in related.filter(pk__in=[pk for (pk,) in page]).order_by("pk"):
            yield _judgment_row(vote)


def _judgment_row(vote: Judgment) -> dict[str, Any]:
    prompt = vote.comparison.prompt
    row: dict[str, Any] = {"prompt": prompt.messages if prompt.chat else prompt.text if prompt.has_text else None}
    row["prompt_id"] = prompt.external_id or None
    for side, response in (("a", vote.comparison.response_a), ("b", vote.comparison.response_b)):
        text = response.text if response.has_text else None
        row[f"response_{side}"] = response.message if response.tool_calls else text
        row[f"model_{side}"] = response.model or None
    return row | {
        "preference": vote.preference if vote.graded else None,
        "winner": winner_name(vote.preference, vote.both_bad),
        "shown_left": {False: "a", True: "b", None: "unknown"}[vote.flipped],
        "annotator": vote.annotator.name if vote.annotator else None,
        "confidence": vote.confidence,
        "seconds": vote.seconds,
        "reason": vote.reason or None,
        "time": vote.time,
        "category": vote.category or None,
        "count": vote.count,
        "id": vote.external_id or None,
        "metadata": orjson.Fragment(vote.metadata) if vote.metadata else None,
        "vote_id": vote.key,
    }


FORMATS = {
    "dpo": Format("Chosen and rejected responses, for TRL's DPOTrainer", dpo_rows),
    "judgments": Format("Every vote; imports again without loss", judgment_rows),
}


def export_rows(project: Project, name: str, progress: Progress = silent) -> Rows:
    """Never stale: new votes are fitted first."""
    if name not in FORMATS:
        raise BadInput(f"There is no format {shorten(name)!r}. The formats are: {', '.join(FORMATS)}.", field="format")
    refit_if_stale(project, progress)
    return FORMATS[name].rows(project)


def json_lines(rows: Rows) -> Iterator[bytes]:
    for chunk in bulk.chunks(rows, 100):
        yield b"".join(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z) for row in chunk)
