"""Stores what a run of calls to endpoints brings, as an import that is visible from the start and grows.

So a run is listed, sliced and retracted like a file.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Generic

from django.utils import timezone

from annotations.changes import REFIT
from tiebreak.db.locks import exclusive
from tiebreak.endpoints.models import Endpoint
from tiebreak.endpoints.runs import BY_ENDPOINT, Answers, Run, Subject, Task
from tiebreak.endpoints.spending import dollars
from tiebreak.errors import BadInput, Conflict
from tiebreak.files.models import Import
from tiebreak.files.options import DEFAULT_KIND
from tiebreak.files.provenance import sole_importer
from tiebreak.jobs.queue import JobContext, enqueue
from tiebreak.projects import audit


def sole_caller(job: JobContext) -> AbstractContextManager[None]:
    """Return the lock to hold from planning a run to its end, so that no two pay for the same answer."""
    return exclusive(f"calls {job.project.pk}", lambda: job.progress(0, None, "Waiting for the project's other calls"))


class StoredRun(Generic[Subject]):
    """Another attempt at the job goes on with the same import, and under what is left of the same cap."""

    def __init__(self, job: JobContext, title: str, endpoints: Sequence[Endpoint], max_cost: float | None) -> None:
        self.job, self.project = job, job.project
        fresh = {"job": job.job_id, "read": 0, "added": 0, "duplicates": 0, "rejected_count": 0, "committed": 0.0}
        self.batch = self.project.imports.filter(report__job=job.job_id).first() or Import(
            project=self.project, kind=DEFAULT_KIND, files=title, actor=job.arguments["actor"], report=fresh
        )
        self.run = Run[Subject](endpoints, max_cost, self.batch.report["committed"])

    def make_calls(self, tasks: Iterator[Task[Subject]], total: int, store: Callable[[Answers[Subject]], int]) -> None:
        """Do the tasks. `store` is called as in `write`."""
        self.run.make_calls(tasks, total, lambda answers: self.write(lambda: store(answers)), self.job.progress)

    def write(self, add_rows: Callable[[], int]) -> None:
        """Call `add_rows` in a transaction, with imports and corrections kept out. It returns how many it added."""
        batch = self.batch
        with sole_importer(self.project, self.job.progress), self.job.commit():
            if batch.pk is None:
                batch.published = timezone.now()
                batch.save()
            added = batch.report["added"] + add_rows()
            batch.report |= {"read": added, "added": added, "committed": self.run.cap.committed if self.run.cap else 0}
            if not Import.objects.filter(pk=batch.pk, retracted=None).update(report=batch.report):
                raise Conflict(f"Stopped, since a curator has retracted this run, which is import {batch.pk}.")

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
