"""A real Label Studio to measure against: on 127.0.0.1, with its analytics and version checks off. Linux only."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.cookies import SimpleCookie
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from harness import cpu_seconds

HOST = "127.0.0.1"
USER = "curator@example.com"
START_SECONDS = 600
QUIET = {
    "LABEL_STUDIO_COLLECT_ANALYTICS": "false",
    "LABEL_STUDIO_LATEST_VERSION_CHECK": "false",
    "LABEL_STUDIO_FEATURE_FLAGS_OFFLINE": "true",
    "LABEL_STUDIO_SENTRY_DSN": "",
    "LABEL_STUDIO_FRONTEND_SENTRY_DSN": "",
}
PAIRWISE = """<View>
  <Text name="prompt" value="$prompt"/><Text name="a" value="$response_a"/><Text name="b" value="$response_b"/>
  <Pairwise name="better" toName="a,b"/>
</View>"""


def pairwise_result(side: str) -> list[dict[str, Any]]:
    """A vote for the `left` or the `right`."""
    return [{"from_name": "better", "to_name": "a", "type": "pairwise", "value": {"selected": side}}]


class LabelStudio:
    """Calls only the login and the API, and follows no redirect: the home page makes the server call out."""

    def __init__(self, pid: int, port: int) -> None:
        self.pid, self.port, self.cookies = pid, port, SimpleCookie()

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.pid)

    def api(self, method: str, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        return json.loads(self._request(method, f"/api/{path}", data, "application/json") or b"null")

    def new_project(self, **settings: Any) -> int:
        return int(self.api("POST", "projects/", {"title": "Benchmark", "label_config": PAIRWISE, **settings})["id"])

    def log_in(self, password: str) -> None:
        self._request("GET", "/user/login/", None, "text/html")
        form = {"email": USER, "password": password, "csrfmiddlewaretoken": self.cookies["csrftoken"].value}
        self._request("POST", "/user/login/", urlencode(form).encode(), "application/x-www-form-urlencoded")

    def _request(self, method: str, path: str, body: bytes | None, content_type: str) -> bytes:
        jar = {name: cookie.value for name, cookie in self.cookies.items()}
        headers = {
            "Content-Type": content_type,
            "Cookie": "; ".join(map("=".join, jar.items())),
            "X-CSRFToken": jar.get("csrftoken", ""),
        }
        with closing(HTTPConnection(HOST, self.port, timeout=START_SECONDS)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            content = response.read()
        for cookie in response.headers.get_all("Set-Cookie", []):
            self.cookies.load(cookie)
        if response.status >= 400:
            raise RuntimeError(f"Label Studio answered {method} {path} with {response.status}: {content[:300]!r}")
        return content


@contextmanager
def label_studio(environment: Path | None = None) -> Iterator[LabelStudio]:
    """A logged-in server with no projects. `environment`, or LABEL_STUDIO_VENV, is its own virtual environment.

    The first start migrates a data folder there, which takes a minute. Every start works on a copy of that.
    """
    environment = environment or Path(os.environ.get("LABEL_STUDIO_VENV", ""))
    program, migrated = environment / "bin" / "label-studio", environment / "benchmark-data"
    if not program.is_file():
        sys.exit("Install label-studio 1.23 in a virtual environment of its own, and name it in LABEL_STUDIO_VENV.")
    with tempfile.TemporaryDirectory() as scratch:
        if not migrated.is_dir():
            print("Migrating Label Studio's database, once", file=sys.stderr)
            first = Path(scratch, "first")
            first.mkdir()
            (first / "password").write_text(secrets.token_hex(12))
            with _running(program, first):
                pass
            shutil.move(first, migrated)
        with _running(program, shutil.copytree(migrated, Path(scratch, "data"))) as server:
            yield server


@contextmanager
def _running(program: Path, folder: Path) -> Iterator[LabelStudio]:
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    password, log = (folder / "password").read_text(), folder / "server.log"
    command = [program, "start", "--no-browser", "--internal-host", HOST, "--port", str(port), "--data-dir", folder]
    # Nothing else is inherited: it would take our DATABASE_URL and DJANGO_SETTINGS_MODULE for its own.
    variables = {"PATH": os.environ["PATH"], "HOME": str(folder), **QUIET}
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*map(str, command), "--username", USER, "--password", password],
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        server, deadline = LabelStudio(process.pid, port), time.monotonic() + START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionRefusedError):
                server.log_in(password)
                break
            time.sleep(0.5)
        else:
            sys.exit(f"Label Studio did not start:\n{log.read_text()[-2000:]}")
        yield server
    finally:
        process.terminate()
        process.wait()
