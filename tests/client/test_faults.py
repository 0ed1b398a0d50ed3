"""The client against a real server, through a gateway that loses answers and cuts downloads."""

import gzip
import json
import socket
import zipfile
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from pyarrow import parquet

from support.gateway import cut_answer, lose_answer, reply, whole
from support.stand_in import StandIn
from support.two_models import duels
from tiebreak_client import BadInput, Client, IncompleteDownload, TiebreakError, Unavailable

THUMB = {"signal": "up", "model": "new"}
LOSSES = [lose_answer, cut_answer(0.5, tidily=True), cut_answer(0.5, tidily=False)]


def count(project, name, **filters):
    return len(list(project.records(name, **filters)))


def test_a_thumb_whose_answers_are_lost_counts_once(remote, gateway):
    gateway.faults.extend(LOSSES)
    assert remote.send_feedback([THUMB]).added == 1
    keys = [request.headers["Idempotency-Key"] for request in gateway.requests]
    assert keys == keys[:1] * 4
    assert count(remote, "feedback") == 1
    # It has no id, so only the key can have told the server that it came before.
    remote.send_feedback([THUMB])
    assert count(remote, "feedback") == 2


def test_an_upload_whose_answers_are_lost_is_one_job(remote, gateway):
    gateway.faults.extend(LOSSES)
    assert remote.import_rows(iter(duels(wins=5))).added == 5
    assert count(remote, "jobs", kind="import") == 1


def test_endpoints_and_paid_calls_happen_once(remote, gateway):
    remote.import_rows({"prompt": f"Question {number}?"} for number in range(3))
    with StandIn() as models:
        gateway.faults.extend([whole, lose_answer])
        assert remote.set_endpoint("new", url=models.url, model="new", key="sk-test").has_key
        assert remote.set_endpoint("new", concurrency=2).concurrency == 2
        gateway.faults.extend(LOSSES)
        assert remote.generate("new").generated == len(models.requests) == 3
    assert count(remote, "jobs", kind="generate") == 1
    gateway.faults.extend([whole, lose_answer])
    remote.remove_endpoint("new")
    assert remote.endpoints() == []


def test_a_key_of_ones_own_holds_across_calls(remote):
    first, again = (remote.import_rows(duels(wins=2), idempotency_key="monday") for _ in range(2))
    assert (again, again.added) == (first, 2)
    with pytest.raises(BadInput, match="used for a different request"):
        remote.import_rows(duels(wins=3), idempotency_key="monday")


def test_retry_after_is_waited_out(remote, gateway):
    gateway.faults.append(reply(429, Retry_After="1"))
    assert remote.progress().comparisons == 0
    first, second = gateway.requests
    assert second.at - first.at >= 1


@pytest.mark.parametrize("as_date", [False, True])
def test_a_long_retry_after_is_left_to_the_caller(remote, gateway, as_date):
    later = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    gateway.faults.append(reply(503, Retry_After=later if as_date else "3600"))
    with pytest.raises(Unavailable) as raised:
        remote.progress()
    assert (raised.value.retry_after, len(gateway.requests)) == (pytest.approx(3600, abs=120), 1)


@pytest.mark.parametrize(
    ("fault", "attempts", "message"),
    [
        (reply(502, b"<h1>Bad gateway</h1>"), 6, "answered 502"),
        (reply(409, b'{"detail": "Under way."}', Retry_After="0"), 6, "Under way"),
        (reply(409, b'{"detail": "Ruled out."}'), 1, "Ruled out"),
        (reply(500, b'{"detail": "A bug."}'), 1, "A bug"),
        (reply(302, Location="/sign-in/"), 1, "redirects to /sign-in/"),
        (reply(200, b"<p>Sign in</p>", Content_Type="text/html"), 1, "Is that a Tiebreak server"),
    ],
)
def test_only_what_may_pass_is_retried(remote, gateway, fault, attempts, message):
    gateway.faults.extend([fault] * 10)
    with pytest.raises(TiebreakError, match=message):
        remote.send_feedback([THUMB])
    assert len(gateway.requests) == attempts


def test_a_request_that_is_still_under_way_is_no_conflict(remote, gateway):
    gateway.faults.extend([reply(409, b'{"detail": "Under way."}', Retry_After="0")] * 6)
    with pytest.raises(Unavailable, match="Under way"):
        remote.send_feedback([THUMB])


def test_an_export_by_the_plain_route_is_not_taken_for_a_cut_answer(remote, gateway, started):
    remote.import_rows(duels(wins=2))
    gateway.requests.clear()
    with Client(gateway.url, started["token"]) as client, pytest.raises(TiebreakError, match="Call export or"):
        client.request("GET", f"projects/{remote.slug}/export", query={"format": "judgments"})
    assert len(gateway.requests) == 1


def test_a_server_that_is_down_or_silent_is_named():
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{own.getsockname()[1]}"
        with Client(url, "tb_secret", timeout=0.1, retries=1) as client:
            with pytest.raises(Unavailable, match=f"{url}.*refused"):
                client.project("study").progress()
            own.listen()
            with pytest.raises(Unavailable, match=f"{url}.*timed out"):
                client.project("study").progress()


def test_a_wait_that_loses_the_server_still_names_its_job(remote, gateway):
    gateway.faults.extend([whole, *[reply(502)] * 6])
    with pytest.raises(Unavailable) as raised:
        remote.import_rows(duels(wins=2))
    assert remote.wait(raised.value.job).result["added"] == 2


def test_every_page_comes_from_the_address_that_was_given(remote, gateway):
    remote.send_feedback([THUMB | {"id": str(number)} for number in range(5)] + [THUMB | {"model": "old"}])
    gateway.requests.clear()
    gateway.faults.extend([whole, lose_answer])
    assert [one["external_id"] for one in remote.records("feedback", model="new", page_size=2)] == list("43210")
    assert len(gateway.requests) == 4


def rows_in(path):
    if path.suffix == ".parquet":
        return parquet.read_metadata(path).num_rows
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            return sum(archive.read(name).count(b"\n") for name in archive.namelist())
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return len(json.loads(text)) if path.suffix == ".json" else text.count(b"\n") - (".csv" in path.name)


def test_a_cut_export_never_passes_for_a_whole_one(remote, gateway, tmp_path):
    remote.import_rows(duels(wins=40))
    cuts = [cut_answer(share, tidily=tidily) for share in (0, 0.5, 1) for tidily in (True, False)]
    for cut in cuts:
        gateway.faults.append(cut)
        assert len(list(remote.export("dpo"))) == 40
    gateway.faults.extend(cuts)
    with pytest.raises(IncompleteDownload):
        next(remote.export("dpo"))

    for name in ("a.jsonl", "a.json", "a.csv", "a.csv.gz", "a.parquet", "a.zip"):
        (path := tmp_path / name).write_text("as it was")
        options = {"test_share": 0.25} if name == "a.zip" else {}
        gateway.faults.extend(cuts)
        with pytest.raises(IncompleteDownload):
            remote.export_file("dpo", path, **options)
        assert (path.read_text(), list(tmp_path.iterdir())) == ("as it was", [path])
        gateway.faults.append(cuts[4])
        assert rows_in(remote.export_file("dpo", path, **options)) == 40
        path.unlink()
