"""An annotator's answer or skip is stored here, from the page and the API alike."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from operator import attrgetter

from django.db import transaction
from django.db.models import QuerySet, Subquery
from django.utils import timezone

from annotations import budget, criteria, demand, ledger, rewrites
from annotations.changes import vote_cast
from annotations.leasing import lock_annotator, lock_comparison
from annotations.models import Annotator, Answer, Assignment, Comparison, Judgment, Question
from annotations.models.votes import ranks_from
from annotations.options import CollectingOptions, TaskOptions
from annotations.votes import STRONGEST, Purpose, Review, check_answer, clean_reason, direction_of
from tiebreak.db import queries
from tiebreak.db.queries import prepared
from tiebreak.errors import BadInput, Conflict
from tiebreak.projects.models import Project
from tiebreak.text import shorten

NO_VOTE = 0
CHANGED = "A curator has just changed or withdrawn this comparison."
# An answer that differs from the last in any of these revises it.
_said = attrgetter(
    "comparison_id", "preference", "both_bad", "confidence", "reason", "criteria", "rewrite", "rewritten"
)


@dataclass(frozen=True)
class Vote:
    """A vote is as the annotator gave it: a positive `preference` favours the left."""

    preference: int = 0
    both_bad: bool = False
    confidence: float | None = None
    reason: str = ""
    # The judgment that a page showed as their vote, or NO_VOTE. With None, as from the API, any may be revised.
    replaces: int | None = None
    # A preference on each criterion, by its name.
    criteria: Mapping[str, int] = field(default_factory=dict)
    # In place of `preference` in a ranking: the rank of each response, in the order shown. 1 is best; equal ones tie.
    ranks: Sequence[int] = ()
    rewrite: str = ""
    # The place of the response that `rewrite` improves on, in the order shown and from 0. By default, the winner.
    rewritten: int | None = None


class StaleVote(Conflict):
    """The vote would replace one that its sender has not seen."""

    def __init__(self, standing: Judgment) -> None:
        super().__init__("You have answered this comparison since that page was loaded.")
        self.standing = standing


def cast_vote(annotator: Annotator, assignment: Assignment, vote: Vote) -> tuple[Judgment, bool]:
    """Answer an assignment with a vote or a ranking. Returns its first judgment and whether that was created."""
    if assignment.is_ranking:
        judgments = _implied_by_ranking(annotator, assignment, vote)
    elif vote.ranks:
        raise BadInput("This task has two responses. Give a preference, not ranks.", field="ranks")
    else:
        judgments = [judgment_from(annotator, assignment.comparison, vote, flipped=assignment.flipped)]
        judgments[0].criteria = _criteria_of(annotator.project, vote.criteria, flipped=assignment.flipped)
    if vote.rewrite:
        ranks = vote.ranks or (1 + (vote.preference < 0), 1 + (vote.preference > 0))
        _add_rewrite(annotator.project, assignment, judgments, vote, ranks)
    stored, created = submit_answer(annotator, assignment, judgments, replaces=vote.replaces)
    return stored[0], created


def standing_vote(assignment: Assignment) -> Vote | None:
    """Return the answer that stands as its annotator saw it, or None. Sent again, it changes nothing."""
    return next((as_shown(assignment, first) for first in standing_judgments(assignment)), None)


def as_shown(assignment: Assignment, first: Judgment) -> Vote:
    """Return the answer that starts with this judgment as its annotator saw it. A pair makes no query."""
    judgments, shown = [first], assignment.responses
    if assignment.is_ranking:
        parts = ("comparison__response_a", "comparison__response_b")
        judgments = list(Judgment.objects.filter(answer=first.answer_id).select_related(*parts))
    vote = Vote(confidence=first.confidence, reason=first.reason, replaces=first.pk)
    if written := next((one for one in judgments if one.rewrite), None):
        vote = replace(vote, rewrite=written.rewrite, rewritten=shown.index(written.original))
    if assignment.is_ranking:
        ranks = ranks_from(judgments)
        return replace(vote, ranks=[ranks[response] for response in shown])
    answers = criteria.decode(criteria.mirrored(first.criteria) if first.flipped else first.criteria)
    return replace(vote, preference=first.shown_preference, both_bad=first.both_bad, criteria=answers)


@transaction.atomic
def submit_answer(
    annotator: Annotator, assignment: Assignment, judgments: list[Judgment], *, replaces: int | None = None
) -> tuple[list[Judgment], bool]:
    """Store judgments from `judgment_from` as one answer. Returns those that stand and whether they were created.

    The same answer again changes nothing; another one revises the annotator's last. A late answer is kept,
    unless the budget has no room for it. `replaces` is as in `Vote`.
    """
    state = _locked_state(annotator, assignment)
    if state == Assignment.State.SKIPPED:
        raise Conflict("You skipped this comparison, so it went to someone else.")
    _check_comparisons(assignment, judgments)
    is_revision, now = state == Assignment.State.VOTED, timezone.now()
    if is_revision:
        earlier = standing_judgments(assignment)
        _carry_over(earlier, judgments)
        if {*map(_said, earlier)} == {*map(_said, judgments)}:
            return earlier, False
        _check_revision(annotator, earlier, judgments, replaces)
        _supersede(assignment, earlier, judgments)
        # Keep the first timing: the time since then includes whatever they looked at next.
        seconds = earlier[0].seconds
    else:
        seconds = max(round((now - assignment.served).total_seconds(), 3), 0)
        budget.charge(annotator.project, assignment)
        _close(assignment, Assignment.State.VOTED)
    queries.insert(answer := Answer(assignment=assignment))
    ranking = secrets.token_hex(16) if judgments[1:] else ""
    for judgment in judgments:
        judgment.answer, judgment.purpose, judgment.seconds = answer, assignment.purpose, seconds
        judgment.time, judgment.created, judgment.ranking = now, now, ranking
        judgment.reached_by = assignment.reach if assignment.purpose == Purpose.VOTE else ""
        queries.insert(judgment)
    if not is_revision and assignment.purpose == Purpose.VOTE and ledger.is_heard(annotator):
        _add_to_counts(annotator, judgments)
    for judgment in judgments:
        vote_cast.send(Judgment, project=annotator.project, judgment=judgment)
    return judgments, True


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
    last = Judgment.objects.filter(answer__assignment=Subquery(voted.values("pk")[:1]), superseded=False)
    return last.select_related("answer").order_by("pk")[:1]


def revisable_vote(annotator: Annotator) -> Judgment | None:
    """Return the first judgment of the annotator's last answer, unless it was in the qualification round."""
    last = _last_vote.first(annotator.pk)
    return None if last is None or last.purpose == Purpose.QUALIFICATION else last


