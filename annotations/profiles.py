"""Annotators with their profiles, as plain rows."""

from typing import Any

from django.db.models import F

from annotations.models import AnnotatorProfile
from tiebreak.projects.models import Project

PROFILE_FIELDS = (
    *("votes", "weight", "flags", "reasons", "verdict", "model_weight", "risk", "score", "trusted", "agreement"),
    *("compared", "gold_seen", "gold_rate", "repeats", "consistency", "confidence", "seconds", "spread", "kinds"),
)


def annotator_report(project: Project) -> list[dict[str, Any]]:
    """As of the last refit, the riskiest first."""
    own = {name: F(f"annotator__{name}") for name in ("name", "kind", "status")}
    rows = AnnotatorProfile.objects.filter(project=project).values(*PROFILE_FIELDS, **own)
    return sorted(({"name": row["name"], **row} for row in rows), key=lambda row: (-row["risk"], row["name"]))
