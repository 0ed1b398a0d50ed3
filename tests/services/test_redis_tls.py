"""A real Redis behind TLS, whose self-signed certificate names 127.0.0.1 and not localhost."""

import json
import shutil
import subprocess
import sys

import pytest

from services.sandbox import eventually
from services.servers import Redis, free_port

pytestmark = pytest.mark.service

# Celery reads REDIS_URL once, so each URL needs a process.
TRY_REDIS = """
import json, django
django.setup()
from tiebreak.celery import app
from tiebreak.jobs.queue import send
from tiebreak.jobs.monitoring import check_redis
from tiebreak.jobs.models import Job
try:
    consumes = bool(app.connection_for_read().ensure_connection(max_retries=0))
except Exception:
    consumes = False
(finding,) = check_redis()
print(json.dumps([send(Job(pk=1)), consumes, " ".join(vars(finding).values())]))
"""


@pytest.fixture
def tls_redis(tmp_path):
    if not (shutil.which("redis-server") and shutil.which("openssl")):
        pytest.skip("redis-server or openssl is not installed.")
    certificate, key, port = tmp_path / "certificate.pem", tmp_path / "key.pem", free_port()
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=redis.test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request.split(), *names, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    files = ["--tls-cert-file", certificate, "--tls-key-file", key]
    server = Redis(tmp_path, "--tls-port", str(port), "--tls-auth-clients", "no", *files)
    server.tls_url = lambda name, query: f"rediss://{name}:{port}/0{query.format(ca=certificate)}"
    yield server
    server.kill()


@pytest.mark.parametrize(
    ("name", "query", "connects", "doctor_says"),
    [
        ("127.0.0.1", "", False, ["fault", "self-signed", "ssl_ca_certs"]),
        ("localhost", "?ssl_ca_certs={ca}", False, ["fault", "Hostname mismatch", "give the host name"]),
        ("localhost", "?ssl_cert_reqs=none", True, ["warning", "not verified"]),
    ],
)
def test_no_use_of_redis_trusts_a_stranger_unless_told_to(tls_redis, host, name, query, connects, doctor_says):
    env = host(redis_url=tls_redis.tls_url(name, query)).env
    sent, consumes, finding = json.loads(subprocess.check_output([sys.executable, "-c", TRY_REDIS], env=env))
    assert (sent, consumes, bool(tls_redis.client.keys())) == (connects,) * 3
    assert [words for words in doctor_says if words not in finding] == []


def test_a_job_goes_through_a_redis_with_a_private_ca_and_the_right_name(tls_redis, host):
    box = host(redis_url=tls_redis.tls_url("127.0.0.1", "?ssl_ca_certs={ca}")).migrated()
    box.enqueue(("probe", {"name": "private"}))
    box.start("worker", "--queue", "default", "--concurrency", "1")
    assert eventually(box.written) == ["private"]
