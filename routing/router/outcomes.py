"""How well a model did on a task, as reported after the fact."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from django.db import transaction

from routing.router.lines import MAX_COST, Line, by_model, model_name, parse_rows, task_fields
from routing.router.models import Route, StoredLine
from routing.router.storing import Sizes, columns_of
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.projects.models import Project
from tiebreak.text import shorten

SOURCE = "api"


@transaction.atomic
def record_outcomes(project: Project, rows: Sequence[dict[str, Any]]) -> dict[str, int]:
    """All of them or none. A repeat adds nothing, and another outcome for a decision replaces its last."""
    sizes = Sizes(project)
    added = sum(parse_rows(rows, lambda row: _record(project, row, sizes)))
    return {"added": added, "duplicates": len(rows) - added}


def line_of(route: Route) -> Line:
    embedding = bytes(route.embedding) if route.embedding else None
    return Line(task_hash=route.decision_id, task=route.task, embedding=embedding, tier=route.tier, model=route.model)


def _record(project: Project, row: dict[str, Any], sizes: Sizes) -> bool:
    route = _route(project, values.label(row, "decision_id"))
    line = sizes.check(_scored(line_of(route) if route else Line(**task_fields(row)), row))
    key = replace(line, task_hash=values.label(row, "id")).key()
    if route:
        standing = StoredLine.objects.filter(project=project, key=route.outcome_key).values_list("scores", "costs")
        columns = columns_of(line)
        if (columns["scores"], columns["costs"]) in standing:
            return False
        # An outcome may go back to what it once was, so its content cannot be its key.
        key = route.outcome_key = secrets.token_hex(16)
        route.score = line.scores.get(route.model)
        route.save(update_fields=["score", "outcome_key"])
    return StoredLine.objects.get_or_create(project=project, key=key, defaults=columns_of(line))[1]


def _route(project: Project, decision_id: str) -> Route | None:
    if not decision_id:
        return None
    if route := Route.objects.select_for_update().filter(project=project, decision_id=decision_id).first():
        return route
    raise BadInput(f"this project has no decision {shorten(decision_id)!r}")


def _scored(line: Line, row: dict[str, Any]) -> Line:
    scores, costs = by_model(row, "scores", 1), by_model(row, "costs", MAX_COST)
    model = line.model if row.get("model") is None else model_name(row["model"])
    score = values.number(row, "quality" if row.get("score") is None else "score", 0, 1)
    if score is not None and not model:
        raise BadInput("model is missing; a score needs it, or a decision_id")
    if score is not None:
        scores[model] = score
    if not scores:
        raise BadInput("give a score from 0 to 1, or scores for one model or more")
    source = values.label(row, "source") or SOURCE
    return replace(line, scores=scores, costs=costs, source=source, category=values.label(row, "category"))
