"""The services of compose.yaml as local processes, with their own commands, health checks and start order.

Each listens on a free loopback port instead, and PostgreSQL is a cluster that the test has started.
Like containers, they share no folder.
"""

import os
import secrets
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

from installation.containers import services
from installation.declarations import ROOT
from services.sandbox import eventually
from services.servers import free_port


class Composed:
    def __init__(self, folder, postgres):
        self.folder, self.services, self.started = folder, services(), {}
        self.port, self.proxy_port, redis_port = free_port(), free_port(), free_port()
        self.flags = {
            "redis-server": ["--bind", "127.0.0.1", "--port", str(redis_port)],
            "redis-cli": ["-p", str(redis_port)],
            "pg_isready": ["--port", str(postgres.port)],
        }
        self.swaps = {"0.0.0.0": "127.0.0.1", "8000": str(self.port), "8001": str(self.proxy_port)}
        self.values = {
            "DATABASE_URL": postgres.new_database(),
            "PGPASSWORD": secrets.token_hex(),
            "REDIS_URL": f"redis://127.0.0.1:{redis_port}/0",
            "TIEBREAK_SECRET_KEY": secrets.token_hex(32),
        }

    def up(self):
        needs = {name: service.get("depends_on", {}) for name, service in self.services.items()}
        healthy = set()
        for name in TopologicalSorter(needs).static_order():
            for other in needs[name].keys() - healthy:
                assert needs[name][other]["condition"] == "service_healthy"
                eventually(lambda other=other: self.is_healthy(other))
                healthy.add(other)
            if name != "postgres":
                self.start(name, self.services[name]["command"])

    def start(self, name, command):
        with (self.folder / f"{name}.log").open("w") as log:
            self.started[name] = subprocess.Popen(**self._process(name, command), stdout=log, stderr=log)

    def run(self, name, *command):
        """As `docker compose exec`. Returns what it printed."""
        return subprocess.check_output(**self._process(name, command), text=True, timeout=120)

    def is_healthy(self, name):
        assert self.stopped() == []
        return subprocess.run(**self._process(name, self.services[name]["check"]), capture_output=True).returncode == 0

    def stopped(self):
        return [name for name, process in self.started.items() if process.poll() is not None]

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def close(self):
        """Redis last, or the workers would wait for it."""
        for names in (self.started.keys() - {"redis"}, self.started.keys() & {"redis"}):
            for name in names:
                self.started[name].terminate()
            for name in names:
                self.started[name].wait(60)
                print(f"{name}:\n{self.log(name)[-4000:]}")

    def _process(self, name, command):
        program, *arguments = command
        if name in ("web", "proxy"):
            for usual, here in self.swaps.items():
                arguments = [argument.replace(usual, here) for argument in arguments]
        (home := self.folder / name).mkdir(exist_ok=True)
        service = self.services.get(name, {})
        env = {
            **{key: value for key, value in os.environ.items() if key not in {*self.values, "DJANGO_SETTINGS_MODULE"}},
            **{key: self.values.get(key, value) for key, value in service.get("environment", {}).items()},
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "PYTHONPATH": os.pathsep.join(map(str, [ROOT, ROOT / "platform"])),
            "TIEBREAK_HOME": str(home),
            "WEB_CONCURRENCY": "1",
        }
        return {"args": [program, *self.flags.get(program, []), *arguments], "env": env, "cwd": home}
