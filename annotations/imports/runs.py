"""Stores what a run of calls to endpoints brings, as an import that is visible from the start and grows.

So a run is listed, sliced and retracted like a file.
"""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Generic

from django.db import transaction
from django.db.models import QuerySet, Subquery
from django.utils import timezone

from annotations.changes import REFIT
from annotations.models.annotators import aliases_of
from tiebreak.db import bulk
from tiebreak.db.locks import exclusive
from tiebreak.db.queries import prepared
from tiebreak.endpoints.models import Endpoint
from tiebreak.endpoints.runs import BY_ENDPOINT, Answers, Run, Subject, Task
from tiebreak.endpoints.spending import dollars
from tiebreak.errors import BadInput, Conflict
from tiebreak.files.erased_texts import Erasures
from tiebreak.files.models import Import
from tiebreak.files.options import DEFAULT_KIND
from tiebreak.files.provenance import discard_hidden, import_lock
from tiebreak.jobs.queue import JobContext, enqueue
from tiebreak.projects import audit
from tiebreak.projects.models import AuditEntry, Project

# An undo of a retraction that is killed leaves hidden rows, and no trace in `_last_changes`.
LOOK_SECONDS = 1.0


@prepared
def _last_changes(project: int) -> QuerySet[Project, tuple[int, int]]:
    """Select the ids of the project's last import and of the last entry in its audit log."""
    last = (model.objects.filter(project=project).order_by("-pk").values("pk")[:1] for model in (Import, AuditEntry))
    return Project.objects.filter(pk=project).values_list(*map(Subquery, last))


def sole_caller(job: JobContext) -> AbstractContextManager[None]:
    """Return the lock to hold from planning a run to its end, so that no two pay for the same answer."""
    return exclusive(f"calls {job.project.pk}", lambda: job.progress(0, None, "Waiting for the project's other calls"))


class StoredRun(Generic[Subject]):
    """Another attempt at the job goes on with the same import, and under what is left of the same cap."""

    # As they stand inside `write`: the project's erasures, and today's name for each former name of a model.
    erasures: Erasures
    renamed: dict[str, str]
    # Under a cap it is told, in the transaction of each write, all that the job has spent or reserved.
    on_spending: Callable[[float], None] | None = None

    def __init__(self, job: JobContext, title: str, endpoints: Sequence[Endpoint], max_cost: float | None) -> None:
        self.job, self.project = job, job.project
        fresh = {"job": job.job_id, "read": 0, "added": 0, "duplicates": 0, "rejected_count": 0, "committed": 0.0}
        self.batch = self.project.imports.filter(report__job=job.job_id).first() or Import(
            project=self.project, kind=DEFAULT_KIND, files=title, actor=job.arguments["actor"], report=fresh
        )
        self.run = Run[Subject](endpoints, max_cost, self.batch.report["committed"])
        self._changes: tuple[int, int] | None = None
        self._next_look = 0.0

    def make_calls(self, tasks: Iterator[Task[Subject]], total: int, store: Callable[[Answers[Subject]], int]) -> None:
        """Do the tasks. `store` is called as in `write`."""
        self.run.make_calls(tasks, total, lambda answers: self.write(lambda: store(answers)), self.job.progress)

    def write(self, add_rows: Callable[[], int]) -> None:
        """Call `add_rows` in a transaction, with imports and corrections kept out. It returns how many it added."""
        batch = self.batch
        with import_lock(self.project, self.job.progress):
            self._catch_up()
            # Not the job's `commit`: `sole_caller` keeps other attempts out, and what is paid for is kept.
            with transaction.atomic():
                if batch.pk is None:
                    batch.published = timezone.now()
                    batch.save()
                added, cap = batch.report["added"] + add_rows(), self.run.cap
                batch.report |= {"read": added, "added": added, "committed": cap.committed if cap else 0}
                bulk.update(Import, ["report"], [(json.dumps(batch.report), batch.pk)])
                if cap and self.on_spending:
                    self.on_spending(cap.committed)

    def _catch_up(self) -> None:
        """Take in what curators and imports have changed. It runs for each few answers, so it first looks cheaply."""
        changes, now = _last_changes.first(self.project.pk), time.monotonic()
        if changes == self._changes and now < self._next_look:
            return
        self._changes, self._next_look = changes, now + LOOK_SECONDS
        if changes is None or Import.objects.filter(pk=self.batch.pk, retracted__isnull=False).exists():
            raise Conflict("Stopped, since a curator has retracted this run.")
        discard_hidden(self.project)
        self.project.refresh_from_db(fields=["settings"])
        self.erasures, self.renamed = Erasures(self.project), aliases_of(self.project)["model"]

    def finish(self, action: str, summary: str, **counts: Any) -> dict[str, Any]:
        """Return the run's report. If an endpoint stopped it, raise `BadInput` with the report as its details."""
        report = self.run.report() | counts
        if report["cost"] is not None:
            summary += f" It cost {'at least ' * bool(report['unknown_costs'])}{dollars(report['cost'])}."
        with self.job.commit():
            if self.batch.report["added"]:
                facts = {"batch": self.batch.pk, "cost": report["cost"], **counts}
                audit.record(self.project, self.batch.actor, action, self.batch.files, **facts)
                enqueue(REFIT, self.project)
            elif self.batch.pk:
                self.batch.delete()
        report |= {"batch": self.batch.pk, "summary": [summary]}
        if report["stopped"] == BY_ENDPOINT:
            raise BadInput(f"{self.run.cause} {summary} To go on, run it again.", details=report)
        return report
