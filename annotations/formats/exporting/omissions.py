"""The votes that an export leaves out, by reason."""

from collections.abc import Mapping
from typing import Any

from django.db.models import Sum

from annotations import ledger
from annotations.formats.exporting import FORMATS
from annotations.formats.exporting.options import Order
from annotations.formats.exporting.selection import Selection
from annotations.votes import Omission
from tiebreak.projects.models import Project


def left_out(project: Project, order: Order, fit: Mapping[str, Any]) -> list[Omission]:
    """Return the project's votes that the format does not draw on, by reason. The user's own filters are no reason."""
    omissions: list[Omission] = [*_undated(project, order.selection), *fit["crowd"].get("left_out", [])]
    if order.format == "judgments":
        reasons = ("undated",) if order.selection.include_excluded else ("undated", "excluded")
        return [one for one in omissions if one["reason"] in reasons]
    if not FORMATS[order.format].lists_votes:
        bare = ledger.weighed(project).filter(comparison__response_a__has_text=False)
        if textless := bare.aggregate(n=Sum("count"))["n"]:
            why, remedy = "on comparisons without texts", "The formats arena, pairs and judgments need none."
            omissions = [*omissions, Omission(reason="no_text", votes=textless, why=why, remedy=remedy)]
    floor = FORMATS[order.format].floor(order.selection)
    if floor and (light := ledger.weighed(project).filter(weight__lt=floor).aggregate(n=Sum("count"))["n"]):
        why, remedy = f"with a weight under {floor}", "To keep them, lower --min-weight."
        omissions = [*omissions, Omission(reason="low_weight", votes=light, why=why, remedy=remedy)]
    return sorted(omissions, key=lambda one: -one["votes"])


def _undated(project: Project, selection: Selection) -> list[Omission]:
    """Return the votes that a period leaves out for want of a time."""
    if not selection.has_period:
        return []
    count = ledger.standing(project).filter(ledger.IS_VOTE, time=None).aggregate(count=Sum("count"))["count"]
    why, remedy = "without a time, which are in no period", "To keep them, give no period."
    return [Omission(reason="undated", votes=count, why=why, remedy=remedy)] if count else []
