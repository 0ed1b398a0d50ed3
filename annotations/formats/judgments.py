"""The `judgments` export: every standing answer, with all that an import needs to give the same results."""

from collections.abc import Iterator
from typing import Any

import orjson

from annotations.models import Annotator, Gold, Judgment, Purpose
from annotations.models.comparisons import response_message
from annotations.models.votes import training_classes, winner_name
from tiebreak import bulk
from tiebreak.projects.models import Project

PAGE = 500
SHOWN_LEFT = {False: "a", True: "b", None: "unknown"}
PROMPT = tuple(f"comparison__prompt__{name}" for name in ("external_id", "has_text", "text", "chat"))
RESPONSES = tuple(
    f"comparison__response_{side}__{name}" for side in "ab" for name in ("model", "has_text", "text", "tool_calls")
)
VOTE = (
    *("comparison", "annotator", "purpose", "quality", "preference", "graded", "both_bad", "flipped"),
    *("confidence", "seconds", "reason", "time", "category", "count", "external_id", "metadata", "key"),
)
# An anonymous vote's name, kind and weight.
NOBODY = (None, None, 1.0)


def judgment_rows(project: Project, *, include_excluded: bool = False) -> Iterator[dict[str, Any]]:
    standing = Judgment.objects.current().filter(project=project)
    everyone = Annotator.with_hidden.filter(project=project)
    ruled = set(standing.filter(purpose=Purpose.RULING).values_list("comparison", flat=True))
    gold, training = _gold(project), training_classes(project)
    if not include_excluded:
        standing = standing.exclude(annotator__in=everyone.filter(status=Annotator.Status.EXCLUDED))
    for page in bulk.pages(standing, *PROMPT, *RESPONSES, *VOTE, size=PAGE):
        named = everyone.filter(pk__in={row[14] for row in page})
        voters = {row[0]: row[1:] for row in named.values_list("pk", "name", "kind", "profile__weight")}
        for row in page:
            prompt_id, has_text, text, turns = row[1:5]
            comparison, annotator, purpose, quality, preference, graded, both_bad, flipped = row[13:21]
            confidence, seconds, reason, time, category, count, external_id, metadata, key = row[21:]
            name, kind, weight = voters.get(annotator, NOBODY)
            counts = purpose == "vote" and quality in training and comparison not in ruled
            yield {
                "prompt": orjson.loads(turns) if turns else text if has_text else None,
                "prompt_id": prompt_id or None,
                "response_a": _response(*row[6:9]),
                "model_a": row[5] or None,
                "response_b": _response(*row[10:13]),
                "model_b": row[9] or None,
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
                "purpose": purpose,
                "quality": quality,
                "weight": 1.0 if purpose == "ruling" else weight if counts else 0.0,
                "gold": gold.get(comparison),
            }


def _response(has_text: bool, text: str, tool_calls: str) -> Any:
    return response_message(text, tool_calls) if tool_calls else text if has_text else None


def _gold(project: Project) -> dict[int, dict[str, Any]]:
    rows = Gold.objects.filter(project=project).values_list(
        "comparison", "direction", "explanation", "source", "is_active"
    )
    return {
        comparison: {"winner": winner_name(direction, False), "explanation": why, "source": source, "active": active}
        for comparison, direction, why, source, active in rows
    }
