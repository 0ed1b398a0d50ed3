"""Routes tasks with the active version, logs the decisions, and evaluates that version."""

import hashlib
import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from learning.encoder.encoders import Pin, Vectors
from learning.feedback.decisions import retained
from learning.versions.models import ModelVersion
from learning.versions.serving import active_model
from routing.router import engine
from routing.router.engine import evaluation, policies
from routing.router.examples import Example, join_trajectories, merge_by_task, rows_of, vectors_of
from routing.router.formats import POLICIES, Line
from routing.router.models import DECISION_PREFIX, KIND, Route
from routing.router.options import RouterOptions
from tiebreak.db import bulk
from tiebreak.endpoints.prices import Prices, prices_of
from tiebreak.errors import BadInput, Conflict
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project
from tiebreak.text import shorten

CHARACTERS_PER_TOKEN = 4
# The assumed length of a task that is only an embedding.
DEFAULT_TOKENS = 250
ANSWER_FIELDS = ("model", "predictions", "reason", "decision_id", "probability", "explored")
# Why a model is left out, as an answer's `left_out` says it.
NO_PRICE, EXCLUDED = "no_price", "excluded"
IN_WORDS = {NO_PRICE: "no price", EXCLUDED: "excluded"}
HIGHEST_SCORE = engine.Policy("cost_weight", 0)


@dataclass(frozen=True)
class LoadedRouter:
    """A stored version, as it is kept in memory between requests."""

    version_id: int
    number: int
    encoder: Pin
    router: engine.Router

    def best(self, without: Collection[str]) -> str:
        """Name the model that is best on average, whether or not it has a price."""
        return self.router.models[self.router.rule(self._zero_prices, HIGHEST_SCORE, without).best]

    @cached_property
    def qualities(self) -> dict[str, float]:
        report = evaluation.held_out_report(self.router, self._zero_prices, HIGHEST_SCORE)
        return {model: figures["quality"] for model, figures in report.models.items()}

    @property
    def _zero_prices(self) -> Prices:
        return {model: {"input": 0, "output": 0} for model in self.router.models}


def load_router(version: ModelVersion) -> LoadedRouter:
    return LoadedRouter(version.pk, version.number, version.pin, engine.Router.from_arrays(version.arrays()))


def policy_of(project: Project, asked: Mapping[str, Any]) -> engine.Policy:
    """Return the policy for which `asked` gives a value, or else the project's default."""
    given: list[Any] = [name for name in POLICIES if asked.get(name) is not None]
    if given[1:]:
        raise BadInput(f"Give one policy, not {' and '.join(given)}.")
    if given:
        return engine.Policy(given[0], asked[given[0]])
    return engine.Policy("keep_quality", RouterOptions.of(project).router_keep_quality)


