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
from annotations.voting import Vote, cast_vote
from tiebreak.errors import Conflict
from tiebreak.prepared import prepared

Outcome = Worker.Outcome


@prepared
def work_done(annotator: int) -> QuerySet[Assignment, int]:
    """Gold and repeats are work like any other; the qualification round comes before it."""
    voted = Assignment.objects.filter(annotator=annotator, state=Assignment.State.VOTED)
    return voted.exclude(purpose=Purpose.QUALIFICATION).values_list("pk", flat=True)


@prepared
def _outcome(worker: int) -> QuerySet[Worker, tuple[str, datetime | None]]:
    return Worker.objects.filter(pk=worker).values_list("outcome", "finished")


@transaction.atomic
def next_task(worker: Worker) -> Assignment | None:
    """None when they have a code. Nobody is kept waiting for comparisons that others hold."""
    if not _at_work(worker):
        return None
    assignment, _ = lease_next(worker.annotator)
    if assignment is None:
        if qualification_of(worker.annotator).state == "failed":
            _finish(worker, Outcome.SCREENED_OUT)
        elif worker.annotator.may_vote:
            _finish(worker, Outcome.RAN_DRY)
    return assignment


@transaction.atomic
def vote_within_quota(worker: Worker, assignment: Assignment, vote: Vote) -> None:
    if _at_work(worker):
        cast_vote(worker.annotator, assignment, vote)
        # Now, so that the report is right even if they never load another page.
        _at_work(worker)
    elif assignment.pk not in work_done.all(worker.annotator_id):
        raise Conflict("You have finished this study.")


def _at_work(worker: Worker) -> bool:
    """Takes the annotator's lock, and finishes someone who has met the quota."""
    lock_annotator(worker.annotator)
    worker.outcome, worker.finished = _outcome.get(worker.pk)
    if worker.outcome == Outcome.SCREENED_OUT and worker.annotator.status == Annotator.Status.TRUSTED:
        # A curator has overruled the qualification round.
        worker.outcome, worker.finished = Outcome.WORKING, None
        worker.save(update_fields=["outcome", "finished"])
    if worker.outcome == Outcome.WORKING and work_done.count(worker.annotator_id) >= worker.link.quota:
        _finish(worker, Outcome.COMPLETED)
    return worker.outcome == Outcome.WORKING


def _finish(worker: Worker, outcome: Worker.Outcome) -> None:
    worker.outcome, worker.finished = outcome, timezone.now()
    worker.save(update_fields=["outcome", "finished"])
    take_back(worker.annotator)
