"""Every server named here is a loopback port that the test holds."""

import io
import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from learning.versions.models import ModelVersion
from learning.versions.swapping import activate
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import enqueue
from tiebreak.monitoring import checks
from tiebreak.webhooks.events import queue_delivery

MANAGE = Path(__file__).resolve().parents[3] / "manage.py"


def findings(document):
    return [" ".join(row.values()) for row in document["checks"]]


def says(rows, start, *words):
    return any(row.startswith(start) and all(word in row for word in words) for row in rows)


def from_outside(**variables):
    theirs = ("DATABASE_URL", "REDIS_URL", "DJANGO_SETTINGS_MODULE", "TIEBREAK_")
    clean = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
    clean["TIEBREAK_ENCODER"] = "lexical"
    env = clean | {name: str(value) for name, value in variables.items()}
    done = subprocess.run([sys.executable, MANAGE, "doctor", "--json"], env=env, capture_output=True, text=True)
    document = json.loads(done.stdout)
    assert (done.returncode, done.stderr) == (0 if document["ok"] else 1, "")
    return document["ok"], findings(document)


def from_inside():
    out = io.StringIO()
    with suppress(CommandError):
        call_command("doctor", "--json", stdout=out)
    return findings(json.loads(out.getvalue()))


def test_it_passes_a_production_set_up_and_creates_nothing(tmp_path):
    ok, rows = from_outside(TIEBREAK_HOME=tmp_path, TIEBREAK_URL="https://tiebreak.test", TIEBREAK_PROXIES=1)
    assert (ok, list(tmp_path.iterdir())) == (True, []), rows
    assert says(rows, "database warning", "no database yet")
    assert says(rows, "security ok", "https://tiebreak.test")


def test_it_names_every_bad_variable_at_once_and_repeats_no_value(tmp_path):
    (tmp_path / "file").touch()
    bad = dict.fromkeys(("DATABASE_URL", "REDIS_URL", "TIEBREAK_URL"), "postgres://user:hunter2/@host/name")
    bad |= dict.fromkeys(
        ("TIEBREAK_TIME_ZONE", "TIEBREAK_SECRET_KEY", "TIEBREAK_LOG_LEVEL", "WEB_CONCURRENCY"), "hunter2"
    )
    ok, rows = from_outside(**bad, TIEBREAK_HOME=tmp_path / "file" / "home", TIEBREAK_ENCODER=tmp_path)
    assert [name for name in bad if not says(rows, "environment fault", name)] == []
    assert says(rows, "home fault", "TIEBREAK_HOME")
    assert says(rows, "encoder fault", "tokenizer.json")
    assert says(rows, "database skipped")
    assert (ok, "hunter2" in str(rows)) == (False, False)


def test_it_reports_a_closed_database_and_a_frozen_redis(tmp_path):
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as frozen:
        closed.bind(("127.0.0.1", 0))
        ok, rows = from_outside(
            TIEBREAK_HOME=tmp_path / "new",
            DATABASE_URL=f"postgres://user:hunter2@127.0.0.1:{closed.getsockname()[1]}/name?sslmode=require",
            REDIS_URL=f"redis://:hunter2@127.0.0.1:{frozen.getsockname()[1]}/0",
            TIEBREAK_ENCODER="nobody/not-fetched",
            HF_HUB_OFFLINE=1,
        )
    assert says(rows, "database fault", "refused", "DATABASE_URL")
    assert says(rows, "security warning", "sslmode=require", "verify-full")
    assert says(rows, "redis fault", "Timeout", "REDIS_URL")
    assert says(rows, "encoder warning", "not on this machine")
    assert (ok, "hunter2" in str(rows), list(tmp_path.iterdir())) == (False, False, [])


@pytest.mark.django_db(transaction=True)
def test_it_finds_what_is_wrong_in_a_running_installation(project, settings, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=50_000_000))
    settings.DEBUG, settings.ALLOWED_HOSTS = True, ["lab:8000"]
    settings.TIEBREAK_WEBHOOK_NETWORKS = ["10.0.0.1/8"]
    long_ago = timezone.now() - timedelta(minutes=10)
    queue_delivery(project.webhooks.create(url="http://a.test/", events=[]), "webhook.test", {})
    project.webhooks.get().deliveries.update(last_attempt=long_ago, error="It answered 500.")
    Job.objects.update(run_after=long_ago)
    Job.objects.filter(pk=enqueue("refit", project).pk).update(status="failed", traceback="Traceback")
    Job.objects.filter(pk=enqueue("refit", project).pk).update(status="running", heartbeat=long_ago)
    damaged = {"artifact": b"damaged", "encoder": "/no/such/folder", "settings": {}, "metrics": {}}
    activate(ModelVersion.objects.create(project=project, kind="router", number=1, **damaged), actor="test")
    rows = from_inside()
    expected = [
        ("migrations ok",),
        ("disk fault", "50 MB"),
        ("security fault", "TIEBREAK_DEBUG"),
        ("security fault", "lab:8000", "TIEBREAK_HOSTS"),
        ("security warning", "plain HTTP"),
        ("jobs warning", "10 minutes", "no worker", "tiebreak serve"),
        ("jobs warning", "silent for 10 minutes"),
        ("jobs warning", "Refit", "failed"),
        ("webhooks fault", "TIEBREAK_WEBHOOK_NETWORKS"),
        ("webhooks warning", "a.test", "answered 500"),
        ("models fault", "Router version 1 of study does not load"),
        ("models fault", "/no/such/folder"),
    ]
    assert [one for one in expected if not says(rows, *one)] == []

    history = MigrationRecorder(connection)
    history.record_applied("jobs", "9999_future")
    try:
        assert says(from_inside(), "migrations fault", "jobs.9999_future")
    finally:
        history.record_unapplied("jobs", "9999_future")


@pytest.mark.skipif(connection.vendor != "sqlite", reason="It is about SQLite's file.")
@pytest.mark.parametrize(
    ("outer", "inner", "unsafe"), [("ext4", "nfs4", True), ("ext4", "fuse.sshfs", True), ("nfs4", "ext4", False)]
)
def test_it_finds_sqlite_on_a_network_file_system(db, settings, monkeypatch, outer, inner, unsafe):
    home = settings.TIEBREAK_HOME.resolve()
    mounts = [("/", outer), (home, "autofs"), (home, inner), (home / "test", "cifs")]
    table = [SimpleNamespace(mountpoint=str(place), fstype=kind, opts="rw") for place, kind in mounts]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: table)
    rows = from_inside()
    assert says(rows, "database fault", f"network file system ({inner})", "local disk") == unsafe
    assert (says(rows, "database fault"), says(rows, "migrations ok")) == (unsafe, True)


def test_the_checks_run_in_the_order_of_their_apps_however_they_were_imported(monkeypatch):
    monkeypatch.setattr(checks, "CHECKS", dict(sorted(checks.CHECKS.items(), key=lambda item: item[1].look.__module__)))
    assert [name for name, _ in checks.examine(skipped=checks.CHECKS)] == [
        *("database", "migrations", "disk", "security", "secrets", "sso", "sso accounts", "redis", "jobs", "webhooks"),
        *("encoder", "models", "training", "prices", "proxy"),
    ]


def test_it_reports_an_installation_that_lacks_a_library(tmp_path):
    (tmp_path / "django.py").write_text("raise ImportError('no Django here')")
    ok, rows = from_outside(TIEBREAK_HOME=tmp_path, PYTHONPATH=tmp_path)
    assert (ok, says(rows, "environment fault", "no Django here", "install Tiebreak again")) == (False, True)
