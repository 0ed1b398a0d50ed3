"""Opens a vote log. A bare one, of models and winners, is read by columns. A rich one is read as an import reads it."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import pyarrow as pa

from annotations.formats import spellings
from annotations.formats.answers import ANSWER_FIELDS
from annotations.formats.columns import LOG_FIELDS, Layout, find_layout, names_for, restate
from annotations.formats.identity import Claims, Repeats
from annotations.formats.pictures import PICTURE_FIELDS
from annotations.formats.rows import Row, parse_row
from annotations.formats.shapes import SHAPE_FIELDS, Unpaired, detect
from annotations.formats.shapes.table import Table, note_ignored
from annotations.formats.single_responses import ResponseSpool, is_single_response, parse_single_response, votes_among
from annotations.formats.verdicts import Winners
from annotations.slices import METADATA
from learning.offline import bare_fields, bare_log
from learning.offline.rich_log import Study, number_names, read_study
from learning.stats.votes import Votes
from tiebreak import values
from tiebreak.errors import BadInput
from tiebreak.files.readers import PlacedRow, Reader, Source, errors_at
from tiebreak.files.readers.arrays import as_array, as_values
from tiebreak.files.shapes import SAMPLE_ROWS, Hints, Sample, list_columns, take_sample
from tiebreak.images.reading import Pictures
from tiebreak.progress import Progress

# The fields that bear on a ranking, beside those of a bare log.
RICH = (
    *("prompt", "prompt_id", "turn", "response_a", "response_b", "annotator", "annotator_kind", "confidence"),
    *("seconds", "shown_left", "purpose", "reached_by", "gold", "vote_id", *ANSWER_FIELDS, *PICTURE_FIELDS),
)
USED = (*bare_log.FIELDS, *RICH)
READ = {*USED, "responses", "category", "metadata", "reason"}
SCORE_ADVICE = "Name them with --map score=COLUMN if the highest is best, or --map rank=COLUMN if the lowest is."
WIDE_ADVICE = " For a column for each model, use --map score=COLUMN,COLUMN or --map rank=COLUMN,COLUMN."
RECORDS_PER_REPORT = 5000


@dataclass(frozen=True)
class Log:
    study: Study
    # The column that each field was read from.
    columns: dict[str, str]
    # What the user should know of how it was read.
    notes: list[str]


def open_log(data: Any, hints: Hints, progress: Progress, *, fields: Collection[str] = ()) -> Log:
    """Read a path, a table, a data frame, a dict of columns or a list of rows.

    `fields` names those that `LogSlicer` will be asked for. A bare log that has none of them has no vote in any slice.
    """
    if isinstance(data, str | os.PathLike):
        return _open_file(Source.named(os.fspath(data)), hints, progress, fields)
    name, columns = "The votes", _columns_of(data)
    with errors_at(name):
        if not columns:
            raise BadInput("there are no rows")
        layout = _layout(list(columns), hints)
        is_direct = hints.mapping.keys() <= set(LOG_FIELDS) and columns.keys() >= set(layout.columns.values())
        is_bare = is_direct and _may_be_bare(layout, {*fields, *hints.mapping}) and not _what_is_missing(layout)
        wanted = (_used_columns(layout) | _slicing_columns(layout, list(columns), fields)).values()
        arrays = {column: as_array(columns[column]) for column in (wanted if is_bare else columns)}
        if len(sizes := {len(array) for array in arrays.values()}) > 1:
            lengths = ", ".join(f"{column} has {len(array):,}" for column, array in arrays.items())
            raise BadInput(f"the columns must be equally long, but {lengths}")
        if sizes == {0}:
            raise BadInput("there are no rows")
    if is_bare:
        bare = bare_log.Columns(layout, arrays, lambda row: f"Row {row + 1}")
        return _bare_log(name, bare, list(columns), hints, fields)
    cells = [as_values(array) for array in arrays.values()]

    def records() -> Iterator[dict[str, Any]]:
        return (dict(zip(arrays, row, strict=True)) for row in zip(*cells, strict=True))

    with errors_at(name):
        shape = _detect(Sample(list(islice(records(), SAMPLE_ROWS)), whole=records), hints)
    return _rich_log(name, shape, ((f"Row {number}", one) for number, one in enumerate(records(), 1)), Pictures())


def _may_be_bare(layout: Layout | Table, fields: Collection[str]) -> bool:
    # Only a shape can tell which columns hold criteria.
    return layout.columns.keys().isdisjoint(RICH) and "criteria" not in fields


def _open_file(source: Source, hints: Hints, progress: Progress, fields: Collection[str]) -> Log:
    sample = take_sample(Reader(source), hints)
    with errors_at(source.name):
        shape = _detect(sample, hints)
    if shape.is_plain and _may_be_bare(shape, fields):
        reader = Reader(source)
        slicing = (field for field in ("category", "metadata") if bare_fields.serves(field, fields))
        spellings = names_for([*bare_log.FIELDS, *slicing]) | set(map(values.bare, hints.mapping.values()))
        arrays, names = reader.columns(
            lambda column: values.bare(column) in spellings or bare_fields.serves(METADATA + column, fields), progress
        )
        # A column may first appear after the rows of the sample.
        if (layout := _find_layout(names, hints)).columns.keys().isdisjoint(RICH):
            return _bare_log(source.name, bare_log.Columns(layout, arrays, reader.place), names, hints, fields)
    pictures = Pictures()
    return _rich_log(source.name, shape, _records(Reader(source), pictures, progress), pictures)


def _detect(sample: Sample, hints: Hints) -> Table:
    try:
        shape = detect(sample, hints)
    except Unpaired:
        # What a ranking lacks says more here than what an import does.
        _find_layout(sample.names, hints)
        raise
    if shape.is_plain:
        shape.refuse_unread_votes()
        _find_layout(shape.names, hints)
    return shape


def _bare_log(name: str, columns: bare_log.Columns, names: Sequence[str], hints: Hints, fields: Collection[str]) -> Log:
    with errors_at(name):
        notes = columns.review_grades(hints.mapping)
    slicing = _slicing_columns(columns.layout, names, fields)
    read = {*columns.layout.columns.values(), *slicing.values()}
    ignored = note_ignored(column for column in names if column not in read)
    votes = bare_log.read_votes(columns, by_row=bool(slicing))
    if (plain := list(map(spellings.plain_name, votes.models))) != list(votes.models):
        votes, notes = _rename_models(votes, plain), [*notes, f"{spellings.RESPELLED_NAME}."]
    remarks = bare_fields.read_remarks(columns, slicing) if slicing else ()
    unread = [field for field in bare_fields.field_columns(columns.layout, names) if field not in slicing]
    study = Study(votes, remarks=remarks, unread_fields=unread)
    return Log(study, _used_columns(columns.layout), [*notes, *ignored, *_near_names(votes)])


def _slicing_columns(layout: Layout, names: Sequence[str], fields: Collection[str]) -> dict[str, str]:
    found = bare_fields.field_columns(layout, names)
    return {field: column for field, column in found.items() if bare_fields.serves(field, fields)}


def _rename_models(votes: Votes, names: Sequence[str]) -> Votes:
    """Rename the models, and merge those that then share a name."""
    models, numbers = number_names([*names, ""])
    numbers = numbers.astype(votes.model_a.dtype)
    return replace(votes, model_a=numbers[votes.model_a], model_b=numbers[votes.model_b], models=models)


def _near_names(votes: Votes) -> list[str]:
    named = {"models": votes.models, "annotators": votes.annotators}
    return [note for what in named for note in spellings.near_note(what, spellings.near_names(set(named[what])))]


def _rich_log(name: str, shape: Table, records: Iterator[PlacedRow], pictures: Pictures) -> Log:
    with closing(ResponseSpool(shape.notes)) as answers:
        study = read_study(_rows(shape, records, answers, pictures))
    with errors_at(name):
        notes = shape.finish()
        if not len(study.votes) and shape.name in ("one-response", "prompts", "response-columns"):
            raise BadInput(f"no two responses to one prompt have scores. {SCORE_ADVICE} {list_columns(shape.names)}")
        if not study.votes.models:
            raise _missing("the two models", "--map model_a=COLUMN --map model_b=COLUMN", shape.names)
    counted = (f"{note} (rows: {count:,})" for note, count in shape.notes.items())
    return Log(study, _used_columns(shape), [*notes, *counted, *_near_names(study.votes)])


def _records(reader: Reader, pictures: Pictures, progress: Progress) -> Iterator[PlacedRow]:
    for count, record in enumerate(reader):
        if count % RECORDS_PER_REPORT == 0:
            progress(reader.position, reader.size, f"Reading {reader.source.name}: {count:,} rows")
        pictures.folder = reader.folder(record)
        yield f"{record.file}, line {record.line}", record.problem or record.fields


def _rows(shape: Table, records: Iterator[PlacedRow], answers: ResponseSpool, pictures: Pictures) -> Iterator[Row]:
    """Yield the rows that an import would add to a new project, and stop at the first that it would refuse."""
    prompts, seen = spellings.Prompts(), set[str]()
    claims, repeats, place = Claims(), Repeats(), ""
    # No ranking depends on a time, so none is refused for one.
    shape.dates = ""
    try:
        for place, record in records:  # noqa: B007  The error names it.
            if isinstance(record, str):
                raise BadInput(record)
            for fields in shape.rows(record):
                if is_single_response(fields):
                    answers.add(parse_single_response(fields, pictures))
                    continue
                row = parse_row({name: value for name, value in fields.items() if name in READ}, pictures)
                if spellings.respell_names(row, spellings.plain_name, spellings.plain_name):
                    shape.notes[spellings.RESPELLED_NAME] += 1
                claims.add(row)
                if row.prompt.key not in seen and prompts.respell([row], seen.intersection):
                    shape.notes[spellings.RESPELLED_PROMPT] += 1
                seen.add(row.prompt.key)
                if not (row.vote and repeats.is_repeat(row.vote, row)):
                    yield row
        place = ""
        for pool in answers.by_prompt():
            for row in votes_among(pool):
                claims.add(row)
                yield row
    except BadInput as error:
        raise BadInput(f"{place}: {error}" if place else str(error)) from None


def _used_columns(layout: Layout | Table) -> dict[str, str]:
    return {field: column for field, column in layout.columns.items() if field in USED}


def _columns_of(data: Any) -> dict[str, Any]:
    if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return {str(name): [row.get(name) for row in data] for name in names}
    if isinstance(data, pa.Table | pa.RecordBatch):
        return dict(zip(data.column_names, data.columns, strict=True))
    # A dict or a pandas frame.
    if hasattr(data, "items"):
        return {str(name): column for name, column in data.items()}
    if hasattr(data, "__arrow_c_stream__"):
        return _columns_of(pa.table(data))
    raise TypeError(f"rank() takes a path, a table, a data frame or columns, not {type(data).__name__}")


def _layout(names: list[str], hints: Hints) -> Layout:
    """Find the fields among the columns. A path into a cell is left to the shapes."""
    shaped = (set(SHAPE_FIELDS) - set(LOG_FIELDS)) | {"criteria"}
    given = {field: column for field, column in hints.mapping.items() if column and field not in shaped}
    paths = [column for column in given.values() if any(column.startswith(f"{name}.") for name in names)]
    found = find_layout([*names, *paths], given).columns
    columns = {field: column for field, column in found.items() if hints.mapping.get(field) != ""}
    winners = Winners.parse(hints.winners, hints.scale).beside(columns)
    return Layout(restate(columns, winners, hints.mapping), winners)


def _what_is_missing(layout: Layout) -> tuple[str, str] | None:
    """Return what a ranking needs and the layout lacks, with the options that would give it."""
    has = layout.columns.keys()
    if not (has >= {"model_a", "model_b"} or "loser" in has):
        return "the two models", "--map model_a=COLUMN --map model_b=COLUMN"
    if "winner" not in has and ("loser" in has or "preference" not in has):
        return "the winner", "--map winner=COLUMN"
    return None


def _find_layout(names: list[str], hints: Hints) -> Layout:
    """Find the fields among the columns, or say which a ranking lacks."""
    if missing := _what_is_missing(layout := _layout(names, hints)):
        raise _missing(*missing, names, "" if "model_a" in layout.columns else WIDE_ADVICE)
    return layout


def _missing(what: str, example: str, names: Sequence[str], advice: str = "") -> BadInput:
    return BadInput(f"no column is known to hold {what}. Say which with {example}.{advice} {list_columns(names)}")
