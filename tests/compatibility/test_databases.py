"""Each database in `databases/` opens through the migrations, and answers as it did when it was made."""

import json
import lzma
import sqlite3
from base64 import b64encode
from contextlib import closing

import psycopg
import pytest
import standardwebhooks

from compatibility.asking import ask
from compatibility.keep_database import FOLDER
from services.sandbox import Sandbox
from services.servers import Postgres, postgres_programs
from support.receiver import Receiver

pytestmark = pytest.mark.parametrize("kept", sorted(FOLDER.iterdir()), ids=lambda folder: folder.name)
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


def test_its_doubts_stay_with_the_reward_model_that_raised_them(kept, old):
    if kept.name != "0.1.0":
        pytest.skip("Only this release stored doubts without their version.")
    before = old.query("SELECT judgment_id, probability FROM reward_doubtedvote ORDER BY 1")
    old.run("versions", "study")
    active = "SELECT version_id FROM versions_activeversion"
    assert (
        old.query(f"SELECT judgment_id, probability FROM reward_doubt WHERE version_id IN ({active}) ORDER BY 1")
        == before
        != []
    )


def test_its_imports_can_be_retracted_and_restored(kept, old):
    files, questions = (recorded(kept)[key] for key in ("files", "answers"))
    before = ask(files, [*questions, "imports study"], old.env)
    imports = [one["batch"] for one in before.pop("imports study")["imports"]]
    steps = [f"retract study {batch}{flag}" for flag in ("", " --undo") for batch in imports]
    steps.insert(len(imports), "versions study")
    after = ask(files, [*steps, *questions], old.env)
    assert [one["state"] for one in after["versions study"]["versions"]] == ["tainted"] * 3
    assert after[steps[0]]["removed"]["votes"] > 400
    assert list(differences(before, after, (), {})) == []


@pytest.mark.service
@pytest.mark.skipif(not postgres_programs(), reason="PostgreSQL's server is not installed.")
def test_it_is_whole_on_postgresql(kept, old, tmp_path):
    """A backup keeps the old tables, so PostgreSQL runs the later migrations itself."""
    old.run("backup", tmp_path / "backup.zip")
    with closing(Postgres()) as server:
        new = Sandbox(tmp_path, server.new_database())
        new.run("restore", tmp_path / "backup.zip")
        check_answers(kept, new)


def test_its_decisions_keep_their_prompts_for_a_full_period_from_the_upgrade(kept, old):
    if kept.name != "0.1.0":
        pytest.skip("Only this release kept prompts without a period.")
    with closing(sqlite3.connect(old.home / "tiebreak.sqlite3")) as database, database:
        database.execute("UPDATE router_route SET created = '2020-01-01 00:00:00'")
    before = old.query("SELECT task FROM router_route")
    old.run("project", "study")
    assert before
    assert old.query("SELECT task FROM router_route WHERE retained_since > datetime('now', '-1 hour')") == before


def test_its_services_keep_their_imports_and_its_former_curators_lose_the_admin(kept, old):
    if kept.name != "0.1.0":
        pytest.skip("Only this release knew no senders, and left former curators their staff status.")
    with closing(sqlite3.connect(old.home / "tiebreak.sqlite3")) as database:
        database.executescript("""
            INSERT INTO auth_user
                (id, username, password, is_staff, is_superuser, is_active, first_name, last_name, email, date_joined)
            VALUES (901, 'former', '', 1, 0, 1, '', '', '', date()), (902, 'present', '', 1, 0, 1, '', '', '', date());
            INSERT INTO projects_member (id, project_id, name, role, user_id, is_active, created)
            VALUES (901, 1, 'former', 'annotator', 901, 1, date()), (902, 1, 'present', 'curator', 902, 1, date()),
                (903, 1, 'sender', 'service', NULL, 1, date());
            UPDATE files_import SET actor = 'sender' WHERE id = 1;
            INSERT INTO jobs_job (id, project_id, kind, arguments, key, queue, foreground, status, attempt, worker,
                cancel_requested, done, message, error, traceback, created, run_after)
            VALUES (901, 1, 'import', '{"actor": "sender"}', '', 'default', 0, 'waiting', 0, '', 0, 0, '', '', '',
                date(), date());
        """)
    old.run("token", "study", "dashboard", "--role", "viewer")
    assert old.query("SELECT username FROM auth_user WHERE id > 900 AND is_staff") == [("present",)]
    assert old.query("SELECT id, sender_id FROM files_import WHERE sender_id") == [(1, 903)]
    assert old.query("SELECT json_extract(arguments, '$.sender') FROM jobs_job WHERE id = 901") == [(903,)]


