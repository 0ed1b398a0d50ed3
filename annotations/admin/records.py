"""The admin's read-only lists: prompts, responses, comparisons, preference pairs, judgments and assignments."""

import re
from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.db.models import Count, Sum
from django.http import HttpRequest
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.html import format_html, format_html_join

from annotations.adjudication import curator_of
from annotations.admin.display import (
    BlindingFilter,
    CertaintyFilter,
    DemandFilter,
    WinnerFilter,
    category_filter,
    criteria_verdicts,
    matchup,
    model_filter,
    per_row,
    ranked_list,
    reply,
    rewrite_of,
    sides,
    snippet,
    turns,
    verdict,
)
from annotations.models import Annotator, Assignment, Comparison, Gold, Judgment, PreferencePair, Prompt, Response
from annotations.votes import Purpose, Quality
from tiebreak.admin import sidebar
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.current import page_url
from tiebreak.admin.display import badge, bar, column, link, list_link, list_url, share_bar, text_column
from tiebreak.admin.sidebar import Section
from tiebreak.text import shorten

VOTES_SHOWN = 50
# What higher floors add to a comparison's page.
more_facts: list[Callable[[Comparison], dict[str, str]]] = []
QUALITY_TONES: dict[str, str] = {Quality.HIGH: "good", Quality.MEDIUM: "plain", Quality.LOW: "warn"}

sidebar.add("Data", "database", Section.COLLECT, 20, tabs=[Comparison, Prompt, Response, Gold, "rename", "erase"])
VOTES = sidebar.add("Votes", "how_to_vote", Section.COLLECT, 30, tabs=[Judgment, Assignment])


@admin.register(Prompt)
class PromptAdmin(ReadOnlyProjectAdmin):
    add_page, add_label = "import", "Import"
    change_form_template = "admin/annotations/texts.html"
    list_display = ("__str__", "category", "response_count", "comparison_count")
    list_filter = (category_filter("category"), "has_text")
    search_fields = ("text", "=external_id")
    ordering = ("pk",)

    def get_queryset(self, request: HttpRequest) -> Any:
        totals = {
            "response_total": per_row(Response.objects.all(), "prompt", Count("pk")),
            "comparison_total": per_row(Comparison.objects.all(), "prompt", Count("pk")),
        }
        return super().get_queryset(request).annotate(**totals)

    @admin.display(description="responses", ordering="response_total")
    def response_count(self, prompt: Any) -> str:
        return list_link(Response, f"{prompt.response_total:,}", prompt__id__exact=prompt.pk)

    @admin.display(description="comparisons", ordering="comparison_total")
    def comparison_count(self, prompt: Any) -> str:
        return list_link(Comparison, f"{prompt.comparison_total:,}", prompt__id__exact=prompt.pk)

    def page_context(self, request: HttpRequest, row: Prompt) -> dict[str, Any]:
        facts = {"Responses": self.response_count(row), "Comparisons": self.comparison_count(row)}
        facts |= {"Category": row.category, "Id in the file": row.external_id}
        return {"turns": turns(row), "facts": facts, "erase": f"{page_url('erase', row.project)}?prompt=%23{row.pk}"}


@admin.register(Response)
class ResponseAdmin(ReadOnlyProjectAdmin):
    add_page, add_label = "import", "Import"
    change_form_template = "admin/annotations/texts.html"
    list_display = ("__str__", "model", "asked", "characters")
    list_filter = ("has_text", model_filter("model"), BlindingFilter)
    list_select_related = ("prompt",)
    search_fields = ("text", "model", "prompt__text")
    ordering = ("pk",)

    asked = text_column("prompt", "prompt", 32)

    def characters(self, response: Response) -> str:
        return f"{len(response.text):,}"

    def page_context(self, request: HttpRequest, row: Response) -> dict[str, Any]:
        return {"turns": turns(row.prompt), "replies": [reply(row)]}


@admin.register(Comparison)
class ComparisonAdmin(ReadOnlyProjectAdmin):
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

    asked = text_column("prompt", "prompt", 70)
    a = column("response A", "response_a", snippet)
    b = column("response B", "response_b", snippet)

    def get_ordering(self, request: HttpRequest) -> tuple[str, ...]:
        """List those that want votes in the order of the queue, which has an index."""
        return ("-priority", "pk") if request.GET.get(DemandFilter.parameter_name) == "open" else ("pk",)

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> tuple[Any, bool]:
        """Read `#12` as the id that an exported row carries."""
        if number := re.fullmatch(r"\s*#([0-9]{1,18})\s*", search_term):
            return queryset.filter(pk=number[1]), False
        return super().get_search_results(request, queryset, search_term)

    @admin.display(description="votes", ordering="votes")
    def progress(self, comparison: Comparison) -> str:
        votes, wanted = comparison.votes, comparison.wanted
        return bar(votes, wanted, f"{votes:,} of {wanted:,}" if votes < wanted else f"{votes:,}")

    def page_context(self, request: HttpRequest, row: Comparison) -> dict[str, Any]:
        return comparison_context(row)


