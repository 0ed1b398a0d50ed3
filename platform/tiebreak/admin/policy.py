"""Unfold needs inline scripts and eval, so the content security policy is loosened for the admin alone."""

from collections.abc import Callable

from csp.constants import SELF, UNSAFE_EVAL, UNSAFE_INLINE
from csp.decorators import csp_update
from django.http import HttpRequest, HttpResponseBase

View = Callable[[HttpRequest], HttpResponseBase]


def loosen_for_admin(get_response: View) -> View:
    loose = {"script-src": [SELF, UNSAFE_INLINE, UNSAFE_EVAL], "style-src": [SELF, UNSAFE_INLINE]}
    get_loosened: View = csp_update(loose)(get_response)

    def middleware(request: HttpRequest) -> HttpResponseBase:
        return (get_loosened if request.path_info.startswith("/admin/") else get_response)(request)

    return middleware
