"""Imports score rows and trajectories, and moves their lines into and out of the database."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, fields, replace
from typing import Any

from django.db import transaction
from django.db.models import Count
from django.utils import timezone

from learning.versions.serving import active_version, last_served
from learning.versions.swapping import lock_versions
from routing.router.batches import reference_batches
from routing.router.formats import SCORE_FIELDS, SCORES, Line, ScoreTable, parse_line
from routing.router.models import KIND, Batch, StoredLine
from routing.router.retention import LINES
from tiebreak.db import bulk
from tiebreak.errors import BadInput
from tiebreak.files import kinds
from tiebreak.files.models import Import
from tiebreak.files.pipeline import ROWS_PER_WRITE, Report, store
from tiebreak.files.provenance import sole_importer
from tiebreak.files.shapes import Hints, Sample, Shape
from tiebreak.progress import Progress
from tiebreak.projects import audit
from tiebreak.projects.models import Project

COLUMNS = tuple(field.name for field in fields(Line) if field.name != "stored_key")


def columns_of(line: Line) -> dict[str, Any]:
    columns = {name: getattr(line, name) for name in COLUMNS}
    return columns | {"scores": json.dumps(line.scores), "costs": json.dumps(line.costs)}


def stored_lines(project: Project) -> Iterator[tuple[int, int | None, str, Line]]:
    """Yield (primary key, import, key, line) for each of the project's lines, in order of arrival."""
    for page in bulk.pages(StoredLine.objects.filter(project=project), "batch", "key", *COLUMNS):
        for pk, batch, key, *plain, scores, costs, task, embedding in page:
            parts: list[Any] = [*plain, json.loads(scores), json.loads(costs), task, embedding and bytes(embedding)]
            yield pk, batch, key, Line(*parts)


class EmbeddingSize:
    """The size of the project's embeddings, or 0 while it has none. `check` refuses a line with another size."""

    def __init__(self, project: Project) -> None:
        self.size = 0
        if project.pk is not None:
            quarantined = Batch.objects.filter(project=project, state=Batch.State.QUARANTINED).exclude(file=None)
            embedded = StoredLine.objects.filter(project=project, embedding__isnull=False)
            vectors = embedded.exclude(batch__in=quarantined.values("file")).values_list("embedding", flat=True)
            for vector in vectors[:1]:
                self.size = len(vector or b"") // 4
            if not self.size and (active := active_version(project, KIND)):
                self.size = active.settings["embedding_size"]

    def check(self, line: Line) -> Line:
        self.size = self.size or line.size
        if line.size not in (0, self.size):
            raise BadInput(f"the embedding has size {line.size}, but the project's other rows have size {self.size}")
        return line


class LineRetractor(kinds.Retractor):
    def prepare(self) -> dict[str, Any]:
        lock_versions(self.project)
        return {}

    def retracted(self) -> None:
        """Give a batch to each file that has taken over lines. It is trusted or quarantined as they were."""
        retracted = Batch._base_manager.filter(file=self.batch).values("reference", "state", "reason").first()
        files = Batch.objects.filter(project=self.project).exclude(file=None)
        before = dict(files.values_list("pk", "size"))
        self._count_lines(retracted or {})
        if retracted and retracted["state"] == Batch.State.QUARANTINED:
            grown = [pk for pk, size in files.values_list("pk", "size") if size > before.get(pk, size)]
            reason = f"It took over quarantined lines when import {self.batch.pk} was retracted."
            files.filter(pk__in=grown).update(state=Batch.State.QUARANTINED, reason=reason)

    def restored(self) -> None:
        lock_versions(self.project)
        self._count_lines({})

    def _count_lines(self, defaults: Mapping[str, Any]) -> None:
        imported = StoredLine.objects.filter(project=self.project).exclude(batch=None)
        for file, size in imported.values_list("batch").annotate(size=Count("pk")):
            first = {"project": self.project, "origin": Batch.Origin.FILE, "size": size, **defaults}
            Batch.objects.update_or_create(file_id=file, defaults={"size": size}, create_defaults=first)


