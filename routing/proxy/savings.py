"""The money that the proxy saved in a period, from its log, and the quality that it kept, from duels."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from django.db.models import Count, F, Q, QuerySet, Sum
from django.utils import timezone

from annotations import ledger
from annotations.models import Comparison
from annotations.models.annotators import aliases_of
from annotations.votes import Reach
from routing.proxy.models import Ending, How, LoggedRequest, Purpose, Spending
from routing.proxy.options import default_among
from routing.proxy.quality import COMBINED, JUDGES, PEOPLE, Quality, Verdicts, quality_kept
from routing.router.models import Duel
from tiebreak.endpoints.models import Outcome, Price, Usage
from tiebreak.endpoints.prices import prices_of
from tiebreak.endpoints.spending import dollars
from tiebreak.errors import BadInput, Conflict, unknown_name
from tiebreak.projects.models import Project

HELP = {
    "against": "The model that you ran before. Default: the proxy's default endpoint.",
    "since": "The first day, such as 2025-03-01. Default: the first request's.",
    "until": "The last day. Default: today.",
}
# With this many duels between two models, their counts of tokens say how much longer one's answers are.
LEAST_FOR_LENGTH = 20
BASES = {
    PEOPLE: "people's votes",
    JUDGES: "judge models alone, whose biases the interval does not allow for",
    COMBINED: "judge models' votes, corrected by people's on a random sample",
}


class Group(NamedTuple):
    """The requests that were chosen for and answered alike."""

    how: str
    version: int | None
    model: str
    routed: str
    requests: int
    cost: float
    failed_cost: float
    usage: Usage


class Fought(NamedTuple):
    """A duel in which both models answered, with the request that it was about."""

    how: str
    version: int | None
    routed: str
    comparison: int | None
    # Each of the two models' tokens, or None where they were not counted.
    usage: dict[str, Usage | None]


@dataclass(frozen=True)
class Period:
    since: date | None = None
    until: date | None = None

    def __post_init__(self) -> None:
        if self.since and self.until and self.since > self.until:
            raise BadInput("The period ends before it starts.", field="until")
        for name, day in vars(self).items():
            if day and not 1000 < day.year < 9000:
                raise BadInput(f"{name} must be a day such as 2025-03-01.", field=name)

    def times(self) -> Q:
        """Match the rows that were `created` in it. Days are those of the server's time zone, as budgets' are."""
        start, end = self.since, self.until and self.until + timedelta(days=1)
        bounds = {"created__gte": start, "created__lt": end}
        return Q(**{name: timezone.make_aware(datetime.combine(day, time.min)) for name, day in bounds.items() if day})

    def days(self) -> Q:
        return Q(**{name: day for name, day in (("day__gte", self.since), ("day__lte", self.until)) if day})


def default_model(project: Project) -> str:
    return default_among(project, list(project.endpoints.order_by("pk").values_list("name", flat=True)))


def savings(
    project: Project, against: str | None = None, since: date | None = None, until: date | None = None
) -> dict[str, Any]:
    """Report on a period. Requests are priced as they were logged, and the baseline at today's price."""
    period, baseline, priced = Period(since, until), against or default_model(project), prices_of(project)
    if baseline not in priced:
        if against and not project.endpoints.filter(name=against).exists():
            raise unknown_name("priced model", against, priced, field="against")
        if LoggedRequest.objects.filter(period.times(), project=project).exists():
            cause = f"{baseline} has no price" if baseline else "The proxy has no default endpoint"
            raise Conflict(f"{cause}, so there is nothing to measure against.", field="against")
    return _Savings(project, baseline, period).report()


