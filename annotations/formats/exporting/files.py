"""An export as files: the rows, or the two sides of a split, and a card."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from django.apps import apps

from annotations.changes import data_revision, refit_if_stale
from annotations.formats.exporting import FORMATS
from annotations.formats.exporting.card import Written, dataset_card
from annotations.formats.exporting.messages import Texts
from annotations.formats.exporting.omissions import left_out
from annotations.formats.exporting.options import Order
from annotations.vocabulary import CATEGORIES
from annotations.votes import Omission, list_omissions
from tiebreak.files.writing import CONTAINERS, Blocks, Row, Table, replace_file
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project
from tiebreak.projects.vocabulary import Vocabulary

REPORT_EVERY = 1000


def why_empty(left_out: list[Omission]) -> str:
    said = "No vote passes the filters, or this format needs texts and a winner that the project lacks."
    return f"{said} Votes left out: {list_omissions(left_out)}. {left_out[0]['remedy']}" if left_out else said


class Export:
    """Never stale: making one fits any new votes. Rows are read as the files are, so memory stays flat."""

    def __init__(self, project: Project, order: Order, progress: Progress = silent) -> None:
        self.project, self.order, self.progress = project, order, progress
        categories = Vocabulary("category", *CATEGORIES.sources, *FORMATS[order.format].categories)
        categories.check(project, order.selection.category, field="category")
        self.fit = _current_fit(project, progress)
        self.texts = Texts(project)
        self.written: list[Written] = []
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
            card = dataset_card(self.project, self.order, self.fit, self.written, self.left_out)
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
        return {
            "format": self.order.format,
            "rows": sum(one.rows for one in self.written),
            "file": files[0]["file"],
            "files": files,
            "card": str(path.parent / name) if self.order.card else None,
            "revision": self.fit["revision"],
            "left_out": self.left_out,
        }

    def is_empty(self) -> bool:
        return next(FORMATS[self.order.format].items(self.texts, self.order.selection), None) is None

    @cached_property
    def left_out(self) -> list[Omission]:
        return left_out(self.project, self.order, self.fit)

    def _blocks(self, name: str, split: str) -> Blocks:
        shape, strengths, digest = FORMATS[self.order.format], Counter[int](), hashlib.sha256()
        selection = replace(self.order.selection, split=split)

        def rows() -> Iterator[Row]:
            items = selection.take(lambda: shape.items(self.texts, selection))
            for done, item in enumerate(items, 1):
                strengths[item.strength] += 1
                if done % REPORT_EVERY == 0:
                    self.progress(done, None, f"Exporting: {done:,} rows")
                yield item.row

        for block in CONTAINERS[self.order.container].encode(Table(rows(), shape.columns(self.texts), shape.key)):
            digest.update(block)
            yield block
        self.written.append(Written(name, split, strengths, digest.hexdigest()))


def _current_fit(project: Project, progress: Progress) -> dict[str, Any]:
    """Its `revision` and `crowd`. A higher floor owns it, so it is found by name."""
    fits = apps.get_model("ranking", "Fit").objects.filter(project=project).order_by("pk").values("revision", "crowd")
    fit = fits.last()
    # Even a refit that has nothing to do loads the numerical libraries, which takes longer than most exports.
    if fit is None or fit["revision"] != data_revision(project):
        refit_if_stale(project, progress)
        fit = fits.last()
    return dict(fit)
