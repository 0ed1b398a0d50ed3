"""The bodies of requests and responses: parsers, and the bases of serializers.

A body is checked once, here, so that no view meets an unknown field or a value that a database would refuse.
"""

import json
import math
import shutil
from collections import Counter
from collections.abc import Mapping
from typing import IO, Any

from django.core.files.uploadedfile import TemporaryUploadedFile
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.exceptions import APIException, ParseError
from rest_framework.parsers import BaseParser

from tiebreak.errors import BadInput, repeated
from tiebreak.text import UNSTORABLE, shorten

MAX_JSON_BYTES = 16 * 2**20
MAX_DEPTH = 64
CORRECTION_TAGS = ["corrections"]


class TooLarge(APIException):
    status_code = 413


def check_value(value: object, field: str, *, depth_only: bool = False, depth: int = 0) -> None:
    """Refuse NUL, half a surrogate pair, NaN, infinity and deep nesting anywhere in a JSON value."""
    problem = ""
    if depth > MAX_DEPTH:
        problem = f"This is nested more than {MAX_DEPTH} levels deep."
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            check_value(item, field, depth_only=depth_only, depth=depth + 1)
    elif depth_only:
        return
    elif isinstance(value, str) and UNSTORABLE.search(value):
        problem = "Text cannot hold NUL or half of a surrogate pair."
    elif isinstance(value, float) and not math.isfinite(value):
        problem = "A number must be finite."
    if problem:
        raise BadInput(problem, field=shorten(field))


class JSONObjectParser(BaseParser):
    media_type = "application/json"
    # Fields whose text and numbers the view mends instead.
    mended: tuple[str, ...] = ()
    # Many clients send null for a field that was not set.
    null_is_absent = True

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        body = stream.read(MAX_JSON_BYTES + 1)
        if len(body) > MAX_JSON_BYTES:
            raise TooLarge(f"A JSON body may be up to {MAX_JSON_BYTES >> 20} MiB.")
        fields: list[tuple[str, Any]] = []

        def make_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            # The body itself is the last object to be closed.
            fields[:] = pairs
            return dict(pairs)

        try:
            document = json.loads(body, object_pairs_hook=make_object)
        except RecursionError:
            raise ParseError(f"The body is nested more than {MAX_DEPTH} levels deep.") from None
        except ValueError as error:
            raise ParseError(f"The body is not valid JSON: {shorten(error, 120)}") from None
        if not isinstance(document, dict):
            raise ParseError("The body must be a JSON object.")
        if len(fields) > len(document):
            raise repeated(Counter(name for name, _ in fields).most_common(1)[0][0])
        for field, value in document.items():
            check_value(field, field)
            check_value(value, field, depth_only=field in self.mended)
        return {field: value for field, value in document.items() if value is not None or not self.null_is_absent}


class JSONMapParser(JSONObjectParser):
    """For a body whose keys are names of the user's own, and not fields."""

    null_is_absent = False


class FileBodyParser(BaseParser):
    """The whole body is the field `file`. It goes to disk, never into memory."""

    media_type = "application/x-ndjson"

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        assert parser_context is not None
        size = int(parser_context["request"].META["CONTENT_LENGTH"])
        upload = TemporaryUploadedFile("request body", self.media_type, size, None)
        shutil.copyfileobj(stream, upload)
        if upload.tell() != size:
            upload.close()
            raise ParseError("The body is shorter than its Content-Length.")
        upload.seek(0)
        return {"file": upload}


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


# What the requests and reports of all corrections share.
class Reasoned(Body):
    reason = serializers.CharField(default="", allow_blank=True, max_length=5000, help_text="For the audit log.")


class Counts(serializers.DictField):
    child = serializers.IntegerField()


class Report(serializers.Serializer[Any]):
    summary = serializers.ListField(child=serializers.CharField(), help_text="The report in sentences.")
    notes = serializers.ListField(child=serializers.CharField(), help_text="What else a curator should know.")
