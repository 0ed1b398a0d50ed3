"""The work report, to pay from."""

import csv
import io
from dataclasses import astuple, dataclass, fields
from datetime import datetime, timedelta
from typing import Any

from django.db.models import DurationField, F, Func, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce, Least, Sign
from django.http import HttpResponse
from django.utils.http import content_disposition_header

from annotations.crowds.models import Worker
from annotations.models import Assignment, Judgment
from annotations.votes import Purpose
from tiebreak.files.spreadsheet_text import escape
from tiebreak.projects.models import Project
from tiebreak.subqueries import count_of


@dataclass(frozen=True)
class Work:
    worker_id: str
    study_id: str
    session_id: str
    annotator: str
    link: str
    status: str
    code: str
    # Answers towards the quota, gold and repeats included.
    votes: int
    quota: int
    skips: int
    # Spent on answers, the qualification round included, while they held the lease.
    seconds: float
    gold_seen: int
    gold_passed: int
    qualification: str
    qualification_answered: int
    qualification_correct: int
    annotator_status: str
    consented: datetime
    finished: datetime | None


def with_totals(workers: QuerySet[Worker]) -> QuerySet[Any]:
    """Add each worker's totals. They come from the votes themselves, so the report never waits for a refit."""
    theirs = Assignment.objects.filter(worker=OuterRef("pk"))
    answers = theirs.filter(state=Assignment.State.VOTED)
    held = Least("closed", "expires") - Coalesce("renewed", "served")
    gold = Judgment.objects.current().filter(
        assignment__worker=OuterRef("pk"), purpose=Purpose.GOLD, comparison__gold__is_active=True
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


def work_of(worker: Any) -> Work:
    """`worker` comes from `with_totals`."""
    test = worker.qualification
    return Work(
        worker_id=worker.worker_id,
        study_id=worker.study_id,
        session_id=worker.session_id,
        annotator=worker.annotator.name,
        link=worker.link.name or str(worker.link),
        status=worker.status.value,
        code=worker.code,
        votes=worker.votes,
        quota=worker.link.quota,
        skips=worker.skips,
        seconds=round(worker.time.total_seconds(), 1),
        gold_seen=worker.gold_seen,
        gold_passed=worker.gold_passed,
        qualification=test.state,
        qualification_answered=test.answered,
        qualification_correct=test.correct,
        annotator_status=worker.annotator.status,
        consented=worker.consented,
        finished=worker.finished,
    )


def work_report(project: Project) -> list[Work]:
    return [work_of(worker) for worker in with_totals(Worker.objects.filter(project=project)).order_by("pk")]


def as_csv(report: list[Work]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(field.name for field in fields(Work))
    writer.writerows(map(_cell, astuple(work)) for work in report)
    return text.getvalue().encode()


def csv_response(project: Project) -> HttpResponse:
    disposition = content_disposition_header(as_attachment=True, filename=f"{project.slug}-work-report.csv") or ""
    headers = {"Content-Type": "text/csv; charset=utf-8", "Content-Disposition": disposition}
    return HttpResponse(as_csv(work_report(project)), headers=headers)


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return escape(value) if isinstance(value, str) else value
