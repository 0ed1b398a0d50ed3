"""The list of annotators with the riskiest first, each one's page, and trust on the overview."""

from collections.abc import Callable, Sequence
from typing import Any

from django.contrib import admin, messages
from django.db.models import F, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html, format_html_join
from django.utils.text import capfirst

from annotations import ledger
from annotations.admin.display import ConditionFilter, matchup, verdict
from annotations.models import Annotator, AnnotatorProfile, Judgment
from annotations.votes import Purpose, Quality, choices, direction_of
from learning.options import TrustOptions
from learning.ranking.models import latest_fit
from learning.stats.trust.rules import FLAGS
from learning.trust import conduct
from learning.trust.admin.decisions import DECISIONS, FLAGGED, TO_REVIEW, Decision, decision_url, status_badge, undo_url
from learning.trust.decisions import MAX_ANNOTATORS
from tiebreak.admin import sidebar
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.display import badge, bar, link, list_link, list_url
from tiebreak.admin.pages import Suggestion, next_action, panel
from tiebreak.admin.sidebar import Section
from tiebreak.projects.models import AuditEntry, Project
from tiebreak.text import shorten

VOTES_SHOWN = 6
DECISIONS_SHOWN = 50
ANSWERS = ("Left 3", "2", "1", "Tie", "1", "2", "Right 3", "Both bad")
TIMES = ("<1 s", "1–3", "3–5", "5–10", "10–30", "30–60", "1–5 m", "5 m+")
# The status that each decision leads to; it is not offered to someone who has it.
LEADS_TO = {"trust": "trusted", "watch": "watched", "suspend": "suspended", "exclude": "excluded"}
PANEL_ROWS = 4
# A fair coin strays this many standard errors from a half once in a hundred studies.
SIDE_BIAS_ERRORS = 2.58
KINDS = {
    "honest": "Honest",
    "random": "Random",
    "always_left": "Always left",
    "always_right": "Always right",
    "always_tie": "Always tie",
    "inverted": "Inverted",
    "always_longer": "Longer wins",
    "always_shorter": "Shorter wins",
    "partisan": "Partisan",
}

sidebar.add("Annotators", "person_check", Section.COLLECT, 40, tabs=[Annotator])


class FlagFilter(ConditionFilter):
    title = parameter_name = "flag"
    conditions = {
        "review": ("Flagged, not reviewed", TO_REVIEW),
        "any": ("Any flag", FLAGGED),
        **{flag: (label, Q(profile__flags__icontains=f'"{flag}"')) for flag, label in FLAGS.items()},
    }


class SourceFilter(ConditionFilter):
    title = parameter_name = "source"
    conditions = {"member": ("Member", Q(member__isnull=False)), "imported": ("Imported", Q(member=None))}


def _action(decision: str) -> Callable[..., HttpResponse | None]:
    def ask(model_admin: Any, request: HttpRequest, chosen: QuerySet[Annotator]) -> HttpResponse | None:
        annotators = list(chosen[: MAX_ANNOTATORS + 1])
        if not 0 < len(annotators) <= MAX_ANNOTATORS:
            messages.error(request, f"Choose from 1 to {MAX_ANNOTATORS} annotators of this project.")
            return None
        return redirect(decision_url(annotators[0].project, decision, [one.pk for one in annotators]))

    ask.__name__ = decision
    return admin.action(description=f"{DECISIONS[decision].label}…")(ask)


@admin.action(description="Undo the last decision…")
def undo(model_admin: Any, request: HttpRequest, chosen: QuerySet[Annotator]) -> HttpResponse | None:
    annotators = list(chosen[: MAX_ANNOTATORS + 1])
    if 0 < len(annotators) <= MAX_ANNOTATORS and (
        url := undo_url(annotators[0].project, [one.pk for one in annotators])
    ):
        return redirect(url)
    messages.error(request, f"Choose from 1 to {MAX_ANNOTATORS} annotators about whom something has been decided.")
    return None