class LineImporter(kinds.Importer[Line]):
    tables = (StoredLine,)
    retractor = LineRetractor
    open_to_services = True

    def __init__(self, project: Project, *, reference: bool = False) -> None:
        super().__init__(project)
        self.wants_reference, self.sizes, self.added = reference, EmbeddingSize(project), 0

    @property
    def reference(self) -> bool:
        """Tell whether the rows are trusted without facing the gate, which a service's never are."""
        return self.wants_reference and not self.from_service

    def parse(self, record: dict[str, Any]) -> Sequence[Line]:
        line = self.sizes.check(parse_line(record))
        if (line.type == SCORES) != (self.kind == SCORES):
            raise BadInput(f"this row is of the kind {SCORES if line.type == SCORES else TrajectoryImporter.kind}")
        return [line]

    def fingerprint(self, row: Line) -> bytes:
        return row.key().encode()

    def start_file(self, digest: str) -> None:
        """Do nothing, since a line is the same line in any file."""

    def unseen(self, rows: Sequence[Line]) -> Sequence[Line]:
        rows = [replace(row, stored_key=row.key(self.reference)) for row in rows]
        # A stored reference row is a duplicate as a production row, but a production row may become a reference row.
        keyed = [([row.stored_key] if self.reference else [row.stored_key, row.key(True)], row) for row in rows]
        return self.with_new_keys(LINES, keyed)

    def write(self, rows: Sequence[Line], batch: Import) -> None:
        table = [(row.stored_key, *columns_of(row).values()) for row in rows]
        bulk.insert(StoredLine, ("key", *COLUMNS), table, project=self.project, batch=batch)
        self.added += len(rows)

    def publish(self, batch: Import) -> None:
        if self.added:
            Batch.objects.create(
                project=self.project, origin=Batch.Origin.FILE, file=batch, reference=self.reference, size=self.added
            )


class ScoreImporter(LineImporter):
    kind = SCORES
    fields = SCORE_FIELDS
    essential = ("task", "scores")
    previewed = ("task", "scores", "tier", "category")

    def __init__(self, project: Project) -> None:
        """Trust the scores if there is no router yet, but not just because a withdrawal has stopped the router."""
        serving = project.pk and active_version(project, KIND)
        stopped = project.pk and last_served(project, KIND) and reference_batches(project).exists()
        super().__init__(project, reference=not serving and not stopped)

    def detect(self, sample: Sample, hints: Hints) -> Shape:
        return ScoreTable(sample, hints)

    def unseen(self, rows: Sequence[Line]) -> Sequence[Line]:
        fresh = super().unseen(rows)
        if fresh:
            role = "reference rows, since there is no router yet" if self.reference else "production rows, for the gate"
            self.notes[f"Taken as {role}"] += len(fresh)
        return fresh


class TrajectoryImporter(LineImporter):
    kind = "trajectories"
    essential = ("type", "task_hash")
    previewed = (*essential, "task", "model", "quality")
    fields = (*previewed, "ts", "embedding", "complexity", "openrouter_model", "scores", "source")


def store_file(
    project: Project, name: str, lines: Sequence[Line], *, reference: bool, actor: str, progress: Progress
) -> None:
    """Store the lines that a retrain was given as one import, leaving out those that the project already has."""
    with sole_importer(project, progress):
        importer = LineImporter(project, reference=reference)
        fresh = [line for chunk in bulk.chunks(lines, ROWS_PER_WRITE) for line in importer.unseen(chunk)]
        if not fresh:
            return
        kind = SCORES if fresh[0].type == SCORES else TrajectoryImporter.kind
        batch = Import.objects.create(project=project, kind=kind, files=name, actor=actor)
        for chunk in bulk.chunks(fresh, ROWS_PER_WRITE):
            progress(importer.added, len(fresh), f"Storing {name}")
            store(importer, chunk, batch)
        with transaction.atomic():
            duplicates = len(lines) - len(fresh) - importer.erased
            report = Report(batch.pk, kind, len(lines), len(fresh), duplicates, importer.erased)
            batch.report, batch.published = asdict(report), timezone.now()
            batch.save()
            importer.publish(batch)
            audit.record(project, actor, f"imported {kind}", name, added=len(fresh))


kinds.register(ScoreImporter)
kinds.register(TrajectoryImporter)
