"""Paging and filters that suit tables of millions of rows, shared among projects."""

from functools import cached_property
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.utils import get_fields_from_path
from django.core.paginator import Page, Paginator
from django.db.models import BooleanField, DateField, Model, QuerySet
from django.http import HttpRequest
from unfold.admin import ModelAdmin

from tiebreak.admin.editing import MergingForm

COUNT_LIMIT = 10_000
MAX_FILTER_CHOICES = 200


def capped_count(rows: QuerySet[Any]) -> str:
    """Such as "1,234", or "10,000+"."""
    count = _count_to(COUNT_LIMIT + 1, rows)
    return f"{count:,}" if count <= COUNT_LIMIT else f"{COUNT_LIMIT:,}+"


def _count_to(limit: int, rows: QuerySet[Any]) -> int:
    return rows.order_by().values("pk")[:limit].count()


class CappedPaginator(Paginator):  # type: ignore[type-arg]
    """Stops counting at `limit` rows."""

    template_name = "admin/parts/pagination.html"
    limit = COUNT_LIMIT

    @cached_property
    def count(self) -> int:
        assert isinstance(self.object_list, QuerySet)
        return _count_to(self.limit, self.object_list)

    def page(self, number: Any) -> Page:  # type: ignore[type-arg]
        """Finds the page's keys first, so that a sort does not carry the text of every joined row."""
        page = super().page(number)
        assert isinstance(self.object_list, QuerySet)
        assert isinstance(page.object_list, QuerySet)
        page.object_list = self.object_list.filter(pk__in=list(page.object_list.values_list("pk", flat=True)))
        return page

    @property
    def capped(self) -> bool:
        return self.count >= self.limit


class CappedAdmin(ModelAdmin):
    """Its list never counts a whole table, and its form never undoes another tab's changes."""

    list_per_page = 50
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, change, **kwargs)
        return form if obj is None else type(form.__name__, (MergingForm, form), {})

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        response = super().changelist_view(request, extra_context)
        # Django's answer to a filter that it does not know is the whole list, without a word.
        if response.get("Location", "").endswith("?e=1"):
            messages.warning(
                request, "The address had a filter that this list lacks, so all rows are shown. See Filters."
            )
        return response

    def get_paginator(self, request: HttpRequest, queryset: Any, per_page: int, *args: Any, **kwargs: Any) -> Any:
        paginator, page = CappedPaginator(queryset, per_page, *args, **kwargs), request.GET.get("p", "")
        # The limit moves ahead of the reader, so that every page can be reached.
        if page.isdecimal() and len(page) < 10:
            paginator.limit = max(COUNT_LIMIT, (int(page) + 10) * per_page)
        return paginator


class OwnValuesFilter(admin.AllValuesFieldListFilter):
    """Offers the values in the project's newest rows. Django's own reads every row, and may cross projects."""

    def __init__(self, field: Any, request: HttpRequest, params: Any, model: Any, model_admin: Any, field_path: str):
        super().__init__(field, request, params, model, model_admin, field_path)
        values = model_admin.get_queryset(request).order_by("-pk").values_list(field_path, flat=True)
        self.lookup_choices = sorted(filter(None, set(values[:COUNT_LIMIT])))[:MAX_FILTER_CHOICES]  # type: ignore[assignment]


def confined(model: type[Model], entry: Any) -> Any:
    """A `list_filter` entry that offers only what the listed rows hold."""
    if not isinstance(entry, str):
        return entry
    field = get_fields_from_path(model, entry)[-1]
    if field.is_relation:
        return entry, admin.RelatedOnlyFieldListFilter
    return entry if field.choices or isinstance(field, BooleanField | DateField) else (entry, OwnValuesFilter)
