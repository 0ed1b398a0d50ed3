"""Request bodies, checked once so that no view meets a value that a database would refuse."""

import json
import math
import shutil
from collections import Counter
from collections.abc import Mapping
from typing import IO, Any

from django.core.files.uploadedfile import TemporaryUploadedFile
from rest_framework.exceptions import ParseError
from rest_framework.parsers import BaseParser

from tiebreak.api.errors import TooLarge
from tiebreak.arguments import repeated
from tiebreak.errors import BadInput
from tiebreak.text import UNSTORABLE, shorten

MAX_JSON_BYTES = 16 * 2**20
MAX_DEPTH = 64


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
