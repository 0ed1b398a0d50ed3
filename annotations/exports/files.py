"""Writing an export: its rows, by slice and by side of a split, and a card, to disk or as a download."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import chain, product
from pathlib import Path
from typing import Any

from django.apps import apps
from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from annotations import ledger
from annotations.changes import data_revision, refit_if_stale
from annotations.exports.card import Contents, DroppedRows, WrittenFile, dataset_card
from annotations.exports.formats import FORMATS
from annotations.exports.messages import TextSchema
from annotations.exports.omissions import votes_left_out
from annotations.exports.options import ExportOptions
from annotations.exports.ordering import pictures_first
from annotations.exports.selection import Item
from annotations.exports.slices import file_labels, find_slices
from annotations.models import PreferencePair
from annotations.questions import find_criterion
from annotations.splits.sides import Split
from annotations.vocabulary import CATEGORIES
from annotations.votes import Omission, list_omissions
from tiebreak.files.writers import CONTAINERS, Blocks, Row, Table, replace_file, zipped
from tiebreak.images import store
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project
from tiebreak.projects.vocabulary import Vocabulary
from tiebreak.text import shorten

REPORT_EVERY = 1000
ID_COLUMN = "comparison_id"
# Empty for a model's response. A reader that guesses types from the first rows could not load a null there.
WRITER_COLUMN = "written_by"
# By whether a row is model-labelled. An import reads these, so such a row never comes back as a person's vote.
LABELLERS: dict[bool, Row] = {
    False: {"annotator": None, "annotator_kind": "person"},
    True: {"annotator": "model-labelled", "annotator_kind": "model"},
}


class Export:
    """One export of a project. Making it first fits any new votes. Rows are streamed, so none is held in memory.

    The project remembers the sides of a split, unless the export is `read_only` or a dry run.
    """

    def __init__(
        self, project: Project, options: ExportOptions, progress: Progress = silent, *, read_only: bool = False
    ) -> None:
        self.project, self.options, self.progress = project, options, progress
        self.remembers = not (read_only or options.dry_run)
        categories = Vocabulary("category", *CATEGORIES.sources, *FORMATS[options.format].categories)
        categories.check(project, options.selection.category, field="category")
        criterion = find_criterion(project, options.selection.criterion)
        self.slices = find_slices(project, options.selection, FORMATS[options.format].facts)
        self.labels = file_labels(self.slices) if options.selection.by else {"": ""}
        self.fit = _current_fit(project, progress)
        self.schema = TextSchema(project, criterion)
        self.written: list[WrittenFile] = []
        # For each slice, as of the latest reading of its rows.
        self._dropped: dict[str, DroppedRows] = {}
        selection = options.selection
        self.splits = ["train", "test"] if selection.test_share and not selection.split else [selection.split]

    @property
    def is_one_file(self) -> bool:
        return len(self.splits) == 1 and not (self.options.card or self.options.selection.by)

    @property
    def dropped(self) -> DroppedRows:
        return DroppedRows(sum(self._dropped.values(), Counter[str]()))

    def files(self, name: str) -> Iterator[tuple[str, Blocks]]:
        """Yield each file's name and content. Read each to its end before the next, since the card describes them."""
        ending = f".{self.options.container}"
        stem = name[: -len(ending)] if name.lower().endswith(ending) else name
        for value, split in product(self.slices, self.splits):
            marks = ".".join(filter(None, (self.labels[value], split if len(self.splits) > 1 else "")))
            part = f"{stem}.{marks}{ending}" if marks else name
            yield part, self._blocks(part, value, split)
        if self.options.card:
            card = dataset_card(
                self.project, self.options, self.fit, self.written, self.left_out, self.dropped, self.split
            )
            yield f"{stem}.card.md", iter([card.encode()])

    def save(self, path: Path) -> dict[str, Any]:
        """Write the files and return a report. No file is replaced until all are whole."""
        with ExitStack() as drafts:
            for name, blocks in self.files(path.name):
                file = drafts.enter_context(replace_file(path.parent / name))
                file.writelines(blocks)
                # An export by a field may have hundreds.
                file.close()
        files = [
            {"file": str(path.parent / one.name), "split": one.split or None, "rows": one.rows, "sha256": one.sha256}
            | ({"value": one.value} if one.value else {})
            for one in self.written
        ]
        card = str(path.parent / name) if self.options.card else None
        return self.report() | {"file": files[0]["file"], "files": files, "card": card}

    def count(self) -> dict[str, Any]:
        """Read the rows without writing them, and report on them."""
        for value, split in product(self.slices, self.splits):
            contents = Contents()
            for item in self._rows_of(value, split):
                contents.add(item)
            self.written.append(WrittenFile("", split, contents, "", value))
        return self.report() | {"file": None, "files": [], "card": None}

    def report(self) -> dict[str, Any]:
        """Describe the rows that have been written or counted."""
        empty_rejected = sum(one.contents.empty_rejected for one in self.written)
        notes = [f"Rows dropped: {reason}." for reason in self.dropped.reasons()]
        if self.options.selection.by and self.options.dry_run:
            notes.append(f"Rows by {self.options.selection.by}: {self._rows_by_slice()}.")
        if settled := sum(one.contents.model_labelled for one in self.written):
            notes.append(
                f"Model-labelled rows, which judges settled: {settled:,}. To leave them out, give --people-only."
            )
        if rewritten := sum(one.contents.writers.total() for one in self.written):
            notes.append(f"Rows with an accepted rewrite as the chosen response: {rewritten:,}.")
        if unread := sum(one.contents.unread_pictures for one in self.written):
            notes.append(
                f"Rows with a picture in a response or a tool's result, which TRL cannot train on: {unread:,}. "
                "To leave them out, give --drop-response-images."
            )
        if "images" in FORMATS[self.options.format].columns(self.schema) and self.options.container != "parquet":
            notes.append("The pictures are data: URLs. The library datasets decodes them only from a Parquet export.")
        if empty_rejected:
            notes.append(
                f"Rows with an empty rejected response: {empty_rejected:,}. "
                "To leave them out, give --drop-empty-rejected."
            )
        return {
            "format": self.options.format,
            "rows": sum(one.rows for one in self.written),
            "revision": self.fit["revision"],
            "left_out": self.left_out,
            "dropped": {"empty_chosen": 0, "empty_rejected": 0, **self.dropped},
            "empty_rejected": empty_rejected,
            "dry_run": self.options.dry_run,
            "notes": [*notes, self.split.summary, *self.split.warnings()] if self.split else notes,
        }

    def is_empty(self) -> bool:
        return not any(next(self._usable(value), None) for value in self.slices)

    def why_empty(self) -> str:
        if self.dropped:
            return f"Every row was dropped: {'; '.join(self.dropped.reasons())}."
        if self.split and self.split.rows:
            return "Every row is on the other side of the split."
        if self.options.scope and not ledger.standing(self.project).filter(self.options.scope).exists():
            criterion = self.options.selection.criterion
            lacking = "rankings" if self.options.format == "rankings" else "votes"
            return f"The project has no {lacking}{f' on {criterion}' if criterion else ''}."
        said = "No vote passes the filters, or this format needs texts and a winner that the project lacks."
        if not self.left_out:
            return said
        return f"{said} Votes left out: {list_omissions(self.left_out)}. {self.left_out[0]['remedy']}"

    @cached_property
    def left_out(self) -> list[Omission]:
        return votes_left_out(self.project, self.options, self.fit)

    @cached_property
    def split(self) -> Split | None:
        selection = self.options.selection
        if not (share := selection.test_share):
            return None
        seed, fresh = selection.seed, selection.fresh_split
        # One split of all the slices, so that a prompt has the same side in each.
        rows = chain.from_iterable(map(self._sampled, self.slices))
        return Split(self.project, rows, share=share, seed=seed, fresh=fresh, remember=self.remembers)

    def _rows_by_slice(self) -> str:
        rows = Counter[str]()
        for one in self.written:
            rows[one.value] += one.rows
        return ", ".join(f"{shorten(value)} {count:,}" for value, count in rows.items())

    def _usable(self, value: str) -> Iterator[Item]:
        self._dropped[value], selection = DroppedRows(), self.slices[value]
        return self._dropped[value].without(FORMATS[self.options.format].items(self.schema, selection), selection)

    def _sampled(self, value: str) -> Iterator[Item]:
        for done, item in enumerate(self.options.selection.take(partial(self._usable, value)), 1):
            if done % REPORT_EVERY == 0:
                self.progress(done, None, f"Exporting: {done:,} rows")
            yield item

    def _rows_of(self, value: str, side: str) -> Iterator[Item]:
        split, items = self.split, self._sampled(value)
        return (item for item in items if split.side(item) == side) if split else items

    def _blocks(self, name: str, value: str, split: str) -> Blocks:
        shape, contents, digest = FORMATS[self.options.format], Contents(for_card=self.options.card), hashlib.sha256()
        columns, with_ids = shape.columns(self.schema), self.options.with_ids
        settled = PreferencePair.objects.filter(project=self.project, model_labelled=True)
        by_people = self.options.selection.people_only or self.options.selection.criterion
        marks = not (shape.lists_votes or by_people) and settled.exists()
        credits = not shape.lists_votes and self.schema.has_rewrites
        columns = {**columns, WRITER_COLUMN: "string"} if credits else columns
        columns = {**columns, **dict.fromkeys(LABELLERS[True], "string")} if marks else columns

        def rows() -> Iterator[Row]:
            for item in pictures_first(partial(self._rows_of, value, split), columns):
                contents.add(item)
                row = item.row | {WRITER_COLUMN: item.writer} if credits else item.row
                row = row | LABELLERS[item.model_labelled] if marks else row
                yield {**row, ID_COLUMN: item.comparison} if with_ids else row

        load_picture = partial(store.load, self.project)
        table = Table(rows(), {**columns, ID_COLUMN: "int64"} if with_ids else columns, shape.key, load_picture)
        for block in CONTAINERS[self.options.container].encode(table):
            digest.update(block)
            yield block
        self.written.append(WrittenFile(name, split, contents, digest.hexdigest(), value, self.labels[value]))


