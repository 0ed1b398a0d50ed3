from typing import Any

from django.contrib import admin
from django.db.models import Q, Sum
from django.http import HttpRequest

from annotations.admin.display import per_row
from annotations.admin.filters import ConditionFilter
from annotations.models import Annotator, Judgment
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.cells import badge, link, list_link


class SourceFilter(ConditionFilter):
    title = parameter_name = "source"
    conditions = {"member": ("Member", Q(member__isnull=False)), "imported": ("Imported", Q(member=None))}


@admin.register(Annotator)
class AnnotatorAdmin(ReadOnlyProjectAdmin):
    section, icon, position = "People", "person_check", 10
    add_page, add_label = "invite", "Invite"
    empty_text = "Everyone who votes, here or in an imported file, appears in this list."
    list_display = fields = ("name", "source", "votes")
    list_filter = (SourceFilter,)
    list_select_related = ("member",)
    search_fields = ("name",)
    ordering = ("name",)

    def get_queryset(self, request: HttpRequest) -> Any:
        total = per_row(Judgment.objects.votes(), "annotator", Sum("count"))
        return super().get_queryset(request).annotate(vote_total=total)

    def source(self, annotator: Annotator) -> str:
        return link(annotator.member, badge("Member", "accent")) if annotator.member else badge("Imported")

    @admin.display(ordering="vote_total")
    def votes(self, annotator: Any) -> str:
        return list_link(Judgment, f"{annotator.vote_total:,}", annotator__id__exact=annotator.pk)
