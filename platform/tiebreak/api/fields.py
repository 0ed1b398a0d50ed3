"""Serializer parts that refuse what they do not understand."""

import json
from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from tiebreak.text import shorten


class Body(serializers.Serializer[Any]):
    # A misspelt `dry_run` or `max_uses` must not pass for an absent one.
    def to_internal_value(self, data: Any) -> Any:
        if unknown := [name for name in data if name not in self.fields]:
            message = f"There is no such field. The fields are: {', '.join(self.fields)}."
            raise serializers.ValidationError({shorten(unknown[0]): [message]})
        for field in self.fields.values():
            if isinstance(choice := getattr(field, "child", field), serializers.ChoiceField):
                choice.error_messages["invalid_choice"] = f"Give one of: {', '.join(map(str, choice.choices))}."
        return super().to_internal_value(data)


@extend_schema_field(OpenApiTypes.ANY)
class StoredJSON(serializers.ReadOnlyField):
    """JSON that is stored as text; null where it is empty."""

    def to_representation(self, value: str) -> Any:
        return json.loads(value, parse_constant=lambda _: None) if value else None
