"""A wheel and a git URL, each installed outside the checkout. They run only under `pytest -m installation`."""

import html
import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from urllib.parse import urldefrag, urljoin
from zipfile import ZipFile

import pytest
import requests
from packaging.requirements import Requirement

from installation.declarations import CONFIG, ROOT
from installation.environments import Environment, clean_env, run
from services.sandbox import eventually
from support.tutorial import follow_tutorial
from tiebreak.cli import PACKAGES

pytestmark = pytest.mark.installation

WAYS = ("wheel", "git")
MAX_MEGABYTES = 750
# Not read from pyproject.toml, which is what is being tested.
SHIPPED = {"platform/": "", "templates/": "tiebreak/templates/", **{f"{name}/": f"{name}/" for name in PACKAGES}}
WHERE_FROM = """
import importlib, json, sys
print(json.dumps([sys.path, [importlib.import_module(name).__path__[:] for name in sys.argv[1:]]]))
"""


@pytest.fixture(scope="module")
def folder(request, tmp_path_factory):
    if "installation" not in request.config.option.markexpr:
        pytest.skip("It takes minutes and pip's index. Ask for it with -m installation.")
    return tmp_path_factory.mktemp("installation")


@pytest.fixture(scope="module")
def committed(folder):
    """Commits the working tree to a new repository, so that both ways install the same. Returns the files' names."""
    run("git", "init", "--quiet", "--bare", "repository.git", cwd=folder)
    git = ("git", f"--git-dir={folder / 'repository.git'}", f"--work-tree={ROOT}")
    run(*git, "add", "--all", cwd=ROOT)
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    run(*git, *author, "commit", "--quiet", "--no-verify", "--message=The working tree", cwd=ROOT)
    return run(*git, "ls-files", "-z", cwd=ROOT).split("\0")


@pytest.fixture(scope="module")
def environments(folder, committed):
    def install(way):
        if way == "git":
            return Environment(folder / way, f"git+{(folder / 'repository.git').as_uri()}")
        # By way of the source distribution, so that is whole too.
        run(sys.executable, "-m", "build", "--outdir", "dist", ROOT, cwd=folder)
        return Environment(folder / way, *folder.glob("dist/*.whl"))

    with ThreadPoolExecutor() as pool:
        yield dict(zip(WAYS, pool.map(install, WAYS), strict=True))
    # pytest would keep them, for each of its last three runs.
    for way in WAYS:
        shutil.rmtree(folder / way)


@pytest.fixture(scope="module")
def server(environments):
    """From the wheel only, since the git URL installs the same bytes."""
    folder = environments["wheel"].folder
    env = {**clean_env(), "TIEBREAK_HOME": str(folder / "home"), "WEB_CONCURRENCY": "1", "HF_HUB_OFFLINE": "1"}
    with (log := folder / "output").open("w") as file:
        command = [folder / "bin" / "tiebreak", "serve", "--demo", "--port", "0"]
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=file, stderr=file)
    process.output = log.read_text
    yield process
    process.terminate()
    process.wait(60)


def test_the_wheel_holds_every_file_of_the_packages_and_nothing_else(folder, committed, environments):
    wanted = {SHIPPED[top] + name.removeprefix(top) for name in committed for top in SHIPPED if name.startswith(top)}
    assert {"tiebreak/templates/404.html", "tiebreak/py.typed", "annotations/gold/starter.jsonl"} <= wanted
    with ZipFile(*folder.glob("dist/*.whl")) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == wanted


def test_the_git_url_installs_the_same_bytes_as_the_wheel(folder, environments):
    """With the metadata, which names the dependencies and the command. pip rewrites the list of files."""
    with ZipFile(*folder.glob("dist/*.whl")) as wheel:
        files = {name: wheel.read(name) for name in wheel.namelist() if not name.endswith(".dist-info/RECORD")}
    assert [name for name in files if (environments["git"].packages / name).read_bytes() != files[name]] == []


