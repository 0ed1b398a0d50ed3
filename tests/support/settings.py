"""The product's settings, on a throwaway home folder and database."""

import atexit
import os
import shutil
import tempfile

# Set before the import below reads them, so that tests never touch a user's data or broker.
os.environ["TIEBREAK_HOME"] = tempfile.mkdtemp(prefix="tiebreak-test-")
os.environ["TIEBREAK_ENCODER"] = "lexical"
os.environ.pop("REDIS_URL", None)
atexit.register(shutil.rmtree, os.environ["TIEBREAK_HOME"], ignore_errors=True)

from tiebreak.settings import *  # noqa: E402, F403
from tiebreak.settings import DATABASES, TIEBREAK_HOME  # noqa: E402

# A file, not memory: concurrency tests need SQLite's real locking.
_sqlite = "sqlite" in DATABASES["default"]["ENGINE"]
DATABASES["default"]["TEST"] = {"NAME": str(TIEBREAK_HOME / "test.sqlite3") if _sqlite else f"tiebreak_{os.getpid()}"}
if _sqlite:
    # The database is thrown away, so a commit need not wait for the disk.
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True
