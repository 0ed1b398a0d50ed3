"""Each database in `databases/` opens through the migrations, and answers as it did when it was made."""

import json
import lzma
import sqlite3
from base64 import b64encode
from contextlib import closing
from copy import deepcopy

import psycopg
import pytest
import standardwebhooks

from compatibility.asking import ask
from compatibility.keep_database import FOLDER
from services.sandbox import Sandbox
from services.servers import Postgres, postgres_programs
from support.databases import copy_database
from support.receiver import Receiver

FIRST = FOLDER / "0.1.0"
first_release_only = pytest.mark.parametrize("kept", [FIRST], ids=[FIRST.name], indirect=True)
# What was stored must be equal. What is estimated from it follows today's methods, and may move this far.
ESTIMATES = {
    **dict.fromkeys(("weight", "model_weight", "risk"), 0.25),
    **dict.fromkeys(("score", "low", "high", "kinds"), 0.05),
    "agreement": 0.1,
    "margin": 0.25,
    "rating": 8,
    "tie_probability": 0.005,
    "compared": 2,
}
SECRETS = [f"whsec_{b64encode(bytes([number]) * 32).decode()}" for number in (1, 2, 3)]
ESTIMATING = ("export", "leaderboard", "annotators")
PAUSED = [{"project": "study", "id": 1}]
# What the first release could leave behind: old decisions, a former curator who is still staff, a service's imports,
# and a quarantined batch whose version serves on.
HISTORY = """
UPDATE router_route SET created = '2020-01-01 00:00:00';
INSERT INTO auth_user
    (id, username, password, is_staff, is_superuser, is_active, first_name, last_name, email, date_joined)
VALUES (901, 'former', '', 1, 0, 1, '', '', '', date()), (902, 'present', '', 1, 0, 1, '', '', '', date());
INSERT INTO projects_member (id, project_id, name, role, user_id, is_active, created)
VALUES (901, 1, 'former', 'annotator', 901, 1, date()), (902, 1, 'present', 'curator', 902, 1, date()),
    (903, 1, 'sender', 'service', NULL, 1, date());
UPDATE files_import SET actor = 'sender' WHERE id = 1;
INSERT INTO jobs_job (id, project_id, kind, arguments, key, queue, foreground, status, attempt, worker,
    cancel_requested, done, message, error, traceback, created, run_after)
VALUES (901, 1, 'import', '{"actor": "sender"}', '', 'default', 0, 'waiting', 0, '', 0, 0, '', '', '', date(), date());
UPDATE router_batch SET state = 'quarantined', reason = 'Quarantined by x.' WHERE file_id;
"""


def unopened(kept, home, history=""):
    """Return an installation whose database no command has opened yet. `history` is SQL to run on it."""
    with closing(sqlite3.connect(home / "tiebreak.sqlite3")) as database:
        database.execute("PRAGMA synchronous=OFF")
        database.executescript(lzma.decompress((kept / "database.sql.xz").read_bytes()).decode() + history)
    site = Sandbox(home)
    assert sorted(site.query("SELECT kind FROM versions_activeversion")) == [("controller",), ("reward",), ("router",)]
    return site


@pytest.fixture(scope="module", params=sorted(FOLDER.iterdir()), ids=lambda folder: folder.name)
def kept(request):
    return request.param


@pytest.fixture(scope="module")
def opened(kept, tmp_path_factory):
    """The installation after its upgrade, with its `answers` and its list of `imports`. It has no torch."""
    site = unopened(kept, tmp_path_factory.mktemp("opened")).without_torch()
    files, questions = (recorded(kept)[key] for key in ("files", "answers"))
    site.answers = ask(files, [*questions, "imports study"], site.env)
    site.imports = site.answers.pop("imports study")["imports"]
    return site


def test_it_is_whole_on_sqlite(kept, opened):
    check_answers(kept, opened.answers)
    assert opened.query("PRAGMA foreign_key_check") == []