@pytest.mark.parametrize("way", WAYS)
def test_nothing_comes_from_the_checkout(environments, way):
    one = environments[way]
    search, found = json.loads(run(one.python, "-c", WHERE_FROM, *PACKAGES, cwd=one.folder))
    assert found == [[str(one.packages / name)] for name in PACKAGES]
    assert [path for path in search if Path(path).is_relative_to(ROOT)] == []
    version = run(one.folder / "bin" / "tiebreak", "--version", cwd=one.folder)
    assert version == f"tiebreak {CONFIG['project']['version']}\n"


@pytest.mark.parametrize("way", WAYS)
def test_it_is_light(environments, way):
    one = environments[way]
    print(f"{way}: {one.megabytes} MB")
    assert not (one.packages / "torch").exists()
    assert one.megabytes < MAX_MEGABYTES


def test_the_extra_and_the_requirements_file_bring_torch(environments):
    one = environments["wheel"]
    (installed,) = metadata.distributions(name="tiebreak", path=[str(one.packages)])
    (torch,) = (needed for needed in map(Requirement, installed.requires) if needed.name == "torch")
    assert str(torch.marker) == 'extra == "torch"'
    assert "-r requirements-torch.txt" in (ROOT / "requirements.txt").read_text().splitlines()


def test_each_runs_the_tutorial(environments, tmp_path_factory):
    folders = [(one.folder / "bin", tmp_path_factory.mktemp(way), clean_env()) for way, one in environments.items()]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda arguments: follow_tutorial(*arguments), folders))


def test_it_serves_the_demo(server):
    eventually(lambda: "Password:" in server.output() or server.poll() is not None, seconds=600)
    assert server.poll() is None, server.output()
    visit_the_demo(server.output())
    assert "needs torch, which is not installed" in server.output()
    assert "Traceback" not in server.output()


def visit_the_demo(printed):
    """Goes by what `serve` printed."""
    admin, report = (re.search(rf"http://\S+/{end}/", printed)[0] for end in ("admin", "compare"))
    with requests.Session() as annotator, requests.Session() as curator:
        task = fetch(annotator, re.search(r"http://\S+/join/\S+/", printed)[0])
        assert "Which response is better?" in task.text

        login = fetch(curator, report)
        form = {"username": "admin", "password": re.search(r"Password: +(\S+)", printed)[1]}
        form["csrfmiddlewaretoken"] = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', login.text)[1]
        verdict = curator.post(login.url, form, timeout=60)
        assert (verdict.status_code, verdict.url) == (200, report)
        assert "new is better than old, but worse where category is safety" in verdict.text
        overview = fetch(curator, f"{admin}p/demo/")
        assert "demo-large" in overview.text
        sections = [fetch(curator, url) for url in links(overview, r'href="(/admin/[a-z_/]+)"') if "logout" not in url]
        assert len(sections) > 15
        assert not any("/login/" in page.url for page in sections)

        docs = fetch(curator, urljoin(admin, "/api/v1/docs/"))
        assert fetch(curator, urljoin(admin, "/api/v1/schema/")).json()["paths"]

        named = {url for page in (task, login, docs, *sections) for url in links(page, r'="(/static/[^"]+)"')}
        for part in ("annotations/compare.js", "tiebreak/admin.css", "swagger-ui-bundle.js"):
            assert any(part in url for url in named), part
        for url in named:
            file = fetch(curator, url)
            for inner in links(file, r"""url\(["']?(?!data:|%23|#)([^"')]+)""") if url.endswith(".css") else ():
                fetch(curator, inner)


def fetch(session, url):
    assert url.startswith("http://127.0.0.1:")
    response = session.get(url, timeout=60)
    assert response.status_code == 200, url
    return response


def links(response, pattern):
    return {urldefrag(urljoin(response.url, html.unescape(one))).url for one in re.findall(pattern, response.text)}
