"""Filters and pages of the API's lists. Each refuses a value that it does not understand, which DRF would ignore."""

import re
from datetime import datetime
from typing import Any

import django_filters
from django import forms
from django.db.models import BigIntegerField, QuerySet
from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework.exceptions import NotFound
from rest_framework.pagination import Cursor, CursorPagination
from rest_framework.request import Request

from tiebreak import values
from tiebreak.errors import BadInput, unknown_name
from tiebreak.projects.vocabulary import Vocabulary

WHOLE_NUMBER = re.compile(r"[0-9]{1,18}")
PAGE_PARAMETERS = ("cursor", "page_size")


class CheckedFilters(DjangoFilterBackend):  # type: ignore[misc]
    """Answers an unknown name or choice with the known ones."""

    def filter_queryset(self, request: Request, queryset: QuerySet[Any], view: Any) -> Any:
        for name, one in filters_of(view).items():
            if not (given := request.query_params.get(name, "").strip()):
                continue
            if isinstance(one, NameFilter):
                one.vocabulary.check(view.project, given, field=name)
            elif (choices := dict(one.extra.get("choices", ()))) and given not in choices:
                raise unknown_name(name, given, choices, field=name)
        return super().filter_queryset(request, queryset, view)


def filters_of(view: object) -> dict[str, django_filters.Filter]:
    filterset = getattr(view, "filterset_class", None)
    return dict(filterset.base_filters) if filterset else {}


class NameFilter(django_filters.CharFilter):  # type: ignore[misc]
    """For a name that rows share, such as a category. Looking one row up by its own id or name needs no vocabulary."""

    def __init__(self, vocabulary: Vocabulary, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.vocabulary = vocabulary


class _TimeField(forms.CharField):
    def to_python(self, value: Any) -> datetime | None:  # type: ignore[override]
        try:
            return values.moment({"This": value}, "This")
        except BadInput as error:
            # django-filter formats the message, so the user's text must be a parameter.
            raise forms.ValidationError("%(cause)s", params={"cause": error}) from None


class _FlagField(forms.CharField):
    def to_python(self, value: Any) -> bool | None:  # type: ignore[override]
        if value in self.empty_values:
            return None
        if value.lower() not in ("true", "false", "1", "0"):
            raise forms.ValidationError("Give true or false.")
        return value.lower() in ("true", "1")


@extend_schema_field(OpenApiTypes.DATETIME)
class TimeFilter(django_filters.Filter):  # type: ignore[misc]
    field_class = _TimeField


@extend_schema_field(OpenApiTypes.BOOL)
class FlagFilter(django_filters.Filter):  # type: ignore[misc]
    field_class = _FlagField


@extend_schema_field(OpenApiTypes.INT)
class IdFilter(django_filters.Filter):  # type: ignore[misc]
    field_class = forms.IntegerField

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, min_value=0, max_value=BigIntegerField.MAX_BIGINT, **kwargs)


class SearchFilter(django_filters.CharFilter):  # type: ignore[misc]
    def __init__(self, field_name: str) -> None:
        # SQLite refuses a long LIKE pattern.
        super().__init__(field_name, "icontains", max_length=1000, help_text="Text that it contains.")


class CursorPages(CursorPagination):
    """Pages in the order of an integer key."""

    ordering = "pk"
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = 1000

    def get_page_size(self, request: Request) -> int | None:
        if (given := request.query_params.get("page_size")) and not (WHOLE_NUMBER.fullmatch(given) and int(given)):
            raise BadInput(f"Give a whole number from 1 to {self.max_page_size:,}.", field="page_size")
        return super().get_page_size(request)

    def decode_cursor(self, request: Request) -> Cursor | None:
        refusal = BadInput("Use the cursor of a `next` or `previous` link as it is.", field="cursor")
        try:
            cursor = super().decode_cursor(request)
        except NotFound:
            raise refusal from None
        if cursor is not None and cursor.position is not None and not WHOLE_NUMBER.fullmatch(str(cursor.position)):
            raise refusal
        return cursor


class NewestFirst(CursorPages):
    ordering = "-pk"
