"""Databases for tests. Migrating a new one takes seconds, so a run does that once and makes copies."""

import atexit
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from django.core.management.color import no_style
from django.db import connection, transaction
from filelock import FileLock

ROOT = Path(__file__).resolve().parents[2]
# The migrations fill these, and no test adds to them.
MIGRATED_TABLES = {"django_content_type", "auth_permission"}

# The first process of a run makes the folder, and its workers inherit the name.
if "PYTEST_SHARED_FOLDER" not in os.environ:
    os.environ["PYTEST_SHARED_FOLDER"] = tempfile.mkdtemp(prefix="tiebreak-shared-")
    atexit.register(shutil.rmtree, os.environ["PYTEST_SHARED_FOLDER"], ignore_errors=True)


def made_once(name, make):
    """Return the folder that `make(folder)` filled for the first worker of this run to ask for it."""
    shared = Path(os.environ["PYTEST_SHARED_FOLDER"])
    with FileLock(shared / f"{name}.lock"):
        if not (shared / name).exists():
            make(draft := Path(tempfile.mkdtemp(dir=shared)))
            draft.rename(shared / name)
    return shared / name


def migrate(home, database_url=""):
    """Run `tiebreak migrate` with the product's own settings."""
    env = {
        **os.environ,
        "TIEBREAK_HOME": str(home),
        "DATABASE_URL": database_url,
        "DJANGO_SETTINGS_MODULE": "tiebreak.settings",
        "PYTHONPATH": os.pathsep.join(map(str, [ROOT, ROOT / "platform"])),
    }
    subprocess.run([sys.executable, "-m", "tiebreak", "migrate", "-v0"], env=env, cwd=home, check=True, timeout=600)


def copy_database(source, target):
    """Copy an SQLite file, with any commits that are still in its write-ahead log."""
    with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(target)) as copy:
        original.backup(copy)


def copy_migrated_sqlite(target):
    copy_database(made_once("sqlite", migrate) / "tiebreak.sqlite3", target)


def empty_tables():
    """Leave the test database as the migrations did. Django's `flush` takes far longer, to make permissions again."""
    tables = set(connection.introspection.django_table_names(only_existing=True)) - MIGRATED_TABLES
    if connection.vendor == "sqlite":
        connection.ops.execute_sql_flush(connection.ops.sql_flush(no_style(), tables, reset_sequences=True))
        return
    # TRUNCATE would make a new file for every table and index.
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("; ".join(f"DELETE FROM {connection.ops.quote_name(table)}" for table in tables))
