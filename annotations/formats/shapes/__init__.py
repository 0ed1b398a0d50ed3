"""The shapes that preference files come in, and telling a file's shape from its first records."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from annotations.formats.answers import KEY
from annotations.formats.questions import is_overall, names_criterion
from annotations.formats.scores import first_named
from annotations.formats.shapes.argilla import Argilla
from annotations.formats.shapes.both_orders import SECOND_VERDICT_FIELDS, BothOrders
from annotations.formats.shapes.chosen import ChosenRejected
from annotations.formats.shapes.criterion_rows import CRITERION, CRITERION_COLUMNS, CriterionRows
from annotations.formats.shapes.crowd_batch import CrowdBatch
from annotations.formats.shapes.flat import Battles
from annotations.formats.shapes.label_studio import LabelStudio, LabelStudioRows
from annotations.formats.shapes.one_response import OneResponse
from annotations.formats.shapes.pools import PER_RESPONSE, Pools
from annotations.formats.shapes.response_columns import ResponseColumns, find_response_columns
from annotations.formats.shapes.table import MEDIA, Table
from annotations.formats.shapes.tool_record import ToolRecord
from tiebreak.errors import BadInput
from tiebreak.files.shapes import Fields, Hints, Sample, list_columns
from tiebreak.values import bare

# What --map may name beside the fields of a row.
SHAPE_FIELDS = (
    *("chosen", "rejected", "loser", "tie", "turn", "input", "system", *MEDIA, CRITERION, *SECOND_VERDICT_FIELDS),
    *(*PER_RESPONSE, "score_a", "score_b", "rank_a", "rank_b", "chosen_score", "rejected_score"),
)
PAIRED = {"response_a", "response_b", "model_a", "model_b", "loser"}
SINGLE_RESPONSES = {"completion", "messages", "conversations", "output", "response"}


class Unpaired(BadInput):
    """No columns are known to hold what is compared."""


def detect(sample: Sample, hints: Hints) -> Table:
    """Return the file's shape, ready to join the rows of a sheet that has one for each criterion."""
    shape = _first_fitting(sample, hints)
    column = shape.columns.get(CRITERION) or first_named(CRITERION_COLUMNS, shape.unread())
    if not column or hints.mapping.get(CRITERION) == "" or isinstance(shape, ToolRecord):
        return shape
    # Our exports under --criterion have such a column, with one name in it.
    is_ours = column == CRITERION and all(KEY.fullmatch(str(one.get("vote_id"))) for one in shape.examples)
    is_stated = is_ours or CRITERION in shape.columns
    said = {cell for one in shape.examples if isinstance(cell := one.get(column), str)}
    if not (is_stated or any(is_overall(one) or names_criterion(one) for one in said)):
        return shape
    stated = replace(hints, mapping={**hints.mapping, CRITERION: column})
    records = sample.whole() if sample.whole else sample.records
    if isinstance(shape, OneResponse):
        said = {str(shape.view(record).get(column)) for record in records}
        return OneResponse(sample, stated) if is_stated or (len(said) > 1 and any(map(is_overall, said))) else shape
    sheet = CriterionRows(_good_rows(_first_fitting(sample, stated), records))
    if is_stated or (sheet.has_several and "" in sheet.names):
        shape = _first_fitting(sample, stated)
        shape.sheet = sheet
    return shape


def _good_rows(shape: Table, records: Iterable[Fields]) -> Iterator[Fields]:
    for record in records:
        with suppress(BadInput):
            yield from shape.rows(record)


def _first_fitting(sample: Sample, hints: Hints) -> Table:
    """Return the first shape that fits. Those with marks of their own are tried before those known by columns."""
    for shape in (LabelStudio, Argilla, Battles, ChosenRejected):
        if shape.fits(sample, hints):
            return shape(sample, hints)
    for export in (BothOrders, CrowdBatch, LabelStudioRows):
        if export.fits(sample, hints):
            table = export(sample, hints)
            if table.columns.keys().isdisjoint((*PAIRED, "responses")):
                raise Unpaired(_why_unpaired(sample.names))
            return table
    found = _by_columns(sample, hints)
    if hints.scale and (type(found) is not Pools or "responses" in found.columns):
        raise BadInput(
            "--scale is for a column of preferences, and this file has none. Where each response has a number, "
            "use --map score=COLUMN if the highest is best, or --map rank=COLUMN if the lowest is"
        )
    return found


def _by_columns(sample: Sample, hints: Hints) -> Table:
    if series := find_response_columns(sample, hints):
        return ResponseColumns(sample, hints, series)
    flat = Pools(sample, hints)
    if "responses" in flat.columns:
        return flat
    if flat.columns.keys() & PAIRED and not flat.asked.get("response"):
        if field := next((name for name, column in flat.asked.items() if column), None):
            raise BadInput(f"each row has two sides, so give --map {field}_a=COLUMN --map {field}_b=COLUMN")
        return flat
    if OneResponse.fits(sample, hints):
        return OneResponse(sample, hints)
    raise Unpaired(_why_unpaired(sample.names))


def _why_unpaired(names: list[str]) -> str:
    spelled = set(map(bare, names))
    if spelled & SINGLE_RESPONSES and spelled & {"label", "ktotag", "signal"}:
        return "each row labels one response (unpaired, KTO), so it compares nothing. Import it with --kind feedback."
    return (
        "no columns are known to hold two responses or two models. Say which do with "
        f"--map response_a=COLUMN --map response_b=COLUMN, or with model_a and model_b. For one response a row, use "
        "--map response=COLUMN --map model=COLUMN. For a column for each model, use --map responses=COLUMN,COLUMN if "
        "they hold texts, --map score=COLUMN,COLUMN if the highest number is best, or --map rank=COLUMN,COLUMN if the "
        f"lowest is. {list_columns(names)}"
    )
