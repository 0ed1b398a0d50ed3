"""The work report, from which workers are paid."""

import csv
import io
from collections.abc import Callable
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Any

from django.db.models import DurationField, F, Func, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce, Least, Sign
from django.http import HttpResponse
from django.utils.http import content_disposition_header

from annotations.crowds.models import Worker
from annotations.models import Assignment, Judgment
from annotations.votes import Purpose
from tiebreak.db.queries import count_of
from tiebreak.files.writers import escape_formula
from tiebreak.projects.models import Project

# Each column of the report, and the attribute that it takes from a worker `with_totals`.
COLUMNS: dict[str, Callable[[Any], Any]] = {
    "worker_id": attrgetter("worker_id"),
    "study_id": attrgetter("study_id"),
    "session_id": attrgetter("session_id"),
    "annotator": attrgetter("annotator.name"),
    "link": lambda worker: worker.link.name or str(worker.link),
    "status": attrgetter("status.value"),
    "code": attrgetter("code"),
    # Answers towards the quota, gold and repeats included.
    "votes": attrgetter("votes"),
    "quota": attrgetter("link.quota"),
    "skips": attrgetter("skips"),
    # Spent on answers, the qualification round included, while they held the lease.
    "seconds": lambda worker: round(worker.time.total_seconds(), 1),
    "gold_seen": attrgetter("gold_seen"),
    "gold_passed": attrgetter("gold_passed"),
    "qualification": attrgetter("qualification.state"),
    "qualification_answered": attrgetter("qualification.answered"),
    "qualification_correct": attrgetter("qualification.correct"),
    "annotator_status": attrgetter("annotator.status"),
    "consented": attrgetter("consented"),
    "finished": attrgetter("finished"),
}


def with_totals(workers: QuerySet[Worker]) -> QuerySet[Any]:
    """Add each worker's totals. They come from the votes themselves, so the report never waits for a refit."""
    theirs = Assignment.objects.filter(worker=OuterRef("pk"))
    answers = theirs.filter(state=Assignment.State.VOTED)
    held = Least("closed", "expires") - Coalesce("renewed", "served")
    gold = Judgment.objects.current().filter(
        answer__assignment__worker=OuterRef("pk"), purpose=Purpose.GOLD, comparison__gold__is_active=True
    )
    return workers.select_related("link", "annotator__project").annotate(
        votes=count_of(answers.exclude(purpose=Purpose.QUALIFICATION)),
        skips=count_of(theirs.filter(state=Assignment.State.SKIPPED)),
        time=Coalesce(
            Subquery(answers.values(total=Func(held, function="SUM", output_field=DurationField()))), timedelta()
        ),
        gold_seen=count_of(gold),
        gold_passed=count_of(gold.filter(comparison__gold__direction=Sign(F("preference")))),
    )


def work_of(worker: Worker) -> dict[str, Any]:
    """Return the report's line for a worker from `with_totals`."""
    return {name: read(worker) for name, read in COLUMNS.items()}


def work_report(project: Project) -> list[dict[str, Any]]:
    return [work_of(worker) for worker in with_totals(Worker.objects.filter(project=project)).order_by("pk")]


def as_csv(report: list[dict[str, Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    writer.writerows(map(_cell, work.values()) for work in report)
    return text.getvalue().encode()


def csv_response(project: Project) -> HttpResponse:
    disposition = content_disposition_header(as_attachment=True, filename=f"{project.slug}-work-report.csv") or ""
    headers = {"Content-Type": "text/csv; charset=utf-8", "Content-Disposition": disposition}
    return HttpResponse(as_csv(work_report(project)), headers=headers)


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return escape_formula(value) if isinstance(value, str) else value
