"""Reads the fields that slice a project's stored votes. `annotations.slices` has their rules."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from django.db.models import (
    BigIntegerField,
    Case,
    Expression,
    F,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    When,
)
from django.db.models.functions import Coalesce, Length

from annotations import ledger
from annotations.models import Comparison, Judgment, Prompt
from annotations.slices import Slicer
from annotations.vocabulary import categories
from tiebreak.db import bulk
from tiebreak.files.models import HIDDEN, Provenance
from tiebreak.projects.models import Project

PAGE = 10_000


class ProjectSlicer(Slicer):
    """Slices a project's standing judgments, or `some` of them, by their primary keys."""

    def __init__(self, project: Project, some: Collection[int] | None = None) -> None:
        super().__init__()
        self.project, self.some = project, some
        self.wider = None if some is None else _WholeProject(project)

    def facts(self, field: str) -> Iterator[tuple[Any, ...]]:
        borrows = ledger.IS_RULING | Q(metadata="", comparison__askable=True)
        metadata = (F("comparison__metadata"), F("metadata"), _of_first_vote("metadata", borrows))
        characters = Case(When(comparison__prompt__has_text=True, then=Length("comparison__prompt__text")))
        prompt = (characters, F("comparison__prompt__chat"))
        # A vote that was cast here belongs to the import that brought what was voted on.
        imports = (
            _of_first_vote("batch", ledger.IS_RULING),
            "batch",
            "comparison__batch",
            "comparison__response_a__batch",
        )
        columns: tuple[Any, ...] = {
            "category": (F("category"),),
            "annotator": (F("annotator__name"),),
            "import": (Coalesce(*imports, output_field=BigIntegerField()),),
            "metadata": metadata,
            "length": prompt,
            "turns": (*prompt, *metadata),
        }[field]
        for rows in self._pages():
            yield from rows.values_list("pk", *columns)
            if field == "import":
                yield from self._brought_again(rows)

    def _pages(self) -> Iterator[QuerySet[Judgment]]:
        if self.some is not None:
            pages: Iterable[list[int]] = bulk.chunks(self.some, PAGE)
        else:
            pages = ([pk for (pk,) in page] for page in bulk.pages(ledger.standing(self.project), size=PAGE))
        return (Judgment.with_hidden.filter(pk__in=bulk.listed(keys)) for keys in pages)

    def _brought_again(self, rows: QuerySet[Judgment]) -> Iterable[tuple[int, int]]:
        """Return the later imports that brought these votes too."""
        imports = self.project.imports.exclude(HIDDEN)
        links = Provenance.objects.filter(batch__in=imports, table=Judgment.table(), row__in=rows.values("pk"))
        return links.values_list("row", "batch")


class _WholeProject(ProjectSlicer):
    """Also knows the categories and the metadata of what has had no vote yet. It serves only to check names."""

    def facts(self, field: str) -> Iterator[tuple[Any, ...]]:
        yield from super().facts(field)
        if field == "category":
            yield from ((0, name) for name in categories(self.project))
        for model in (Prompt, Comparison) if field == "metadata" else ():
            described = model.objects.filter(project=self.project).exclude(metadata="")
            yield from ((0, one, "", "") for one in described.values_list("metadata", flat=True).distinct().iterator())


def _of_first_vote(column: str, wanted: Q) -> Expression:
    """Give a column of the first vote on a judgment's comparison where it is `wanted`, and otherwise null."""
    first = Judgment.objects.votes().filter(comparison=OuterRef("comparison")).order_by("pk").values(column)
    return Case(When(wanted, then=Subquery(first[:1])))
