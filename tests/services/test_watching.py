"""Logs, metrics and webhooks from real processes."""

import http.client
import json
import os
import signal
import socket
from pathlib import Path

import pytest
import standardwebhooks

from services.sandbox import Sandbox, descendants, eventually
from support.receiver import Receiver

MARK, TOKEN = "zebra", "a-token-for-prometheus"


@pytest.fixture(params=["embedded", pytest.param("celery", marks=pytest.mark.service)])
def box(request, tmp_path):
    box = Sandbox(tmp_path, redis_url=request.getfixturevalue("redis_server").url if request.param == "celery" else "")
    box.env |= {"TIEBREAK_LOG_LEVEL": "INFO", "TIEBREAK_METRICS_TOKEN": TOKEN, "WEB_CONCURRENCY": "2"}
    box.env |= {"TIEBREAK_WEBHOOK_NETWORKS": "127.0.0.1"}
    yield box.migrated()
    box.close()


def call(server, method, path, token="", body=None):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    connection.request(method, path, body and json.dumps(body), headers)
    text = connection.getresponse().read().decode()
    connection.close()
    return json.loads(text) if path.startswith("/api/") else text


def entries(process):
    return [json.loads(line) for line in process.output().rpartition("\n")[0].splitlines() if line.startswith("{")]


def test_jobs_send_webhooks_and_all_processes_log_and_count_alike(box):
    server = box.serve()
    worker = box.start("worker", "--concurrency", "1") if box.env["REDIS_URL"] else server
    token = box.run_all(["project", "study"], ["token", "study", "curator", "--role", "curator"])[1]["token"]

    with Receiver() as receiver:
        url = f"http://127.0.0.1:{receiver.port}/{MARK}"
        webhook = call(server, "POST", "/api/v1/projects/study/webhooks/", token, {"url": url})
        call(server, "POST", f"/api/v1/webhooks/{webhook['id']}/test/", token)
        [sent] = eventually(lambda: receiver.requests)
    assert standardwebhooks.Webhook(webhook["secret"]).verify(sent.body, sent.headers)["type"] == "webhook.test"

    rows = [{"prompt": MARK, "response_a": "a", "response_b": "b", "winner": MARK}]
    job = call(server, "POST", "/api/v1/projects/study/imports/", token, {"rows": rows})
    [ended] = eventually(lambda: [one for one in entries(worker) if one.get("job_id") == job["id"] and "status" in one])
    assert [ended[name] for name in ("project", "job_kind", "attempt", "status")] == ["study", job["kind"], 1, "failed"]
    assert MARK in str(call(server, "GET", f"/api/v1/jobs/{job['id']}/", token))

    with socket.create_connection(("127.0.0.1", server.port)) as garbled:
        garbled.sendall(f"GET /join/{MARK}/ HTTP/{MARK}\r\n\r\n".encode())
        assert b" 400 " in garbled.recv(100)

    # With one of gunicorn's two processes frozen, the other must answer.
    web = [pid for pid in descendants(server.pid) if "web" in Path(f"/proc/{pid}/cmdline").read_text().split("\0")]
    [master] = [pid for pid in web if descendants(pid)]
    for pid in descendants(master):
        os.kill(pid, signal.SIGSTOP)
        try:
            call(server, "GET", f"/join/{MARK}/?{MARK}")
        finally:
            os.kill(pid, signal.SIGCONT)
    assert 'tiebreak_request_seconds_count{route="pages:join"} 2.0' in call(server, "GET", "/metrics", TOKEN)

    assert {"gunicorn.error", "tiebreak.requests"} <= {one["logger"] for one in entries(server)}
    for secret in (MARK, token, TOKEN, webhook["secret"]):
        assert secret not in server.output() + worker.output()
