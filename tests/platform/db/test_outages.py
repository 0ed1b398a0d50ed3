"""The errors here come from the real database. tests/services/ has whole outages."""

import errno

import pytest
from django.core.management import CommandError
from django.db import Error, connection, transaction

from tiebreak.db.outages import outage_behind
from tiebreak.projects import credentials
from tiebreak.projects.models import Project


def fill_the_database(*_):
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("DO $$ BEGIN RAISE disk_full; END $$")
        (usual,) = cursor.execute("PRAGMA max_page_count").fetchone()
        cursor.execute("PRAGMA max_page_count = 1")
        try:
            # SQLite then rolls back by itself, so that leaving the savepoint raises an error of another kind.
            with transaction.atomic(), transaction.atomic():
                Project.objects.update(guidelines="x" * 50_000_000)
        finally:
            cursor.execute(f"PRAGMA max_page_count = {usual}")


def fill_a_folder(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def use_a_missing_table(*_):
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM no_such_table")


@pytest.mark.django_db(transaction=True)
def test_an_outage_is_a_503_or_a_commands_message_and_a_fault_in_the_code_is_not(api, signed_in, command, monkeypatch):
    program, person = api("annotator"), signed_in("annotator", "person")
    program.raise_request_exception = person.raise_request_exception = False
    for trouble, status in [(fill_the_database, 503), (fill_a_folder, 503), (use_a_missing_table, 500)]:
        monkeypatch.setattr(credentials, "digest", trouble)
        monkeypatch.setattr("django.contrib.sessions.backends.db.SessionStore.load", trouble)
        answer, page = program.post("/api/v1/projects/study/assignments/"), person.post("/p/study/")
        assert (answer.status_code, page.status_code, list(answer.json())) == (status, status, ["detail"])
        assert ("Retry-After" in answer) == ("Retry-After" in page) == ("not saved" in page.text) == (status == 503)
        with pytest.raises(CommandError if status == 503 else Error, match=r"try again|no_such_table"):
            command("token", "study", "new", "--role", "annotator")


def test_other_errors_of_files_are_no_outage():
    assert outage_behind(FileNotFoundError(errno.ENOENT, "No such file")) is None
