"""Types the tutorial's shell blocks into one shell. A `text` block after one is its output, where … is anything."""

import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

from services.sandbox import ROOT, eventually

STEP = re.compile(r"```sh\n([^\n].*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


def shows(output, expected):
    """Whether it has those lines in that order, white space aside."""
    lines = (" ".join(line.split()) for line in output.splitlines())
    patterns = [re.escape(" ".join(line.split())).replace("…", ".*") for line in expected.splitlines() if line.strip()]
    return all(any(re.fullmatch(pattern, line) for line in lines) for pattern in patterns)


@contextmanager
def terminal_with(programs, tmp_path, environment):
    log, done = tmp_path / "terminal", tmp_path / "done"
    env = {
        name: value for name, value in environment.items() if not re.match("TIEBREAK_|DJANGO_|DATABASE_|REDIS_", name)
    }
    env |= {"PATH": f"{programs}{os.pathsep}{env['PATH']}", "TMPDIR": str(tmp_path)}
    env |= {"WEB_CONCURRENCY": "1", "COLUMNS": "200", "no_proxy": "127.0.0.1"}
    with log.open("w") as terminal:
        options = {"cwd": ROOT, "env": env, "encoding": "utf-8", "start_new_session": True}
        shell = subprocess.Popen(
            ["bash", "-eo", "pipefail"], stdin=subprocess.PIPE, stdout=terminal, stderr=terminal, **options
        )

    def run(commands, expected):
        start = len(log.read_text("utf-8"))
        print(commands, f"touch '{done}'", file=shell.stdin, flush=True)
        eventually(lambda: done.exists() or shell.poll() is not None)
        assert done.exists(), f"This failed: {commands}"
        done.unlink()
        if commands.rstrip().endswith("&"):
            eventually(lambda: shows(log.read_text("utf-8")[start:], expected))
        assert shows(log.read_text("utf-8")[start:], expected), f"{commands}did not print\n{expected}"

    try:
        yield run
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGTERM)
        shell.communicate()
        print(log.read_text("utf-8"))


def follow_tutorial(programs, tmp_path, environment):
    """Run every step with the folder `programs` first on the path."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    page = (ROOT / "docs/tutorial.md").read_text("utf-8").replace("8100", str(port))
    steps = STEP.findall(page)
    assert len(steps) + sum(bool(expected) for _, expected in steps) == page.count("```") // 2 > 10
    with terminal_with(programs, tmp_path, environment) as type_in:
        for commands, expected in steps:
            type_in(commands, expected)
