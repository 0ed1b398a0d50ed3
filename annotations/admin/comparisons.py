"""Comparisons, and the preference pairs that their votes settle on."""

import re
from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.db.models import Sum
from django.http import HttpRequest
from django.shortcuts import redirect

from annotations.adjudicating import curator_of
from annotations.admin.display import sides, snippet, verdict
from annotations.admin.filters import CertaintyFilter, DemandFilter, WinnerFilter, category_filter, model_filter
from annotations.models import Assignment, Comparison, Judgment, PreferencePair
from annotations.votes import Purpose
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.cells import bar, list_link, list_url
from tiebreak.text import shorten

VOTES_SHOWN = 50
# What higher floors add to a comparison's page.
more_facts: list[Callable[[Comparison], dict[str, str]]] = []


@admin.register(Comparison)
class ComparisonAdmin(ReadOnlyProjectAdmin):
    section, icon, position = "Data", "compare_arrows", 10
    add_page, add_label = "import", "Import"
    empty_text = "A comparison is two responses to one prompt. Import a file to add some."
    change_form_template = "admin/annotations/comparison.html"
    list_display = ("asked", "a", "b", "progress")
    list_filter = (
        DemandFilter,
        category_filter("prompt__category"),
        model_filter("response_a__model", "response_b__model"),
    )
    list_select_related = ("prompt", "response_a", "response_b")
    search_fields = ("prompt__text", "response_a__text", "response_b__text", "=external_id")

    def get_ordering(self, request: HttpRequest) -> tuple[str, ...]:
        """Those that want votes come in the order of the queue, which has an index."""
        return ("-priority", "pk") if request.GET.get(DemandFilter.parameter_name) == "open" else ("pk",)

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> tuple[Any, bool]:
        """Read `#12` as the id that an exported row carries."""
        if number := re.fullmatch(r"\s*#([0-9]{1,18})\s*", search_term):
            return queryset.filter(pk=number[1]), False
        return super().get_search_results(request, queryset, search_term)

    @admin.display(description="prompt")
    def asked(self, comparison: Comparison) -> str:
        return shorten(comparison.prompt, 70)

    @admin.display(description="response A")
    def a(self, comparison: Comparison) -> str:
        return snippet(comparison.response_a)

    @admin.display(description="response B")
    def b(self, comparison: Comparison) -> str:
        return snippet(comparison.response_b)

    @admin.display(description="votes", ordering="votes")
    def progress(self, comparison: Comparison) -> str:
        votes, wanted = comparison.votes, comparison.wanted
        return bar(votes, wanted, f"{votes:,} of {wanted:,}" if votes < wanted else f"{votes:,}")

    def page_context(self, request: HttpRequest, row: Comparison) -> dict[str, Any]:
        return comparison_context(row)


def comparison_context(row: Comparison) -> dict[str, Any]:
    winners = WinnerFilter.conditions
    tally = (
        Judgment.objects.votes()
        .filter(comparison=row)
        .aggregate(**{f"for_{name}": Sum("count", filter=chosen, default=0) for name, (_, chosen) in winners.items()})
    )
    votes = list(
        Judgment.objects.filter(comparison=row)
        .exclude(purpose=Purpose.RULING)
        .select_related("annotator__profile")
        .order_by("-pk")[: VOTES_SHOWN + 1]
    )
    skipped = row.assignments.filter(state=Assignment.State.SKIPPED).select_related("annotator")
    skips, ruling = skipped.count(), Judgment.objects.rulings().filter(comparison=row).first()
    return {
        **sides(row),
        "pair": PreferencePair.objects.filter(comparison=row).first(),
        "tally": [(name, winners[name][0], tally[f"for_{name}"]) for name in ("a", "tie", "both_bad", "b")],
        "votes": [(vote, verdict(vote)) for vote in votes[:VOTES_SHOWN]],
        "more_votes": votes[VOTES_SHOWN:] and list_url(Judgment, comparison__id__exact=row.pk),
        "skipped": skipped.order_by("-pk")[:VOTES_SHOWN],
        "ruling": ruling
        and {"id": ruling.pk, "verdict": verdict(ruling), "curator": curator_of(ruling), "reason": ruling.reason},
        "facts": {
            "Votes wanted": str(row.wanted),
            **{name: fact for facts in more_facts for name, fact in facts(row).items()},
            "Skips": skips and list_link(Assignment, skips, comparison__id__exact=row.pk, state__exact="skipped"),
            "Category": row.prompt.category,
            "Id in the file": row.external_id,
            "Metadata": shorten(row.metadata, 1000),
        },
    }


@admin.register(PreferencePair)
class PairAdmin(ReadOnlyProjectAdmin):
    section, icon, position = "Results", "thumbs_up_down", 60
    empty_text = "A pair appears at the next refit after a comparison's votes settle on a winner."
    list_display = ("asked", "winner", "loser", "certainty", "lead", "votes")
    list_filter = (CertaintyFilter, model_filter("chosen__model", "rejected__model"))
    list_select_related = ("comparison__prompt", "chosen", "rejected")
    search_fields = ("comparison__prompt__text", "chosen__text", "rejected__text")
    ordering = ("comparison_id",)

    @admin.display(description="prompt")
    def asked(self, pair: PreferencePair) -> str:
        return shorten(pair.comparison.prompt, 70)

    @admin.display(description="chosen")
    def winner(self, pair: PreferencePair) -> str:
        return snippet(pair.chosen)

    @admin.display(description="rejected")
    def loser(self, pair: PreferencePair) -> str:
        return snippet(pair.rejected)

    @admin.display(ordering="probability")
    def certainty(self, pair: PreferencePair) -> str:
        return bar(pair.probability, 1, f"{pair.probability:.0%}")

    @admin.display(description="margin", ordering="margin")
    def lead(self, pair: PreferencePair) -> str:
        return f"{pair.margin:.1f}"

    def change_view(self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None) -> Any:
        return redirect("admin:annotations_comparison_change", self.row_or_404(request, object_id).pk)
