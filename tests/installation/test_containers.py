"""The container files' rules. `tests/services/test_loop.py` runs their commands."""

import os
import re
import shutil
import subprocess
from fnmatch import fnmatch
from itertools import chain

import pytest

from installation.containers import final_stage, services
from installation.declarations import CONFIG, ROOT, source_folders
from tiebreak.job_processes import CONCURRENCY

SECRET = re.compile("PASSWORD|SECRET|TOKEN|KEY")


def test_the_image_has_no_root_user_and_no_secret():
    assert int(final_stage()["USER"]) > 0
    assert not SECRET.search((ROOT / "Dockerfile").read_text())


def test_the_image_has_the_torch_that_is_tested():
    pins = [re.findall(r"torch==[\d.]+", (ROOT / name).read_text()) for name in ("Dockerfile", "scripts/setup")]
    assert pins[0] == pins[1] != []


def test_the_build_context_has_what_the_wheel_needs_and_no_env_file():
    hook = CONFIG["tool"]["hatch"]["metadata"]["hooks"]["requirements_txt"]
    requirements = chain(hook["files"], *hook["optional-dependencies"].values())
    needed = ["pyproject.toml", CONFIG["project"]["readme"], *source_folders(), *requirements]
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert rules[0] == "*"

    def is_sent(path):
        return any(fnmatch(path.partition("/")[0], rule[1:]) for rule in rules if rule.startswith("!"))

    assert [path for path in (*needed, ".env", ".git") if not is_sent(path)] == [".env", ".git"]


def test_every_secret_must_be_given():
    settings = [pair for service in services().values() for pair in service.get("environment", {}).items()]
    secrets = {name: value for name, value in settings if SECRET.search(name)}
    assert "TIEBREAK_SECRET_KEY" in secrets
    assert all(re.fullmatch(r"\$\{\w+:\?.+\}", value) for name, value in settings if name in secrets)


def test_only_the_web_and_the_proxy_are_published_and_only_the_database_keeps_files():
    assert [name for name, service in services().items() if "ports" in service] == ["web", "proxy"]
    assert [name for name, service in services().items() if "volumes" in service] == ["postgres"]


def test_each_queue_has_a_worker():
    commands = [service["command"] for service in services().values() if "--queues" in service["command"]]
    assert sorted(command[command.index("--queues") + 1] for command in commands) == sorted(CONCURRENCY)


def test_compose_accepts_the_file_only_with_its_secrets(tmp_path):
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(program[0]) or subprocess.run([*program, "version"], capture_output=True).returncode:
        pytest.skip("Docker Compose is not installed.")
    shutil.copy(ROOT / "compose.yaml", tmp_path)  # Away from a real .env.

    def check():
        env = {name: value for name, value in os.environ.items() if not SECRET.search(name)}
        return subprocess.run([*program, "config", "--quiet"], cwd=tmp_path, env=env, capture_output=True, text=True)

    assert "is missing a value" in check().stderr
    (tmp_path / ".env").write_text("POSTGRES_PASSWORD=one\nTIEBREAK_SECRET_KEY=two\n")
    accepted = check()
    assert (accepted.returncode, accepted.stderr) == (0, "")
