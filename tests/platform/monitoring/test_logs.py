import io
import json
import logging
import sys
import threading
import warnings

import pytest
from celery import signals
from django.db import IntegrityError, transaction
from django.test import Client

import tiebreak.celery  # noqa: F401
from annotations.models import Judgment
from support.rows import row
from tiebreak.errors import BadInput
from tiebreak.monitoring.logs import JSONLines, TextLines, WithoutRepeats
from tiebreak.projects import invites

MARK = "zebra"


@pytest.fixture
def log(caplog):
    """Returns the entries since it was last called. At the end, no line of either format holds the mark."""
    caplog.set_level(logging.DEBUG, "tiebreak")
    handlers = [logging.StreamHandler(io.StringIO()) for _ in range(2)]
    for handler, formatter in zip(handlers, (JSONLines(), TextLines()), strict=True):
        handler.setFormatter(formatter)
        handler.addFilter(WithoutRepeats())
        logging.root.addHandler(handler)
    seen = []

    def new_entries():
        lines = handlers[0].stream.getvalue().splitlines()[len(seen) :]
        seen.extend(lines)
        return [json.loads(line) for line in lines]

    new_entries.text = handlers[1].stream.getvalue
    yield new_entries
    for handler in handlers:
        logging.root.removeHandler(handler)
        assert MARK not in handler.stream.getvalue()


def test_a_request_is_logged_by_route_and_project_under_the_id_that_it_returns(log, api, signed_in, load):
    load([row(prompt=MARK, response_a=MARK)])
    voter, curator = api("annotator"), signed_in("curator")
    lease = voter.post("/api/v1/projects/study/assignments/").json()
    log()
    answers = [
        voter.post(f"/api/v1/assignments/{lease['id']}/judgment/", {"preference": 1, "reason": MARK}),
        curator.get(f"/admin/p/study/annotations/comparison/?q={MARK}", headers={"X-Request-ID": MARK * 5}),
        curator.get("/p/study/", headers={"X-Request-ID": "0123456789abcdef"}),
    ]
    entries = log()
    assert [entry["request_id"] for entry in entries] == [answer["X-Request-ID"] for answer in answers]
    assert entries[2]["request_id"] == "0123456789abcdef"
    assert [(entry["route"], entry["status"], entry["project"]) for entry in entries] == [
        ("api:assignment-judgment", 201, "study"),
        ("admin:annotations_comparison_changelist", 200, "study"),
        ("pages:compare", 200, "study"),
    ]
    assert all(entry["duration_ms"] > 0 for entry in entries)


def test_refused_requests_leave_none_of_their_text(log, client, db):
    for path in (
        f"/join/{MARK}/",
        f"/enter/{MARK}/?PROLIFIC_PID={MARK}",
        f"/{MARK}",
        f"/api/v1/{MARK}/",
        f"/static/{MARK}",
    ):
        client.get(path, headers={"Authorization": f"Bearer {MARK}"})
    client.get(f"/p/{MARK}/")
    client.generic(MARK, "/login/")
    client.post("/login/", {"username": MARK, "password": MARK})
    Client(enforce_csrf_checks=True).post(f"/join/{MARK}/", headers={"Origin": f"https://{MARK}.test"})
    assert sum(entry["message"] == "Request ended" for entry in log()) == 9
    client.get(f"/join/{MARK}/", headers={"Host": f"{MARK}.test"})
    assert "TIEBREAK_HOSTS" in log()[0]["message"]


def test_a_crash_is_logged_by_its_types_and_places_without_the_row_it_quotes(log, load, monkeypatch):
    load([row(winner="a", reason=MARK)])

    def crash(*_, **__):
        try:
            with transaction.atomic():
                Judgment.objects.update(preference=9)
        except IntegrityError as error:
            raise RuntimeError(MARK) from error

    monkeypatch.setattr(invites, "find_invite", crash)
    log()
    answer = Client(raise_request_exception=False).get(f"/join/{MARK}/")
    cause, ending = log()
    assert (cause["request_id"], cause["route"], ending["status"]) == (answer["X-Request-ID"], "pages:join", 500)
    assert cause["error"].startswith("RuntimeError from IntegrityError from ")
    assert "SQLITE_CONSTRAINT_CHECK" in cause["error"] or "preference_in_range" in cause["error"]
    assert any(place.endswith(" in crash") for place in cause["stack"])


def test_libraries_keep_their_wording_and_numbers_only(log):
    library, ours = logging.getLogger("library"), logging.getLogger("tiebreak.test")
    library.warning("Worker %d choked on %s", 7, MARK)
    library.warning("%(name)s failed", {"name": MARK})
    library.warning(f"Bad line: {MARK}")
    library.warning(ValueError(MARK))
    ours.warning("Gave up: %s", BadInput(MARK))
    ours.warning("Cannot write: %s", OSError(28, MARK, MARK))
    assert [entry["message"].partition(" at ")[0] for entry in log()] == [
        *("Worker 7 choked on [withheld]", "[withheld] failed", "[withheld]", "[withheld]"),
        *("Gave up: BadInput", "Cannot write: OSError (No space left on device)"),
    ]


def test_text_cannot_forge_a_line_even_unredacted(settings):
    settings.LOG_UNREDACTED = True
    forged = 'a\n{"level": "ERROR"}\r\u2028\x85\x1b[2J\ud83d'
    # Not logged, since pytest could not pass half an emoji between its own processes.
    error = ValueError, ValueError(forged), None
    record = logging.LogRecord("library", logging.WARNING, __file__, 1, "%s", (forged,), error)
    [entry] = map(json.loads, JSONLines().format(record).splitlines())
    assert (entry["level"], entry["message"]) == ("WARNING", forged)
    assert TextLines().format(record).isprintable()


def test_a_celery_that_was_started_directly_redacts_an_uncaught_error(monkeypatch, caplog):
    for module, hook in ((sys, "excepthook"), (threading, "excepthook"), (warnings, "showwarning")):
        monkeypatch.setattr(module, hook, getattr(module, hook))  # So that it is put back.
    signals.setup_logging.send(sender=None)
    sys.excepthook(ValueError, ValueError("a user's prompt"), None)
    (line,) = map(JSONLines().format, caplog.records)
    assert "ValueError" in line
    assert "prompt" not in line
