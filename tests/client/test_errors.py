"""What a user is told of bad input, by a real server."""

import pickle
from datetime import UTC, date, datetime

import numpy as np
import pytest

from support.stand_in import StandIn, refusal
from support.two_models import duel, duels
from tiebreak_client import BadInput, BadRows, Client, Conflict, JobFailed, NotAllowed, NotFound


def caught(kind, call, *arguments, **options):
    with pytest.raises(kind) as raised:
        call(*arguments, **options)
    return raised.value


def test_an_empty_list_of_allowed_values_does_not_let_everything_pass(remote):
    remote.import_rows(duels(wins=2))
    assert caught(BadInput, lambda: list(remote.records("judgments", annotator=[]))).field == "annotator"
    assert caught(BadInput, lambda: list(remote.records("feedback", model=set()))).field == "model"
    assert caught(BadInput, lambda: list(remote.export("judgments", quality=()))).field == "quality"
    assert len(list(remote.export("judgments", where=[]))) == 2
    assert remote.compare("new", "old", by=[], require_slice=[]) == remote.compare("new", "old")


def test_bad_rows_have_their_lines_and_causes(remote):
    rows = [duel(0, 1), duel(1, preference=9), duel(2, 1), duel(3, winner="perhaps")]
    error = caught(BadRows, remote.import_rows, rows)
    assert (error.line, [one.line for one in error.rejected]) == (2, [2, 4])
    assert "preference" in error.cause
    assert f"line 2: {error.cause}" in str(error)
    assert "skip_bad=True" in str(error)
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.rejected, copy.job) == (str(error), error.rejected, error.job)
    assert remote.progress().comparisons == 0
    report = remote.import_rows(rows, skip_bad=True)
    assert (report.added, report.rejected) == (2, error.rejected)


def test_a_file_keeps_its_name_and_takes_a_map(remote, tmp_path):
    (path := tmp_path / "votes für Mai.csv").write_text("q,one,two,won\nWhy?,Because.,No.,a\nHow?,So.,Thus.,7up\n")
    columns = {"prompt": "q", "response_a": "one", "response_b": "two", "winner": "won"}
    error = caught(BadRows, remote.import_file, path, map=columns)
    assert (error.rejected[0].file, error.line) == (path.name, 3)
    assert remote.import_file(path, map=columns, max_rows=1).added == 1


def test_a_bad_row_of_a_batch_has_its_place(remote):
    error = caught(BadRows, remote.send_feedback, [{"signal": "up"}, {"signal": "up", "intensity": "loud"}])
    assert (error.line, "intensity" in error.cause) == (2, True)
    scored = {"task": "Add 2 and 2", "model": "new", "score": 1}
    error = caught(BadRows, remote.send_outcomes, [scored, scored, scored | {"score": 7}])
    assert (error.line, "score" in error.cause) == (3, True)
    error = caught(BadRows, remote.import_rows, [duel(0), duel(1, category=object())])
    assert (error.line, "object" in error.cause) == (2, True)


def test_pythons_own_values_arrive_as_they_were_meant(remote):
    moment = datetime(2025, 3, 1, 12, tzinfo=UTC)
    rows = [duel(0, preference=np.int64(2), timestamp=moment, category="a&b=c", prompt="Line\u2028two\r\n?")]
    remote.import_rows([*rows, duel(1, 1, category="ü"), duel(2, 1, category="other")])
    (row,) = remote.export("dpo", until=date(2025, 3, 1))
    assert "\u2028" in row["prompt"]
    assert remote.compare("new", "old", where={"category": ["a&b=c", "ü"]}, plain=True).votes == 2
    for nothing in ([], None, ""):
        assert caught(BadInput, remote.compare, "new", "old", where={"category": nothing}).field == "where"


def test_refusals_name_the_field_and_the_cause(remote, server, started):
    remote.import_rows(duels(wins=2))
    error = caught(BadInput, remote.compare, "new", "olde")
    assert (error.status, "Did you mean 'old'?" in error.cause) == (400, True)
    assert caught(BadInput, remote.leaderboard, were="category=x").field == "were"
    assert caught(BadInput, list, remote.export("dp0")).field == "format"
    assert "[0]" in str(caught(BadInput, remote.generate, [""]))
    assert "The project has: none" in str(caught(NotFound, remote.test_endpoint, "new"))
    caught(Conflict, remote.route, "Add 2 and 2")
    with Client(f"{server.url}/api/v1/", started["token"] + "\n") as client:
        caught(NotFound, client.project("study").progress)
        token = client.request("POST", f"projects/{remote.slug}/tokens/", {"name": "v", "role": "viewer"})["token"]
    with Client(server.url, token) as viewer, Client(server.url, "tb_unknown") as stranger:
        # The server answers before it has read so large a body.
        caught(NotAllowed, viewer.project(remote.slug).import_rows, [duel(0, prompt="x" * 2**20)] * 20)
        caught(NotAllowed, stranger.project(remote.slug).progress)
        assert token not in f"{viewer!r} {viewer.project('study')!r}"


def test_a_run_that_its_endpoint_stops_fails_with_its_counts(remote):
    remote.import_rows([{"prompt": "Why?"}])
    with StandIn() as models:
        models.answer = lambda body: refusal(401, "Wrong key.")
        remote.set_endpoint("new", url=models.url, model="new")
        error = caught(JobFailed, remote.generate, "new")
    assert ("key" in error.cause, error.job.result["generated"]) == (True, 0)


def test_mistakes_are_caught_before_anything_is_sent(remote, gateway, tmp_path):
    for url in ("127.0.0.1:8000", "http://127.0.0.1:PORT", "http://127.0.0.1:8000\n"):
        assert caught(BadInput, Client, url, "tb_x").field == "url"
    Client("http://[::1]:8000/tiebreak/", "tb_x").close()
    for token in (None, "", "tb_a\nb"):
        assert caught(BadInput, Client, gateway.url, token).field == "token"
    with Client(gateway.url, "tb_x") as client:
        caught(BadInput, client.project, "../jobs")
        assert caught(BadInput, client.request, "GET", "projects/study/jobs/?kind=import").field == "route"
    assert caught(BadInput, remote.import_rows, iter([])).field == "rows"
    assert "type object" in caught(BadInput, remote.send_feedback, [{"signal": "up", "id": object()}]).cause
    caught(BadInput, remote.import_rows, "rows.jsonl")
    caught(BadInput, remote.send_feedback, {"signal": "up"})
    caught(BadInput, remote.send_feedback, [{"signal": "up"}], idempotency_key="")
    caught(BadInput, remote.generate, "new", dry_run=True)
    caught(BadInput, list, remote.export("dpo", test_share=0.1))
    for name in ("dpo.xlsx", "dpo.zip"):
        caught(BadInput, remote.export_file, "dpo", tmp_path / name)
    assert (gateway.requests, list(tmp_path.iterdir())) == ([], [])