def test_its_imports_can_be_retracted_and_restored(kept, opened, tmp_path):
    copy_database(opened.home / "tiebreak.sqlite3", tmp_path / "tiebreak.sqlite3")
    steps = [f"retract study {one['batch']}{flag}" for flag in ("", " --undo") for one in opened.imports]
    steps.insert(len(opened.imports), "versions study")
    after = ask(recorded(kept)["files"], [*steps, *opened.answers], Sandbox(tmp_path).env)
    assert [one["state"] for one in after["versions study"]["versions"]] == ["tainted"] * 3
    assert after[steps[0]]["removed"]["votes"] > 400
    assert list(differences(opened.answers, after, (), {})) == []


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    """The first release's database with `HISTORY`, after its upgrade. `doubts` and `tasks` are from before it."""
    site = unopened(FIRST, tmp_path_factory.mktemp("upgraded"), HISTORY)
    site.doubts = site.query("SELECT judgment_id, probability FROM reward_doubtedvote ORDER BY 1")
    site.tasks = site.query("SELECT task FROM router_route")
    site.run("token", "study", "dashboard", "--role", "viewer")
    return site


def test_its_doubts_stay_with_the_reward_model_that_raised_them(upgraded):
    active = "SELECT version_id FROM versions_activeversion"
    doubts = f"SELECT judgment_id, probability FROM reward_doubt WHERE version_id IN ({active}) ORDER BY 1"
    assert upgraded.query(doubts) == upgraded.doubts != []


def test_its_decisions_keep_their_prompts_for_a_full_period_from_the_upgrade(upgraded):
    retained = "SELECT task FROM router_route WHERE retained_since > datetime('now', '-1 hour')"
    assert upgraded.query(retained) == upgraded.tasks != []


def test_its_services_keep_their_imports_and_its_former_curators_lose_the_admin(upgraded):
    assert upgraded.query("SELECT username FROM auth_user WHERE id > 900 AND is_staff") == [("present",)]
    assert upgraded.query("SELECT id, sender_id FROM files_import WHERE sender_id") == [(1, 903)]
    assert upgraded.query("SELECT json_extract(arguments, '$.sender') FROM jobs_job WHERE id = 901") == [(903,)]


def test_a_version_whose_batch_was_quarantined_before_the_upgrade_stops_serving(upgraded):
    [(job,)] = upgraded.query("SELECT id FROM jobs_job WHERE kind = 'review_versions' AND status = 'waiting'")
    assert upgraded.start("shell", "-c", f"from tiebreak.jobs.worker import run; run({job})").wait() == 0
    states = {one["kind"]: one["state"] for one in upgraded.run("versions", "study")["versions"]}
    # An annotator was excluded too, but before any of them was trained.
    assert states == {"controller": "active", "reward": "active", "router": "tainted"}


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as server:
        yield server


def add_plain_secrets(site, receiver):
    """Give it a webhook as the first release stored them. It was rotated just now, and there were many others."""
    with closing(sqlite3.connect(site.home / "tiebreak.sqlite3")) as database:
        database.execute("PRAGMA secure_delete=OFF")
        url = f"http://127.0.0.1:{receiver.port}/"
        database.executemany(
            "INSERT INTO webhooks_webhook"
            " (project_id, url, events, is_active, secret, previous_secret, rotated, created)"
            " SELECT id, ?, '[]', 1, ?, ?, datetime(), datetime() FROM projects_project WHERE slug = 'study'",
            [(url, *SECRETS[:2]), *[(url, SECRETS[2], "")] * 2000],
        )
        database.execute("DELETE FROM webhooks_webhook WHERE id > 1")
        database.commit()


def test_its_webhooks_sign_as_before_and_no_file_keeps_their_secrets(receiver, tmp_path):
    add_plain_secrets(old := unopened(FIRST, tmp_path), receiver)
    check_signing(old, receiver)
    assert [file.name for file in old.home.glob("tiebreak.sqlite3*") if b"whsec_" in file.read_bytes()] == []
    # The key in the home folder goes on decrypting once the variable takes its place.
    old.env["TIEBREAK_SECRET_KEY"] = "".join(map(str, range(40)))
    check_signing(old, receiver)


