"""Every refusal is JSON: `{FIELD: [messages]}`, or `{"detail": message}` where no field is to blame."""

from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework.exceptions import APIException, ParseError
from rest_framework.response import Response
from rest_framework.views import exception_handler

from tiebreak.errors import BadInput, BadRow, Conflict, Forbidden
from tiebreak.text import shorten


class TooLarge(APIException):
    status_code = 413


class LengthRequired(APIException):
    status_code = 411
    default_detail = "Send the body with a Content-Length header, not in chunks."


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    """Answers `BadInput`, and Django's limits on forms and queries, in the shape of DRF's own errors."""
    if isinstance(error, SuspiciousOperation):
        error = ParseError(shorten(error, 200))
    if not isinstance(error, BadInput):
        return exception_handler(error, context)
    field = "rows" if isinstance(error, BadRow) and "rows" in context["request"].data else error.field
    body = {field: [str(error)]} if field is not None else {"detail": str(error)}
    status = 409 if isinstance(error, Conflict) else 403 if isinstance(error, Forbidden) else 400
    return Response({**error.details, **body}, status=status)


@csrf_exempt
def unknown_route(request: HttpRequest) -> JsonResponse:
    hint = "/api/v1/docs/ lists them" if request.path.endswith("/") else "every route ends with a slash"
    return JsonResponse({"detail": f"There is no route {shorten(request.path, 200)}; {hint}."}, status=404)
