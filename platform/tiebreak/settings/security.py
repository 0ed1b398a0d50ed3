"""Keys, hosts, TLS, signing in and rate limits."""

import os
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import urlsplit

from csp.constants import NONE, SELF

from tiebreak.home import secret_key, stored_keys
from tiebreak.limits.allowances import parse_rate
from tiebreak.settings.environment import TIEBREAK_HOME, TIEBREAK_URL, env
from tiebreak.sso.configuration import read_configuration

_T = TypeVar("_T")


def _read(variable: str, default: str, parse: Callable[[str], _T]) -> _T:
    """Parse a variable. A bad value stops the command with one line, which omits the value: it may be a secret."""
    try:
        return parse(env.str(variable, "") or default)
    except ValueError as error:
        raise SystemExit(f"{variable} is refused: {error}.") from None


def _strong_key(given: str) -> str:
    # Django's own rules, and one against a phrase that is repeated to reach the length.
    weak = len(given) < 50 or len(set(given)) < 10 or given.startswith("django-insecure-") or given[:25] in given[1:]
    if given and weak:
        raise ValueError("give at least 50 random characters, as from `openssl rand -hex 32`, or leave it unset")
    return given


def _count(given: str) -> int:
    if not given.isdecimal():
        raise ValueError("give a whole number")
    return int(given)


def _hsts_scope(given: str) -> str:
    if given not in ("host", "subdomains", "preload"):
        raise ValueError("give host, subdomains or preload")
    return given


SECRET_KEY = _read("TIEBREAK_SECRET_KEY", "", _strong_key) or secret_key(TIEBREAK_HOME)
# These decrypt stored secrets, and sign nobody in. The home folder's key is among them, so that setting
# TIEBREAK_SECRET_KEY for the first time loses nothing.
OLD_SECRET_KEYS = [*env.str("TIEBREAK_OLD_SECRET_KEYS", "").split(), *stored_keys(TIEBREAK_HOME)]
DEBUG = env.bool("TIEBREAK_DEBUG", False)
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *env.list("TIEBREAK_HOSTS", default=[])]
if TIEBREAK_URL:
    ALLOWED_HOSTS.append(urlsplit(TIEBREAK_URL).hostname)
    CSRF_TRUSTED_ORIGINS = [TIEBREAK_URL]
if TIEBREAK_URL.startswith("https://"):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    _scope = _read("TIEBREAK_HSTS", "host", _hsts_scope)
    SECURE_HSTS_INCLUDE_SUBDOMAINS, SECURE_HSTS_PRELOAD = _scope != "host", _scope == "preload"
    SECURE_HSTS_SECONDS = (365 if SECURE_HSTS_PRELOAD else 30) * 24 * 3600
    # These two ask for HSTS on subdomains and for preloading. Both bind sites other than this one, and are slow to
    # undo, so they are the operator's choice.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

# How many proxies of the operator's stand before the web server, each adding to X-Forwarded-For.
PROXIES = _read("TIEBREAK_PROXIES", "0", _count)
# A load balancer must close an idle connection before we do, or a request that it sends meanwhile gets a 502.
# Many close theirs after 60 s.
KEEP_ALIVE_SECONDS = _read("TIEBREAK_KEEP_ALIVE", "75", _count)
RATE_LIMITS = {
    name: _read(f"TIEBREAK_LIMIT_{name.upper()}", default, parse_rate)
    for name, default in {
        # For each token.
        "api": "30000/m",
        # For each link at each address. An arrival takes two or three requests.
        "link": "3000/10m",
        # For each address.
        "failed_sign_ins": "200/10m",
        "failed_links": "60/m",
        "failed_tokens": "60/m",
        "schema": "60/m",
    }.items()
}

AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
# Single sign-on, which is None while it is off.
SSO = read_configuration(os.environ)
SOCIALACCOUNT_ADAPTER = "tiebreak.sso.adapter.Adapter"
SOCIALACCOUNT_EMAIL_AUTHENTICATION = False
SOCIALACCOUNT_REQUESTS_TIMEOUT = 5
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_URL = "pages:login"
LOGIN_REDIRECT_URL = LOGOUT_REDIRECT_URL = "pages:home"
# Name and address together, so that one person's typing cannot lock out a crowd behind one address.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 10
AXES_CLIENT_IP_CALLABLE = "tiebreak.limits.pages.client_address"
AXES_LOCKOUT_CALLABLE = "tiebreak.limits.pages.locked_out"
AXES_COOLOFF_TIME = 0.25
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_ENABLE_ADMIN = AXES_VERBOSE = False
# There is no form-action: a browser would hold the provider of single sign-on, and wherever it redirects, to it.
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "img-src": [SELF, "data:"],
        "base-uri": [NONE],
        "frame-ancestors": [NONE],
        "object-src": [NONE],
    }
}