class ActiveRouter:
    """The active version at today's prices, under one policy. Making one takes two queries.

    It offers the version's models, except those that `router_models` retires, that have no price, or that
    `asked["exclude"]` names. The last two kinds are `left_out`, and every answer says so in its `warning`.
    """

    def __init__(self, project: Project, asked: Mapping[str, Any]) -> None:
        self.project, self.policy = project, policy_of(project, asked)
        self.loaded, self.prices = active_model(project, KIND, load_router), prices_of(project)
        self.router, wanted = self.loaded.router, RouterOptions.of(project).models
        in_use = [model for model in self.router.models if model in wanted or not wanted]
        self.retired = set(self.router.models) - set(in_use)
        self.left_out = self._leave_out(in_use, asked.get("exclude") or ())
        self.exclude = self.retired | self.left_out.keys()
        self.warning = self._describe_left_out()

    def decide(self, tasks: Sequence[Line], explore: float = 0, progress: Progress = silent) -> list[Route]:
        """Choose a model for each task. It stores nothing, not even in the encoder's cache."""
        routes = self.router.route(
            [task.task for task in tasks],
            self._vectors(tasks, progress),
            self.prices,
            self.policy,
            explore=explore,
            tiers=[task.tier for task in tasks],
            costs=[task.costs for task in tasks] if any(task.costs for task in tasks) else None,
            exclude=self.exclude,
        )
        return [self._log_row(task, route) for task, route in zip(tasks, routes, strict=True)]

    def route(
        self, tasks: Sequence[Line], explore: float, progress: Progress = silent, *, repeatable: bool = False
    ) -> dict[str, Any]:
        """Choose and log each task's model. With `repeatable`, an equal answer gets the same id, and is logged once."""
        routes = self.decide(tasks, explore, progress)
        for task, route in zip(tasks, routes, strict=True):
            route.decision_id = DECISION_PREFIX + (_repeatable_id(task, route) if repeatable else secrets.token_hex(12))
        if len(routes) == 1 and not repeatable:
            routes[0].save()
        else:
            _log(routes)
        answers = [{name: getattr(route, name) for name in ANSWER_FIELDS} for route in routes]
        return {"routes": answers, **self._answer_header()}

    def evaluate(self, lines: Sequence[Line] | None, progress: Progress = silent) -> dict[str, Any]:
        """Evaluate the version on `lines`, or without them on its own training rows, each left out in turn."""
        if lines is None:
            report = evaluation.held_out_report(self.router, self.prices, self.policy, self.exclude)
        elif not lines:
            raise BadInput("The rows are no longer stored (see the setting decision_prompt_days). Send them again.")
        else:
            if not (examples := merge_by_task(join_trajectories(map(Example, lines))[0])):
                raise BadInput("No row has a score: no decision among them has its outcome.")
            vectors = self._vectors([one.line for one in examples], progress)
            report = engine.evaluate(self.router, rows_of(examples, vectors), self.prices, self.policy, self.exclude)
        return {**self._answer_header(), "policy": {self.policy.kind: self.policy.value}, **asdict(report)}

    def _vectors(self, lines: Sequence[Line], progress: Progress) -> Vectors:
        # A cached vector would outlast its prompt's retention period.
        return vectors_of(lines, self.loaded.encoder, progress, size=self.router.size, store=False)

    def _answer_header(self) -> dict[str, Any]:
        return {"version": self.loaded.number, "left_out": self.left_out, "warning": self.warning or None}

    def _leave_out(self, in_use: Sequence[str], excluded: Collection[str]) -> dict[str, str]:
        """Return why each model is left out, or raise if none would be left."""
        known = ", ".join(self.router.models)
        for model in excluded:
            # A priced model may be in the next version or the last, and a swap must not break the caller's requests.
            if model not in self.router.models and model not in self.prices:
                raise BadInput(f"There is no model {shorten(model)!r}. The router's are: {known}.", field="exclude")
        if not in_use:
            raise Conflict(f"The setting router_models names none of the router's models: {known}.")
        if not (priced := [model for model in in_use if model in self.prices]):
            raise Conflict(f"None of the router's models has a price. Give one to any of: {', '.join(in_use)}.")
        if set(priced) <= set(excluded):
            raise BadInput(f"Every model on offer is excluded: {', '.join(priced)}.", field="exclude")
        unpriced = {model: NO_PRICE for model in in_use if model not in self.prices}
        return unpriced | {model: EXCLUDED for model in priced if model in excluded}

    def _describe_left_out(self) -> str:
        if not self.left_out:
            return ""
        warning = f"Left out: {', '.join(f'{model} ({IN_WORDS[why]})' for model, why in self.left_out.items())}."
        best, second = self.loaded.best(self.retired), self.loaded.best(self.exclude)
        if best not in self.left_out:
            return warning
        quality = self.loaded.qualities
        warning += (
            f" {best} is the best model, so quality and cost are now measured against {second},"
            f" which scores {quality[second]:.2f} on average where {best} scores {quality[best]:.2f}."
        )
        if self.policy.kind == "keep_quality" and quality[best]:
            kept = self.policy.value * quality[second] / quality[best]
            warning += f" Keeping {100 * self.policy.value:g}% of that is keeping {kept:.0%} of the quality of {best}."
        return warning

    def _log_row(self, task: Line, route: policies.Route) -> Route:
        cost, best_cost = _dollars(task, self.prices, (route.model, route.best))
        return Route(
            project=self.project,
            version_id=self.loaded.version_id,
            policy=f"{self.policy.kind.replace('_', ' ')} {self.policy.value:g}",
            reason=f"{route.reason} {self.warning}".rstrip(),
            cost=cost,
            best_cost=best_cost,
            tier=task.tier,
            **retained(self.project, task=task.task, embedding=task.embedding),
            **{name: getattr(route, name) for name in ANSWER_FIELDS if name not in ("decision_id", "reason")},
        )


def _log(routes: Sequence[Route]) -> None:
    """Store each decision once. One that was logged before starts its retention period again."""
    renew: dict[str, Any] = {"unique_fields": ["decision_id"], "update_fields": ["task", "embedding", "retained_since"]}
    for chunk in bulk.chunks({route.decision_id: route for route in routes}.values(), 500):
        with bulk.short_write():
            if chunk[0].retained_since:
                Route.objects.bulk_create(chunk, update_conflicts=True, **renew)
            else:
                Route.objects.bulk_create(chunk, ignore_conflicts=True)


def _dollars(task: Line, prices: Prices, models: tuple[str, str]) -> list[float]:
    if all(model in task.costs for model in models):
        return [task.costs[model] for model in models]
    tokens = len(task.task) / CHARACTERS_PER_TOKEN or DEFAULT_TOKENS
    return [price * tokens / 1e6 for price in policies.unit_prices(prices, models).tolist()]


def _repeatable_id(task: Line, route: Route) -> str:
    content = f"{route.version_id} {task.key()} {route.policy} {route.reason}"
    return hashlib.blake2b(content.encode(), digest_size=12).hexdigest()
