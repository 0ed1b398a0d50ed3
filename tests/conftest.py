import gc
import io
import json
import os
import random
import shutil
import sys
from functools import cache, lru_cache
from pathlib import Path
from unittest.mock import patch

import pytest
from django.conf import settings as django_settings
from django.contrib.auth.models import User
from django.contrib.contenttypes.models import ContentType
from django.core.management import call_command
from django.db import connection
from django.test import Client, TransactionTestCase
from hypothesis import HealthCheck, settings
from rest_framework.test import APIClient

from annotations.gold import checks
from learning.encoder.encoders import DEFAULT, LexicalEncoder, load_encoder, pin
from support.databases import copy_migrated_sqlite, empty_tables
from support.oidc import Provider, switch_on
from support.stand_in import StandIn
from tiebreak import urls  # noqa: F401  It loads the admin's pages.
from tiebreak.cli import PACKAGES
from tiebreak.errors import BadInput
from tiebreak.limits import allowances
from tiebreak.limits.allowances import Counters
from tiebreak.projects.configuration import find_or_create_project
from tiebreak.projects.credentials import issue_token
from tiebreak.projects.members import add_member

ROOT = Path(__file__).resolve().parents[1]
STORED_FILES = django_settings.MEDIA_ROOT
CACHED_FUNCTION = type(cache(len))
# These folders run first, so that no worker is left with a long test at the end.
SLOWEST = ("tests/services/", "tests/docs/", "tests/compatibility/", "tests/browser/", "tests/access/")
# Tests of parsing and of who may do what. They only keep their rows in the database.
SQLITE_IS_ENOUGH = ("tests/annotations/formats/", "tests/access/")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """Mark the tests before `-m` chooses among them, and order them after pytest-django has."""
    for item in items:
        if item.get_closest_marker("django_db") or {"db", "transactional_db", "django_db_setup"} & {*item.fixturenames}:
            item.add_marker("database")
            if can_differ_on_postgres(item):
                item.add_marker("postgres")
    result = yield
    # Each file's tests stay together, so that its fixtures are made once.
    items.sort(key=lambda item: ([not item.nodeid.startswith(folder) for folder in SLOWEST], item.path))
    return result


def can_differ_on_postgres(item):
    """Say whether a test that uses the database should run again on PostgreSQL, even without the `postgres` mark."""
    if item.get_closest_marker("browser") or item.get_closest_marker("service"):
        return False
    mark = item.get_closest_marker("django_db")
    commits = (mark and mark.kwargs.get("transaction")) or "transactional_db" in item.fixturenames
    uses_the_connection = "connection" in vars(item.module)
    return commits or uses_the_connection or not item.nodeid.startswith(SQLITE_IS_ENOUGH)


def pytest_collection_finish():
    """Spare the garbage collector the modules, which never die, and have it run less often."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI, a test fails if it skips for want of data, a model, a browser or a server."""
    report = yield
    required = ["browser", "service", *(["installation"] if item.config.option.markexpr == "installation" else [])]
    needed = any(map(item.get_closest_marker, required)) or {"default_encoder", "real_data"} & {*item.fixturenames}
    if report.skipped and needed and os.environ.get("TIEBREAK_REQUIRE_SERVICES") == "1":
        report.outcome, report.longrepr = "failed", f"This test may not be skipped: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def django_db_keepdb():
    """On SQLite the test database starts as a copy, which Django must not replace. It goes with the home folder."""
    return connection.vendor == "sqlite"


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    """Prepare the test database. Each process has its own home and database name, so none needs a worker's suffix."""
    if connection.vendor == "sqlite":
        copy_migrated_sqlite(connection.settings_dict["TEST"]["NAME"])
    with patch.object(TransactionTestCase, "_fixture_teardown", lambda _: forget_commits()):
        yield


def forget_commits():
    """Undo a test that ran outside a transaction."""
    empty_tables()
    ContentType.objects.clear_cache()
    shutil.rmtree(STORED_FILES, ignore_errors=True)


@pytest.fixture(scope="module", autouse=True)
def no_stored_files():
    """A rollback leaves a test's uploads on the disk, and which files ran earlier in a worker differs by run."""
    shutil.rmtree(STORED_FILES, ignore_errors=True)


@lru_cache(maxsize=1)
def product_caches(modules_loaded):
    """Find the product's caches, so that a new one is covered too. Only an import can add one."""
    modules = [module for name, module in list(sys.modules.items()) if module and name.partition(".")[0] in PACKAGES]
    # Not `isinstance`, which would wake Django's lazy objects.
    return {value for module in modules for value in list(vars(module).values()) if type(value) is CACHED_FUNCTION}


@pytest.fixture(autouse=True)
def fresh_process():
    """Empties the product's caches and rate limits, so that no test depends on those before it."""
    for cached in product_caches(len(sys.modules)):
        cached.cache_clear()
    allowances.counters = Counters()


@pytest.fixture(autouse=True)
def seeded_draws(monkeypatch):
    """Sides, the order of a ranking and the draw of gold are the same in every run."""
    monkeypatch.setattr(checks, "chance", random.Random(0))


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


@pytest.fixture
def image_encoder():
    from learning.encoder.images import load_image_encoder, pin_image_encoder

    try:
        load_image_encoder(pinned := pin_image_encoder())
    except BadInput as error:
        pytest.skip(str(error))
    return pinned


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


@pytest.fixture
def stand_in(monkeypatch):
    """An OpenAI-compatible server. Failed calls to it are retried almost at once."""
    monkeypatch.setattr("tiebreak.endpoints.runs.FIRST_WAIT", 0.001)
    monkeypatch.setattr("tiebreak.endpoints.runs.TICK", 0.005)
    with StandIn() as server:
        yield server


@pytest.fixture(scope="session")
def oidc_provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def provider(oidc_provider):
    """An OpenID Connect provider, which behaves well until the test tells it otherwise."""
    oidc_provider.reset()
    return oidc_provider


@pytest.fixture
def sso(provider, settings, monkeypatch, project):
    """Switches single sign-on on. Call it to change the variables: `sso(NAME="Okta")` sets TIEBREAK_OIDC_NAME."""

    def configure(**variables):
        rules = {"raters": {"study": "annotator"}, "leads": {"study": "curator"}}
        switch_on(settings, monkeypatch, **{"ISSUER": provider.url, "ROLES": rules, **variables})

    configure()
    return configure


@pytest.fixture
def endpoint(project, command, stand_in):
    """Adds an endpoint of the stand-in's to `project`, or changes it. Its model has its name."""

    def save(name, *flags):
        model = () if "--model" in flags else ("--model", name)
        return command("endpoint", project.slug, name, "--url", stand_in.url, *model, *flags)

    return save
