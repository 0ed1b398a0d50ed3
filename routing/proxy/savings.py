"""The money that the proxy saved in a period, from its log, and the quality that it kept, from duels."""

from collections import defaultdict
from collections.abc import Callable
from datetime import date
from operator import attrgetter
from typing import Any

import numpy as np
from django.db.models import Count, F, Q, Sum

from routing.proxy.models import Ending, How, Purpose
from routing.proxy.options import default_among
from routing.proxy.quality import COMBINED, JUDGES, PEOPLE, Quality, Verdicts, quality_kept
from routing.proxy.traffic import Group, Stratum, Traffic
from routing.router.duel_judges import inconsistencies
from tiebreak.endpoints.models import Price, Usage
from tiebreak.endpoints.spending import dollars
from tiebreak.errors import Conflict, unknown_name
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
# A judge is remarked on if the order of the answers decides this share of its verdicts.
NOTABLE_INCONSISTENCY = 0.25
CAVEATS = {
    "named": "Requests that named their model, which count in the costs but not in the quality",
    "estimated": "Requests whose tokens are estimated, since the server counted none",
    "unpriced": "Requests left out because their model had no price",
    "unlogged": "Requests left out because they could not be logged",
    "failed": "Requests that no model answered",
}


def default_model(project: Project) -> str:
    return default_among(project, list(project.endpoints.order_by("pk").values_list("name", flat=True)))


def savings(
    project: Project, against: str | None = None, since: date | None = None, until: date | None = None
) -> dict[str, Any]:
    """Report on a period. Requests are priced as they were logged, and the baseline at today's price."""
    traffic, baseline = Traffic(project, since, until), against or default_model(project)
    prices = {one.model: one for one in Price.objects.filter(project=project).order_by("model")}
    if baseline not in prices:
        if against and not project.endpoints.filter(name=against).exists():
            raise unknown_name("priced model", against, prices, field="against")
        if traffic.requests.exists():
            cause = f"{baseline} has no price" if baseline else "The proxy has no default endpoint"
            raise Conflict(f"{cause}, so there is nothing to measure against.", field="against")
    return _Savings(traffic, baseline, prices).report()


