"""Judgments, and the assignments that ask for them."""

from django.contrib import admin
from django.utils import timezone
from django.utils.html import format_html

from annotations.adjudicating import curator_of
from annotations.admin.display import matchup, verdict
from annotations.admin.filters import WinnerFilter, model_filter
from annotations.models import Annotator, Assignment, Judgment
from annotations.votes import Purpose
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.cells import badge, link
from tiebreak.text import shorten


class VoteAdmin(ReadOnlyProjectAdmin):
    section = "Votes"
    list_select_related = ("annotator", "comparison__prompt", "comparison__response_a", "comparison__response_b")
    ordering = ("-pk",)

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
    icon, position = "how_to_vote", 10
    empty_text = "Votes appear here as annotators cast them."
    list_display = ("vote", "about", "who", "grade", "purpose", "took", "why", "time")
    list_filter = (
        *(WinnerFilter, "quality", "purpose", "annotator__kind", "superseded", "time"),
        model_filter("comparison__response_a__model", "comparison__response_b__model"),
    )
    search_fields = ("annotator__name", "reason", "comparison__prompt__text", "=external_id")
    fields = (
        *("vote", "about", "who", "grade", "purpose", "reason", "confidence", "took", "left", "time"),
        *("created", "assignment", "category", "external_id", "metadata"),
    )

    @admin.display(ordering="preference")
    def vote(self, vote: Judgment) -> str:
        notes = [
            f"×{vote.count:,}" if vote.count > 1 else "",
            "revised" if vote.superseded else "",
        ]
        return format_html('{} <span class="tb-muted">{}</span>', verdict(vote), ", ".join(filter(None, notes)))

    @admin.display(description="class", ordering="quality")
    def grade(self, vote: Judgment) -> str:
        tone = {"high": "good", "medium": "plain", "low": "warn"}.get(vote.quality, "bad")
        return badge(vote.get_quality_display().capitalize(), tone)

    @admin.display(ordering="seconds")
    def took(self, vote: Judgment) -> str | None:
        return None if vote.seconds is None else f"{vote.seconds:,.1f}\N{NO-BREAK SPACE}s"

    @admin.display(description="reason")
    def why(self, vote: Judgment) -> str:
        return shorten(vote.reason, 40)


@admin.register(Assignment)
class AssignmentAdmin(VoteAdmin):
    project_path = "annotator__project"
    icon, position = "assignment", 20
    empty_text = "An assignment is made each time an annotator is shown a comparison."
    list_display = ("status", "about", "who", "purpose", "served", "why")
    list_filter = ("state", "purpose", "served")
    search_fields = ("annotator__name", "skip_reason", "comparison__prompt__text")
    fields = ("status", "about", "who", "purpose", "left", "served", "expires", "closed", "skip_reason")

    @admin.display(description="state", ordering="state")
    def status(self, assignment: Assignment) -> str:
        if assignment.state == Assignment.State.OPEN and assignment.expires <= timezone.now():
            return badge("Open, overdue")
        tone = {"open": "accent", "voted": "good", "skipped": "warn"}.get(assignment.state, "plain")
        return badge(assignment.get_state_display(), tone)

    @admin.display(description="reason for skipping")
    def why(self, assignment: Assignment) -> str:
        return shorten(assignment.skip_reason, 40)
