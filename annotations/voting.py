"""Storing an annotator's vote or skip. The page and the API both come here."""

import secrets
from dataclasses import dataclass
from datetime import datetime

from django.db import transaction
from django.db.models import F, QuerySet, Subquery
from django.utils import timezone

from annotations import budget, ledger
from annotations.changes import vote_cast
from annotations.leasing import lock_annotator, lock_comparison
from annotations.models import Annotator, Assignment, Comparison, Judgment
from annotations.options import CollectingOptions
from annotations.votes import STRONGEST, Purpose, check_answer, clean_reason, direction_of
from tiebreak.db.queries import prepared
from tiebreak.errors import BadInput, Conflict

NO_VOTE = 0


@dataclass(frozen=True)
class Vote:
    """An answer as the annotator gave it: a positive `preference` favours the left."""

    preference: int = 0
    both_bad: bool = False
    confidence: float | None = None
    reason: str = ""
    # The judgment that a page showed as their vote, or NO_VOTE. With None, as from the API, any may be revised.
    replaces: int | None = None


class StaleVote(Conflict):
    """The vote would replace one that its sender has not seen."""

    def __init__(self, standing: Judgment) -> None:
        super().__init__("You have answered this comparison since that page was loaded.")
        self.standing = standing


@transaction.atomic
def cast_vote(annotator: Annotator, assignment: Assignment, vote: Vote) -> tuple[Judgment, bool]:
    """Record a vote on an assignment from `leasing`. Returns the judgment and whether it was created.

    The same vote again changes nothing; another one revises the annotator's last. A late vote is kept,
    unless the budget has no room for it.
    """
    judgment = _judgment_from(annotator, assignment, vote)
    state = _locked_state(annotator, assignment)
    if state == Assignment.State.SKIPPED:
        raise Conflict("You skipped this comparison, so it went to someone else.")
    if state == Assignment.State.VOTED:
        earlier = standing_vote(assignment)
        if _answer(earlier) == _answer(judgment):
            return earlier, False
        if assignment.purpose == Purpose.QUALIFICATION:
            raise Conflict("An answer in the qualification round cannot be changed.")
        if revisable_vote(annotator) != earlier:
            raise Conflict("Only your last vote can be revised.")
        if vote.replaces not in (None, earlier.pk):
            raise StaleVote(earlier)
        # Receivers of `vote_cast` may change the votes wanted, so lock the comparison as a new vote does.
        lock_comparison(assignment.comparison_id)
        Judgment.with_hidden.filter(pk=earlier.pk).update(superseded=True)
        # Keep the first timing: the time since then includes whatever they looked at next.
        judgment.seconds = earlier.seconds
        judgment.revises = earlier.revises or earlier.key
    else:
        budget.charge(annotator.project, assignment)
        _close(assignment, Assignment.State.VOTED)
        if assignment.purpose == Purpose.VOTE and ledger.is_heard(annotator):
            Comparison.with_hidden.filter(pk=assignment.comparison_id).update(votes=F("votes") + 1)
    judgment.save()
    vote_cast.send(Judgment, project=annotator.project, judgment=judgment)
    return judgment, True


@transaction.atomic
def skip(annotator: Annotator, assignment: Assignment, reason: str) -> bool:
    """Skip an assignment for good. Returns False if it was already skipped."""
    reason = clean_reason(reason)
    if not reason:
        raise BadInput("Say why you are skipping this one.", field="reason")
    state = _locked_state(annotator, assignment)
    if assignment.purpose == Purpose.QUALIFICATION:
        raise Conflict("A question in the qualification round cannot be skipped.")
    if state == Assignment.State.VOTED:
        raise Conflict("You have voted on this comparison. Revise the vote instead.")
    if state != Assignment.State.SKIPPED:
        _close(assignment, Assignment.State.SKIPPED, reason)
    return state != Assignment.State.SKIPPED


@prepared
def _last_vote(annotator: int) -> QuerySet[Judgment]:
    voted = Assignment.objects.filter(annotator=annotator, state=Assignment.State.VOTED).order_by("-closed")
    return Judgment.objects.filter(assignment=Subquery(voted.values("pk")[:1]), superseded=False)


def revisable_vote(annotator: Annotator) -> Judgment | None:
    """Return the annotator's last vote, unless it was in the qualification round."""
    last = _last_vote.first(annotator.pk)
    return None if last is None or last.purpose == Purpose.QUALIFICATION else last


def standing_vote(assignment: Assignment) -> Judgment:
    return Judgment.objects.get(assignment=assignment, superseded=False)


def _judgment_from(annotator: Annotator, assignment: Assignment, vote: Vote) -> Judgment:
    """Check a vote against the project's settings, and turn it from left and right to A and B."""
    options, reason = CollectingOptions.of(annotator.project), clean_reason(vote.reason)
    check_answer(vote.preference, vote.both_bad, vote.confidence)
    if vote.confidence is None and options.confidence == "required":
        raise BadInput("Say how sure you are.", field="confidence")
    if not reason and options.reason == "required":
        raise BadInput("Give a reason for your vote.", field="reason")
    graded = options.scale == "graded" and not vote.both_bad
    shown = vote.preference if graded else STRONGEST * direction_of(vote.preference)
    now = timezone.now()
    return Judgment(
        project_id=annotator.project_id,
        key=secrets.token_hex(16),
        comparison=assignment.comparison,
        annotator=annotator,
        assignment=assignment,
        purpose=assignment.purpose,
        preference=-shown if assignment.flipped else shown,
        graded=graded,
        both_bad=vote.both_bad,
        flipped=assignment.flipped,
        confidence=vote.confidence,
        reason=reason,
        seconds=max(round((now - assignment.served).total_seconds(), 3), 0),
        time=now,
        category=assignment.comparison.prompt.category,
        external_id=assignment.comparison.external_id,
        metadata=assignment.comparison.metadata,
    )


def _answer(judgment: Judgment) -> tuple[object, ...]:
    return judgment.preference, judgment.both_bad, judgment.confidence, judgment.reason


@prepared
def _state(annotator: int, assignment: int) -> QuerySet[Assignment, tuple[int, bool, str, datetime, str]]:
    own = Assignment.objects.filter(annotator=annotator, pk=assignment)
    return own.values_list("comparison", "flipped", "state", "expires", "annotator__status")


def _locked_state(annotator: Annotator, assignment: Assignment) -> str:
    """Lock the annotator and return the assignment's stored state, or raise `Conflict` if they may not answer."""
    lock_annotator(annotator)
    stored = _state.first(annotator.pk, assignment.pk)
    # A correction may have removed or merged the comparison since the assignment was read.
    if stored is None or stored[:2] != (assignment.comparison_id, assignment.flipped):
        raise Conflict("A curator has just changed or withdrawn this comparison.")
    assignment.state, assignment.expires, annotator.status = stored[2:]
    if not annotator.may_vote:
        raise Conflict("A curator has stopped your work on this project.")
    return assignment.state


def _close(assignment: Assignment, state: Assignment.State, skip_reason: str = "") -> None:
    assignment.state, assignment.closed, assignment.skip_reason = state, timezone.now(), skip_reason
    assignment.save(update_fields=["state", "closed", "skip_reason", "worker"])