def test_a_version_whose_batch_was_quarantined_before_the_upgrade_stops_serving(kept, old):
    if kept.name != "0.1.0":
        pytest.skip("Only this release let such a version serve on.")
    with closing(sqlite3.connect(old.home / "tiebreak.sqlite3")) as database, database:
        database.execute("UPDATE router_batch SET state = 'quarantined', reason = 'Quarantined by x.' WHERE file_id")
    old.run("versions", "study")
    [(job,)] = old.query("SELECT id FROM jobs_job WHERE kind = 'review_versions' AND status = 'waiting'")
    assert old.start("shell", "-c", f"from tiebreak.jobs.running import run; run({job})").wait() == 0
    states = {one["kind"]: one["state"] for one in old.run("versions", "study")["versions"]}
    # An annotator was excluded too, but before any of them was trained.
    assert states == {"controller": "active", "reward": "active", "router": "tainted"}


@pytest.fixture
def receiver(kept, old):
    """The old database has a webhook to it, rotated just now, and once had many others."""
    if kept.name != "0.1.0":
        pytest.skip("Only this release stored secrets as they are.")
    with Receiver() as server, closing(sqlite3.connect(old.home / "tiebreak.sqlite3")) as database, database:
        database.execute("PRAGMA secure_delete=OFF")
        url = f"http://127.0.0.1:{server.port}/"
        database.executemany(
            "INSERT INTO webhooks_webhook"
            " (project_id, url, events, is_active, secret, previous_secret, rotated, created)"
            " SELECT id, ?, '[]', 1, ?, ?, datetime(), datetime() FROM projects_project WHERE slug = 'study'",
            [(url, *SECRETS[:2]), *[(url, SECRETS[2], "")] * 2000],
        )
        database.execute("DELETE FROM webhooks_webhook WHERE id > 1")
        database.commit()
        yield server


def test_its_webhooks_sign_as_before_and_no_file_keeps_their_secrets(old, receiver):
    check_signing(old, receiver)
    assert [file.name for file in old.home.glob("tiebreak.sqlite3*") if b"whsec_" in file.read_bytes()] == []
    # The key in the home folder goes on decrypting once the variable takes its place.
    old.env["TIEBREAK_SECRET_KEY"] = "".join(map(str, range(40)))
    check_signing(old, receiver)


def test_its_backup_gives_paused_webhooks_that_sign_as_before(old, receiver, tmp_path):
    check_restored_signing(old, Sandbox(tmp_path), receiver)
    assert [file.name for file in tmp_path.glob("tiebreak.sqlite3*") if b"whsec_" in file.read_bytes()] == []


@pytest.mark.service
@pytest.mark.skipif(not postgres_programs(), reason="PostgreSQL's server is not installed.")
def test_its_secrets_are_encrypted_on_postgresql(old, receiver, tmp_path):
    with closing(Postgres()) as server:
        check_restored_signing(old, new := Sandbox(tmp_path, server.new_database()), receiver)
        with psycopg.connect(new.database_url) as database:
            database.execute("CHECKPOINT")
        [(stored,)] = new.query("SELECT pg_read_binary_file(pg_relation_filepath('webhooks_webhook'))")
        assert (b"127.0.0.1" in stored, b"whsec_" in stored) == (True, False)


def check_restored_signing(old, new, receiver):
    old.run("backup", backup := old.home / "backup.zip")
    assert new.run("restore", backup)["paused_webhooks"] == [{"project": "study", "id": 1}]
    check_signing(new, receiver)


def check_signing(site, receiver):
    site.env["TIEBREAK_WEBHOOK_NETWORKS"] = "127.0.0.1"
    site.run_all(("webhook", "study", "--enable", "1"), ("webhook", "study", "--test", "1"))
    request = receiver.requests.pop()
    for secret in SECRETS[:2]:
        assert standardwebhooks.Webhook(secret).verify(request.body, request.headers)["type"] == "webhook.test"


def recorded(kept):
    return json.loads(lzma.decompress((kept / "recorded.json.xz").read_bytes()))


def check_answers(kept, site):
    files, then = (recorded(kept)[key] for key in ("files", "answers"))
    now, found = ask(files, then, site.env), []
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
