"""Keys, hosts, TLS and signing in."""

from urllib.parse import urlsplit

from csp.constants import NONE, SELF

from tiebreak.home import secret_key
from tiebreak.settings.environment import TIEBREAK_HOME, TIEBREAK_URL, env

SECRET_KEY = env.str("TIEBREAK_SECRET_KEY", "") or secret_key(TIEBREAK_HOME)
DEBUG = env.bool("TIEBREAK_DEBUG", False)
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *env.list("TIEBREAK_HOSTS", default=[])]
if TIEBREAK_URL:
    ALLOWED_HOSTS.append(urlsplit(TIEBREAK_URL).hostname)
    CSRF_TRUSTED_ORIGINS = [TIEBREAK_URL]
if TIEBREAK_URL.startswith("https://"):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = ["^healthz$"]
    SECURE_HSTS_SECONDS = 30 * 24 * 3600

AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_URL = "pages:login"
LOGIN_REDIRECT_URL = LOGOUT_REDIRECT_URL = "pages:home"
# Name and address together, so that one person's typing cannot lock out a crowd behind one address.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 10
AXES_LOCKOUT_TEMPLATE = "registration/locked.html"
AXES_COOLOFF_TIME = 0.25
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_ENABLE_ADMIN = AXES_VERBOSE = False
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "img-src": [SELF, "data:"],
        "base-uri": [NONE],
        "frame-ancestors": [NONE],
        "object-src": [NONE],
    }
}
