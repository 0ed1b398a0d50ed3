"""Reads a period's traffic from the log: its requests in groups, its duels, and the verdicts on those."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from django.db.models import Count, F, Q, QuerySet, Sum
from django.utils import timezone

from annotations import ledger
from annotations.models import Comparison
from annotations.models.annotators import aliases_of
from annotations.votes import Reach
from routing.proxy.models import Ending, LoggedRequest, Spending
from routing.router.duel_judges import useless_judges
from routing.router.models import Duel
from tiebreak.endpoints.models import Usage
from tiebreak.errors import BadInput
from tiebreak.projects.models import Project


class Stratum(NamedTuple):
    """What some requests have in common, such that their duels are a uniform sample of them. Each is a column."""

    how: str
    version: int | None
    model: str
    routed: str
    duel_chance: float | None


class Group(NamedTuple):
    stratum: Stratum
    requests: int
    cost: float
    failed_cost: float
    usage: Usage


class Fought(NamedTuple):
    """A duel whose rival answered."""

    stratum: Stratum
    comparison: int | None
    # The tokens of each of the two models, or None where they were not counted.
    usage: dict[str, Usage | None]


class Verdict(NamedTuple):
    """The votes on a comparison, as mean leads of A from -1 to 1. A lead is NaN without a vote."""

    model_a: str
    people: float
    judges: float
    # Whether people got it as part of a uniform random sample.
    sampled: bool


@dataclass(frozen=True)
class Traffic:
    """Days are those of the server's time zone, as budgets' are."""

    project: Project
    since: date | None = None
    until: date | None = None

    def __post_init__(self) -> None:
        if self.since and self.until and self.since > self.until:
            raise BadInput("The period ends before it starts.", field="until")
        for name in ("since", "until"):
            if (day := getattr(self, name)) and not 1000 < day.year < 9000:
                raise BadInput(f"{name} must be a day such as 2025-03-01.", field=name)

    @property
    def requests(self) -> QuerySet[LoggedRequest]:
        return LoggedRequest.objects.filter(self._in_period)

    def groups(self) -> list[Group]:
        """Return the requests that a priced model answered, wholly or in part."""
        billed, size = self.requests.exclude(ending=Ending.FAILED).exclude(cost=None), len(Stratum._fields)
        sums = [Sum(name) for name in ("cost", "failed_cost", "prompt_tokens", "completion_tokens", "cached_tokens")]
        rows = billed.values_list(*Stratum._fields).annotate(Count("pk"), *sums).order_by("model")
        return [Group._make((Stratum(*row[:size]), *row[size:-3], Usage(*row[-3:]))) for row in rows]

    def spending(self, *purposes: str) -> tuple[int, float]:
        """Return the calls and the cost for these purposes."""
        days = {name: day for name, day in (("day__gte", self.since), ("day__lte", self.until)) if day}
        rows = Spending.objects.filter(project=self.project, purpose__in=purposes, **days)
        totals = rows.aggregate(calls=Sum("calls", default=0), cost=Sum("cost", default=0))
        return totals["calls"], totals["cost"]

    @cached_property
    def duels(self) -> list[Fought]:
        answered, counts = self._duels.filter(error=""), ("prompt_tokens", "completion_tokens")
        rivals = {row[0]: row[1:] for row in answered.values_list("decision_id", "rival", "comparison", *counts)}
        requests, fought = LoggedRequest.objects.filter(decision_id__in=answered.values("decision_id")), []
        for decision, estimated, prompt, completion, *columns in requests.values_list(
            "decision_id", "estimated", *counts, *Stratum._fields
        ):
            if decision in rivals:
                stratum, (rival, comparison, *tokens) = Stratum._make(columns), rivals[decision]
                usage = {stratum.model: None if estimated else Usage(prompt, completion)}
                fought.append(Fought(stratum, comparison, usage | {rival: None if None in tokens else Usage(*tokens)}))
        return fought

    @cached_property
    def verdicts(self) -> dict[int, Verdict]:
        """Return each duel's votes, by its comparison."""
        project, among = self.project, self._duels.exclude(comparison=None).values("comparison")
        standing = ledger.standing(project).filter(ledger.IS_VOTE, comparison__in=among)
        # Judges' verdicts chose the comparisons that were escalated, so those votes are no fair sample.
        by_people = ledger.weighed(project).filter(comparison__in=among).exclude(reached_by=Reach.ESCALATION)
        by_judges = standing.filter(annotator__in=ledger.judges(project).exclude(pk__in=useless_judges(project)))
        people = _leads(by_people.annotate(worth=F("weight") * F("count")))
        judges = _leads(by_judges.annotate(worth=F("count")))
        drawn = standing.filter(ledger.is_counted(project), reached_by__in=("", Reach.RANDOM))
        sampled = set(drawn.values_list("comparison", flat=True))
        return {
            pk: Verdict(model_a, people.get(pk, np.nan), judges.get(pk, np.nan), pk in sampled)
            for pk, model_a in Comparison.objects.filter(pk__in=among).values_list("pk", "response_a__model")
        }

    def name_in_votes(self, endpoint: str) -> str:
        return aliases_of(self.project)["model"].get(endpoint, endpoint)

    @property
    def _duels(self) -> QuerySet[Duel]:
        return Duel.objects.filter(self._in_period)

    @property
    def _in_period(self) -> Q:
        bounds = {"created__gte": self.since, "created__lt": self.until and self.until + timedelta(days=1)}
        times = {name: timezone.make_aware(datetime.combine(day, time.min)) for name, day in bounds.items() if day}
        return Q(project=self.project, **times)


def _leads(votes: QuerySet[Any]) -> dict[int, float]:
    """Return each comparison's mean lead for A, with the votes weighted by their `worth`."""
    cast = defaultdict(list)
    for comparison, preference, worth in votes.values_list("comparison", "preference", "worth"):
        cast[comparison].append((float(np.sign(preference)), worth))
    return {comparison: fmean(*zip(*each, strict=True)) for comparison, each in cast.items()}
