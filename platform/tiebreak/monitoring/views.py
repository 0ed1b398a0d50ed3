from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from tiebreak.limits.addresses import client_address
from tiebreak.limits.allowances import seconds_to_wait
from tiebreak.projects.credentials import digest


@require_safe
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    if not settings.METRICS_TOKEN:
        return JsonResponse({"detail": "Metrics are off. TIEBREAK_METRICS_TOKEN switches them on."}, status=404)
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    # Hashed, so that the time does not tell the token's length either.
    if scheme.lower() != "bearer" or not constant_time_compare(digest(token.strip()), digest(settings.METRICS_TOKEN)):
        if wait := seconds_to_wait("failed_tokens", client_address(request)):
            return JsonResponse({"detail": "Too many wrong tokens."}, status=429, headers={"Retry-After": str(wait)})
        return JsonResponse({"detail": "Send the metrics token."}, status=401, headers={"WWW-Authenticate": "Bearer"})
    from tiebreak.monitoring.gauges import scrape

    return HttpResponse(scrape(), content_type="text/plain; version=0.0.4; charset=utf-8")
