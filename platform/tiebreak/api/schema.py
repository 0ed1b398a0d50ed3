"""The OpenAPI document: what every route has in common, and the view that serves it."""

from typing import Any, ClassVar

from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.plumbing import get_lib_doc_excludes
from drf_spectacular.renderers import OpenApiJsonRenderer, OpenApiJsonRenderer2, OpenApiYamlRenderer2
from drf_spectacular.views import SpectacularAPIView
from rest_framework.exceptions import Throttled
from rest_framework.request import Request

from tiebreak.api.base import ProjectRows, ProjectView
from tiebreak.limits.addresses import client_address
from tiebreak.limits.allowances import seconds_to_wait

REFUSAL = {
    "type": "object",
    "description": "`{FIELD: [messages]}`, or `{detail: message}` where no one field is at fault.",
    "minProperties": 1,
    "additionalProperties": {},
}
RETRY_AFTER = {"description": "The seconds to wait.", "required": True, "schema": {"type": "integer"}}


def add_refusals(result: dict[str, Any], **_: object) -> dict[str, Any]:
    result["components"]["schemas"]["Refusal"] = REFUSAL
    for operation in (operation for route in result["paths"].values() for operation in route.values()):
        answers = operation["responses"]
        answers["429"] = {"description": "Past a rate limit.", "headers": {"Retry-After": RETRY_AFTER}}
        answers["4XX"] = {"description": "Refused. Nothing was changed."}
        for status in (status for status in answers if status.startswith("4")):
            answers[status].setdefault(
                "content", {"application/json": {"schema": {"$ref": "#/components/schemas/Refusal"}}}
            )
    return result


def undescribed() -> list[type]:
    """Classes whose docstrings are for programmers, and so describe no route."""
    return [*get_lib_doc_excludes(), ProjectView, ProjectRows]


class OnceGenerator(SchemaGenerator):
    """Anyone may ask for the document, and it is slow to make."""

    made: ClassVar[dict[str, Any]] = {}

    def get_schema(self, request: Request | None = None, public: bool = False) -> dict[str, Any]:
        if not self.made:
            self.made.update(SchemaGenerator().get_schema(public=True))
        return self.made


class SchemaView(SpectacularAPIView):
    generator_class = OnceGenerator
    renderer_classes = [OpenApiJsonRenderer2, OpenApiJsonRenderer, OpenApiYamlRenderer2]

    def check_throttles(self, request: Request) -> None:
        if wait := seconds_to_wait("schema", client_address(request)):
            raise Throttled(wait)
