import io
import json
import os
import sys
from functools import cache
from pathlib import Path

import pytest
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client
from hypothesis import HealthCheck, settings
from rest_framework.test import APIClient

from learning.encoder.encoders import DEFAULT, LexicalEncoder, load_encoder, pin
from tiebreak.cli import PACKAGES
from tiebreak.errors import BadInput
from tiebreak.limits import allowances
from tiebreak.limits.allowances import Counters
from tiebreak.projects.configuration import find_or_create_project
from tiebreak.projects.credentials import issue_token
from tiebreak.projects.members import add_member

ROOT = Path(__file__).resolve().parents[1]
CACHED_FUNCTION = type(cache(len))

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("django_db") or {"db", "transactional_db", "django_db_setup"} & {*item.fixturenames}:
            item.add_marker("database")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI, a browser or service test that cannot run is a failure, as is an installation test that was asked for."""
    report = yield
    required = ["browser", "service", *(["installation"] if item.config.option.markexpr == "installation" else [])]
    needed = any(map(item.get_closest_marker, required)) or "default_encoder" in item.fixturenames
    if report.skipped and needed and os.environ.get("TIEBREAK_REQUIRE_SERVICES") == "1":
        report.outcome, report.longrepr = "failed", f"This test may not be skipped: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def fresh_process():
    """Empties the product's caches and rate limits, so that no test depends on those before it.

    The caches are found, not listed, so a new one is covered too.
    """
    for name, module in list(sys.modules.items()):
        if module and name.partition(".")[0] in PACKAGES:
            # Not `isinstance`, which would wake Django's lazy objects.
            for cached in [value for value in vars(module).values() if type(value) is CACHED_FUNCTION]:
                cached.cache_clear()
    allowances.counters = Counters()


@pytest.fixture
def vector_size(monkeypatch):
    """Sets the size of the lexical encoder's vectors. Training takes time by the cube of it."""
    return lambda size: monkeypatch.setattr(LexicalEncoder, "size", size)


@pytest.fixture
def default_encoder():
    try:
        load_encoder(pin(DEFAULT))
    except BadInput as error:
        pytest.skip(str(error))
    return pin(DEFAULT)


@pytest.fixture(scope="session")
def data_folder():
    return Path(os.environ.get("TIEBREAK_DATA", ROOT.parent / "shared" / "data"))


@pytest.fixture(scope="session")
def real_data(data_folder):
    if not data_folder.is_dir():
        pytest.skip("The public data sets are absent; TIEBREAK_DATA names their folder.")
    return data_folder


@pytest.fixture
def project(db):
    return find_or_create_project("study")


@pytest.fixture
def command(db):
    """Runs a command with --json and returns its document."""

    def run(*arguments):
        out = io.StringIO()
        call_command(*map(str, arguments), "--json", stdout=out)
        return json.loads(out.getvalue())

    return run


@pytest.fixture
def jsonl(tmp_path):
    """Writes rows to a new JSON Lines file and returns its path."""

    def write(rows):
        path = tmp_path / f"rows-{len(list(tmp_path.glob('rows-*')))}.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return write


@pytest.fixture
def load(project, command, jsonl):
    """Imports rows into `project` and returns the report."""
    return lambda rows, *flags: command("import", project.slug, jsonl(rows), *flags)


@pytest.fixture
def api(project):
    """Makes an API client with a new token."""

    def client(role, name=None, project=project):
        _, secret = issue_token(project, name or role, role, actor="test")
        return APIClient(headers={"Authorization": f"Bearer {secret}"})

    return client


@pytest.fixture
def signed_in(project):
    """Makes a web client that is signed in as a new member, whose password is `password`."""

    def client(role, name=None, project=project):
        user = User.objects.create_user(name or role, password="password")
        web = Client()
        web.member = add_member(project, user.username, role, actor="test", user=user)
        web.force_login(user, backend="django.contrib.auth.backends.ModelBackend")
        return web

    return client
