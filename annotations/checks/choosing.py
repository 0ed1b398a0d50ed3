"""Which check, if any, an annotator gets next. No check takes one of a comparison's places."""

import random
from dataclasses import dataclass, field

from django.db.models import Q, QuerySet

from annotations.checks.unmet import unmet_gold
from annotations.models import Annotator, Assignment, Gold
from annotations.options import CheckOptions
from annotations.votes import Purpose
from tiebreak.prepared import prepared

chance: random.Random = random.SystemRandom()
WATCHED_FACTOR = 2
# A repeat is drawn from the WINDOW answers before the last GAP, so that the first one is no longer fresh in mind.
REPEAT_GAP = 20
REPEAT_WINDOW = 200


@dataclass(frozen=True)
class Task:
    comparison: int
    purpose: Purpose
    flipped: bool = field(default_factory=lambda: chance.random() < 0.5)


def qualification_task(annotator: Annotator) -> Task | None:
    """Gold with an explanation comes first, since the round is there to teach."""
    pool = unmet_gold(annotator.project_id, annotator.pk).annotate(bare=Q(explanation="")).order_by("bare", "?")
    comparison = pool.values_list("comparison", flat=True).first()
    return None if comparison is None else Task(comparison, Purpose.QUALIFICATION)


@prepared
def _any_gold(project: int, annotator: int) -> QuerySet[Gold, int]:
    return unmet_gold(project, annotator).order_by("?").values_list("comparison", flat=True)[:1]


def draw_check(annotator: Annotator) -> Task | None:
    """Makes no query unless the draw calls for a check."""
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
    spent = {*repeated.values_list("comparison", flat=True), *gold.values_list("comparison", flat=True)}
    if not (candidates := sorted(sides.keys() - spent)):
        return None
    comparison = chance.choice(candidates)
    return Task(comparison, Purpose.REPEAT, flipped=not sides[comparison])