class _Savings:
    def __init__(self, project: Project, against: str, period: Period) -> None:
        self.project, self.against, self.period = project, against, period
        self.prices = {one.model: one for one in Price.objects.filter(project=project)}
        self.logged = LoggedRequest.objects.filter(period.times(), project=project)
        self.duels = Duel.objects.filter(period.times(), project=project, outcome=Outcome.ANSWERED)
        self.fought, self.notes = self._read_duels(), dict[str, None]()

    def report(self) -> dict[str, Any]:
        groups = self._read_groups()
        counts = self.logged.aggregate(
            failed=Count("pk", filter=Q(ending=Ending.FAILED)),
            estimated=Count("pk", filter=Q(estimated=True) & ~Q(ending=Ending.FAILED)),
            unpriced=Count("pk", filter=Q(cost=None) & ~Q(ending=Ending.FAILED)),
            lost=Sum(F("failed_cost") + F("cost"), filter=Q(ending=Ending.FAILED), default=0),
        )
        spent = Spending.objects.filter(self.period.days(), project=self.project).values_list("purpose")
        totals = defaultdict(
            lambda: (0, 0.0), {one: (n, cost) for one, n, cost in spent.annotate(Sum("calls"), Sum("cost"))}
        )
        # Calls that failed would have failed before, too.
        lost = counts.pop("lost")
        cost = lost + sum(one.cost + one.failed_cost for one in groups)
        baseline = lost + sum(self._cost_as(one, self.against) for one in groups)
        learning = totals[Purpose.DUELS][1] + totals[Purpose.JUDGE][1]
        counts["unlogged"] = totals[Purpose.UNLOGGED][0]
        chosen = [one for one in groups if one.how != How.NAMED]
        quality = self._quality([one._replace(routed=one.model) for one in chosen], shadow=False)
        return {
            **{"against": self.against, "since": self.period.since, "until": self.period.until},
            **{"requests": sum(one.requests for one in groups), "cost": cost, "baseline_cost": baseline},
            **{"duel_cost": learning, "saved": baseline - cost - learning, **quality, **counts},
            "models": self._by_model(groups),
            "shadow": self._shadow([one for one in groups if one.how == How.SHADOW]),
            "notes": [
                *self.notes,
                *_caveats(counts, named=sum(one.requests for one in groups if one.how == How.NAMED)),
            ],
        }

    def _shadow(self, groups: list[Group]) -> dict[str, Any] | None:
        if not groups:
            return None
        priced = all(one.routed in self.prices for one in groups)
        return {
            "requests": sum(one.requests for one in groups),
            "cost": sum(self._cost_as(one, one.routed) for one in groups) if priced else None,
            "baseline_cost": sum(self._cost_as(one, self.against) for one in groups),
            **self._quality(groups, shadow=True),
        }

    def _by_model(self, groups: list[Group]) -> list[dict[str, Any]]:
        rows: dict[str, dict[str, Any]] = defaultdict(lambda: {"requests": 0, "cost": 0.0, "baseline_cost": 0.0})
        for one in groups:
            row = rows[one.model]
            row["requests"] += one.requests
            row["cost"] += one.cost + one.failed_cost
            row["baseline_cost"] += self._cost_as(one, self.against)
        return sorted(({"model": name, **row} for name, row in rows.items()), key=lambda row: -row["requests"])

    def _cost_as(self, group: Group, model: str) -> float:
        """Return what a group would have cost with `model`, whose answers may be longer or shorter."""
        if model == group.model:
            return group.cost
        pairs = [(a, b) for one in self.fought if (a := one.usage.get(group.model)) and (b := one.usage.get(model))]
        usage = group.usage
        if len(pairs) >= LEAST_FOR_LENGTH:
            own, other = np.sum(pairs, 0)
            prompt, completion, _ = np.where(own > 0, other / np.maximum(own, 1), 1).tolist()
            usage = Usage(usage.prompt * prompt, usage.completion * completion, usage.cached * prompt)
            if (prompt, completion) != (1, 1):
                self.notes[
                    f"The costs allow for {model} writing {completion:.2f} times the tokens of {group.model} in duels."
                ] = None
        return self.prices[model].cost(usage)

    def _quality(self, groups: list[Group], *, shadow: bool) -> dict[str, Any]:
        """Estimate the quality of each group's `routed` model against the baseline."""
        sizes: dict[tuple[bool, int | None, str], int] = defaultdict(int)
        for one in groups:
            if one.routed != self.against:
                sizes[one.how == How.SHADOW, one.version, one.routed] += one.requests
        found: Quality | None = Quality(1, 1, 1, 0, "", 0) if groups and not sizes else None
        if sizes:
            shares = np.array(list(sizes.values())) / sum(one.requests for one in groups)
            found = quality_kept(shares, self._verdicts(list(sizes), shadow=shadow))
            if found is None:
                self.notes[
                    f"No duel against {self.against} has a verdict, so the quality is unknown. See duel_rate."
                ] = None
            elif found.unmeasured:
                self.notes[f"No duel speaks for {found.unmeasured:.1%} of the requests, which widens the interval."] = (
                    None
                )
        figures = {"quality_kept": "kept", "low": "low", "high": "high", "basis": "basis"}
        return {key: getattr(found, name, None) for key, name in figures.items()} | {
            "basis": (found and found.basis) or None,
            "duels": found.duels if found else 0,
        }

    def _verdicts(self, strata: list[tuple[bool, int | None, str]], *, shadow: bool) -> Verdicts:
        among = self.duels.exclude(comparison=None).values("comparison")
        first = dict(Comparison.objects.filter(pk__in=among).values_list("pk", "response_a__model"))
        standing = ledger.standing(self.project).filter(ledger.IS_VOTE, comparison__in=among)
        # Judges' verdicts chose the comparisons that were escalated, so those votes are no fair sample.
        by_people = ledger.weighed(self.project).filter(comparison__in=among).exclude(reached_by=Reach.ESCALATION)
        people = _leads(by_people.annotate(worth=F("weight") * F("count")))
        judges = _leads(standing.filter(annotator__in=ledger.judges(self.project)).annotate(worth=F("count")))
        drawn = standing.filter(ledger.is_counted(self.project), reached_by__in=("", Reach.RANDOM))
        sampled, rows = set(drawn.values_list("comparison", flat=True)), []
        baseline = aliases_of(self.project)["model"].get(self.against, self.against)
        for one in self.fought:
            # The first of a duel's models is the one that served.
            model = one.routed if shadow else next(iter(one.usage))
            stratum, pk = (one.how == How.SHADOW, one.version, model), one.comparison
            if pk in first and stratum in strata and one.usage.keys() == {model, self.against}:
                side = -1 if first[pk] == baseline else 1
                leads = (side * votes.get(pk, np.nan) for votes in (people, judges))
                rows.append((strata.index(stratum), pk, *leads, pk in sampled))
        columns = np.array(rows, np.float64).reshape(-1, 5).T
        return Verdicts(
            columns[0].astype(np.int64), columns[1].astype(np.int64), columns[2], columns[3], columns[4] > 0
        )

    def _read_groups(self) -> list[Group]:
        billed = self.logged.exclude(ending=Ending.FAILED).exclude(cost=None)
        sums = [Sum(name) for name in ("cost", "failed_cost", "prompt_tokens", "completion_tokens", "cached_tokens")]
        rows = billed.values_list("how", "version", "model", "routed").annotate(Count("pk"), *sums).order_by("model")
        return [Group._make((*row[:7], Usage(*row[7:]))) for row in rows]

    def _read_duels(self) -> list[Fought]:
        columns = ("decision_id", "rival", "comparison", "prompt_tokens", "completion_tokens")
        duels = {decision: rest for decision, *rest in self.duels.values_list(*columns)}
        fought = []
        requests = LoggedRequest.objects.filter(decision_id__in=self.duels.values("decision_id"))
        for one in requests.values_list(
            *Fought._fields[:3], "model", "decision_id", "estimated", *columns[3:], named=True
        ):
            if one.decision_id in duels:
                rival, comparison, *counted = duels[one.decision_id]
                usage = {
                    one.model: None if one.estimated else Usage(one.prompt_tokens, one.completion_tokens),
                    rival: None if None in counted else Usage(*counted),
                }
                fought.append(Fought(one.how, one.version, one.routed, comparison, usage))
        return fought


