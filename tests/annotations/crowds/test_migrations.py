"""Workers and links that 0.1.0 stored."""

import lzma
import sqlite3
from contextlib import closing

import pytest

from annotations.crowds.entry import admit, create_link
from annotations.crowds.models import Worker
from compatibility.keep_database import FOLDER
from services.sandbox import Sandbox
from services.servers import Postgres, postgres_programs
from support.workers import TERMS

# Two ids that differ in case, a link for MTurk, and an answer given 30 seconds after five hours away.
HISTORY = """
UPDATE crowds_worker SET worker_id = CASE id WHEN 1 THEN 'wA' ELSE 'WA' END;
UPDATE crowds_entrylink SET id_parameter = 'workerId';
UPDATE annotations_assignment
SET served = '2026-12-25 13:00:00', closed = '2026-12-25 18:00:30', expires = '2026-12-25 18:15:00' WHERE id = 5;
"""


@pytest.fixture
def old(tmp_path):
    (home := tmp_path / "old").mkdir()
    with closing(sqlite3.connect(home / "tiebreak.sqlite3")) as database:
        database.executescript(lzma.decompress((FOLDER / "0.1.0" / "database.sql.xz").read_bytes()).decode() + HISTORY)
    return Sandbox(home)


def check_upgraded(site):
    workers = site.run("work-report", "study")["workers"]
    columns = ("worker_id", "status", "code", "votes", "skips")
    assert [tuple(map(one.get, columns)) for one in workers] == [
        ("wA", "completed", "DONE", 3, 0),
        ("WA", "working", "", 1, 1),
    ]
    assert workers[1]["seconds"] == 30
    assert site.query("SELECT return_url FROM crowds_entrylink") == [("",)]


def test_a_database_keeps_each_workers_record(old):
    check_upgraded(old)


@pytest.mark.service
@pytest.mark.skipif(not postgres_programs(), reason="PostgreSQL's server is not installed.")
def test_a_backup_keeps_each_workers_record_on_postgresql(old, tmp_path):
    old.run("backup", tmp_path / "backup.zip")
    with closing(Postgres()) as server:
        new = Sandbox(tmp_path, server.new_database())
        new.run("restore", tmp_path / "backup.zip")
        check_upgraded(new)


def test_stored_ids_that_differ_in_case_each_resume_their_own_work(project):
    link, _ = create_link(project, actor="test", **TERMS)
    first, second = admit(link, "wA"), admit(link, "other")
    Worker.objects.filter(pk=second.pk).update(worker_id="WA")
    assert [admit(link, typed) for typed in ("wA", "WA", "wa")] == [first, second, first]
