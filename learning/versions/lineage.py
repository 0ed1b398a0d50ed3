"""Which rows each version learned from, and which of those rows have been withdrawn.

A version's taints are a function of its lineage and of the project as it stands. So whatever brings the rows back
clears them, in any order, and a candidate is checked in the same way as a stored version.
"""

import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from django.apps import apps
from django.db.models import Max, Model, QuerySet

from annotations import ledger
from annotations.models import Annotator, Judgment
from learning.stats.votes import Bools, Ints
from learning.tables import read_table
from learning.versions.models import ModelVersion, Removal, StoredLineage, Taint
from tiebreak.files.models import Imported, RetractedRow
from tiebreak.projects.models import Project

# Ascending primary keys, by table.
Rows = Mapping[type[Model], Ints]
NO_KEYS: Ints = np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Lineage:
    """The rows that a training run has read. Call `begin` before it reads any.

    Its annotators are the judge models whose votes it read as judges', in labels that they settled.
    """

    # The project's latest `Removal` when the run began. A text that was replaced before it never reached this run.
    last_removal: int = 0
    rows: Rows = field(default_factory=dict)

    @classmethod
    def begin(cls, project: Project) -> Self:
        return cls(Removal.objects.filter(project=project.pk).aggregate(last=Max("pk", default=0))["last"])

    @classmethod
    def of(cls, version: ModelVersion) -> Self:
        stored = StoredLineage.objects.filter(version=version).first()
        return cls(stored.last_removal, _unpack(stored.rows)) if stored else cls()

    def plus(self, rows: Mapping[type[Model], Iterable[int]]) -> Self:
        """Return a lineage that has these rows too."""
        more = {model: np.union1d(self.keys(model), np.fromiter(keys, np.int64)) for model, keys in rows.items()}
        return replace(self, rows={**self.rows, **more})

    def keys(self, model: type[Model]) -> Ints:
        return self.rows.get(model, NO_KEYS)


@dataclass(frozen=True, eq=False)
class Withdrawal:
    """Rows that a serving version may not have learned from."""

    # Identifies it among the project's withdrawals.
    cause: str
    # A clause, such as "import 7 was retracted". It goes to services and webhooks, so it has ids and no names.
    reason: str
    rows: Rows


@dataclass(frozen=True)
class Learner:
    """How a kind of model is retrained and loaded, and which withdrawals of data are its own."""

    # The job that trains it, and that job's arguments for a run with a given encoder.
    job: str
    arguments: Callable[[str], dict[str, Any]] = lambda encoder: {"encoder": encoder}
    # Finds the withdrawals that concern only this kind.
    withdrawals: Callable[[Project], Iterable[Withdrawal]] = lambda project: ()
    # Builds the model from a version, so that `doctor` can tell whether it loads.
    load: Callable[[ModelVersion], object] = ModelVersion.arrays


LEARNERS: dict[str, Learner] = {}


