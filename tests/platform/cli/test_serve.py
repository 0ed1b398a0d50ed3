"""`tiebreak serve` as a real process."""

import http.client
import os
import re
import select
import signal
import socket
import sys
from contextlib import closing

import pytest
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command

from services.sandbox import Sandbox, descendants, eventually, parents
from tiebreak.cli.serve import create_first_admin

posix = pytest.mark.skipif(sys.platform == "win32", reason="It sends POSIX signals.")


@pytest.fixture
def sandbox(tmp_path):
    box = Sandbox(tmp_path)
    yield box
    box.close()


def get(server, path, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()


def stop(server, how):
    family = descendants(server.pid)
    assert len(family) >= 3  # gunicorn, its worker, the job process
    server.send_signal(how)
    code = server.wait(60)
    eventually(lambda: not family & parents().keys())
    assert "Traceback" not in server.output()
    return code


def closes_an_idle_connection(server, within):
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        connection.request("GET", "/healthz")
        connection.getresponse().read()
        return bool(select.select([connection.sock], [], [], within)[0])


@posix
def test_start_work_crash_stop_and_start_again(sandbox):
    sandbox.env["TIEBREAK_METRICS_TOKEN"] = "token"
    server = sandbox.serve()
    password = re.search(r"Password: +(\S+)", server.output())[1]
    (stored,) = sandbox.query("SELECT password FROM auth_user WHERE username = 'admin' AND is_superuser")
    assert PBKDF2PasswordHasher().verify(password, stored[0])
    for path in ("/healthz", "/admin/login/", "/static/admin/js/core.js"):
        assert get(server, path)[0] == 200
    # A scrape reads only the files that the processes share.
    assert b'route="healthz"' in get(server, "/metrics", Authorization="Bearer token")[1]
    # gunicorn's default is two seconds.
    assert not closes_an_idle_connection(server, within=5)

    slow, quick = sandbox.enqueue(("probe", {"name": "slow", "gated": True}), ("probe-other", {"name": "quick"}))
    sandbox.await_state(slow, "running")
    sandbox.await_state(quick, "succeeded")

    lane = sandbox.pid_running(slow, server)
    assert os.getpriority(os.PRIO_PROCESS, lane) >= 10
    # Linux weighs priorities only within a session.
    assert set(map(os.getsid, [lane, server.pid])) == {os.getsid(0)}

    dispatcher = parents()[lane]
    assert dispatcher in descendants(server.pid)
    os.kill(dispatcher, signal.SIGKILL)
    sandbox.await_state(slow, "running", attempt=2)

    assert stop(server, signal.SIGINT) == 0
    assert sandbox.state(slow) == ("waiting", 2)

    sandbox.open_gate("slow")
    sandbox.env["TIEBREAK_KEEP_ALIVE"] = "1"
    again = sandbox.serve(server.port)
    assert closes_an_idle_connection(again, within=30)
    assert "Password" not in again.output()
    assert sandbox.query("SELECT password FROM auth_user") == [stored]
    sandbox.await_state(slow, "succeeded", attempt=3)
    assert sandbox.written() == ["quick", "slow"]
    assert stop(again, signal.SIGTERM) == 0

    del sandbox.env["TIEBREAK_METRICS_TOKEN"]
    stop(sandbox.serve(), signal.SIGKILL)


def test_a_taken_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(CommandError, match=f"Port {port} on 127.0.0.1 is in use.*--port"):
            call_command("serve", "--port", str(port))


def test_a_port_out_of_range_is_refused():
    with pytest.raises(CommandError, match="between 0 and 65535"):
        call_command("serve", "--port", "70000")


def test_a_user_called_admin_is_never_promoted(db):
    User.objects.create_user("admin")
    name, password = create_first_admin()
    admin = User.objects.get(is_superuser=True)
    assert admin.username == name != "admin"
    assert admin.check_password(password)
    assert create_first_admin() is None


def test_celery_options_need_a_broker():
    with pytest.raises(CommandError, match="REDIS_URL"):
        call_command("worker", "--queue", "training")
