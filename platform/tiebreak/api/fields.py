"""Serializer parts and filters that refuse what they do not understand."""

import json
from datetime import datetime
from typing import Any

import django_filters
from django import forms
from django.db.models import BigIntegerField
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.text import shorten


class Body(serializers.Serializer[Any]):
    # A misspelt `dry_run` or `max_uses` must not pass for an absent one.
    def to_internal_value(self, data: Any) -> Any:
        if unknown := [name for name in data if name not in self.fields]:
            message = f"There is no such field. The fields are: {', '.join(self.fields)}."
            raise serializers.ValidationError({shorten(unknown[0]): [message]})
        return super().to_internal_value(data)


@extend_schema_field(OpenApiTypes.ANY)
class StoredJSON(serializers.ReadOnlyField):
    """JSON that is stored as text; null where it is empty."""

    def to_representation(self, value: str) -> Any:
        return json.loads(value, parse_constant=lambda _: None) if value else None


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
