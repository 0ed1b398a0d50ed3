"""The round of explained gold that a newcomer answers before any real work."""

from dataclasses import dataclass
from typing import Literal

from django.db.models import QuerySet

from annotations.checks.unmet import unmet_gold
from annotations.models import Annotator, Assignment, Gold, Judgment
from annotations.options import CheckOptions
from annotations.votes import Purpose, direction_of
from tiebreak.prepared import prepared


@dataclass(frozen=True)
class Qualification:
    state: Literal["not_needed", "pending", "passed", "failed"]
    answered: int = 0
    total: int = 0
    correct: int = 0


@dataclass(frozen=True)
class Feedback:
    correct: bool
    # The right answer as it was shown: 1 is left, 0 neither, -1 right.
    direction: int
    explanation: str


@prepared
def _answers(annotator: int) -> QuerySet[Judgment, tuple[int, int]]:
    asked = Assignment.objects.filter(annotator=annotator, purpose=Purpose.QUALIFICATION)
    answers = Judgment.objects.current().filter(assignment__in=asked, comparison__gold__is_active=True)
    return answers.values_list("preference", "comparison__gold__direction")


@prepared
def _real_work(annotator: int) -> QuerySet[Assignment]:
    return Assignment.objects.filter(annotator=annotator).exclude(purpose=Purpose.QUALIFICATION)[:1]


def qualification_of(annotator: Annotator) -> Qualification:
    """The round is as long as the gold allows. Whoever has been given real work, or is trusted, is past it."""
    options = CheckOptions.of(annotator.project)
    if not options.qualification_size or annotator.status == Annotator.Status.TRUSTED:
        return Qualification("not_needed")
    marks = [direction_of(given) == right for given, right in _answers.all(annotator.pk)]
    answered, correct = len(marks), sum(marks)
    if _real_work.count(annotator.pk):
        return Qualification("passed" if answered else "not_needed", answered, answered, correct)
    unanswered = annotator.assignments.filter(comparison__gold__is_active=True).exclude(state=Assignment.State.VOTED)
    unmet = unmet_gold(annotator.project_id, annotator.pk)
    available = unanswered.count() + unmet[: options.qualification_size].count()
    total = max(answered, min(options.qualification_size, answered + available))
    if not total:
        return Qualification("not_needed")
    if answered < total:
        return Qualification("pending", answered, total, correct)
    passed = correct / total >= options.qualification_pass
    return Qualification("passed" if passed else "failed", answered, total, correct)


def feedback_for(assignment: Assignment) -> Feedback | None:
    """Only for an answered question of the round: gold that is mixed into work is never given away."""
    if assignment.purpose != Purpose.QUALIFICATION:
        return None
    answer = Judgment.objects.current().filter(assignment=assignment).first()
    gold = Gold.objects.filter(comparison=assignment.comparison_id).first()
    if answer is None or gold is None:
        return None
    shown = -gold.direction if assignment.flipped else gold.direction
    return Feedback(direction_of(answer.preference) == gold.direction, shown, gold.explanation)