def _leads(votes: QuerySet[Any]) -> dict[int, float]:
    """Return each comparison's mean lead for A, with the votes weighted by their `worth`."""
    cast = defaultdict(list)
    for comparison, preference, worth in votes.values_list("comparison", "preference", "worth"):
        cast[comparison].append((float(np.sign(preference)), worth))
    return {comparison: fmean(*zip(*each, strict=True)) for comparison, each in cast.items()}


def _caveats(counts: dict[str, int], *, named: int) -> list[str]:
    said = {
        "Requests that named their model, which count in the costs but not in the quality": named,
        "Requests whose tokens are estimated, since the server counted none": counts["estimated"],
        "Requests left out because their model had no price": counts["unpriced"],
        "Requests left out because they could not be logged": counts["unlogged"],
        "Requests that no model answered": counts["failed"],
    }
    return [f"{text}: {count:,}." for text, count in said.items() if count]


def describe(report: dict[str, Any]) -> list[str]:
    """Put a report into sentences."""
    if not report["requests"]:
        return ["The proxy has logged no priced request in this period."]
    against, shadow = report["against"], report["shadow"]
    lines = [
        f"{report['requests']:,} requests cost {dollars(report['cost'])}. "
        f"With {against} alone they would have cost {dollars(report['baseline_cost'])}."
    ]
    spent = f"After {dollars(report['duel_cost'])} for duels and their judge, that" if report["duel_cost"] else "That"
    lines[0] += f" {spent} {'saved' if report['saved'] >= 0 else 'lost'} {dollars(abs(report['saved']))}."
    lines += _describe_quality("The quality kept is", report)
    if shadow and shadow["cost"] is not None:
        lines.append(
            f"In shadow mode, routing {shadow['requests']:,} requests would have cost {dollars(shadow['cost'])}, "
            f"against {dollars(shadow['baseline_cost'])}."
        )
    return lines + (_describe_quality("It would have kept", shadow) if shadow else [])


def _describe_quality(start: str, found: dict[str, Any]) -> list[str]:
    if not found["duels"]:
        return []
    figures = "{quality_kept:.1%} ({low:.1%} to {high:.1%}), from {duels:,} duels".format(**found)
    return [f"{start} {figures}, by {BASES[found['basis']]}."]
