import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.files.base import ContentFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import resolve
from django.utils import timezone
from drf_spectacular.generators import SchemaGenerator
from rest_framework.test import APIClient

from annotations.crowds.anonymisation import anonymise
from annotations.models import Annotator
from learning.feedback import api as feedback_api
from learning.feedback.models import Event
from support.rows import row
from tiebreak.jobs.models import Job
from tiebreak.jobs.worker import sweep_jobs
from tiebreak.projects.credentials import issue_token
from tiebreak.projects.models import Token
from tiebreak.submissions.models import KeyedRequest, withhold_answers

STUDY = "/api/v1/projects/study/"
THUMB = {"signal": "up", "model": "new"}
KEY = {"Idempotency-Key": "first"}


def thumb(client, body=THUMB, headers=KEY):
    return client.post(f"{STUDY}feedback/", body, headers=headers)


@pytest.fixture
def around_work(monkeypatch):
    """Has `instead(work)` called in place of the storing of the next thumb."""
    record = feedback_api.record_events

    def patch(instead):
        def once(*arguments):
            monkeypatch.setattr(feedback_api, "record_events", record)
            return instead(lambda: record(*arguments))

        monkeypatch.setattr(feedback_api, "record_events", once)

    return patch


def test_a_repeat_gets_the_first_answer_and_does_not_act(api):
    service = api("service")
    first, again = thumb(service), thumb(service, dict(reversed(THUMB.items())))
    assert (again.status_code, again.content) == (201, first.content)
    assert [one.get("Idempotent-Replayed") for one in (first, again)] == [None, "true"]
    assert Event.objects.count() == 1


def test_a_key_belongs_to_its_token_and_its_request(api):
    curator = api("curator")
    thumb(curator)
    assert thumb(curator, THUMB | {"signal": "down"}).status_code == 422
    assert curator.post(f"{STUDY}outcomes/", THUMB, headers=KEY).status_code == 422
    assert "Idempotent-Replayed" not in thumb(api("curator"))
    assert Event.objects.count() == 2


def test_an_upload_is_known_by_its_content_and_options(api):
    def upload(text, query=""):
        form = {"file": ContentFile(json.dumps(row(prompt=text)).encode(), name="rows.jsonl")}
        return curator.post(f"{STUDY}imports/{query}", form, format="multipart", headers=KEY)

    curator = api("curator")
    first, again = upload("one"), upload("one")
    assert (again.status_code, again["Location"], again.json()) == (202, first["Location"], first.json())
    assert [upload("two").status_code, upload("one", "?dry_run=1").status_code] == [422, 422]
    assert Job.objects.filter(kind="import").count() == 1


@pytest.mark.parametrize("key", ["", "two words", "é", "x" * 256])
def test_a_bad_key_is_refused(api, key):
    answer = thumb(api("service"), headers={"Idempotency-Key": key})
    assert (answer.status_code, list(answer.json()), Event.objects.count()) == (400, ["Idempotency-Key"], 0)


def test_a_refusal_or_an_outage_leaves_the_key_free(api, around_work):
    def full_disk(work):
        error = sqlite3.OperationalError("database or disk is full")
        error.sqlite_errorcode = sqlite3.SQLITE_FULL
        raise error

    service = api("service")
    service.raise_request_exception = False
    assert thumb(service, THUMB | {"intensity": "loud"}).status_code == 400
    around_work(full_disk)
    assert [thumb(service).status_code for _ in range(2)] == [503, 201]
    assert Event.objects.count() == 1


@pytest.mark.django_db(transaction=True)
def test_a_commit_whose_connection_is_lost_is_not_done_again(api, around_work, monkeypatch):
    if connection.vendor != "postgresql":
        pytest.skip("SQLite has no connection to lose.")

    def commit_unheard():
        monkeypatch.delattr(connection, "_commit")
        connection._commit()
        with connection.wrap_database_errors:
            connection.connection.execute("SELECT pg_terminate_backend(pg_backend_pid())")

    service = api("service")
    service.raise_request_exception = False
    around_work(lambda work: (monkeypatch.setattr(connection, "_commit", commit_unheard), work()))
    assert ([thumb(service).status_code for _ in range(2)], Event.objects.count()) == ([503, 409], 1)


def test_a_request_that_was_cut_short_is_not_done_again(api, around_work):
    service = api("service")
    service.raise_request_exception = False
    around_work(lambda work: work() / 0)
    assert thumb(service).status_code == 500
    again = thumb(service)
    assert (again.status_code, again.get("Retry-After"), Event.objects.count()) == (409, None, 1)
    assert "may or may not have acted" in again.json()["detail"]


