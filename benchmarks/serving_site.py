"""A real `tiebreak serve` on 127.0.0.1, and an annotator who uses its pages as a browser does. Linux only."""

import json
import os
import re
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, RemoteDisconnected
from http.cookies import SimpleCookie
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import psycopg
import redis
from harness import ROOT, cpu_seconds
from serving_study import SLUG

HOST = "127.0.0.1"
PAGE = f"/p/{SLUG}/"


class Site:
    """One installation. With `database_url` it is on PostgreSQL, and with `redis_url` its jobs go to Celery."""

    def __init__(self, home: Path, size: int, database_url: str = "", redis_url: str = "") -> None:
        self.home, self.size, self.database_url, self.redis_url = home, size, database_url, redis_url
        self.database = "PostgreSQL" if database_url else "SQLite"
        self.environment = os.environ | {
            **{"TIEBREAK_HOME": str(home), "DATABASE_URL": database_url, "REDIS_URL": redis_url},
            **{"DJANGO_SETTINGS_MODULE": "tiebreak.settings", "TIEBREAK_ENCODER": "lexical"},
        }
        self.script("serving_study.py", size)
        if not self.query("SELECT 1 FROM ranking_fit LIMIT 1"):
            self.command("fit", SLUG)

    def script(self, name: str, *arguments: object) -> bytes:
        return self._python(ROOT / "benchmarks" / name, *arguments)

    def command(self, *arguments: object) -> Any:
        return json.loads(self._python("-m", "tiebreak", *arguments, "--json"))

    def query(self, sql: str) -> list[Any]:
        opened = psycopg.connect(self.database_url) if self.database_url else self._sqlite()
        with closing(opened) as connection:
            rows = list(connection.execute(sql).fetchall())
            connection.commit()
            return rows

    @contextmanager
    def serving(self) -> Iterator[None]:
        """It starts the Celery workers too, if there is a broker."""
        log, self.processes = self.home / "serve.log", []
        with ExitStack() as stack:
            output = stack.enter_context(log.open("wb"))
            for arguments in [["serve", "--port", "0"], ["worker"]][: 2 if self.redis_url else 1]:
                command = [sys.executable, "-m", "tiebreak", *arguments]
                process = subprocess.Popen(command, env=self.environment, stdout=output, stderr=output)
                stack.enter_context(process)
                stack.callback(process.terminate)
                self.processes.append(process)
            self.server = self.processes[0]
            while not (found := re.search(rf"http://{HOST}:(\d+)/admin/", log.read_text())):
                if self.server.poll() is not None:
                    sys.exit(f"Tiebreak did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.2)
            self.port = int(found[1])
            yield

    def seconds(self) -> dict[str, dict[int, float]]:
        """Each process's CPU so far: of the web server, of all that runs jobs, and of the database's server."""
        (master,) = (pid for pid in _children(self.server.pid) if b"\0web\0" in _command_line(pid))
        web = _family(master)
        jobs = {pid for process in self.processes for pid in _family(process.pid)} - web
        if self.redis_url:
            jobs.add(redis.Redis.from_url(self.redis_url).info()["process_id"])
        # A process's figure includes the children that it has waited for, so these two parts are sums.
        sums = {name: {0: sum(map(cpu_seconds, pids))} for name, pids in (("web", web), ("jobs", jobs))}
        return sums | {"database": self.database_seconds()}

    def database_seconds(self) -> dict[int, float]:
        """CPU of each of PostgreSQL's processes for this database. SQLite works inside the web server."""
        seconds = {}
        others = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        for (pid,) in self.query(others) if self.database_url else ():
            with suppress(FileNotFoundError):
                seconds[pid] = cpu_seconds(pid)
        return seconds

    def _python(self, *arguments: object) -> bytes:
        return subprocess.check_output([sys.executable, *map(str, arguments)], env=self.environment)

    def _sqlite(self) -> sqlite3.Connection:
        return sqlite3.connect(self.home / "tiebreak.sqlite3", timeout=20)


def _children(pid: int) -> list[int]:
    return [int(child) for task in Path(f"/proc/{pid}/task").glob("*/children") for child in task.read_text().split()]


def _family(pid: int) -> set[int]:
    return {pid}.union(*map(_family, _children(pid)))


def _command_line(pid: int) -> bytes:
    return Path(f"/proc/{pid}/cmdline").read_bytes()


class Annotator:
    """Keeps its cookies and its connection, and follows redirects."""

    def __init__(self, port: int) -> None:
        self.connection, self.cookies = HTTPConnection(HOST, port, timeout=60), SimpleCookie()
        self.assignment = 0

    def enter(self, link: str, worker_id: str = "") -> None:
        """A personal link, or with `worker_id` an entry link and its consent form."""
        page = self._load(urlsplit(link).path)
        if worker_id:
            page = self._load(urlsplit(link).path, {"worker_id": worker_id, "agreed": "on"})
        self._read(page)

    def vote(self, answer: int) -> None:
        """One round: the submit, and the page of the next comparison."""
        page = self._load(PAGE, {"assignment": self.assignment, "answer": answer})
        if "Not saved" in page:
            raise RuntimeError("The vote was refused.")
        self._read(page)

    def _read(self, page: str) -> None:
        if not (found := re.search(r'name="assignment" value="(\d+)"', page)):
            raise RuntimeError("The page holds no comparison.")
        self.assignment = int(found[1])

    def _load(self, path: str, form: dict[str, Any] | None = None) -> str:
        jar = {name: cookie.value for name, cookie in self.cookies.items()}
        headers = {"Cookie": "; ".join(map("=".join, jar.items())), "Content-Type": "application/x-www-form-urlencoded"}
        # As the page's script sends it.
        headers["Tiebreak-Swap"] = "1"
        body = None if form is None else urlencode(form | {"csrfmiddlewaretoken": jar["csrftoken"]}).encode()
        reused = self.connection.sock is not None
        try:
            self.connection.request("GET" if form is None else "POST", path, body, headers)
            response = self.connection.getresponse()
        except (RemoteDisconnected, ConnectionResetError, BrokenPipeError):
            self.connection.close()
            if not reused:
                raise
            # The server had closed an idle connection. A browser opens another, too.
            return self._load(path, form)
        page = response.read().decode()
        for cookie in response.headers.get_all("Set-Cookie", []):
            self.cookies.load(cookie)
        if response.status in (302, 303):
            return self._load(response.headers["Location"])
        if response.status != 200:
            raise RuntimeError(f"{path} answered {response.status}.")
        return page
