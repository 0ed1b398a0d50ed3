"""The folder that holds the embedded database, the secret key and uploads."""

import os
import secrets
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_path

ADDRESS_FILE, KEY_FILE = "address", "secret-key"


def home_path() -> Path:
    named = os.environ.get("TIEBREAK_HOME")
    return Path(named).expanduser().resolve() if named else user_data_path("tiebreak", appauthor=False)


def find_home() -> Path:
    home = home_path()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return home


def secret_key(home: Path) -> str:
    """Return the key in the home folder, creating it on first use. The lock stops two starts from making one each."""
    path = home / KEY_FILE
    if not path.exists():
        with FileLock(home / "secret-key.lock"):
            if not path.exists():
                draft = path.with_suffix(".new")
                draft.touch(mode=0o600)
                draft.write_text(secrets.token_urlsafe(50))
                draft.replace(path)
    return path.read_text().strip()


def stored_keys(home: Path) -> list[str]:
    """Return the key in the home folder, if there is one that this user can read. It makes none."""
    try:
        return (home / KEY_FILE).read_text().split()
    except (OSError, ValueError):
        return []


def served_at(home: Path) -> str:
    """Return the URL at which `serve` last answered, for commands that print links."""
    path = home / ADDRESS_FILE
    return path.read_text() if path.exists() else "http://127.0.0.1:8000"
