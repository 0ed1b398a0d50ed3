"""An export as files: the rows, or the two sides of a split, and a card."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from django.apps import apps

from annotations.changes import data_revision, refit_if_stale
from annotations.formats.exporting import FORMATS
from annotations.formats.exporting.card import dataset_card
from annotations.formats.exporting.contents import Contents, Empties, Written
from annotations.formats.exporting.messages import Texts
from annotations.formats.exporting.omissions import left_out
from annotations.formats.exporting.options import Order
from annotations.formats.exporting.selection import Item
from annotations.splits.sides import Split
from annotations.vocabulary import CATEGORIES
from annotations.votes import Omission, list_omissions
from tiebreak.files.writing import CONTAINERS, Blocks, Row, Table, replace_file
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project
from tiebreak.projects.vocabulary import Vocabulary

REPORT_EVERY = 1000
ID_COLUMN = "comparison_id"


def remarks(report: Mapping[str, Any]) -> list[str]:
    """Put into sentences all that an export's report has to tell."""
    omitted = [f"Votes left out: {list_omissions(report['left_out'])}."] if report["left_out"] else []
    return [*omitted, *report["notes"]]


class Export:
    """Never stale: making one fits any new votes. Rows are read as the files are, so none is held in memory.

    The project remembers the sides of a split, unless the export is `read_only` or a dry run.
    """

    def __init__(self, project: Project, order: Order, progress: Progress = silent, *, read_only: bool = False) -> None:
        self.project, self.order, self.progress = project, order, progress
        self.remembers = not (read_only or order.dry_run)
        categories = Vocabulary("category", *CATEGORIES.sources, *FORMATS[order.format].categories)
        categories.check(project, order.selection.category, field="category")
        self.fit = _current_fit(project, progress)
        self.texts = Texts(project)
        self.written: list[Written] = []
        # As of the latest reading of the rows.
        self.empties = Empties()
        selection = order.selection
        self.splits = ["train", "test"] if selection.test_share and not selection.split else [selection.split]

    @property
    def is_one_file(self) -> bool:
        return len(self.splits) == 1 and not self.order.card

    def files(self, name: str) -> Iterator[tuple[str, Blocks]]:
        """Each file's name and content. Read each to its end before asking for the next: the card describes them."""
        ending = f".{self.order.container}"
        stem = name[: -len(ending)] if name.lower().endswith(ending) else name
        for split in self.splits:
            part = f"{stem}.{split}{ending}" if len(self.splits) > 1 else name
            yield part, self._blocks(part, split)
        if self.order.card:
            card = dataset_card(
                self.project, self.order, self.fit, self.written, self.left_out, self.empties, self.split
            )
            yield f"{stem}.card.md", iter([card.encode()])

    def save(self, path: Path) -> dict[str, Any]:
        """No file is replaced until all are whole."""
        with ExitStack() as drafts:
            for name, blocks in self.files(path.name):
                file = drafts.enter_context(replace_file(path.parent / name))
                file.writelines(blocks)
                file.flush()
        files = [
            {"file": str(path.parent / one.name), "split": one.split or None, "rows": one.rows, "sha256": one.sha256}
            for one in self.written
        ]
        card = str(path.parent / name) if self.order.card else None
        return self.report() | {"file": files[0]["file"], "files": files, "card": card}

    def count(self) -> dict[str, Any]:
        """Read the rows without writing them, and report on them."""
        for split in self.splits:
            contents = Contents()
            for item in self._side(split):
                contents.add(item)
            self.written.append(Written("", split, contents, ""))
        return self.report() | {"file": None, "files": [], "card": None}

    def report(self) -> dict[str, Any]:
        """Describe the rows that have been written or counted."""
        empty_rejected = sum(one.contents.empty_rejected for one in self.written)
        notes = [f"Rows dropped: {rows:,} {why}." for why, rows in self.empties.reasons()]
        if empty_rejected:
            notes.append(
                f"Rows with an empty rejected response: {empty_rejected:,}. "
                "To leave them out, give --drop-empty-rejected."
            )
        return {
            "format": self.order.format,
            "rows": sum(one.rows for one in self.written),
            "revision": self.fit["revision"],
            "left_out": self.left_out,
            "dropped": {"empty_chosen": self.empties.chosen, "empty_rejected": self.empties.rejected},
            "empty_rejected": empty_rejected,
            "dry_run": self.order.dry_run,
            "notes": [*notes, self.split.summary, *self.split.warnings()] if self.split else notes,
        }

    def is_empty(self) -> bool:
        return next(self._usable(), None) is None

    def why_empty(self) -> str:
        if self.empties.chosen or self.empties.rejected:
            return f"Every row was dropped: {'; '.join(f'{rows:,} {why}' for why, rows in self.empties.reasons())}."
        if self.split and self.split.rows:
            return "Every row is on the other side of the split."
        said = "No vote passes the filters, or this format needs texts and a winner that the project lacks."
        if not self.left_out:
            return said
        return f"{said} Votes left out: {list_omissions(self.left_out)}. {self.left_out[0]['remedy']}"

    @cached_property
    def left_out(self) -> list[Omission]:
        return left_out(self.project, self.order, self.fit)

    @cached_property
    def split(self) -> Split | None:
        selection = self.order.selection
        return Split(self.project, selection, self._taken(), remember=self.remembers) if selection.test_share else None

    def _usable(self) -> Iterator[Item]:
        self.empties, selection = Empties(), self.order.selection
        return self.empties.without(FORMATS[self.order.format].items(self.texts, selection), selection)

    def _taken(self) -> Iterator[Item]:
        for done, item in enumerate(self.order.selection.take(self._usable), 1):
            if done % REPORT_EVERY == 0:
                self.progress(done, None, f"Exporting: {done:,} rows")
            yield item

    def _side(self, side: str) -> Iterator[Item]:
        split = self.split
        return (item for item in self._taken() if split.side(item) == side) if split else self._taken()

    def _blocks(self, name: str, split: str) -> Blocks:
        shape, contents, digest = FORMATS[self.order.format], Contents(for_card=self.order.card), hashlib.sha256()
        columns, with_ids = shape.columns(self.texts), self.order.with_ids

        def rows() -> Iterator[Row]:
            for item in self._side(split):
                contents.add(item)
                yield {**item.row, ID_COLUMN: item.comparison} if with_ids else item.row

        table = Table(rows(), {**columns, ID_COLUMN: "int64"} if with_ids else columns, shape.key)
        for block in CONTAINERS[self.order.container].encode(table):
            digest.update(block)
            yield block
        self.written.append(Written(name, split, contents, digest.hexdigest()))


def _current_fit(project: Project, progress: Progress) -> dict[str, Any]:
    """Its `revision` and `crowd`. A higher floor owns it, so it is found by name."""
    fits = apps.get_model("ranking", "Fit").objects.filter(project=project).order_by("pk").values("revision", "crowd")
    fit = fits.last()
    # Even a refit that has nothing to do loads the numerical libraries, which takes longer than most exports.
    if fit is None or fit["revision"] != data_revision(project):
        refit_if_stale(project, progress)
        fit = fits.last()
    return dict(fit)
