"""The OpenAPI document: the error responses that all routes share, and the example bodies of the docs page.

Without examples, that page sends every field, with "string" for each text.
"""

from typing import Any

from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import force_instance, get_lib_doc_excludes
from drf_spectacular.utils import OpenApiParameter
from rest_framework.permissions import SAFE_METHODS
from rest_framework.serializers import Field, IntegerField, Serializer

from tiebreak.api import idempotency
from tiebreak.api.base import ProjectRows, ProjectView

REFUSAL = {
    "type": "object",
    "description": "`{FIELD: [messages]}`, or `{detail: message}` where no one field is at fault.",
    "minProperties": 1,
    "additionalProperties": {},
}
RETRY_AFTER = {"description": "The seconds to wait.", "required": True, "schema": {"type": "integer"}}
IDEMPOTENCY_KEY = OpenApiParameter(
    idempotency.HEADER,
    location=OpenApiParameter.HEADER,
    description="Any unique text, such as a UUID. A repeat within 24 hours gets the first answer, and does not act.",
)


class SchemaWithExamples(AutoSchema):
    """Gives each JSON body its view's `example`, or else only the fields that are required."""

    def get_operation(self, *args: Any, **kwargs: Any) -> dict[str, Any] | None:
        operation = super().get_operation(*args, **kwargs)
        if operation and (body := operation.get("requestBody", {}).get("content", {}).get("application/json")):
            body["example"] = getattr(self.view, "example", None) or self._required_fields()
            for parameter in operation.get("parameters", ()):
                if parameter["in"] == "query":
                    _leave_blank(parameter["schema"])
        return operation

    def get_override_parameters(self) -> list[Any]:
        takes_key = self.method not in SAFE_METHODS and getattr(self.view, "takes_idempotency_key", False)
        return [*super().get_override_parameters(), *([IDEMPOTENCY_KEY] if takes_key else [])]

    def _required_fields(self) -> dict[str, Any]:
        serializer = force_instance(self.get_request_serializer())
        if self.method == "PATCH" or not isinstance(serializer, Serializer):
            return {}
        return {name: _placeholder(name, field) for name, field in serializer.fields.items() if field.required}


def _placeholder(name: str, field: "Field[Any, Any, Any, Any]") -> object:
    if isinstance(field, IntegerField):
        return max(field.min_value or 0, 1)
    return f"Example {name.replace('_', ' ')}"


def _leave_blank(schema: dict[str, Any]) -> None:
    """Drop a query parameter's default. An option that may also be in the body would otherwise be sent twice."""
    schema.pop("default", None)
    if schema.get("type") == "object":
        schema["example"] = {}


def leave_forms_blank(result: dict[str, Any], **_: object) -> dict[str, Any]:
    """Have a form's optional fields start empty. The page takes them from each field's example, not the body's."""
    for operation in _operations(result):
        if form := operation.get("requestBody", {}).get("content", {}).get("multipart/form-data"):
            schema = result["components"]["schemas"][form["schema"]["$ref"].rpartition("/")[2]]
            for name in schema["properties"].keys() - schema.get("required", ()):
                field = schema["properties"][name]
                field["example"] = {} if field.get("type") == "object" else ""
    return result


def add_refusals(result: dict[str, Any], **_: object) -> dict[str, Any]:
    result["components"]["schemas"]["Refusal"] = REFUSAL
    for operation in _operations(result):
        answers = operation["responses"]
        answers["429"] = {"description": "Past a rate limit.", "headers": {"Retry-After": RETRY_AFTER}}
        answers["4XX"] = {"description": "Refused. Nothing was changed."}
        for status in (status for status in answers if status.startswith("4")):
            answers[status].setdefault(
                "content", {"application/json": {"schema": {"$ref": "#/components/schemas/Refusal"}}}
            )
    return result


def classes_without_description() -> list[type]:
    """Return the base classes whose docstrings are for programmers, and so describe no route."""
    return [*get_lib_doc_excludes(), ProjectView, ProjectRows]


def _operations(document: dict[str, Any]) -> list[dict[str, Any]]:
    return [operation for route in document["paths"].values() for operation in route.values()]