class _Savings:
    def __init__(self, traffic: Traffic, against: str, prices: dict[str, Price]) -> None:
        self.traffic, self.against, self.prices = traffic, against, prices
        self.notes = [str(one) for one in inconsistencies(traffic.project) if one.share >= NOTABLE_INCONSISTENCY]

    def report(self) -> dict[str, Any]:
        traffic, groups, failed = self.traffic, self.traffic.groups(), Q(ending=Ending.FAILED)
        counts = traffic.requests.aggregate(
            named=Count("pk", filter=Q(how=How.NAMED) & ~failed),
            estimated=Count("pk", filter=Q(estimated=True) & ~failed),
            unpriced=Count("pk", filter=Q(cost=None) & ~failed),
            failed=Count("pk", filter=failed),
            lost=Sum(F("failed_cost") + F("cost"), filter=failed, default=0),
        )
        counts["unlogged"], lost = traffic.spending(Purpose.UNLOGGED)[0], counts.pop("lost")
        models, learning = self._by_model(groups), traffic.spending(Purpose.DUELS, Purpose.JUDGE)[1]
        # Requests that failed would have failed before, too.
        cost, baseline = (lost + sum(one[name] for one in models) for name in ("cost", "baseline_cost"))
        return {
            **{"against": self.against, "since": traffic.since, "until": traffic.until},
            **{"requests": sum(one.requests for one in groups), "cost": cost, "baseline_cost": baseline},
            **{"duel_cost": learning, "saved": baseline - cost - learning},
            **self._quality(groups, attrgetter("model")),
            **counts,
            "models": models,
            "shadow": self._shadow([one for one in groups if one.stratum.how == How.SHADOW]),
            "notes": [
                *dict.fromkeys(self.notes),
                *(f"{text}: {counts[key]:,}." for key, text in CAVEATS.items() if counts[key]),
            ],
        }

    def _shadow(self, groups: list[Group]) -> dict[str, Any] | None:
        if not groups:
            return None
        priced = all(one.stratum.routed in self.prices for one in groups)
        return {
            "requests": sum(one.requests for one in groups),
            "cost": sum(self._cost_as(one, one.stratum.routed) for one in groups) if priced else None,
            "baseline_cost": sum(self._cost_as(one, self.against) for one in groups),
            **self._quality(groups, attrgetter("routed")),
        }

    def _by_model(self, groups: list[Group]) -> list[dict[str, Any]]:
        rows: dict[str, dict[str, Any]] = defaultdict(lambda: {"requests": 0, "cost": 0.0, "baseline_cost": 0.0})
        for one in groups:
            row = rows[one.stratum.model]
            row["requests"] += one.requests
            row["cost"] += one.cost + one.failed_cost
            row["baseline_cost"] += self._cost_as(one, self.against)
        return sorted(({"model": name, **row} for name, row in rows.items()), key=lambda row: -row["requests"])

    def _cost_as(self, group: Group, model: str) -> float:
        """Return what a group would have cost with `model`, whose answers may be longer or shorter."""
        if model == (served := group.stratum.model):
            return group.cost
        usage = group.usage
        pairs = [(a, b) for one in self.traffic.duels if (a := one.usage.get(served)) and (b := one.usage.get(model))]
        if len(pairs) >= LEAST_FOR_LENGTH:
            own, other = np.sum(pairs, 0)
            prompt, completion, _ = np.where(own > 0, other / np.maximum(own, 1), 1).tolist()
            usage = Usage(usage.prompt * prompt, usage.completion * completion, usage.cached * prompt)
            if (prompt, completion) != (1, 1):
                self.notes.append(f"The costs allow for {model} writing {completion:.2f} times as much as {served}.")
        return self.prices[model].cost(usage)

    def _quality(self, groups: list[Group], model_of: Callable[[Stratum], str]) -> dict[str, Any]:
        """Estimate the quality against the baseline of the model that `model_of` gives for each stratum."""
        rated = [one for one in groups if one.stratum.duel_chance is not None]
        sizes = {one.stratum: one.requests for one in rated if model_of(one.stratum) != self.against}
        found = Quality(1, 1, 1, 0, None, 0) if rated else None
        if sizes:
            shares = np.array(list(sizes.values())) / sum(one.requests for one in rated)
            found = quality_kept(shares, self._verdicts(list(sizes), model_of))
            if found is None:
                self.notes.append(f"No duel against {self.against} has a verdict, so the quality is unknown.")
            elif found.unmeasured:
                self.notes.append(
                    f"No duel speaks for {found.unmeasured:.1%} of the requests, which widens the interval. "
                    "Duels may have been off, or their daily budget spent."
                )
        if found is None:
            return dict.fromkeys(("quality_kept", "low", "high", "basis")) | {"duels": 0}
        return {
            "quality_kept": found.kept,
            **{name: getattr(found, name) for name in ("low", "high", "basis", "duels")},
        }

    def _verdicts(self, strata: list[Stratum], model_of: Callable[[Stratum], str]) -> Verdicts:
        """Gather the verdicts on the duels between each stratum's model and the baseline."""
        numbers, votes = {stratum: at for at, stratum in enumerate(strata)}, self.traffic.verdicts
        duels = [
            (numbers[one.stratum], one.comparison, votes[one.comparison])
            for one in self.traffic.duels
            if one.stratum in numbers and one.comparison in votes
            if one.usage.keys() == {model_of(one.stratum), self.against}
        ]
        baseline = self.traffic.name_in_votes(self.against)
        side = np.array([-1 if verdict.model_a == baseline else 1 for *_, verdict in duels])
        return Verdicts(
            stratum=np.array([number for number, *_ in duels], np.int64),
            comparison=np.array([comparison for _, comparison, _ in duels], np.int64),
            people=side * np.array([verdict.people for *_, verdict in duels], np.float64),
            judges=side * np.array([verdict.judges for *_, verdict in duels], np.float64),
            sampled=np.array([verdict.sampled for *_, verdict in duels], np.bool_),
        )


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
