"""The client, installed alone into an empty environment. It runs only under `pytest -m installation`."""

import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest

from installation.declarations import ROOT
from installation.environments import run
from services.sandbox import Sandbox

pytestmark = pytest.mark.installation

MAX_BYTES = 10_000_000
PROGRAM = """
import sys

from tiebreak_client import Client

project = Client(sys.argv[1], sys.argv[2]).project("study")
project.import_file(sys.argv[3])
verdict: str = project.compare("new", "old").verdict
print(verdict, next(project.export("dpo")).keys())
"""
MISTAKE = 'project.compare("new", "old", marign=0.1).verdikt\n'


@pytest.fixture(scope="module")
def environment(request, tmp_path_factory):
    if "installation" not in request.config.option.markexpr:
        pytest.skip("It needs pip's index. Ask for it with -m installation.")
    folder = tmp_path_factory.mktemp("client")
    # By way of the source distribution, so that is whole too.
    run(sys.executable, "-m", "build", "--outdir", "dist", ROOT / "client", cwd=folder)
    venv.create(folder / "env", symlinks=True)
    run(sys.executable, "-m", "pip", "--python", "env/bin/python", "install", *folder.glob("dist/*.whl"), cwd=folder)
    return folder / "env"


def test_it_is_small_and_brings_nothing_of_the_server(environment):
    packages = sysconfig.get_path("purelib", "venv", {"base": environment})
    names = {one.name.lower() for one in metadata.distributions(path=[packages])}
    size = sum(path.stat().st_size for path in Path(packages).rglob("*") if path.is_file())
    print(f"{size / 1e6:.1f} MB: {', '.join(sorted(names))}")
    assert "tiebreak-client" in names
    assert names.isdisjoint({"tiebreak", "django", "torch", "numpy"})
    assert size < MAX_BYTES


def test_it_reaches_a_verdict_on_a_real_server(environment, tmp_path):
    box = Sandbox(tmp_path).migrated()
    try:
        token = box.run_all(["project", "study"], ["token", "study", "ci", "--role", "curator"])[1]["token"]
        arguments = (f"http://127.0.0.1:{box.serve().port}", token, ROOT / "learning/demo/content/release-votes.csv")
        printed = run(environment / "bin/python", "-c", PROGRAM, *arguments, cwd=environment)
    finally:
        box.close()
    assert printed == "better dict_keys(['prompt', 'chosen', 'rejected'])\n"


def test_a_users_type_checker_sees_its_types(environment):
    # Strict mode refuses an `ignore` that hides nothing, so this also shows that both mistakes are found.
    (environment / "program.py").write_text(
        PROGRAM + MISTAKE.replace("\n", "  # type: ignore[call-arg, attr-defined]\n")
    )
    checker = (sys.executable, "-m", "mypy", "--strict", "--python-executable", environment / "bin/python")
    assert "Success" in run(*checker, "program.py", cwd=environment)