@admin.register(Annotator)
class AnnotatorAdmin(ReadOnlyProjectAdmin):
    add_page, add_label = "invite", "Invite"
    empty_text = "Everyone who votes, here or in an imported file, appears in this list."
    change_form_template = "admin/trust/annotator.html"
    actions = [*map(_action, DECISIONS), undo]
    fields = ("name",)
    list_display = ("name", "finding", "standing", "weight", "votes", "agreement", "gold")
    list_filter = (FlagFilter, "status", "kind", SourceFilter)
    list_select_related = ("profile",)
    search_fields = ("name",)
    ordering = (F("profile__risk").desc(nulls_last=True), "name")  # type: ignore[assignment]

    class Media:
        css = {"all": ["trust/curation.css"]}

    @admin.display(ordering=F("profile__risk").asc(nulls_first=True))
    def finding(self, annotator: Annotator) -> str:
        profile = getattr(annotator, "profile", None)
        if profile is None or not profile.flags:
            unsure = profile is None or profile.verdict == "uncertain"
            text = "Too few votes to tell" if unsure else "No problems found"
            return format_html('<span class="tb-muted">{}</span>', text if profile else "Not assessed yet")
        tone = "bad" if profile.model_weight < 0.5 else "warn"
        flags = format_html_join(" ", "{}", ([badge(FLAGS.get(flag, flag), tone)] for flag in profile.flags))
        why = capfirst("; ".join(profile.reasons))
        return format_html('<span class="tb-finding"><span>{}</span>{}</span>', flags, why)

    @admin.display(description="status", ordering="status")
    def standing(self, annotator: Annotator) -> str:
        model = badge("Model-labelled", "accent") if annotator.kind == Annotator.Kind.MODEL else ""
        return format_html("{} {}", status_badge(annotator), model)

    @admin.display(ordering="profile__weight")
    def weight(self, annotator: Annotator) -> str:
        weight = annotator.profile.weight
        return bar(weight, 1, f"{weight:.2f}" + " fixed" * (annotator.fixed_weight is not None))

    @admin.display(ordering="profile__votes")
    def votes(self, annotator: Annotator) -> str:
        return list_link(Judgment, f"{annotator.profile.votes:,}", annotator__id__exact=annotator.pk)

    @admin.display(ordering=F("profile__agreement").asc(nulls_last=True))
    def agreement(self, annotator: Annotator) -> str:
        return _percent(annotator.profile.agreement)

    @admin.display(ordering=F("profile__gold_rate").asc(nulls_last=True))
    def gold(self, annotator: Annotator) -> str:
        profile = annotator.profile
        return _percent(profile.gold_rate) + f" of {profile.gold_seen:,}" * bool(profile.gold_seen)

    def page_context(self, request: HttpRequest, row: Annotator) -> dict[str, Any]:
        return _record_context(row)


def _record_context(annotator: Annotator) -> dict[str, Any]:
    """Gather what an annotator's page shows."""
    profile, votes = getattr(annotator, "profile", None), conduct.latest_votes(annotator)
    shown = Judgment.objects.select_related(*(f"comparison__{part}" for part in ("prompt", "response_a", "response_b")))
    disputed = conduct.most_disputed(votes, VOTES_SHOWN)
    rows = shown.in_bulk([vote.pk for vote in disputed])
    checks = Q(purpose__in=(Purpose.GOLD, Purpose.VOTE)) & ledger.is_marked()
    gold = shown.filter(checks, annotator=annotator, superseded=False)
    decisions = AuditEntry.objects.filter(
        project=annotator.project, details__annotator=annotator.pk, details__has_key="before"
    )
    return {
        "profile": profile,
        "status": status_badge(annotator),
        "offers": _offers(annotator),
        "votes_url": list_url(Judgment, annotator__id__exact=annotator.pk),
        "latest": votes,
        "trends": [(trend, _polyline(trend)) for trend in conduct.trends(votes)],
        "timing": _histogram(TIMES, conduct.timing(votes)),
        "disputed": [(*_vote(rows[vote.pk]), vote) for vote in disputed],
        "gold": [
            (*_vote(vote), direction_of(vote.preference) == vote.comparison.gold.direction)
            for vote in gold.select_related("comparison__gold").order_by("-pk")[:VOTES_SHOWN]
        ],
        "history": decisions.order_by("-pk")[:DECISIONS_SHOWN],
        **(_assessment(profile, TrustOptions.of(annotator.project)) if profile else {}),
    }