def comparison_context(row: Comparison) -> dict[str, Any]:
    """Return what a page shows of a comparison: its texts, votes, skips, ruling and consensus."""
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
        "votes": [(vote, verdict(vote), criteria_verdicts(vote)) for vote in votes[:VOTES_SHOWN]],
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
    empty_text = "A pair appears at the next refit after a comparison's votes settle on a winner."
    list_display = ("asked", "winner", "loser", "certainty", "lead", "votes", "labelled_by")
    list_filter = (CertaintyFilter, "model_labelled", model_filter("chosen__model", "rejected__model"))
    list_select_related = ("comparison__prompt", "chosen", "rejected")
    search_fields = ("comparison__prompt__text", "chosen__text", "rejected__text")
    ordering = ("comparison_id",)

    asked = text_column("prompt", "comparison.prompt", 70)
    winner = column("chosen", "chosen", snippet)
    loser = column("rejected", "rejected", snippet)
    certainty = column("Certainty", "probability", share_bar, ordering="probability")
    lead = column("margin", "margin", "{:.1f}".format, ordering="margin")
    labelled_by = column(
        "labelled by", "model_labelled", lambda by_model: badge("Judge models", "accent") if by_model else "Votes"
    )

    def change_view(self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None) -> Any:
        return redirect("admin:annotations_comparison_change", self.row_or_404(request, object_id).pk)


class VoteAdmin(ReadOnlyProjectAdmin):
    """The columns that judgments and assignments share."""

    list_select_related = ("annotator", "comparison__prompt", "comparison__response_a", "comparison__response_b")

    @admin.display(description="comparison")
    def about(self, row: Assignment | Judgment) -> str:
        return link(row.comparison, matchup(row.comparison))

    @admin.display(description="annotator")
    def who(self, row: Assignment | Judgment) -> str:
        if row.annotator is None:
            return curator_of(row) if isinstance(row, Judgment) and row.purpose == Purpose.RULING else "Unknown"
        model = badge("Model-labelled", "accent") if row.annotator.kind == Annotator.Kind.MODEL else ""
        return format_html("{} {}", link(row.annotator), model)

    @admin.display(description="shown on the left")
    def left(self, row: Assignment | Judgment) -> str:
        return {False: "A", True: "B", None: "Unknown"}[row.flipped]


@admin.register(Judgment)
class JudgmentAdmin(VoteAdmin):
    empty_text = "Votes appear here as annotators cast them."
    change_form_template = "admin/annotations/judgment.html"
    list_display = ("vote", "about", "who", "grade", "purpose", "took", "why", "time")
    list_filter = (
        *(WinnerFilter, "quality", "purpose", "reached_by", "annotator__kind", "superseded", "time"),
        model_filter("comparison__response_a__model", "comparison__response_b__model"),
    )
    search_fields = ("annotator__name", "reason", "comparison__prompt__text", "=external_id")
    fields = (
        *("vote", "about", "who", "grade", "purpose", "reason", "confidence", "took", "left", "time"),
        *("created", "assignment", "reached_by", "category", "external_id", "metadata"),
    )

    why = text_column("reason", "reason", 40)
    on_criteria = admin.display(description="criteria")(lambda _, vote: criteria_verdicts(vote))
    ranked = admin.display(description="ranking")(lambda _, vote: ranked_list(vote))

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        used = {"on_criteria": obj and obj.criteria, "ranked": obj and obj.ranking}
        return (self.fields[0], *filter(used.get, used), *self.fields[1:])

    def page_context(self, request: HttpRequest, row: Judgment) -> dict[str, Any]:
        return {"rewrite": row.rewrite and rewrite_of(row)}

    @admin.display(ordering="preference")
    def vote(self, vote: Judgment) -> str:
        notes = [f"×{vote.count:,}" if vote.count > 1 else "", "revised" if vote.superseded else ""]
        notes += [vote.ranking and "in a ranking", vote.criteria and "with criteria", vote.rewrite and "with a rewrite"]
        return format_html('{} <span class="tb-muted">{}</span>', verdict(vote), ", ".join(filter(None, notes)))

    @admin.display(description="class", ordering="quality")
    def grade(self, vote: Judgment) -> str:
        return badge(vote.get_quality_display().capitalize(), QUALITY_TONES.get(vote.quality, "bad"))

    def assignment(self, vote: Judgment) -> str:
        return link(vote.assignment) if vote.assignment else self.get_empty_value_display()

    @admin.display(description="duration", ordering="seconds")
    def took(self, vote: Judgment) -> str | None:
        return None if vote.seconds is None else f"{vote.seconds:,.1f}\N{NO-BREAK SPACE}s"


@admin.register(Assignment)
class AssignmentAdmin(VoteAdmin):
    project_path = "annotator__project"
    empty_text = "An assignment is made each time an annotator is shown a comparison."
    list_display = ("status", "about", "who", "purpose", "served", "why")
    list_filter = ("state", "purpose", "served")
    search_fields = ("annotator__name", "skip_reason", "comparison__prompt__text")
    fields = ("status", "about", "who", "purpose", "queue_reason", "left", "served", "expires", "closed", "skip_reason")

    why = text_column("reason for skipping", "skip_reason", 40)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        is_ranking = obj and obj.is_ranking
        return ["shown" if name == "left" and is_ranking else name for name in self.fields]

    @admin.display(description="to rank, as shown")
    def shown(self, assignment: Assignment) -> str:
        return format_html_join("", "<div>{}</div>", ([link(one, snippet(one))] for one in assignment.responses))

    @admin.display(description="state", ordering="state")
    def status(self, assignment: Assignment) -> str:
        if assignment.state == Assignment.State.OPEN and assignment.expires <= timezone.now():
            return badge("Open, overdue")
        tone = {"open": "accent", "voted": "good", "skipped": "warn"}.get(assignment.state, "plain")
        return badge(assignment.get_state_display(), tone)
