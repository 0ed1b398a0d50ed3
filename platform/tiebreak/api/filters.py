"""Filters of lists. Each refuses a value that it does not understand, where django-filter would drop it."""

from datetime import datetime
from typing import Any

import django_filters
from django import forms
from django.db.models import BigIntegerField, QuerySet
from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework.request import Request

from tiebreak.arguments import unknown_name
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.projects.vocabulary import Vocabulary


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


class _Moment(forms.CharField):
    def to_python(self, value: Any) -> datetime | None:  # type: ignore[override]
        try:
            return values.moment({"This": value}, "This")
        except BadInput as error:
            # django-filter formats the message, so the user's text must be a parameter.
            raise forms.ValidationError("%(cause)s", params={"cause": error}) from None


class _Flag(forms.CharField):
    def to_python(self, value: Any) -> bool | None:  # type: ignore[override]
        if value in self.empty_values:
            return None
        if value.lower() not in ("true", "false", "1", "0"):
            raise forms.ValidationError("Give true or false.")
        return value.lower() in ("true", "1")


@extend_schema_field(OpenApiTypes.DATETIME)
class TimeFilter(django_filters.Filter):  # type: ignore[misc]
    field_class = _Moment


@extend_schema_field(OpenApiTypes.BOOL)
class FlagFilter(django_filters.Filter):  # type: ignore[misc]
    field_class = _Flag


@extend_schema_field(OpenApiTypes.INT)
class IdFilter(django_filters.Filter):  # type: ignore[misc]
    field_class = forms.IntegerField

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, min_value=0, max_value=BigIntegerField.MAX_BIGINT, **kwargs)


class SearchFilter(django_filters.CharFilter):  # type: ignore[misc]
    def __init__(self, field_name: str) -> None:
        # SQLite refuses a long LIKE pattern.
        super().__init__(field_name, "icontains", max_length=1000, help_text="Text that it contains.")
