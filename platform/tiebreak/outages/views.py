"""The answer to a request that raised. As `handler500` it also covers the middleware."""

import sys

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.utils.cache import add_never_cache_headers
from django.utils.log import log_response
from django.views import defaults

from tiebreak.outages.causes import outage_behind

RETRY_SECONDS = 5


def server_error(request: HttpRequest) -> HttpResponse:
    """503 for an outage, else 500. Neither may touch the database."""
    api, outage = request.path.startswith("/api/"), outage_behind(sys.exception())
    if outage is None and api:
        return JsonResponse({"detail": "The server failed. Its log has the cause."}, status=500)
    if outage is None:
        return defaults.server_error(request)
    response: HttpResponse
    if api:
        detail = "The server cannot reach its database or has no space left. Send the request again in a moment."
        response = JsonResponse({"detail": detail}, status=503)
    else:
        response = HttpResponse(render_to_string("503.html", {"sent": request.method == "POST"}), status=503)
    response["Retry-After"] = RETRY_SECONDS
    add_never_cache_headers(response)
    # One line, in place of the traceback that Django would log for each request.
    log_response("%s", outage, response=response, request=request)
    return response