def export_response(export: Export) -> StreamingHttpResponse:
    """Return the file as a download, or a zip of the files if there are slices, a card or both sides of a split."""
    project, options = export.project, export.options
    stem = "-".join(filter(None, (project.slug, options.format, options.selection.split)))
    files = export.files(f"{stem}.{options.container}")
    if export.is_one_file:
        (name, blocks), media_type = next(files), CONTAINERS[options.container].media_type
    else:
        name, blocks, media_type = f"{stem}.zip", zipped(files), "application/zip"
    disposition = content_disposition_header(as_attachment=True, filename=name) or ""
    headers = {"Content-Disposition": disposition}
    if export.split:
        headers["X-Tiebreak-Split"] = " ".join([export.split.summary, *export.split.warnings()])
    return StreamingHttpResponse(blocks, content_type=media_type, headers=headers)


def report_sentences(report: Mapping[str, Any]) -> list[str]:
    """Return an export's report as sentences for the user."""
    omitted = [f"Votes left out: {list_omissions(report['left_out'])}."] if report["left_out"] else []
    return [*omitted, *report["notes"]]


def _current_fit(project: Project, progress: Progress) -> dict[str, Any]:
    """Return the `revision` and `crowd` of an up-to-date fit. A higher floor owns it, so it is found by name."""
    fits = apps.get_model("ranking", "Fit").objects.filter(project=project).order_by("pk").values("revision", "crowd")
    fit = fits.last()
    # Even a refit that has nothing to do loads the numerical libraries, which takes longer than most exports.
    if fit is None or fit["revision"] != data_revision(project):
        refit_if_stale(project, progress)
        fit = fits.last()
    return dict(fit)
