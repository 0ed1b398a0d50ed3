"""What an annotator's page shows."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Q

from annotations import ledger
from annotations.admin.display import matchup, verdict
from annotations.models import Annotator, AnnotatorProfile, Judgment
from annotations.votes import Purpose, direction_of
from learning.trust import conduct
from learning.trust.admin import words
from learning.trust.options import TrustOptions
from tiebreak.admin.cells import link, list_url
from tiebreak.projects.models import AuditEntry

SHOWN = 6
DECISIONS_SHOWN = 50
ANSWERS = ("Left 3", "2", "1", "Tie", "1", "2", "Right 3", "Both bad")
TIMES = ("<1 s", "1–3", "3–5", "5–10", "10–30", "30–60", "1–5 m", "5 m+")
# The status that each decision leads to; it is not offered to someone who has it.
LEADS_TO = {"trust": "trusted", "watch": "watched", "suspend": "suspended", "exclude": "excluded"}


def record_of(annotator: Annotator) -> dict[str, Any]:
    profile, votes = getattr(annotator, "profile", None), conduct.latest_votes(annotator)
    shown = Judgment.objects.select_related(*(f"comparison__{part}" for part in ("prompt", "response_a", "response_b")))
    disputed = conduct.most_disputed(votes, SHOWN)
    rows = shown.in_bulk([vote.pk for vote in disputed])
    checks = Q(purpose__in=(Purpose.GOLD, Purpose.VOTE)) & ledger.is_marked()
    gold = shown.filter(checks, annotator=annotator, superseded=False)
    decisions = AuditEntry.objects.filter(
        project=annotator.project, details__annotator=annotator.pk, details__has_key="before"
    )
    return {
        "profile": profile,
        "status": words.status_badge(annotator),
        "offers": _offers(annotator),
        "votes_url": list_url(Judgment, annotator__id__exact=annotator.pk),
        "latest": votes,
        "trends": [(trend, _line(trend)) for trend in conduct.trends(votes)],
        "timing": _columns(TIMES, conduct.timing(votes)),
        "disputed": [(*_vote(rows[vote.pk]), vote) for vote in disputed],
        "gold": [
            (*_vote(vote), direction_of(vote.preference) == vote.comparison.gold.direction)
            for vote in gold.select_related("comparison__gold").order_by("-pk")[:SHOWN]
        ],
        "history": decisions.order_by("-pk")[:DECISIONS_SHOWN],
        **(_assessment(profile, TrustOptions.of(annotator.project)) if profile else {}),
    }


def _assessment(profile: AnnotatorProfile, options: TrustOptions) -> dict[str, Any]:
    seconds = profile.seconds
    pace = None if seconds is None else 1.0 if options.pace_low <= seconds <= options.pace_high else 0.5
    return {
        "verdict": words.KINDS.get(profile.verdict, "Too few votes to tell"),
        "kinds": [(label, profile.kinds.get(kind, 0)) for kind, label in words.KINDS.items()],
        "parts": [
            ("Agreement", profile.agreement, options.score_agreement),
            ("Gold", profile.gold_rate, options.score_gold),
            ("Confidence", profile.confidence, options.score_confidence),
            ("Pace", pace, options.score_pace),
        ],
        "options": options,
        "spread": _columns(ANSWERS, profile.spread),
    }


def _offers(annotator: Annotator) -> list[tuple[words.Decision, str]]:
    untouched = annotator.status == Annotator.Status.ACTIVE and annotator.fixed_weight is None
    return [
        (decision, words.decision_url(annotator.project, name, [annotator.pk]))
        for name, decision in words.DECISIONS.items()
        if LEADS_TO.get(name) != annotator.status and not (name == "reinstate" and untouched)
    ]


def _vote(vote: Judgment) -> tuple[str, str]:
    return link(vote.comparison, matchup(vote.comparison)), verdict(vote)


def _columns(labels: Sequence[str], counts: Sequence[int]) -> list[tuple[str, int, int]]:
    """Each column's label, count and height in percent; none if all are empty."""
    peak = max(counts)
    return [(label, n, round(100 * n / peak)) for label, n in zip(labels, counts, strict=True)] if peak else []


def _line(trend: conduct.Trend) -> str:
    return " ".join(f"{100 * along:.1f},{100 - 100 * value / trend.top:.1f}" for along, value in trend.points)
