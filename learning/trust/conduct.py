"""Votes set against other people's, at the last refit's weights: disputed comparisons, and an annotator's conduct."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from statistics import mean, median

from django.db.models import Exists, F, FloatField, OuterRef, Q, QuerySet, Sum
from django.db.models.functions import Greatest

from annotations import ledger
from annotations.adjudication import cause
from annotations.models import Annotator, Judgment
from tiebreak.db.bulk import chunks
from tiebreak.projects.models import Project

# The losing side needs this share of the weight that took a side, and half a vote. Two against one is a dispute.
MINORITY_SHARE = 0.3
MINORITY_WEIGHT = 0.5
LATEST = 2000
MAX_STRETCHES = 12
MIN_STRETCH = 5
SECONDS = (1, 3, 5, 10, 30, 60, 300)
ROUNDING = 1e-9


def _weight_of(condition: Q | None = None, times: F | int = 1) -> Sum:
    """Return an aggregate: the total weight of the judgments that meet `condition`."""
    weight = ledger.trust() * F("count") * times
    return Sum(weight, filter=condition, default=0.0, output_field=FloatField())


def weights_by_answer() -> dict[str, Sum]:
    """Return aggregates for the weight of the judgments for A, for neither and for B."""
    answers = {"a": Q(preference__gt=0), "neither": Q(preference=0), "b": Q(preference__lt=0)}
    return {name: _weight_of(condition) for name, condition in answers.items()}


def training_votes(project: Project) -> QuerySet[Judgment]:
    return ledger.counted(project).filter(ledger.trains(project))


@cause("disputed", "Disputed")
def disputed(project: Project) -> Q:
    votes = training_votes(project).filter(comparison=OuterRef("pk")).values("comparison")
    sides = votes.annotate(a=_weight_of(Q(preference__gt=0)), b=_weight_of(Q(preference__lt=0)))
    least = Greatest((F("a") + F("b")) * MINORITY_SHARE, MINORITY_WEIGHT)
    return Q(votes__gte=2) & Q(Exists(sides.filter(a__gte=least, b__gte=least)))


@dataclass(frozen=True)
class ComparedVote:
    """One of an annotator's votes, beside the others' on its comparison."""

    pk: int
    # Shared by the votes of one answer or imported ranking.
    task: str | int
    count: int
    time: datetime | None
    seconds: float | None
    left: bool | None
    agreed: bool | None
    # The weight of the others who took the opposite side, and of all the others.
    against: float
    others: float


@dataclass(frozen=True)
class Trend:
    title: str
    unit: str
    top: float
    # One for each stretch of votes that has something to measure: how far along it is, from 0 to 1, and its value.
    points: list[tuple[float, float]]


def latest_votes(annotator: Annotator) -> list[ComparedVote]:
    """Return their latest votes, oldest first. Agreement is with the others' consensus, by the rule for pairs."""
    theirs = Judgment.objects.votes().filter(annotator=annotator).order_by(F("time").desc(nulls_last=True), "-pk")
    votes = list(theirs.defer("reason", "metadata")[:LATEST])
    rest = ledger.counted(annotator.project).exclude(annotator=annotator).values_list("comparison")
    sums = {**weights_by_answer(), "preference_sum": _weight_of(times=F("preference"))}
    tallies = {
        comparison: tally
        for chunk in chunks({vote.comparison_id for vote in votes}, 500)
        for comparison, *tally in rest.filter(comparison__in=chunk).annotate(**sums)
    }
    return [_compare(vote, *tallies.get(vote.comparison_id, (0, 0, 0, 0))) for vote in reversed(votes)]


def _compare(vote: Judgment, a: float, neither: float, b: float, preference_sum: float) -> ComparedVote:
    total, side = a + neither + b, (vote.preference > 0) - (vote.preference < 0)
    consensus = 0 if neither > total / 2 - ROUNDING else (preference_sum > ROUNDING) - (preference_sum < -ROUNDING)
    return ComparedVote(
        pk=vote.pk,
        task=vote.answer_id or vote.ranking or -vote.pk,
        count=vote.count,
        time=vote.time,
        seconds=vote.seconds,
        left=None if vote.flipped is None or not side else vote.shown_preference > 0,
        agreed=side == consensus if total > ROUNDING else None,
        against={1: b, -1: a, 0: 0.0}[side],
        others=total,
    )


def _by_task(votes: Sequence[ComparedVote]) -> list[list[ComparedVote]]:
    tasks: dict[str | int, list[ComparedVote]] = {}
    for vote in votes:
        tasks.setdefault(vote.task, []).append(vote)
    return list(tasks.values())


def trends(votes: Sequence[ComparedVote]) -> list[Trend]:
    """Return how agreement, side and time moved over stretches of equally many tasks. Each needs two stretches."""
    tasks = _by_task(votes)
    parts = min(MAX_STRETCHES, len(tasks) // MIN_STRETCH)
    if parts < 2:
        return []
    stretches = [
        list(chain(*tasks[len(tasks) * part // parts : len(tasks) * (part + 1) // parts])) for part in range(parts)
    ]

    def measure(name: str, average: Callable[[list[float]], float], scale: int) -> list[tuple[float, float]]:
        known = ([value for vote in each if (value := getattr(vote, name)) is not None] for each in stretches)
        return [(part / (parts - 1), scale * average(values)) for part, values in enumerate(known) if values]

    seconds = measure("seconds", median, 1)
    found = [
        Trend("Agrees with the others", "%", 100, measure("agreed", mean, 100)),
        Trend("Picks left, of the two sides", "%", 100, measure("left", mean, 100)),
        Trend("Median time", " s", max((value for _, value in seconds), default=0) or 1, seconds),
    ]
    return [trend for trend in found if trend.points[1:]]


def timing(votes: Sequence[ComparedVote]) -> list[int]:
    """Count the tasks under the first of `SECONDS`, between each two, and from the last on."""
    counts = [0] * (len(SECONDS) + 1)
    # Each vote of a ranking has the time of the whole.
    for vote, *_ in _by_task(votes):
        if vote.seconds is not None:
            counts[bisect_right(SECONDS, vote.seconds)] += vote.count
    return counts


def most_disputed(votes: Sequence[ComparedVote], limit: int) -> list[ComparedVote]:
    """Return the votes with most of the others' weight on the opposite side, the clearest first."""
    outvoted = [vote for vote in votes if vote.against > vote.others / 2 + ROUNDING]
    return sorted(outvoted, key=lambda vote: (vote.others - 2 * vote.against, -vote.pk))[:limit]
