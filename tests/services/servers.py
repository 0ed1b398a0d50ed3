"""A PostgreSQL cluster and a Redis of the tests' own, which may be killed, frozen and emptied."""

import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import redis

from services.sandbox import descendants, eventually, kill_family, signal_all
from support.databases import made_once, migrate


def free_port():
    """Below the ports that the system hands out, so that it stays free while its server is down."""
    for port in random.SystemRandom().sample(range(10_000, 32_000), 20):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("No port is free.")


def postgres_programs():
    """The folder of `initdb`, which Debian keeps off the path."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self):
        # Not under pytest's folder, which another user cannot enter.
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="tiebreak-postgres-")), free_port()
        self.options = {"cwd": self.folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(self.folder, "nobody")
            self.options["user"] = "nobody"
        flags = ["--username=tiebreak", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
        subprocess.run([postgres_programs() / "initdb", *flags, self.folder], check=True, **self.options)
        self.start()

    def url(self, database="postgres"):
        return f"postgres://tiebreak@127.0.0.1:{self.port}/{database}"

    def start(self):
        # What was written outlives a killed process without fsync.
        flags = ["-F", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-c", "dynamic_shared_memory_type=mmap"]
        self.process = subprocess.Popen([postgres_programs() / "postgres", "-D", self.folder, *flags], **self.options)
        eventually(self._answers)

    def _answers(self):
        assert self.process.poll() is None
        with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def migrated_database(self):
        """Return the URL of a new database that has the tables already."""
        dump, url = made_once("postgres", self._dump_migrated) / "dump.sql", self.new_database()
        psql = [postgres_programs() / "psql", "--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1"]
        subprocess.run([*psql, "--file", dump, url], check=True, stdout=subprocess.DEVNULL)
        return url

    def _dump_migrated(self, folder):
        migrate(folder, url := self.new_database())
        subprocess.run([postgres_programs() / "pg_dump", "--file", folder / "dump.sql", url], check=True)

    @contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)  # First, so that it starts no more.
        family = [self.process.pid, *descendants(self.process.pid)]
        try:
            signal_all(family, signal.SIGSTOP)
            yield
        finally:
            signal_all(family, signal.SIGCONT)

    def kill(self):
        kill_family(self.process.pid)
        self.process.wait()

    def close(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(60)
        shutil.rmtree(self.folder)


class Redis:
    def __init__(self, folder, *flags):
        self.folder, self.port, self.flags = folder, free_port(), flags
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)
        self.start()

    def start(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *self.flags]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        eventually(self._answers)

    def _answers(self):
        assert self.process.poll() is None
        with suppress(redis.ConnectionError):
            return self.client.info("server")["process_id"] == self.process.pid

    def kill(self):
        self.process.kill()
        self.process.wait()
