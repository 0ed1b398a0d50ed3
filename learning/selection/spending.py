"""What a study has spent, what adaptive overlap has saved, and what finishing will take. A ranking is one vote."""

from dataclasses import dataclass
from datetime import timedelta
from math import ceil, comb
from typing import Any

from django.db.models import BigIntegerField, Count, F, Max, Min, OuterRef, Q, Subquery, Sum
from django.db.models.functions import Greatest, Least
from django.utils import timezone

from annotations.budget import collected
from annotations.models import Comparison, Judgment, Prompt, Response
from annotations.options import BudgetOptions, CollectingOptions, TaskOptions
from annotations.totals import total
from annotations.votes import Purpose
from learning.options import SelectionOptions
from tiebreak.projects.models import Project

# The pace is that of the latest votes, if enough of them are recent.
PACE_VOTES, FEWEST_VOTES, RECENT = 200, 10, timedelta(days=7)
MOST_PAIRS = comb(8, 2)
SHORT = Q(votes__lt=F("wanted"))
WHOLE: "BigIntegerField[int, int]" = BigIntegerField()
MISSING = Sum(F("wanted") - F("votes"), filter=SHORT, default=0, output_field=WHOLE)
SUMS = ("finished", "used", "missing", "undecided", "decided", "extra")


@dataclass(frozen=True)
class Amount:
    votes: int
    # None without a price.
    money: float | None


@dataclass(frozen=True)
class Outlook:
    """A study's spending so far, and the forecast for the rest of it."""

    currency: str
    spent: Amount
    checks: int
    budget: Amount | None
    left: Amount | None
    # Against `fixed_overlap` votes on each finished comparison. None while overlap is not adaptive.
    saved: Amount | None
    fixed_overlap: int
    finished: int
    to_finish: Amount
    # What finishing needs beyond the budget.
    shortfall: Amount | None
    votes_per_hour: float | None
    # Until the study or its budget ends.
    hours: float | None


def outlook_of(project: Project) -> Outlook:
    return outlook_from(project, spending_sums(project))


@total
def spending_sums(project: Project) -> dict[str, Any]:
    """Return the counts behind an `Outlook`. It reads every comparison, so it is not for the voting path."""
    paid = collected(project).aggregate(paid=Count("pk"), checks=Count("pk", filter=~Q(purpose=Purpose.VOTE)))
    totals = (_ranking_sums if TaskOptions.of(project).task == "rank" else _pair_sums)(project)
    return {name: int(value) for name, value in (paid | totals).items()} | {"pace": _votes_per_hour(project)}


def _pair_sums(project: Project) -> dict[str, int]:
    options = CollectingOptions.of(project)
    return Comparison.objects.filter(project=project, wanted__gt=0).aggregate(
        finished=Count("pk", filter=~SHORT),
        used=Sum(Least("votes", options.ceiling, output_field=WHOLE), filter=~SHORT, default=0),
        missing=MISSING,
        undecided=Count("pk", filter=Q(votes__lt=options.overlap)),
        decided=Count("pk", filter=Q(votes__gte=options.overlap)),
        extra=Sum(Greatest(F("wanted") - options.overlap, 0, output_field=WHOLE), default=0),
    ) | {"undrawn": sum(_count_undrawn(project).values())}


def _ranking_sums(project: Project) -> dict[str, int]:
    """Return the same sums by prompt, since one ranking votes on all the pairs that it holds."""
    options, undrawn = CollectingOptions.of(project), _count_undrawn(project)
    pairs, sums = comb(TaskOptions.of(project).rank_size, 2), dict.fromkeys(SUMS, 0)
    prompts = Comparison.objects.filter(project=project, wanted__gt=0).values_list("prompt")
    facts = Min("votes"), Max("votes"), Max("wanted")
    rows = prompts.annotate(*facts, shortest=Max(F("wanted") - F("votes"), output_field=WHOLE), missing=MISSING)
    for prompt, least, most, wanted, shortest, missing in rows.values_list(
        "prompt", "votes__min", "votes__max", "wanted__max", "shortest", "missing"
    ):
        tasks = max(shortest, ceil((missing + options.overlap * undrawn.pop(prompt, 0)) / pairs))
        sums["missing"] += tasks
        sums["finished"] += not tasks
        sums["used"] += 0 if tasks else min(most, options.ceiling)
        sums["undecided" if least < options.overlap else "decided"] += 1
        sums["extra"] += max(wanted - options.overlap, 0)
    return sums | {"undrawn": sum(ceil(count / pairs) for count in undrawn.values())}


def outlook_from(project: Project, sums: dict[str, Any]) -> Outlook:
    money, options = BudgetOptions.of(project), CollectingOptions.of(project)

    def amount(votes: int) -> Amount:
        return Amount(votes, round(votes * money.price_per_vote, 6) if money.price_per_vote else None)

    # Comparisons yet to reach `overlap` are expected to want as many extra votes as the others did.
    extra = sums["extra"] / max(sums["decided"], 1)
    votes = sums["missing"] + extra * sums["undecided"] + (options.overlap + extra) * sums["undrawn"]
    # The added votes keep a qualification round, which comes first, from setting the rate of checks alone.
    needed = round(votes * (1 + sums["checks"] / (sums["paid"] - sums["checks"] + FEWEST_VOTES)))
    limit, pace = money.limit, sums["pace"]
    left = None if limit is None else max(limit - sums["paid"], 0)
    coming = needed if left is None else min(needed, left)
    saved = sums["finished"] * options.ceiling - sums["used"]
    return Outlook(
        currency=money.currency,
        spent=amount(sums["paid"]),
        checks=sums["checks"],
        budget=None if limit is None else amount(limit),
        left=None if left is None else amount(left),
        saved=amount(saved) if options.ceiling > options.overlap else None,
        fixed_overlap=options.ceiling,
        finished=sums["finished"],
        to_finish=amount(needed),
        shortfall=amount(needed - coming) if needed > coming else None,
        votes_per_hour=pace,
        hours=coming / pace if pace else None,
    )


def _count_undrawn(project: Project) -> dict[int, int]:
    """Count the comparisons that are yet to be drawn from each pool."""
    members = Response.objects.filter(prompt=OuterRef("pk"), has_text=True).values("prompt")
    drawn = Comparison.objects.filter(prompt=OuterRef("pk"), askable=True).values("prompt")
    counts = (Subquery(rows.annotate(total=Count("pk")).values("total")) for rows in (members, drawn))
    pools, depth = Prompt.objects.filter(project=project, is_pool=True), SelectionOptions.of(project).pool_depth
    sizes = ((pk, size or 0, stored or 0) for pk, size, stored in pools.values_list("pk", *counts))
    return {pk: max(min(depth * size, comb(size, 2)) - stored, 0) for pk, size, stored in sizes}


def _votes_per_hour(project: Project) -> float | None:
    """Return the recent pace, measured up to now, so that it falls while nobody votes."""
    now = timezone.now()
    people = Judgment.objects.current().filter(
        project=project, annotator__kind="person", time__range=(now - RECENT, now)
    )
    latest = people.order_by("-time").values_list("pk", "ranking", "time")[: PACE_VOTES * MOST_PAIRS]
    times = list({ranking or pk: time for pk, ranking, time in latest if time}.values())[:PACE_VOTES]
    if len(times) < FEWEST_VOTES:
        return None
    return len(times) / (max(now - times[-1], timedelta(seconds=1)) / timedelta(hours=1))