def _assessment(profile: AnnotatorProfile, options: TrustOptions) -> dict[str, Any]:
    seconds = profile.seconds
    pace = None if seconds is None else 1.0 if options.pace_low <= seconds <= options.pace_high else 0.5
    return {
        "verdict": KINDS.get(profile.verdict, "Too few votes to tell"),
        "kinds": [(label, profile.kinds.get(kind, 0)) for kind, label in KINDS.items()],
        "parts": [
            ("Agreement", profile.agreement, options.score_agreement),
            ("Gold", profile.gold_rate, options.score_gold),
            ("Confidence", profile.confidence, options.score_confidence),
            ("Pace", pace, options.score_pace),
        ],
        "options": options,
        "spread": _histogram(ANSWERS, profile.spread),
    }


def _offers(annotator: Annotator) -> list[tuple[Decision, str]]:
    untouched = annotator.status == Annotator.Status.ACTIVE and annotator.fixed_weight is None
    return [
        (decision, decision_url(annotator.project, name, [annotator.pk]))
        for name, decision in DECISIONS.items()
        if LEADS_TO.get(name) != annotator.status and not (name == "reinstate" and untouched)
    ]


def _vote(vote: Judgment) -> tuple[str, str]:
    return link(vote.comparison, matchup(vote.comparison)), verdict(vote)


def _histogram(labels: Sequence[str], counts: Sequence[int]) -> list[tuple[str, int, int]]:
    """Return each column's label, count and height in percent, or nothing if all are empty."""
    peak = max(counts)
    return [(label, n, round(100 * n / peak)) for label, n in zip(labels, counts, strict=True)] if peak else []


def _polyline(trend: conduct.Trend) -> str:
    return " ".join(f"{100 * along:.1f},{100 - 100 * value / trend.top:.1f}" for along, value in trend.points)


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.0%}"


@panel("admin/trust/panel.html", order=35, wide=True)
def trust_panel(request: HttpRequest, project: Project) -> dict[str, Any] | None:
    fit = latest_fit(project)
    if fit is None or not fit.crowd:
        return None
    crowd, everyone = fit.crowd, Annotator.objects.filter(project=project).select_related("profile")
    flagged = everyone.filter(FLAGGED, kind=Annotator.Kind.PERSON).exclude(status=Annotator.Status.EXCLUDED)
    riskiest = flagged.order_by("reviewed", "-profile__risk", "name")[:PANEL_ROWS]
    judges = everyone.filter(kind=Annotator.Kind.MODEL, profile__isnull=False)
    sided = crowd["left"] + crowd["right"]
    return {
        "crowd": crowd,
        "sided": sided,
        "biased": abs(crowd["left"] - crowd["right"]) > SIDE_BIAS_ERRORS * sided**0.5,
        "classes": [(name, label, crowd["classes"].get(name, 0)) for name, label in choices(Quality)],
        "classed": sum(crowd["classes"].values()),
        "flagged": [(one, status_badge(one)) for one in riskiest],
        "flagged_count": flagged.count(),
        "judges": judges.order_by("-profile__votes")[:PANEL_ROWS],
    }


@next_action(rank=30)
def review_flagged(project: Project) -> Suggestion | None:
    waiting = Annotator.objects.filter(TO_REVIEW, project=project)
    worst = waiting.select_related("profile").order_by("-profile__risk", "name").first()
    if worst is None:
        return None
    count = waiting.count()
    title = "1 annotator is flagged." if count == 1 else f"{count:,} annotators are flagged."
    text = f"{shorten(worst)} {worst.profile.reasons[0]}."
    return Suggestion(title, text, list_url(Annotator, flag="review"), "Review annotators")