@pytest.fixture(scope="module")
def backup(kept, receiver, tmp_path_factory):
    """A backup keeps the old tables, so the database that it is restored to runs the later migrations itself."""
    old = unopened(kept, tmp_path_factory.mktemp("backup"))
    if kept == FIRST:
        add_plain_secrets(old, receiver)
    old.run("backup", "backup.zip")
    return old.home / "backup.zip"


@first_release_only
def test_its_backup_gives_paused_webhooks_that_sign_as_before(backup, receiver, tmp_path):
    new = Sandbox(tmp_path)
    assert new.run("restore", backup)["paused_webhooks"] == PAUSED
    check_signing(new, receiver)
    assert [file.name for file in tmp_path.glob("tiebreak.sqlite3*") if b"whsec_" in file.read_bytes()] == []


@pytest.fixture(scope="module")
def on_postgres(backup, tmp_path_factory):
    """An installation to which the backup was restored, with the `report` of that."""
    if not postgres_programs():
        pytest.skip("PostgreSQL's server is not installed.")
    with closing(Postgres()) as server:
        site = Sandbox(tmp_path_factory.mktemp("restored"), server.new_database())
        site.report = site.run("restore", backup)
        yield site


@pytest.mark.service
def test_it_is_whole_on_postgresql(kept, on_postgres):
    files, questions = (recorded(kept)[key] for key in ("files", "answers"))
    check_answers(kept, ask(files, questions, on_postgres.env))


@pytest.mark.service
@first_release_only
def test_its_secrets_are_encrypted_on_postgresql(on_postgres, receiver):
    assert on_postgres.report["paused_webhooks"] == PAUSED
    check_signing(on_postgres, receiver)
    with psycopg.connect(on_postgres.database_url) as database:
        database.execute("CHECKPOINT")
    [(stored,)] = on_postgres.query("SELECT pg_read_binary_file(pg_relation_filepath('webhooks_webhook'))")
    assert (b"127.0.0.1" in stored, b"whsec_" in stored) == (True, False)


def check_signing(site, receiver):
    site.env["TIEBREAK_WEBHOOK_NETWORKS"] = "127.0.0.1"
    site.run_all(("webhook", "study", "--enable", "1"), ("webhook", "study", "--test", "1"))
    request = receiver.requests.pop()
    for secret in SECRETS[:2]:
        assert standardwebhooks.Webhook(secret).verify(request.body, request.headers)["type"] == "webhook.test"


def recorded(kept):
    return json.loads(lzma.decompress((kept / "recorded.json.xz").read_bytes()))


def check_answers(kept, now):
    then, now, found = recorded(kept)["answers"], deepcopy(now), []
    for answers in (then, now):
        # Their order follows their risk, and their reasons and the verdict put estimates into words.
        annotators = answers["annotators study"]["annotators"]
        answers["annotators study"] = {one["name"]: one | {"reasons": len(one["reasons"])} for one in annotators}
        del answers["leaderboard study --plain"]["verdict"]
    for question in then:
        slack = ESTIMATES if question.startswith(ESTIMATING) else {}
        found += differences(then[question], now[question], (question,), slack)
    assert not found, "\n".join(found[:40])


def differences(then, now, place, slack):
    """An object may have gained keys. Numbers may differ by their `slack`, or as they do between two processors."""
    allowed = max(slack.get(key, 2e-4) for key in place) if place else 0
    # Chat templates need a call's arguments as an object, which 0.1.0 wrote as a string.
    if place[-1:] == ("arguments",) and place[0].endswith((" dpo-chat", " sft")) and type(then) is not type(now):
        then = json.loads(then)
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then:
            yield from differences(then[key], now.get(key, "(missing)"), (*place, key), slack)
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for at, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, (*place, at), slack)
    elif now != (pytest.approx(then, abs=allowed) if type(then) in (int, float) else then):
        yield f"{' > '.join(map(str, place))} was {then!r:.200} and is {now!r:.200}"
