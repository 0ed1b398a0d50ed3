"""Checks on annotators while they work: gold, repeats with the sides swapped, and the qualification round.

No check counts towards the votes that a comparison wants.
"""

import random
from dataclasses import dataclass, field
from typing import Literal

from django.db.models import OuterRef, Q, QuerySet

from annotations.models import Annotator, Assignment, Gold, Judgment
from annotations.options import CheckOptions
from annotations.votes import Purpose, direction_of
from tiebreak.db.queries import none_of, prepared

chance: random.Random = random.SystemRandom()
# A watched annotator gets this many times as much gold.
WATCHED_FACTOR = 2
# A repeat is drawn from the WINDOW answers before the last GAP, so that the first one is no longer fresh in mind.
REPEAT_GAP = 20
REPEAT_WINDOW = 200


@dataclass(frozen=True)
class Task:
    """A comparison to lease, why it is asked, and whether response B goes on the left."""

    comparison: int
    purpose: Purpose
    flipped: bool = field(default_factory=lambda: chance.random() < 0.5)
    queue_reason: str = ""


def never_met(annotator: int, comparison: str) -> Q:
    """Match the rows whose field `comparison` the annotator was never assigned and has no imported vote on."""
    mine = {"comparison": OuterRef(comparison), "annotator": annotator}
    return none_of(Assignment.objects.filter(**mine)) & none_of(Judgment.objects.filter(**mine))


def _unmet_gold(project: int, annotator: int) -> QuerySet[Gold]:
    return Gold.objects.filter(never_met(annotator, "comparison"), project=project, is_active=True)


@prepared
def _any_gold(project: int, annotator: int) -> QuerySet[Gold, int]:
    return _unmet_gold(project, annotator).order_by("?").values_list("comparison", flat=True)[:1]


def draw_check(annotator: Annotator) -> Task | None:
    """Draw whether the next task is a check, and return it if so. It makes no query otherwise."""
    options, draw = CheckOptions.of(annotator.project), chance.random()
    factor = WATCHED_FACTOR if annotator.status == Annotator.Status.WATCHED else 1
    if draw < options.gold_rate * factor:
        comparison = _any_gold.first(annotator.project_id, annotator.pk)
        if comparison is not None:
            return Task(comparison, Purpose.GOLD)
    # From the other end of the range, so that neither rate eats into the other.
    return _repeat(annotator) if 1 - draw <= options.gold_rate * options.repeat_share else None


def _repeat(annotator: Annotator) -> Task | None:
    answered = annotator.assignments.filter(state=Assignment.State.VOTED).order_by("-closed")
    window = answered.values_list("comparison", "purpose", "flipped")[REPEAT_GAP : REPEAT_GAP + REPEAT_WINDOW]
    sides = {comparison: flipped for comparison, purpose, flipped in window if purpose == Purpose.VOTE}
    repeated = annotator.assignments.filter(purpose=Purpose.REPEAT, comparison__in=sides)
    gold = Gold.objects.filter(comparison__in=sides, is_active=True)
    used = {*repeated.values_list("comparison", flat=True), *gold.values_list("comparison", flat=True)}
    if not (candidates := sorted(sides.keys() - used)):
        return None
    comparison = chance.choice(candidates)
    return Task(comparison, Purpose.REPEAT, flipped=not sides[comparison])


@dataclass(frozen=True)
class Qualification:
    state: Literal["not_needed", "pending", "passed", "failed"]
    answered: int = 0
    total: int = 0
    correct: int = 0


@prepared
def _answers(annotator: int) -> QuerySet[Judgment, tuple[int, int]]:
    asked = Assignment.objects.filter(annotator=annotator, purpose=Purpose.QUALIFICATION)
    answers = Judgment.objects.current().filter(answer__assignment__in=asked, comparison__gold__is_active=True)
    return answers.values_list("preference", "comparison__gold__direction")


@prepared
def _real_work(annotator: int) -> QuerySet[Assignment]:
    return Assignment.objects.filter(annotator=annotator).exclude(purpose=Purpose.QUALIFICATION)[:1]


def qualification_of(annotator: Annotator) -> Qualification:
    """Return the annotator's state in the round of explained gold that newcomers answer before any real work.

    The round is as long as the gold allows. Whoever has been given real work, or is trusted, is past it.
    """
    options = CheckOptions.of(annotator.project)
    if not options.qualification_size or annotator.status == Annotator.Status.TRUSTED:
        return Qualification("not_needed")
    marks = [direction_of(given) == right for given, right in _answers.all(annotator.pk)]
    answered, correct = len(marks), sum(marks)
    if _real_work.count(annotator.pk):
        return Qualification("passed" if answered else "not_needed", answered, answered, correct)
    unanswered = annotator.assignments.filter(comparison__gold__is_active=True).exclude(state=Assignment.State.VOTED)
    unmet = _unmet_gold(annotator.project_id, annotator.pk)
    available = unanswered.count() + unmet[: options.qualification_size].count()
    total = max(answered, min(options.qualification_size, answered + available))
    if not total:
        return Qualification("not_needed")
    if answered < total:
        return Qualification("pending", answered, total, correct)
    passed = correct / total >= options.qualification_pass
    return Qualification("passed" if passed else "failed", answered, total, correct)


def qualification_task(annotator: Annotator) -> Task | None:
    """Choose the round's next question. Gold with an explanation comes first, since the round is there to teach."""
    pool = (
        _unmet_gold(annotator.project_id, annotator.pk)
        .annotate(unexplained=Q(explanation=""))
        .order_by("unexplained", "?")
    )
    comparison = pool.values_list("comparison", flat=True).first()
    return None if comparison is None else Task(comparison, Purpose.QUALIFICATION)


@dataclass(frozen=True)
class Feedback:
    correct: bool
    # The right answer as it was shown: 1 is left, 0 neither, -1 right.
    direction: int
    explanation: str


def feedback_for(assignment: Assignment) -> Feedback | None:
    """Return the right answer to an answered qualification question. Gold among real work is never revealed."""
    if assignment.purpose != Purpose.QUALIFICATION:
        return None
    answer = Judgment.objects.current().filter(answer__assignment=assignment).first()
    gold = Gold.objects.filter(comparison=assignment.comparison_id).first()
    if answer is None or gold is None:
        return None
    shown = -gold.direction if assignment.flipped else gold.direction
    return Feedback(direction_of(answer.preference) == gold.direction, shown, gold.explanation)
