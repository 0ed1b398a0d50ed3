"""A throwaway installation, driven from outside as its users would."""

import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import psycopg

from support.databases import copy_migrated_sqlite

ROOT = Path(__file__).resolve().parents[2]

ENQUEUE = """
import json, sys, django
django.setup()
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.configuration import find_or_create_project
from tiebreak.db.schema import ensure_database
ensure_database()
print([enqueue(kind, find_or_create_project("study"), arguments).pk for kind, arguments in json.loads(sys.argv[1])])
"""
# Not by None in sys.modules, which scipy takes for torch itself.
HIDE_TORCH = """
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "torch" else find(name, *rest)
"""
RUN_ALL = """
import io, json, sys, django
django.setup()
from django.core.management import call_command
for arguments in json.loads(sys.argv[1]):
    call_command(*arguments, "--json", stdout=(out := io.StringIO()))
    print(json.dumps(json.loads(out.getvalue())))
"""


def eventually(condition, seconds=240):
    """The first true value of `condition`. The limit is far off, so that a busy machine passes too."""
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, "It never happened."
        time.sleep(min(0.05 + waited / 20, 1))  # Asking costs CPU, which a slow machine needs for the work.
    return value


def parents():
    """Each living process's parent."""
    table = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,stat="], capture_output=True, text=True, check=True).stdout
    rows = map(str.split, table.splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}


def descendants(pid):
    table, found = parents(), {pid}
    while more := {child for child, parent in table.items() if parent in found} - found:
        found |= more
    return found - {pid}


def signal_all(pids, how):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, how)


def kill_family(pid):
    """SIGKILL for a process that the test started and all below it, with no time for one to act on another's death."""
    os.kill(pid, signal.SIGSTOP)
    family = {pid, *descendants(pid)}
    for how in (signal.SIGSTOP, signal.SIGKILL):
        signal_all(family, how)
    eventually(lambda: not family & parents().keys())


class Sandbox:
    def __init__(self, home, database_url="", redis_url=""):
        self.home, self.database_url, self.started = home, database_url, []
        self.env = {
            **os.environ,
            "TIEBREAK_HOME": str(home),
            "DATABASE_URL": database_url,
            "REDIS_URL": redis_url,
            "DJANGO_SETTINGS_MODULE": "services.probe_settings",
            "PYTHONPATH": os.pathsep.join(map(str, [ROOT, ROOT / "platform", ROOT / "tests"])),
            "WEB_CONCURRENCY": "1",
        }

    def migrated(self):
        """Give it a migrated SQLite database, for a test that is not about the first start. Returns the sandbox."""
        copy_migrated_sqlite(self.home / "tiebreak.sqlite3")
        return self

    def without_torch(self):
        """Make torch unimportable in its processes, as in a light install. Returns the sandbox."""
        (folder := self.home / "without-torch").mkdir()
        (folder / "sitecustomize.py").write_text(HIDE_TORCH)
        self.env["PYTHONPATH"] += f"{os.pathsep}{folder}"
        return self

    def start(self, *arguments, program="tiebreak"):
        """A process of `tiebreak`, or of another module; `.output()` is what it has printed."""
        log = self.home / f"output-{len(self.started)}"
        with log.open("w") as file:
            command = [sys.executable, "-m", program, *arguments]
            process = subprocess.Popen(command, env=self.env, cwd=self.home, stdout=file, stderr=file)
        process.output = log.read_text
        self.started.append(process)
        return process

    def run(self, *arguments):
        """A command's JSON document."""
        command = [sys.executable, "-m", "tiebreak", *map(str, arguments), "--json"]
        return json.loads(subprocess.check_output(command, env=self.env, cwd=self.home, timeout=120))

    def run_all(self, *commands):
        """Each command's JSON document. One process runs them all, since starting is most of their time."""
        command = [sys.executable, "-c", RUN_ALL, json.dumps(commands, default=str)]
        lines = subprocess.check_output(command, env=self.env, cwd=self.home, timeout=600).splitlines()
        return list(map(json.loads, lines))

    def write(self, name, rows):
        """Makes a JSON Lines file in the commands' working folder."""
        (self.home / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return name

    def serve(self, port=0):
        server = self.start("serve", "--port", str(port))
        eventually(lambda: "/admin/" in server.output() or server.poll() is not None)
        server.port = int(re.search(r"http://127.0.0.1:(\d+)/admin/", server.output())[1])
        return server

    def enqueue(self, *requests):
        command = [sys.executable, "-c", ENQUEUE, json.dumps(requests)]
        return json.loads(subprocess.check_output(command, env=self.env, cwd=self.home, timeout=240))

    def query(self, sql):
        if self.database_url:
            connection = psycopg.connect(self.database_url, autocommit=True)
        else:
            connection = sqlite3.connect(self.home / "tiebreak.sqlite3", timeout=20)
        with closing(connection):
            return connection.execute(sql).fetchall()

    def state(self, job):
        return self.query(f"SELECT status, attempt FROM jobs_job WHERE id = {job}")[0]

    def await_state(self, job, status, attempt=1):
        eventually(lambda: self.state(job) == (status, attempt))

    def await_attempt(self, job, attempt):
        """Waits until the job is running, in that attempt or a later one."""
        eventually(lambda: (state := self.state(job))[0] == "running" and state[1] >= attempt)

    def child_of(self, server, role):
        """The pid of `serve`'s child in one of the roles of `tiebreak.cli.processes`."""
        children = [pid for pid, parent in parents().items() if parent == server.pid]
        (pid,) = (pid for pid in children if role in Path(f"/proc/{pid}/cmdline").read_text().split("\0"))
        return pid

    def pid_running(self, job, below):
        """The process that holds a job, which must be one that the test started."""
        pid = int(self.query(f"SELECT worker FROM jobs_job WHERE id = {job}")[0][0].rpartition(":")[2])
        assert pid in descendants(below.pid)
        return pid

    def open_gate(self, name):
        (self.home / name).touch()

    def written(self):
        return sorted(name for (name,) in self.query("SELECT subject FROM projects_auditentry WHERE actor = 'probe'"))

    def close(self):
        for process in self.started:
            process.terminate()
        for process in self.started:
            process.wait(60)
            print(process.output())
