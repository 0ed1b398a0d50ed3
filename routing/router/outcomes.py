"""Records how well a model did on a task, and lets a thumb cite a routing decision."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from django.db import transaction

from learning.feedback import decisions
from routing.router.formats import MAX_COST, TASK_NAMES, Line, model_name, numbers_by_model, parse_rows, parse_task
from routing.router.imports import EmbeddingSize, columns_of
from routing.router.models import DECISION_PREFIX, PROXY_PREFIX, Route, StoredLine
from tiebreak import values
from tiebreak.errors import BadInput
from tiebreak.projects.models import Project
from tiebreak.text import shorten, storable

ADDED, DUPLICATE = "added", "duplicate"
PROXY_SECONDS = 2
TOO_LATE = (
    "The decisions under too_late have no stored prompt (see the setting decision_prompt_days). Their scores are "
    "logged, but the router cannot learn from them unless you send them again with `task` or `messages`."
)


def record_outcomes(project: Project, rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Store all the outcomes or none. A repeat adds nothing, and a decision's new outcome replaces its last.

    An outcome for a decision whose prompt has expired is no error, so that the others are still stored.
    """
    _wait_for_proxy(project, rows)
    with transaction.atomic():
        sizes = EmbeddingSize(project)
        results = parse_rows(rows, lambda row: _record(project, row, sizes))
    late = [result.decision_id for result in results if isinstance(result, Route)]
    counts = {"added": results.count(ADDED), "duplicates": results.count(DUPLICATE)}
    return {**counts, "too_late": late, "notes": [TOO_LATE] if late else []}


def line_of(route: Route) -> Line:
    embedding = bytes(route.embedding) if route.embedding else None
    return Line(task_hash=route.decision_id, task=route.task, embedding=embedding, tier=route.tier, model=route.model)


def _wait_for_proxy(project: Project, rows: Sequence[dict[str, Any]]) -> None:
    """Give the proxy a moment to log the decisions that the rows cite, since an outcome may come at once."""
    cited = {storable(str(row.get("decision_id"))) for row in rows if isinstance(row, dict)}
    awaited, deadline = {one for one in cited if one.startswith(PROXY_PREFIX)}, time.monotonic() + PROXY_SECONDS
    logged = Route.objects.filter(project=project, decision_id__in=awaited)
    while awaited and logged.count() < len(awaited) and time.monotonic() < deadline:
        time.sleep(PROXY_SECONDS / 20)


def _record(project: Project, row: dict[str, Any], sizes: EmbeddingSize) -> str | Route:
    """Store one outcome. Returns ADDED or DUPLICATE, or the decision if the outcome is too late to learn from."""
    route = _lock_route(project, values.label(row, "decision_id"))
    line = sizes.check(_with_scores(_decision_line(route, row) if route else parse_task(row), row))
    if route and not route.retained_since and not (line.task or line.embedding):
        route.score = line.scores.get(route.model)
        route.save(update_fields=["score"])
        return route
    key = replace(line, task_hash=values.label(row, "id")).key()
    if route:
        current = StoredLine.objects.filter(project=project, key=route.outcome_key).values_list("scores", "costs")
        columns = columns_of(line)
        if (columns["scores"], columns["costs"]) in current:
            return DUPLICATE
        # An outcome may go back to what it once was, so its content cannot be its key.
        key = route.outcome_key = secrets.token_hex(16)
        route.score = line.scores.get(route.model)
        route.save(update_fields=["score", "outcome_key"])
    _, created = StoredLine.objects.get_or_create(project=project, key=key, defaults=columns_of(line))
    return ADDED if created else DUPLICATE


def _decision_line(route: Route, row: dict[str, Any]) -> Line:
    """Return the decision as a line. If its prompt has expired, that of its last outcome or of `row` stands in."""
    line = line_of(route)
    if route.retained_since:
        return line
    if last := StoredLine.objects.filter(project=route.project_id, key=route.outcome_key).first():
        return replace(line, task=last.task, embedding=bytes(last.embedding) if last.embedding else None)
    if all(row.get(name) is None for name in (*TASK_NAMES, "messages", "embedding")):
        return line
    given = parse_task(row)
    return replace(line, task=given.task, embedding=given.embedding)


def _lock_route(project: Project, decision_id: str) -> Route | None:
    if not decision_id:
        return None
    if route := Route.objects.select_for_update().filter(project=project, decision_id=decision_id).first():
        return route
    raise BadInput(f"this project has no decision {shorten(decision_id)!r}")


def _with_scores(line: Line, row: dict[str, Any]) -> Line:
    scores, costs = numbers_by_model(row, "scores", 1), numbers_by_model(row, "costs", MAX_COST)
    model = line.model if row.get("model") is None else model_name(row["model"])
    score = values.number(row, "quality" if row.get("score") is None else "score", 0, 1)
    if score is not None and not model:
        raise BadInput("model is missing; a score needs it, or a decision_id")
    if score is not None:
        scores[model] = score
    if not scores:
        raise BadInput("give a score from 0 to 1, or scores for one model or more")
    source = values.label(row, "source") or "api"
    return replace(line, scores=scores, costs=costs, source=source, category=values.label(row, "category"))


def _origin_of(project: Project, decision_id: str) -> decisions.Origin | None:
    routes = Route.objects.filter(project=project, decision_id=decision_id)
    route = routes.only("model", "category", "task", "retained_since").first()
    return decisions.Origin(route.model, route.category, route.task, not route.retained_since) if route else None


decisions.register(DECISION_PREFIX, _origin_of)
