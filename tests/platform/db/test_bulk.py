import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from django.db import connection

from tiebreak.db import bulk
from tiebreak.db.sqlite import base as backend


@pytest.mark.skipif(connection.vendor != "sqlite", reason="Only SQLite has a single writer.")
@pytest.mark.parametrize(("votes", "paused"), [(0, 0.1), (3, 0.4), (100, 1.3)])
def test_a_long_write_pauses_while_others_write_but_not_for_ever(transactional_db, project, monkeypatch, votes, paused):
    clock, waiting = SimpleNamespace(now=0.0), list(range(votes))

    def sleep(seconds):
        clock.now += seconds
        if waiting:
            with closing(sqlite3.connect(connection.settings_dict["NAME"])) as other, other:
                other.execute("UPDATE projects_project SET name = ?", [str(waiting.pop())])

    monkeypatch.setattr(bulk, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep))
    with bulk.short_write():
        clock.now += 0.625
    assert clock.now - 0.625 == pytest.approx(paused)


@pytest.mark.skipif(connection.vendor != "sqlite", reason="Only SQLite has a single writer.")
def test_rows_are_written_a_few_at_a_time_only_while_others_write(transactional_db, project, monkeypatch):
    clock, rows = SimpleNamespace(now=time.monotonic()), range(500)
    monkeypatch.setattr(backend, "time", SimpleNamespace(monotonic=lambda: clock.now))
    connection.others_wrote()
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as other, other:
        other.execute("UPDATE projects_project SET name = 'renamed'")
    assert list(bulk.turns(rows)) == [range(200), range(200, 400), range(400, 500)]
    clock.now += 1
    assert list(bulk.turns(rows)) == [rows]
