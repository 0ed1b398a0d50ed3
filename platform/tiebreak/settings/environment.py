"""What the other settings start from."""

import environ

from tiebreak.home import find_home

env = environ.Env()
TIEBREAK_HOME = find_home()
REDIS_URL: str = env.str("REDIS_URL", "")
# Where users reach the site, when that is through a proxy.
TIEBREAK_URL: str = env.str("TIEBREAK_URL", "").rstrip("/")
