"""The votes that an export does not draw on, by reason."""

from collections.abc import Mapping
from typing import Any, cast

from django.db.models import Q, QuerySet

from annotations import ledger
from annotations.exports.formats import FORMATS
from annotations.exports.options import ExportOptions
from annotations.models import Annotator
from annotations.votes import Omission, Purpose
from tiebreak.projects.models import Project


def votes_left_out(project: Project, options: ExportOptions, fit: Mapping[str, Any]) -> list[Omission]:
    """Return the project's votes that the format does not draw on, by reason. The user's own filters are no reason."""
    criterion = options.selection.criterion
    weighed = ledger.weighed(project, criterion).filter(options.scope)
    unweighted = _unweighted(project, options) if options.scope else fit["crowd"].get("left_out", [])
    omissions: list[Omission] = [*_undated(project, options), *unweighted]
    if options.format == "judgments":
        reasons = ("undated",) if options.selection.include_excluded else ("undated", "excluded")
        return [one for one in omissions if one["reason"] in reasons]
    if not FORMATS[options.format].lists_votes:
        if not (options.selection.people_only or criterion) and (used := ledger.count_votes(ledger.settling(project))):
            less = ({**one, "votes": one["votes"] - used * (one["reason"] == "judge")} for one in omissions)
            omissions = [cast(Omission, one) for one in less if one["votes"]]
        without_texts = weighed.filter(comparison__response_a__has_text=False)
        if textless := ledger.count_votes(without_texts):
            why, remedy = "on comparisons without texts", "The formats arena, pairs and judgments need none."
            omissions = [*omissions, Omission(reason="no_text", votes=textless, why=why, remedy=remedy)]
    floor = FORMATS[options.format].floor(options.selection)
    if floor and (underweight := ledger.count_votes(weighed.filter(weight__lt=floor))):
        why, remedy = f"with a weight under {floor}", "To keep them, lower --min-weight."
        omissions = [*omissions, Omission(reason="low_weight", votes=underweight, why=why, remedy=remedy)]
    return sorted(omissions, key=lambda one: -one["votes"])


def _unweighted(project: Project, options: ExportOptions) -> list[Omission]:
    """Return the answers to a criterion, or the votes of rankings, that carry no weight. The fit counts all votes."""
    votes = _votes(project, options).annotate(weight=ledger.weight(project, options.selection.criterion))
    excluded = Q(annotator__status=Annotator.Status.EXCLUDED)
    by_judge = Q(annotator__kind=Annotator.Kind.MODEL)
    reasons = [
        ("excluded", excluded, "by excluded annotators", "Restore an annotator to count their votes."),
        ("judge", by_judge & ~excluded, "by judge models", "The format judgments lists them."),
        ("no_weight", ~by_judge & ~excluded, "that carry no weight", "The format judgments lists them."),
    ]
    return [
        Omission(reason=reason, votes=count, why=why, remedy=remedy)
        for reason, matches, why, remedy in reasons
        if (count := ledger.count_votes(votes.filter(matches, weight=0)))
    ]


def _votes(project: Project, options: ExportOptions) -> QuerySet[Any]:
    purposes = [Purpose.VOTE, Purpose.CRITERIA] if options.selection.criterion else [Purpose.VOTE]
    return ledger.standing(project).filter(options.scope, purpose__in=purposes)


def _undated(project: Project, options: ExportOptions) -> list[Omission]:
    """Return the votes that a period leaves out for want of a time."""
    if not options.selection.has_period:
        return []
    count = ledger.count_votes(_votes(project, options).filter(time=None))
    why, remedy = "without a time, which are in no period", "To keep them, give no period."
    return [Omission(reason="undated", votes=count, why=why, remedy=remedy)] if count else []
