"""Each database in `databases/` opens through the migrations, and answers as it did when it was made."""

import json
import lzma
import sqlite3
from contextlib import closing

import pytest

from compatibility.asking import ask
from compatibility.keep_database import FOLDER
from services.sandbox import Sandbox
from services.servers import Postgres, postgres_programs

pytestmark = pytest.mark.parametrize("kept", sorted(FOLDER.iterdir()), ids=lambda folder: folder.name)


@pytest.fixture
def old(kept, tmp_path):
    """An installation whose database no command has opened yet."""
    (home := tmp_path / "old").mkdir()
    with closing(sqlite3.connect(home / "tiebreak.sqlite3")) as database:
        database.executescript(lzma.decompress((kept / "database.sql.xz").read_bytes()).decode())
    site = Sandbox(home)
    assert sorted(site.query("SELECT kind FROM versions_activeversion")) == [("controller",), ("reward",), ("router",)]
    return site


def test_it_is_whole_on_sqlite(kept, old):
    check_answers(kept, old)
    assert old.query("PRAGMA foreign_key_check") == []


def test_its_imports_can_be_retracted_and_restored(kept, old):
    imports = [one["batch"] for one in ask({}, ["imports study"], old.env)["imports study"]["imports"]]
    steps = [f"retract study {batch}{flag}" for flag in ("", " --undo") for batch in imports]
    reports = ask({}, steps, old.env)
    assert reports[steps[0]]["removed"]["votes"] > 400
    check_answers(kept, old)


@pytest.mark.service
@pytest.mark.skipif(not postgres_programs(), reason="PostgreSQL's server is not installed.")
def test_it_is_whole_on_postgresql(kept, old, tmp_path):
    """A backup keeps the old tables, so PostgreSQL runs the later migrations itself."""
    old.run("backup", tmp_path / "backup.zip")
    with closing(Postgres()) as server:
        new = Sandbox(tmp_path, server.new_database())
        new.run("restore", tmp_path / "backup.zip")
        check_answers(kept, new)


def check_answers(kept, site):
    recorded = json.loads(lzma.decompress((kept / "recorded.json.xz").read_bytes()))
    answers = ask(recorded["files"], recorded["answers"], site.env)
    found = list(differences(recorded["answers"], answers, ()))
    assert not found, "\n".join(found[:40])


def differences(then, now, place):
    """An object may have gained keys. Numbers may differ as they do between two processors."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then:
            yield from differences(then[key], now.get(key, "(missing)"), (*place, key))
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for at, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, (*place, at))
    elif now != (pytest.approx(then, abs=2e-4) if isinstance(then, float) else then):
        yield f"{' > '.join(map(str, place))} was {then!r:.200} and is {now!r:.200}"
