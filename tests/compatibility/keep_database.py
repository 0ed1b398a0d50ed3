"""Adds a database of today's format to `databases/`: `python -m tests.compatibility.keep_database NAME`.

Name it for the release. One that is there is never replaced, since users still have databases like it.
"""

import argparse
import json
import lzma
import os
import sqlite3
from contextlib import chdir, closing
from pathlib import Path

import django
from django.conf import settings

from .asking import ask

FOLDER = Path(__file__).resolve().parent / "databases"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.compatibility.keep_database", description=__doc__)
    parser.add_argument("name", metavar="NAME")
    folder = FOLDER / parser.parse_args().name
    if folder.exists():
        parser.error(f"{folder} exists, and is never replaced. Give a new name.")
    os.environ.update(DJANGO_SETTINGS_MODULE="tests.support.settings", DATABASE_URL="")
    django.setup()
    from . import small_study

    with chdir(settings.TIEBREAK_HOME):
        files = small_study.build()
    # The tests' settings would make another home, and have put this one's in the environment.
    env = {**os.environ, "DJANGO_SETTINGS_MODULE": "tiebreak.settings"}
    record = {"files": files, "answers": ask(files, small_study.QUESTIONS, env)}
    with closing(sqlite3.connect(settings.DATABASES["default"]["NAME"])) as database:
        dump = "\n".join(database.iterdump())
    folder.mkdir(parents=True)
    for name, text in {"database.sql.xz": dump, "recorded.json.xz": json.dumps(record)}.items():
        print(f"{folder / name}: {(folder / name).write_bytes(lzma.compress(text.encode())):,} bytes")


if __name__ == "__main__":
    main()
