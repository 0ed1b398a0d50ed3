"""Leasing and voting for a paid worker, and how their work ends, which decides the code in `Worker.code`."""

from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from annotations.crowds.models import Worker
from annotations.gold.checks import qualification_of
from annotations.leasing import end_lease, lease_next, lock_annotator
from annotations.models import Annotator, Assignment
from annotations.votes import Purpose
from annotations.voting import Vote, cast_vote, skip
from tiebreak.db.queries import prepared
from tiebreak.errors import Conflict

Outcome = Worker.Outcome
FINAL = (Outcome.COMPLETED, Outcome.RAN_DRY, Outcome.SCREENED_OUT)


@prepared
def towards_quota(worker: int) -> QuerySet[Assignment, int]:
    """Select the answers that count towards the quota. Gold and repeats do; the qualification round does not."""
    voted = Assignment.objects.filter(worker=worker, state=Assignment.State.VOTED)
    return voted.exclude(purpose=Purpose.QUALIFICATION).values_list("pk", flat=True)


@prepared
def _outcome(worker: int) -> QuerySet[Worker, tuple[str, datetime | None]]:
    return Worker.objects.filter(pk=worker).values_list("outcome", "finished")


@transaction.atomic
def next_task(worker: Worker) -> Assignment | None:
    """Lease their next comparison. If there is none, return None and record why."""
    if not _lock_and_is_working(worker):
        return None
    assignment, _ = lease_next(worker.annotator)
    if assignment is not None:
        _set_outcome(worker, Outcome.WORKING)
    elif worker.annotator.may_vote:
        _set_outcome(worker, _outcome_without_work(worker))
    return assignment


@transaction.atomic
def vote_within_quota(worker: Worker, assignment: Assignment, vote: Vote) -> None:
    """Record a worker's vote. Once they have finished, they can only repeat or revise one."""
    at_work = _lock_and_is_working(worker)
    if not (at_work or Assignment.objects.filter(pk=assignment.pk, state=Assignment.State.VOTED).exists()):
        raise Conflict("You have finished this study.")
    assignment.worker = worker
    cast_vote(worker.annotator, assignment, vote)
    # Set the outcome now, so that the report is right even if they never load another page.
    if at_work and assignment.purpose != Purpose.QUALIFICATION:
        met = towards_quota.count(worker.pk) >= worker.link.quota
        _set_outcome(worker, Outcome.COMPLETED if met else Outcome.WORKING)
    elif at_work and qualification_of(worker.annotator).state == "failed":
        _set_outcome(worker, Outcome.SCREENED_OUT)


def skip_task(worker: Worker, assignment: Assignment, reason: str) -> None:
    assignment.worker = worker
    skip(worker.annotator, assignment, reason)


def _lock_and_is_working(worker: Worker) -> bool:
    """Take the annotator's lock, and tell whether they have yet to finish."""
    lock_annotator(worker.annotator)
    worker.outcome, worker.finished = _outcome.get(worker.pk)
    if worker.outcome == Outcome.SCREENED_OUT and worker.annotator.status == Annotator.Status.TRUSTED:
        # A curator has overruled the qualification round.
        _set_outcome(worker, Outcome.WORKING)
    return worker.finished is None


def _outcome_without_work(worker: Worker) -> Worker.Outcome:
    """Return the outcome for a worker who finds no work. Nobody who has worked must wait for others' leases."""
    if qualification_of(worker.annotator).state == "failed":
        return Outcome.SCREENED_OUT
    if worker.assignments.filter(state=Assignment.State.SKIPPED).count() > towards_quota.count(worker.pk):
        return Outcome.MOSTLY_SKIPPED
    # The round is work too, for someone who passes it and then finds nothing.
    return Outcome.RAN_DRY if worker.assignments.filter(state=Assignment.State.VOTED).exists() else Outcome.NO_WORK


def _set_outcome(worker: Worker, outcome: Worker.Outcome) -> None:
    if outcome == worker.outcome:
        return
    worker.outcome, worker.finished = outcome, timezone.now() if outcome in FINAL else None
    worker.save(update_fields=["outcome", "finished"])
    if worker.finished:
        end_lease(worker.annotator)