class Withdrawals:
    """Everything that is withdrawn in a project now. Each table is read once, and only if a lineage has rows in it."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._of_kind: dict[str, list[Withdrawal]] = {}
        self._visible: dict[type[Model], Ints] = {}
        self._retracted: dict[type[Model], dict[int, Ints]] = {}

    def taints(self, kind: str, lineage: Lineage) -> list[Taint]:
        """Return an unsaved taint for each withdrawal that has rows in the lineage."""
        removed = [one for removal, one in self._removals if removal.kind == kind and removal.pk > lineage.last_removal]
        excluded = self._excluded_votes(lineage) if len(lineage.keys(Judgment)) else []
        found = []
        for one in [*removed, *self._kind_withdrawals(kind), *excluded, *self._missing(lineage, removed)]:
            if count := sum(int(_is_in(keys, lineage.keys(model)).sum()) for model, keys in one.rows.items()):
                found.append(Taint(cause=one.cause, reason=one.reason, rows=count))
        return found

    def _kind_withdrawals(self, kind: str) -> list[Withdrawal]:
        if kind not in self._of_kind:
            self._of_kind[kind] = list(LEARNERS[kind].withdrawals(self.project)) if kind in LEARNERS else []
        return self._of_kind[kind]

    @cached_property
    def _removals(self) -> list[tuple[Removal, Withdrawal]]:
        stored = Removal.objects.filter(project=self.project).order_by("pk")
        return [(one, Withdrawal(f"removal {one.pk}", one.reason, _unpack(one.rows))) for one in stored]

    def _excluded_votes(self, lineage: Lineage) -> list[Withdrawal]:
        # Marking someone as a judge withdraws their votes as a person's, but not as a judge's.
        still_judges = set(np.intersect1d(lineage.keys(Annotator), self._judges).tolist())
        return [one for pk, one in self._struck_out.items() if pk not in still_judges]

    @cached_property
    def _judges(self) -> Ints:
        return keys_of(ledger.judges(self.project))

    @cached_property
    def _struck_out(self) -> dict[int, Withdrawal]:
        votes = Judgment.objects.filter(ledger.IS_VOTE, project=self.project)
        return {
            pk: Withdrawal(
                f"annotator {pk}",
                f"the votes of annotator {pk} no longer count",
                {Judgment: keys_of(votes.filter(annotator=pk))},
            )
            for pk in ledger.struck_out(self.project).order_by("pk").values_list("pk", flat=True)
        }

    def _missing(self, lineage: Lineage, removed: list[Withdrawal]) -> Iterator[Withdrawal]:
        """Yield the imported rows that are gone. Other tables, such as a replay buffer, lose rows as they age."""
        by_import: dict[int, dict[type[Model], Ints]] = defaultdict(dict)
        unexplained: dict[type[Model], Ints] = {}
        for model, keys in lineage.rows.items():
            # A judge can only go with its votes.
            if not issubclass(model, Imported) or model is Annotator or not len(keys):
                continue
            if model not in self._visible:
                self._visible[model] = keys_of(model.objects.filter(project=self.project))
            if len(gone := keys[~_is_in(keys, self._visible[model])]):
                retracted = self._retracted_from(model)
                for pk, taken in retracted.items():
                    by_import[pk][model] = gone[_is_in(gone, taken)]
                explained = [*retracted.values(), *(one.rows.get(model, NO_KEYS) for one in removed)]
                unexplained[model] = np.setdiff1d(gone, np.concatenate([NO_KEYS, *explained]))
        for pk, rows in sorted(by_import.items()):
            yield Withdrawal(f"import {pk}", f"import {pk} was retracted", rows)
        yield Withdrawal("missing", "rows were removed from the project", unexplained)

    def _retracted_from(self, model: type[Imported]) -> dict[int, Ints]:
        """Return the keys that each retracted import had. In a preview, they are hidden and not yet copied."""
        if model not in self._retracted:
            self._retracted[model] = {
                pk: np.union1d(
                    keys_of(model.with_hidden.filter(batch=pk)),
                    read_table(RetractedRow.objects.filter(batch=pk, table=model.table()), {"row": np.int64})["row"],
                )
                for pk in self.project.imports.exclude(retracted=None).values_list("pk", flat=True)
            }
        return self._retracted[model]


def update_taints(project: Project) -> list[ModelVersion]:
    """Store every version's taints, and return the versions that have gained one. The caller holds `lock_versions`."""
    withdrawals, gained = Withdrawals(project), []
    for version in project.versions.order_by("kind", "number").defer("settings", "metrics").prefetch_related("taints"):
        before = {taint.cause: taint.rows for taint in version.taints.all()}
        found = withdrawals.taints(version.kind, Lineage.of(version))
        for cause in before.keys() - {taint.cause for taint in found}:
            Taint.objects.filter(version=version, cause=cause).delete()
        for taint in found:
            if taint.rows != before.get(taint.cause):
                facts = {"reason": taint.reason, "rows": taint.rows}
                Taint.objects.update_or_create(version=version, cause=taint.cause, defaults=facts)
        if any(taint.rows > before.get(taint.cause, 0) for taint in found):
            gained.append(version)
    return gained


def original_votes(project: Project, keys: Ints) -> Ints:
    """Return `keys` without the rulings copied from a twin comparison, which come and go with no withdrawal."""
    return np.setdiff1d(keys, keys_of(Judgment.objects.filter(ledger.IS_RULING, project=project).exclude(copy_of=None)))


def keys_of(rows: QuerySet[Any]) -> Ints:
    return read_table(rows, {})["pk"]


def pack(rows: Rows) -> bytes:
    """Encode keys as the gaps between them, which are mostly 1 and so compress to almost nothing."""
    gaps = {model._meta.label_lower: np.diff(keys, prepend=0) for model, keys in rows.items()}
    np.savez_compressed(archive := io.BytesIO(), allow_pickle=False, **gaps)
    return archive.getvalue()


def _unpack(data: bytes | memoryview) -> Rows:
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        return {apps.get_model(label): np.cumsum(gaps, dtype=np.int64) for label, gaps in archive.items()}


def _is_in(keys: Ints, ascending: Ints) -> Bools:
    return np.searchsorted(ascending, keys, "right") > np.searchsorted(ascending, keys)