def standing_judgments(assignment: Assignment) -> list[Judgment]:
    """Return the judgments of the answer that stands, in the order in which they were submitted."""
    return list(Judgment.objects.current().filter(answer__assignment=assignment).order_by("pk"))


def judgment_from(annotator: Annotator, comparison: Comparison, vote: Vote, *, flipped: bool) -> Judgment:
    """Check a vote against the project's settings, and turn it from left and right to A and B. Nothing is saved."""
    options, reason = CollectingOptions.of(annotator.project), clean_reason(vote.reason)
    check_answer(vote.preference, vote.both_bad, vote.confidence)
    if vote.confidence is None and options.confidence == "required":
        raise BadInput("Say how sure you are.", field="confidence")
    if not reason and options.reason == "required":
        raise BadInput("Give a reason for your vote.", field="reason")
    graded = options.scale == "graded" and not vote.both_bad
    shown = vote.preference if graded else STRONGEST * direction_of(vote.preference)
    return Judgment(
        project_id=annotator.project_id,
        key=secrets.token_hex(16),
        comparison=comparison,
        annotator=annotator,
        preference=-shown if flipped else shown,
        graded=graded,
        both_bad=vote.both_bad,
        flipped=flipped,
        confidence=vote.confidence,
        reason=reason,
        category=comparison.prompt.category,
        external_id=comparison.external_id,
        metadata=comparison.metadata,
    )


def _criteria_of(project: Project, given: Mapping[str, int], *, flipped: bool) -> str:
    """Check the answers to criteria, and return them for `Judgment.criteria`."""
    asked = [one.name for one in TaskOptions.of(project).asked]
    answers = {criteria.clean_name(name): preference for name, preference in given.items()}
    if len(answers) < len(given):
        raise BadInput("A criterion is answered twice, under two spellings of its name.", field="criteria")
    if unlisted := answers.keys() - asked:
        # It may have left the list while the page was open.
        unlisted -= {*Question.objects.filter(project=project).values_list("name", flat=True)}
    if unlisted:
        known = f"The criteria are: {', '.join(asked)}." if asked else "This project asks none."
        raise BadInput(f"There is no criterion {shorten(min(unlisted))!r}. {known}", field="criteria")
    if missing := [name for name in asked if name not in answers]:
        raise BadInput(f"Answer every criterion. Missing: {', '.join(missing)}.", field="criteria")
    stored = criteria.encode(answers)
    if CollectingOptions.of(project).scale != "graded":
        stored = criteria.encode({name: STRONGEST * direction_of(one) for name, one in answers.items()})
    return criteria.mirrored(stored) if flipped else stored


def _implied_by_ranking(annotator: Annotator, assignment: Assignment, vote: Vote) -> list[Judgment]:
    """Check a ranking, and return a bare win or tie for every two of its responses. Nothing is saved."""
    if not assignment.is_whole:
        raise Conflict(CHANGED)
    size, judgments = len(assignment.responses), []
    if len(vote.ranks) != size or not all(rank in range(1, size + 1) for rank in vote.ranks):
        raise BadInput(f"Give each of the {size} responses a rank from 1 to {size}. Equal ones tie.", field="ranks")
    for name in ("preference", "both_bad", "criteria"):
        if getattr(vote, name):
            raise BadInput(f"A ranking takes ranks, and no {name}.", field=name)
    for pair in assignment.pairs:
        preference = STRONGEST * direction_of(vote.ranks[pair.second] - vote.ranks[pair.first])
        judgment = judgment_from(annotator, pair.comparison, replace(vote, preference=preference), flipped=pair.flipped)
        judgment.graded = False
        judgments.append(judgment)
    return judgments


