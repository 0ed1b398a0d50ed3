"""The list of annotators, the riskiest first."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin, messages
from django.db.models import F, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html, format_html_join
from django.utils.text import capfirst

from annotations.admin.filters import ConditionFilter
from annotations.models import Annotator, Judgment
from learning.trust.admin import words
from learning.trust.admin.record import record_of
from learning.trust.selecting import MAX_ANNOTATORS
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.cells import badge, bar, list_link


class FlagFilter(ConditionFilter):
    title = parameter_name = "flag"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        self.conditions = {
            "review": ("Flagged, not reviewed", words.TO_REVIEW),
            "any": ("Any flag", words.FLAGGED),
            **{flag: (label, Q(profile__flags__icontains=f'"{flag}"')) for flag, label in words.flag_labels().items()},
        }
        return super().lookups(request, model_admin)


class SourceFilter(ConditionFilter):
    title = parameter_name = "source"
    conditions = {"member": ("Member", Q(member__isnull=False)), "imported": ("Imported", Q(member=None))}


def _action(decision: str) -> Callable[..., HttpResponse | None]:
    def ask(model_admin: Any, request: HttpRequest, chosen: QuerySet[Annotator]) -> HttpResponse | None:
        annotators = list(chosen[: MAX_ANNOTATORS + 1])
        if not 0 < len(annotators) <= MAX_ANNOTATORS:
            messages.error(request, f"Choose from 1 to {MAX_ANNOTATORS} annotators of this project.")
            return None
        return redirect(words.decision_url(annotators[0].project, decision, [one.pk for one in annotators]))

    ask.__name__ = decision
    return admin.action(description=f"{words.DECISIONS[decision].label}…")(ask)


@admin.action(description="Undo the last decision…")
def undo(model_admin: Any, request: HttpRequest, chosen: QuerySet[Annotator]) -> HttpResponse | None:
    annotators = list(chosen[: MAX_ANNOTATORS + 1])
    if 0 < len(annotators) <= MAX_ANNOTATORS and (
        url := words.undo_url(annotators[0].project, [one.pk for one in annotators])
    ):
        return redirect(url)
    messages.error(request, f"Choose from 1 to {MAX_ANNOTATORS} annotators about whom something has been decided.")
    return None


@admin.register(Annotator)
class AnnotatorAdmin(ReadOnlyProjectAdmin):
    section, icon, position = "People", "person_check", 10
    add_page, add_label = "invite", "Invite"
    empty_text = "Everyone who votes, here or in an imported file, appears in this list."
    change_form_template = "admin/trust/annotator.html"
    actions = [*map(_action, words.DECISIONS), undo]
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
            text = "Too few votes to tell" if unsure else "Nothing amiss"
            return format_html('<span class="tb-muted">{}</span>', text if profile else "Not assessed yet")
        labels, tone = words.flag_labels(), "bad" if profile.model_weight < 0.5 else "warn"
        flags = format_html_join(" ", "{}", ([badge(labels.get(flag, flag), tone)] for flag in profile.flags))
        why = capfirst("; ".join(profile.reasons))
        return format_html('<span class="tb-finding"><span>{}</span>{}</span>', flags, why)

    @admin.display(description="status", ordering="status")
    def standing(self, annotator: Annotator) -> str:
        model = badge("Model-labelled", "accent") if annotator.kind == Annotator.Kind.MODEL else ""
        return format_html("{} {}", words.status_badge(annotator), model)

    @admin.display(ordering="profile__weight")
    def weight(self, annotator: Annotator) -> str:
        weight = annotator.profile.weight
        return bar(weight, 1, f"{weight:.2f}" + " fixed" * (annotator.fixed_weight is not None))

    @admin.display(ordering="profile__votes")
    def votes(self, annotator: Annotator) -> str:
        return list_link(Judgment, f"{annotator.profile.votes:,}", annotator__id__exact=annotator.pk)

    @admin.display(ordering=F("profile__agreement").asc(nulls_last=True))
    def agreement(self, annotator: Annotator) -> str:
        return words.percent(annotator.profile.agreement)

    @admin.display(ordering=F("profile__gold_rate").asc(nulls_last=True))
    def gold(self, annotator: Annotator) -> str:
        profile = annotator.profile
        return words.percent(profile.gold_rate) + f" of {profile.gold_seen:,}" * bool(profile.gold_seen)

    def page_context(self, request: HttpRequest, row: Annotator) -> dict[str, Any]:
        return record_of(row)
