from typing import Any

from rest_framework.response import Response
from rest_framework.views import exception_handler

from tiebreak.errors import BadInput, Conflict


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    """Answers `BadInput` in the shape of DRF's own errors."""
    if not isinstance(error, BadInput):
        return exception_handler(error, context)
    body = {error.field: [str(error)]} if error.field else {"detail": str(error)}
    return Response({**error.details, **body}, status=409 if isinstance(error, Conflict) else 400)
