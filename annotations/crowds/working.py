"""A worker's way from consent to their code. These wrap leasing and voting with the quota."""

from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from annotations.checks.qualification import qualification_of
from annotations.crowds.models import Worker
from annotations.leasing import lease_next, lock_annotator, take_back
from annotations.models import Annotator, Assignment
from annotations.votes import Purpose
from annotations.voting import Vote, cast_vote, skip
from tiebreak.errors import Conflict
from tiebreak.prepared import prepared

Outcome = Worker.Outcome
FINAL = (Outcome.COMPLETED, Outcome.RAN_DRY, Outcome.SCREENED_OUT)


@prepared
def towards_quota(worker: int) -> QuerySet[Assignment, int]:
    """Select the answers that count: gold and repeats are work like any other, and the round comes before it."""
    voted = Assignment.objects.filter(worker=worker, state=Assignment.State.VOTED)
    return voted.exclude(purpose=Purpose.QUALIFICATION).values_list("pk", flat=True)


@prepared
def _outcome(worker: int) -> QuerySet[Worker, tuple[str, datetime | None]]:
    return Worker.objects.filter(pk=worker).values_list("outcome", "finished")


@transaction.atomic
def next_task(worker: Worker) -> Assignment | None:
    """Lease their next comparison. If there is none, return None and record why."""
    if not _at_work(worker):
        return None
    assignment, _ = lease_next(worker.annotator)
    if assignment is not None:
        _record(worker, Outcome.WORKING)
    elif worker.annotator.may_vote:
        _record(worker, _outcome_without_work(worker))
    return assignment


@transaction.atomic
def vote_within_quota(worker: Worker, assignment: Assignment, vote: Vote) -> None:
    """Record a worker's vote. Once they have finished, they can only repeat or revise one."""
    at_work = _at_work(worker)
    if not (at_work or Assignment.objects.filter(pk=assignment.pk, state=Assignment.State.VOTED).exists()):
        raise Conflict("You have finished this study.")
    assignment.worker = worker
    cast_vote(worker.annotator, assignment, vote)
    # Now, so that the report is right even if they never load another page.
    if at_work and assignment.purpose != Purpose.QUALIFICATION:
        _check_quota(worker)
    elif at_work and qualification_of(worker.annotator).state == "failed":
        _record(worker, Outcome.SCREENED_OUT)


def skip_task(worker: Worker, assignment: Assignment, reason: str) -> None:
    assignment.worker = worker
    skip(worker.annotator, assignment, reason)


def _at_work(worker: Worker) -> bool:
    """Take the annotator's lock, and tell whether they have yet to finish."""
    lock_annotator(worker.annotator)
    worker.outcome, worker.finished = _outcome.get(worker.pk)
    if worker.outcome == Outcome.SCREENED_OUT and worker.annotator.status == Annotator.Status.TRUSTED:
        # A curator has overruled the qualification round.
        _record(worker, Outcome.WORKING)
    return worker.finished is None


def _check_quota(worker: Worker) -> None:
    met = towards_quota.count(worker.pk) >= worker.link.quota
    _record(worker, Outcome.COMPLETED if met else Outcome.WORKING)


def _outcome_without_work(worker: Worker) -> Worker.Outcome:
    """Decide whether running out earns the completion code. Nobody who has worked waits for what others hold."""
    if qualification_of(worker.annotator).state == "failed":
        return Outcome.SCREENED_OUT
    if worker.assignments.filter(state=Assignment.State.SKIPPED).count() > towards_quota.count(worker.pk):
        return Outcome.MOSTLY_SKIPPED
    # The round is work too, for someone who passes it and then finds nothing.
    return Outcome.RAN_DRY if worker.assignments.filter(state=Assignment.State.VOTED).exists() else Outcome.NO_WORK


def _record(worker: Worker, outcome: Worker.Outcome) -> None:
    if outcome == worker.outcome:
        return
    worker.outcome, worker.finished = outcome, timezone.now() if outcome in FINAL else None
    worker.save(update_fields=["outcome", "finished"])
    if worker.finished:
        take_back(worker.annotator)
