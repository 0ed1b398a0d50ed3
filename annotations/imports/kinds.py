"""The `comparisons` and `gold` kinds of import, and how their reports show a row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from annotations import criteria
from annotations.formats.rows import FIELDS, GOLD_FIELDS, ResponseRow, Row, parse_gold_row, parse_row
from annotations.formats.shapes import SHAPE_FIELDS
from annotations.formats.single_responses import SingleResponse, is_single_response, parse_single_response
from annotations.imports.importer import PairImporter
from annotations.imports.joiner import PoolJoiner
from annotations.votes import Purpose, direction_of
from tiebreak.files.kinds import register
from tiebreak.files.models import Import
from tiebreak.files.shapes import Hints, Sample, Shape
from tiebreak.progress import Progress
from tiebreak.projects.models import Project

SIDES = {1: "A", -1: "B", 0: "tie"}
STRENGTHS = {1: "slightly better", 2: "better", 3: "much better"}


class ComparisonImporter(PairImporter):
    kind = "comparisons"
    fields = (*FIELDS, *SHAPE_FIELDS)
    open_to_services = True

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        # It holds the rows of one response, if there are any, until every file is read.
        self.joiner: PoolJoiner | None = None
        self.digest = ""

    def parse(self, record: dict[str, Any]) -> Sequence[Row]:
        if is_single_response(record):
            return [parse_single_response(record, self.pictures)]
        row = self.checked(parse_row(record, self.pictures))
        if row.pairs and row.responses[0].key == row.responses[1].key:
            self.notes["Both sides are the same response, which teaches nothing"] += 1
        return [row]

    def example(self, row: Row, record: dict[str, Any]) -> dict[str, Any]:
        return _describe_response(row, record) if isinstance(row, SingleResponse) else _describe(row)

    def start_file(self, digest: str) -> None:
        super().start_file(digest)
        self.digest = digest

    def unseen(self, rows: Sequence[Row]) -> Sequence[Row]:
        if singles := [row for row in rows if isinstance(row, SingleResponse)]:
            self.joiner = self.joiner or PoolJoiner(self)
            self.joiner.add(singles, self.digest)
        return super().unseen([row for row in rows if not isinstance(row, SingleResponse)])

    def finish(self, batch: Import | None, progress: Progress) -> int:
        return self.joiner.finish(batch, progress) if self.joiner else 0

    def totals(self) -> tuple[dict[str, int], list[str]]:
        counts, notes = super().totals()
        joined, note = self.joiner.totals() if self.joiner else ({}, [])
        return joined | counts, [*note, *notes]


class GoldImporter(PairImporter):
    kind = "gold"
    fields = (*GOLD_FIELDS, *SHAPE_FIELDS)

    def detect(self, sample: Sample, hints: Hints) -> Shape:
        # Gold answers the overall question only.
        return super().detect(sample, replace(hints, mapping={**hints.mapping, "criteria": ""}))

    def parse(self, record: dict[str, Any]) -> Sequence[Row]:
        return [self.checked(parse_gold_row(record, self.pictures))]

    def example(self, row: Row, record: dict[str, Any]) -> dict[str, Any]:
        return _describe(row)

    def unseen(self, rows: Sequence[Row]) -> Sequence[Row]:
        rows = self._usable(rows)
        stored = self._stored_gold(rows)
        return [row for row in rows if self._is_first(row.pair) and row.pair not in stored]


def _describe(row: Row) -> dict[str, Any]:
    """Return the prompt, which text won, and who voted; or nothing, for a row that an erasure has emptied."""
    if not row.pairs and (row.vote or row.gold or not row.responses):
        return {}
    vote, said = row.vote, {"prompt": row.prompt.text or row.prompt.external_id}
    lead = vote.preference if vote else row.gold.direction if row.gold else 0
    if lead:
        winner, loser = row.responses[:: 1 if lead > 0 else -1]
        strength = STRENGTHS[abs(lead)] if vote and vote.graded else "better"
        said["verdict"] = f"{'A' if lead > 0 else 'B'} is {strength}"
        said |= {"won": _named(winner), "lost": _named(loser)}
    else:
        said["verdict"] = "both are bad" if vote and vote.both_bad else "a tie" if vote or row.gold else "none yet"
        said |= {f"response {letter}": _named(one) for letter, one in zip("ABCD", row.responses, strict=False)}
    if vote and vote.purpose == Purpose.CRITERIA:
        said["verdict"] = "on criteria only"
    if vote and vote.criteria:
        answers = criteria.decode(vote.criteria).items()
        said["criteria"] = "; ".join(f"{name}: {SIDES[direction_of(one)]}" for name, one in answers)
    if vote and vote.rewrite:
        said["rewrite"] = f"of {vote.rewritten.upper()}, {vote.review}: {vote.rewrite}"
    if vote:
        said["voter"] = (vote.annotator or "not named") + (" (a judge model)" if vote.annotator_kind == "model" else "")
    return said


def _describe_response(single: SingleResponse, record: dict[str, Any]) -> dict[str, Any]:
    said: dict[str, Any] = {"prompt": single.prompt.text or single.prompt.external_id}
    if single.responses:
        said["response"] = _named(single.responses[0])
    if single.ballot:
        said |= {"score (highest wins)": record.get("score"), "rank (lowest wins)": record.get("rank")}
        said["voter"] = single.ballot.annotator or "not named"
    return said


def _named(response: ResponseRow) -> str:
    text = response.text or response.tool_calls or ("(empty)" if response.has_text else "")
    return ": ".join(filter(None, (response.model, text)))


register(ComparisonImporter)
register(GoldImporter)