def _add_rewrite(
    project: Project, assignment: Assignment, judgments: list[Judgment], vote: Vote, ranks: Sequence[int]
) -> None:
    """Put the vote's rewrite, if it changes anything, on the first judgment that has the rewritten response."""
    if not (checked := rewrites.check(project, vote.rewrite, assignment.responses, ranks, vote.rewritten)):
        return
    text, place = checked
    sides = ((one, side, pair) for one, pair in zip(judgments, assignment.pairs, strict=True) for side in "ab")
    judgment, side = next((one, side) for one, side, pair in sides if pair.places[side] == place)
    judgment.rewrite, judgment.rewritten, judgment.review = text, side, Review.PENDING


def _check_comparisons(assignment: Assignment, judgments: list[Judgment]) -> None:
    """Refuse an answer unless it judges the task's comparison first, and then others of its prompt once each."""
    ids = [judgment.comparison_id for judgment in judgments]
    if ids[:1] != [assignment.comparison_id] or len(set(ids)) < len(ids):
        raise BadInput("An answer judges its task's comparison first, and no comparison twice.")
    if assignment.is_ranking:
        # Read again under the lock, since a correction may have removed a pair or swapped its sides.
        stored = assignment.pairings.values_list("comparison", "flipped")
        if not {(one.comparison_id, one.flipped) for one in judgments} <= {*stored}:
            raise Conflict(CHANGED)
    if len(ids) == 1:
        return
    if Comparison.objects.filter(pk__in=ids, prompt=assignment.comparison.prompt_id).count() < len(ids):
        raise Conflict("A comparison in this answer is of another prompt, or a curator has just withdrawn it.")


def _carry_over(earlier: list[Judgment], new: list[Judgment]) -> None:
    """Keep in a revision the answers to criteria that are no longer asked, and an unchanged rewrite's review."""
    before = {one.comparison_id: one for one in earlier}
    reviews = {(one.rewrite, one.original.pk): one.review for one in earlier if one.rewrite}
    for judgment in new:
        if (old := before.get(judgment.comparison_id)) and old.criteria:
            judgment.criteria = criteria.encode(criteria.decode(old.criteria) | criteria.decode(judgment.criteria))
        if judgment.rewrite:
            judgment.review = reviews.get((judgment.rewrite, judgment.original.pk), Review.PENDING)


def _check_revision(annotator: Annotator, earlier: list[Judgment], new: list[Judgment], replaces: int | None) -> None:
    first = earlier[0]
    if first.purpose == Purpose.QUALIFICATION:
        raise Conflict("An answer in the qualification round cannot be changed.")
    if revisable_vote(annotator) != first:
        raise Conflict("Only your last vote can be revised.")
    if replaces not in (None, first.pk):
        raise StaleVote(first)
    if {one.comparison_id for one in earlier} != {one.comparison_id for one in new}:
        raise Conflict("A revision judges the same comparisons as the answer that it replaces.")


def _supersede(assignment: Assignment, earlier: list[Judgment], new: list[Judgment]) -> None:
    """Withdraw the earlier answer, and have each new judgment name the first version of its vote."""
    first_keys = {one.comparison_id: one.revises or one.key for one in earlier}
    for judgment in sorted(new, key=lambda one: one.comparison_id):
        # Receivers of `vote_cast` may change the votes wanted, so lock the comparison as a new vote does.
        lock_comparison(judgment.comparison_id)
        judgment.revises = first_keys[judgment.comparison_id]
    assignment.answers.update(superseded=True)
    Judgment.with_hidden.filter(pk__in=[one.pk for one in earlier]).update(superseded=True)


def _add_to_counts(annotator: Annotator, judgments: list[Judgment]) -> None:
    """Add a first answer to the votes of its comparisons, which stay locked until the transaction ends."""
    if len(judgments) == 1:
        queries.add_one(judgments[0].comparison, "votes")
    else:
        # Only the task's own comparison is sure to be new to the annotator, who counts once on each.
        demand.recount(annotator.project, Comparison.objects.filter(pk__in=[one.comparison_id for one in judgments]))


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
        raise Conflict(CHANGED)
    assignment.state, assignment.expires, annotator.status = stored[2:]
    if not annotator.may_vote:
        raise Conflict("A curator has stopped your work on this project.")
    return assignment.state


def _close(assignment: Assignment, state: Assignment.State, skip_reason: str = "") -> None:
    assignment.state, assignment.closed, assignment.skip_reason = state, timezone.now(), skip_reason
    queries.update(assignment, "state", "closed", "skip_reason", "worker")
