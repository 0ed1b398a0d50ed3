import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import OperationalError, connection, transaction
from django.db.models import F, Value
from django.db.models.functions import Concat

from tiebreak.db.outages import outage_behind
from tiebreak.projects.models import Project

pytestmark = pytest.mark.skipif(connection.vendor != "sqlite", reason="Only SQLite has a single writer.")


@pytest.fixture
def holder(transactional_db, project):
    Project.objects.update(name="")
    with closing(sqlite3.connect(connection.settings_dict["NAME"], isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield other


def append(letter):
    with closing(connection), transaction.atomic():
        Project.objects.update(name=Concat(F("name"), Value(letter)))


def test_whoever_has_waited_longest_writes_first(holder):
    with ThreadPoolExecutor(5) as pool:
        for letter in "abcde":
            pool.submit(append, letter)
            time.sleep(0.5 if letter == "a" else 0.02)
        holder.execute("COMMIT")
    name = Project.objects.get().name
    assert (name[0], sorted(name)) == ("a", [*"abcde"])


def test_waiting_ends_with_the_usual_error_and_leaves_the_connection_as_it_was(holder, monkeypatch):
    monkeypatch.setitem(connection.settings_dict["OPTIONS"], "timeout", 0.1)
    with ThreadPoolExecutor(3) as pool:
        errors = [future.exception() for future in [pool.submit(append, letter) for letter in "abc"]]
    assert all(map(outage_behind, errors))
    monkeypatch.undo()
    holder.execute("COMMIT")
    with transaction.atomic():
        assert connection.cursor().execute("PRAGMA busy_timeout").fetchone() == (20_000,)


def test_a_reader_that_is_behind_fails_at_once_and_does_not_block_the_queue(holder):
    with connection.cursor() as unfinished:
        unfinished.execute("SELECT name FROM sqlite_master").fetchone()
        holder.execute("UPDATE projects_project SET name = 'renamed'")
        holder.execute("COMMIT")
        started = time.monotonic()
        with pytest.raises(OperationalError, match="locked"), transaction.atomic():
            pass
    assert time.monotonic() - started < 5