@pytest.mark.django_db(transaction=True)
def test_repeats_at_the_same_time_act_once(project, around_work):
    headers = {"Authorization": f"Bearer {issue_token(project, 'app', 'service', actor='test')[1]}"}
    entered, proceed = threading.Event(), threading.Event()

    def send(key="first"):
        try:
            return thumb(APIClient(headers=headers), headers={"Idempotency-Key": key})
        finally:
            connection.close()

    around_work(lambda work: (entered.set(), proceed.wait(60), work())[-1])
    with ThreadPoolExecutor(4) as pool:
        first = pool.submit(send)
        assert entered.wait(60)
        meanwhile = pool.submit(send).result()
        proceed.set()
        assert (meanwhile.status_code, meanwhile["Retry-After"], first.result().status_code) == (409, "1", 201)
        answers = list(pool.map(send, [f"key-{number // 4}" for number in range(40)]))
    assert {(one.status_code, one.get("Retry-After")) for one in answers} <= {(201, None), (409, "1")}
    assert Event.objects.count() == 11


def test_keys_expire_and_the_sweep_deletes_them(api):
    service = api("service")
    for key in ("first", "second"):
        thumb(service, headers={"Idempotency-Key": key})
    assert KeyedRequest.objects.latest("expires").expires - timezone.now() > timedelta(hours=23)
    KeyedRequest.objects.update(expires=timezone.now())
    assert "Idempotent-Replayed" not in thumb(service)
    sweep_jobs()
    assert (Event.objects.count(), KeyedRequest.objects.count()) == (3, 1)


def test_a_secret_is_made_once_and_not_kept(api):
    curator = api("curator")
    first, again = (curator.post(f"{STUDY}tokens/", {"name": "ci", "role": "viewer"}, headers=KEY) for _ in range(2))
    assert (first.status_code, again.status_code, Token.objects.filter(member__name="ci").count()) == (201, 409, 1)
    assert "succeeded" in again.json()["detail"]
    assert bytes(KeyedRequest.objects.get().answer) == b""


def test_every_route_that_shows_a_secret_says_so():
    schema = SchemaGenerator().get_schema(public=True)
    once = [name for name, one in schema["components"]["schemas"].items() if "shown once" in json.dumps(one).lower()]
    routes = [
        route.format(slug="study", id=1)
        for route, operations in schema["paths"].items()
        if any(f'schemas/{name}"' in json.dumps(operations) for name in once)
    ]
    assert len(routes) >= 7
    assert [route for route in routes if not resolve(route).func.cls.shows_secret] == []


@pytest.mark.parametrize("how", ["erase", "anonymise"])
def test_an_erasure_drops_kept_answers_but_a_repeat_still_does_not_act(api, load, command, how):
    def choose():
        return curator.post(f"{STUDY}feedback/choose/", {"task": "Call Ada Byron", "models": ["new"]}, headers=KEY)

    def fit():
        return curator.post(f"{STUDY}fit/", headers={"Idempotency-Key": "fit"})

    load([row(winner="a", annotator="Ada Byron")])
    curator = api("curator")
    assert "Ada Byron" in choose().text
    assert "Ada Byron" not in str(list(KeyedRequest.objects.values()))
    job = fit().json()
    if how == "erase":
        command("erase", "study", "--containing", "Ada Byron", "--yes")
    else:
        anonymise(Annotator.objects.get(name="Ada Byron"), actor="test")
    assert (choose().status_code, fit().json()) == (409, job)
    assert bytes(KeyedRequest.objects.get(status=200).answer) == b""


def test_an_answer_that_was_under_way_during_an_erasure_is_not_kept(api, project, around_work):
    around_work(lambda work: (work(), withhold_answers(project))[0])
    assert thumb(api("service")).status_code == 201
    assert bytes(KeyedRequest.objects.get().answer) == b""


def test_a_deleted_project_leaves_no_answer(api):
    curator = api("curator")
    thumb(curator)
    assert curator.post(f"{STUDY}deletion/", {"confirm": "study"}, headers={"Idempotency-Key": "x"}).status_code == 200
    assert not KeyedRequest.objects.exists()


def test_votes_and_requests_without_a_key_cost_nothing_more(api, load):
    load([row()])
    curator = api("curator")
    with CaptureQueriesContext(connection) as queries:
        task = curator.post(f"{STUDY}assignments/", headers=KEY).json()
        votes = [curator.post(f"/api/v1/assignments/{task['id']}/judgment/", {"preference": 1}, headers=KEY)]
        last = len(queries)
        thumb(curator, headers={})
    assert (votes[0].status_code, len(queries) > last > 0) == (201, True)
    assert [one for one in queries if KeyedRequest._meta.db_table in one["sql"]] == []
