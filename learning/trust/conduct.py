"""An annotator's latest votes, set against the others': trends, timing and disputes."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import mean, median

from django.db.models import F, Q

from annotations import ledger
from annotations.models import Annotator, Judgment
from learning.trust.disputes import weight_of
from tiebreak.bulk import chunks

LATEST = 2000
MAX_STRETCHES = 12
MIN_STRETCH = 5
SECONDS = (1, 3, 5, 10, 30, 60, 300)
ROUNDING = 1e-9


@dataclass(frozen=True)
class Cast:
    pk: int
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


def latest_votes(annotator: Annotator) -> list[Cast]:
    """Oldest first. Agreement is with the others' consensus, by the rule that makes pairs."""
    theirs = Judgment.objects.votes().filter(annotator=annotator).order_by(F("time").desc(nulls_last=True), "-pk")
    votes = list(theirs.defer("reason", "metadata")[:LATEST])
    rest = ledger.counted(annotator.project).exclude(annotator=annotator).values_list("comparison")
    sums = [
        *(weight_of(Q(**{f"preference__{side}": 0})) for side in ("gt", "exact", "lt")),
        weight_of(times=F("preference")),
    ]
    tallies = {
        comparison: tally
        for chunk in chunks({vote.comparison_id for vote in votes}, 500)
        for comparison, *tally in rest.filter(comparison__in=chunk).annotate(
            **dict(zip(("a", "neither", "b", "lean"), sums, strict=True))
        )
    }
    return [_cast(vote, *tallies.get(vote.comparison_id, (0, 0, 0, 0))) for vote in reversed(votes)]


def _cast(vote: Judgment, a: float, neither: float, b: float, lean: float) -> Cast:
    total, side = a + neither + b, (vote.preference > 0) - (vote.preference < 0)
    consensus = 0 if neither > total / 2 - ROUNDING else (lean > ROUNDING) - (lean < -ROUNDING)
    return Cast(
        pk=vote.pk,
        count=vote.count,
        time=vote.time,
        seconds=vote.seconds,
        left=None if vote.flipped is None or not side else vote.shown_preference > 0,
        agreed=side == consensus if total > ROUNDING else None,
        against={1: b, -1: a, 0: 0.0}[side],
        others=total,
    )


def trends(votes: Sequence[Cast]) -> list[Trend]:
    """Over stretches of equally many votes. A measure needs two stretches."""
    parts = min(MAX_STRETCHES, len(votes) // MIN_STRETCH)
    if parts < 2:
        return []
    stretches = [votes[len(votes) * part // parts : len(votes) * (part + 1) // parts] for part in range(parts)]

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


def timing(votes: Sequence[Cast]) -> list[int]:
    """Votes under the first of `SECONDS`, between each two, and from the last on."""
    counts = [0] * (len(SECONDS) + 1)
    for vote in votes:
        if vote.seconds is not None:
            counts[bisect_right(SECONDS, vote.seconds)] += vote.count
    return counts


def most_disputed(votes: Sequence[Cast], limit: int) -> list[Cast]:
    """Those with most of the others' weight on the opposite side, by how far it leads the rest."""
    outvoted = [vote for vote in votes if vote.against > vote.others / 2 + ROUNDING]
    return sorted(outvoted, key=lambda vote: (vote.others - 2 * vote.against, -vote.pk))[:limit]
