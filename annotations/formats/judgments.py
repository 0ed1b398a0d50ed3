"""The `judgments` export: every standing answer, with all that an import needs to give the same results."""

from collections.abc import Iterator
from typing import Any

import orjson

from annotations import ledger
from annotations.models import Annotator, Gold
from annotations.models.comparisons import RESPONSE_PARTS, response_messages
from annotations.votes import winner_name
from tiebreak import bulk
from tiebreak.projects.models import Project

PAGE = 500
SHOWN_LEFT = {False: "a", True: "b", None: "unknown"}
PROMPT = tuple(f"comparison__prompt__{name}" for name in ("external_id", "has_text", "text", "chat", "tools"))
RESPONSES = tuple(
    f"comparison__response_{side}__{name}" for side in "ab" for name in ("model", "has_text", *RESPONSE_PARTS)
)
VOTE = (
    *("comparison", "annotator__name", "annotator__kind", "purpose", "quality", "weight"),
    *("preference", "graded", "both_bad", "flipped"),
    *("confidence", "seconds", "reason", "time", "category", "count", "external_id", "metadata", "key", "revises"),
)


def judgment_rows(project: Project, *, include_excluded: bool = False) -> Iterator[dict[str, Any]]:
    standing = ledger.standing(project).filter(ledger.as_of_now(project)).annotate(weight=ledger.weight(project))
    gold = _gold(project)
    if not include_excluded:
        excluded = Annotator.objects.filter(project=project, status=Annotator.Status.EXCLUDED)
        standing = standing.exclude(annotator__in=excluded)
    for page in bulk.pages(standing, *PROMPT, *RESPONSES, *VOTE, size=PAGE):
        for row in page:
            prompt_id, has_text, text, turns, tools = row[1:6]
            comparison, name, kind, purpose, quality, weight, preference, graded, both_bad, flipped = row[16:26]
            confidence, seconds, reason, time, category, count, external_id, metadata, key, revises = row[26:]
            yield {
                "prompt": orjson.loads(turns) if turns else text if has_text else None,
                **({"tools": orjson.loads(tools)} if tools else {}),
                "prompt_id": prompt_id or None,
                "response_a": _response(*row[7:11]),
                "model_a": row[6] or None,
                "response_b": _response(*row[12:16]),
                "model_b": row[11] or None,
                "preference": preference if graded else None,
                "winner": winner_name(preference, both_bad),
                "shown_left": SHOWN_LEFT[flipped],
                "annotator": name,
                "annotator_kind": kind,
                "confidence": confidence,
                "seconds": seconds,
                "reason": reason or None,
                "time": time,
                "category": category or None,
                "count": count,
                "id": external_id or None,
                "metadata": orjson.Fragment(metadata) if metadata else None,
                "vote_id": key,
                "revises": revises,
                "purpose": purpose,
                "quality": quality,
                "weight": weight,
                "gold": gold.get(comparison),
                "comparison": comparison,
            }


def _response(has_text: bool, text: str, tool_calls: str, steps: str) -> Any:
    return response_messages(text, tool_calls, steps) if tool_calls or steps else text if has_text else None


def _gold(project: Project) -> dict[int, dict[str, Any]]:
    rows = Gold.objects.filter(project=project).values_list(
        "comparison", "direction", "explanation", "source", "is_active"
    )
    return {
        comparison: {"winner": winner_name(direction, False), "explanation": why, "source": source, "active": active}
        for comparison, direction, why, source, active in rows
    }
