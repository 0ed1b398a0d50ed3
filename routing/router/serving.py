"""Routing tasks with the active version, logging the decisions, and evaluating it."""

import hashlib
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from learning.versions.models import ModelVersion
from learning.versions.serving import active_model
from routing.router import engine
from routing.router.joining import Entry, by_task, join
from routing.router.lines import POLICIES, Line
from routing.router.models import DECISION_PREFIX, KIND, Route
from routing.router.options import RouterOptions
from routing.router.prices import Prices, prices_of
from routing.router.vectors import rows_of, vectors_of
from tiebreak import bulk
from tiebreak.errors import BadInput
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project

CHARACTERS_PER_TOKEN = 4
# For a task that is only an embedding.
USUAL_TOKENS = 250
ANSWER = ("model", "predictions", "reason", "decision_id", "probability", "explored")


@dataclass(frozen=True)
class Trained:
    version_id: int
    number: int
    encoder: str
    router: engine.Router


def build(version: ModelVersion) -> Trained:
    return Trained(version.pk, version.number, version.encoder, engine.Router.from_arrays(version.arrays()))


def policy_of(project: Project, asked: Mapping[str, Any]) -> engine.Policy:
    """`asked` may give a value for one of the policies."""
    given: list[Any] = [name for name in POLICIES if asked.get(name) is not None]
    if given[1:]:
        raise BadInput(f"Give one policy, not {' and '.join(given)}.")
    if given:
        return engine.Policy(given[0], asked[given[0]])
    return engine.Policy("keep_quality", RouterOptions.of(project).router_keep_quality)


class Desk:
    """The active version at today's prices, under one policy. Making one takes two queries."""

    def __init__(self, project: Project, asked: Mapping[str, Any]) -> None:
        self.project, self.policy = project, policy_of(project, asked)
        self.trained, self.prices = active_model(project, KIND, build), prices_of(project)
        self.router, wanted = self.trained.router, RouterOptions.of(project).models
        self.exclude = set(self.router.models) - wanted if wanted else set()

    def decide(self, tasks: Sequence[Line], explore: float = 0, progress: Progress = silent) -> list[Route]:
        """It stores no route."""
        routes = self.router.route(
            [task.task for task in tasks],
            vectors_of(tasks, self.trained.encoder, progress, size=self.router.size),
            self.prices,
            self.policy,
            explore=explore,
            tiers=[task.tier for task in tasks],
            costs=[task.costs for task in tasks] if any(task.costs for task in tasks) else None,
            exclude=self.exclude,
        )
        return [self._entry(task, route) for task, route in zip(tasks, routes, strict=True)]

    def route(
        self, tasks: Sequence[Line], explore: float, progress: Progress = silent, *, repeatable: bool = False
    ) -> dict[str, Any]:
        """With `repeatable`, the same answer to the same task has the same id, and is logged once."""
        routes = self.decide(tasks, explore, progress)
        for task, route in zip(tasks, routes, strict=True):
            route.decision_id = DECISION_PREFIX + (_digest(task, route) if repeatable else secrets.token_hex(12))
        if len(routes) == 1 and not repeatable:
            routes[0].save()
        else:
            for chunk in bulk.chunks(routes, 500):
                with bulk.short_write():
                    Route.objects.bulk_create(chunk, ignore_conflicts=True)
        answers = [{name: getattr(route, name) for name in ANSWER} for route in routes]
        return {"routes": answers, "version": self.trained.number}

    def evaluate(self, lines: Sequence[Line] | None, progress: Progress = silent) -> dict[str, Any]:
        """Without `lines`, on the version's own rows, each left out in turn."""
        if lines is None:
            report = engine.held_out_report(self.router, self.prices, self.policy, self.exclude)
        else:
            if not (entries := by_task(join(map(Entry, lines))[0])):
                raise BadInput("No row has a score: no decision among them has its outcome.")
            vectors = vectors_of([one.line for one in entries], self.trained.encoder, progress, size=self.router.size)
            report = engine.evaluate(self.router, rows_of(entries, vectors), self.prices, self.policy, self.exclude)
        return {"version": self.trained.number, "policy": {self.policy.kind: self.policy.value}, **report.as_json()}

    def _entry(self, task: Line, route: engine.Route) -> Route:
        cost, best_cost = _dollars(task, self.prices, (route.model, route.best))
        return Route(
            project=self.project,
            version_id=self.trained.version_id,
            policy=f"{self.policy.kind.replace('_', ' ')} {self.policy.value:g}",
            cost=cost,
            best_cost=best_cost,
            **{name: getattr(task, name) for name in ("task", "tier", "embedding")},
            **{name: getattr(route, name) for name in ANSWER if name != "decision_id"},
        )


def _dollars(task: Line, prices: Prices, models: tuple[str, str]) -> list[float]:
    if all(model in task.costs for model in models):
        return [task.costs[model] for model in models]
    tokens = len(task.task) / CHARACTERS_PER_TOKEN or USUAL_TOKENS
    return [price * tokens / 1e6 for price in engine.unit_prices(prices, models).tolist()]


def _digest(task: Line, route: Route) -> str:
    return hashlib.blake2b(
        f"{route.version_id} {task.key()} {route.policy} {route.reason}".encode(), digest_size=12
    ).hexdigest()
