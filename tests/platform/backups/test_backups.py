"""On the tests' own database. tests/services/test_moving.py takes a backup from one kind of database to the other."""

import hashlib
import io
import json
import os
import stat
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from django.apps import apps
from django.contrib.auth.models import Permission
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.models import JSONField, Value
from django.utils import timezone

from annotations.leasing import lease_next
from annotations.models import Comparison, CriterionPair, Judgment, Pairing, Prompt, Question
from annotations.voting import Vote, cast_vote
from support.crowd import new_annotator, vote_on_next
from support.picture_rows import asking
from support.rows import row
from tiebreak.backups.backup import back_up
from tiebreak.backups.models import Backup, record_backup
from tiebreak.errors import BadInput
from tiebreak.files.models import Import, StoredChunk, StoredFile
from tiebreak.images.models import PictureChunk
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import enqueue
from tiebreak.projects import audit

pytestmark = pytest.mark.django_db(transaction=True)

AWKWARD = 'Tab\t, quote ", backslash \\N, line\r\nand \u2028 🙂'


def everything():
    models = set(apps.get_models(include_auto_created=True)) - {Backup, StoredFile, StoredChunk}
    return {model._meta.db_table: list(model._base_manager.order_by("pk").values()) for model in models}


def records():
    return dict(Backup.objects.values_list("file", "created"))


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def edit(path, change=lambda manifest: None, **tables):
    """Changes a backup and keeps its checksums right."""
    members = members_of(path)
    manifest = json.loads(members["manifest.json"])
    for table, content in tables.items():
        members[name := f"tables/{table}.jsonl"] = content
        manifest["sha256"][name] = hashlib.sha256(content).hexdigest()
    change(manifest)
    rewrite(path, members | {"manifest.json": json.dumps(manifest)})


@pytest.fixture
def backup(load, tmp_path):
    load([row(0, prompt=AWKWARD, winner="a", metadata={"id": 2**70, "text": AWKWARD}), row(1), row(2)])
    return tmp_path / "study.zip"


def test_a_restore_brings_back_every_row_and_file_and_uses_no_key_again(backup, project, command, api):
    client, voter = api("curator"), new_annotator(project)
    vote_on_next(voter, reason=AWKWARD)
    Judgment.objects.filter(reason=AWKWARD).update(seconds=float("inf"))
    json_null = Job.objects.create(project=project, kind="old", key="old", result=Value(None, JSONField()))
    deleted = audit.record(project, "test", "was deleted").pk
    project.audit_entries.filter(pk=deleted).delete()
    stored = default_storage.save("uploads/kept", ContentFile(bytes(range(256)) * 5000))
    before = everything()

    saved = command("backup", backup)
    assert saved["rows"] == sum(map(len, before.values()))
    assert sys.platform == "win32" or stat.S_IMODE(backup.stat().st_mode) == 0o600
    vote_on_next(voter)
    default_storage.delete(stored)

    assert command("restore", backup, "--replace")["migrated"] == []
    assert everything() == before
    assert Job.objects.get(result__isnull=False).pk == json_null.pk
    with default_storage.open(stored) as file:
        assert file.read() == bytes(range(256)) * 5000
    assert audit.record(project, "test", "is new").pk > deleted
    assert client.get("/api/v1/projects/study/judgments/").status_code == 200
    assert vote_on_next(voter)


def test_a_restore_brings_back_criteria_rankings_rewrites_and_pictures(project, load, command, tmp_path):
    command("project", "study", "--set", 'criteria=[{"name": "safety", "question": "Safer?"}]')
    pool = [{"model": name, "text": f"By {name}."} for name in "xyz"]
    load([asking("red", winner="a", criteria={"safety": -2}, rewrite=AWKWARD, review="accepted")])
    load([{"prompt": "Which?", "responses": pool}])
    command("project", "study", *(f"--set={one}" for one in ("criteria=[]", "task=rank", "gold_rate=0")))
    project.refresh_from_db()
    Comparison.objects.filter(votes=1).update(wanted=0)
    done, busy = (new_annotator(project, name) for name in ("done", "busy"))
    cast_vote(done, lease_next(done)[0], Vote(ranks=[1, 2, 2]))
    held = lease_next(busy)[0]
    command("fit", "study")
    before = everything()
    assert all(before[model._meta.db_table] for model in (CriterionPair, Question, Pairing, PictureChunk))

    command("backup", path := tmp_path / "study.zip")
    command("project", "study", "--delete", "--yes")
    command("restore", path, "--replace")
    assert everything() == before
    assert cast_vote(busy, held, Vote(ranks=[3, 2, 1]))[1]


def test_votes_go_on_during_a_backup_and_it_holds_none_of_them(backup, project):
    def vote(name):
        try:
            return vote_on_next(new_annotator(project, name))
        finally:
            connection.close()

    before, cast = everything(), []

    def meanwhile(done, total, message):
        # Between the tables of leases and of votes.
        if message == "Saving annotations_comparison":
            with ThreadPoolExecutor() as elsewhere:
                cast.append(elsewhere.submit(vote, "late").result())

    back_up(backup, meanwhile)
    assert [Judgment.objects.filter(pk=judgment.pk).exists() for judgment in cast] == [True]
    lines = {table: members_of(backup)[f"tables/{table}.jsonl"].count(b"\n") for table in before}
    assert lines == {table: len(rows) for table, rows in before.items()}


def forget_old_models():
    """Migrating back, in any test, brings a model that has since been deleted, and another's old permissions."""
    call_command("remove_stale_contenttypes", interactive=False)
    Permission.objects.filter(codename__endswith="_ledger").delete()


def test_a_backup_from_before_a_migration_opens_after_it(backup, command):
    # The older tables have no place for them.
    Import.objects.update(digests=[])
    Prompt.objects.update(predates_tools=True)
    forget_old_models()
    before = everything()
    call_command("migrate", "files", "0001", verbosity=0)
    try:
        call_command("migrate", "backups", "zero", verbosity=0)
        assert command("backup", backup)["recorded"] is False
        assert "files_storedfile" not in connection.introspection.table_names()
        migrated = command("restore", backup, "--replace")["migrated"]
        assert {"files.0002_stored_files", "backups.0001_initial"} <= set(migrated)
        assert list(records()) == [str(backup)]
        forget_old_models()
        assert everything() == before
        assert not StoredFile.objects.exists()
    finally:
        call_command("migrate", verbosity=0)


def test_a_restore_that_is_refused_or_fails_changes_nothing(backup, project, command):
    command("backup", backup)
    good, members = backup.read_bytes(), members_of(backup)
    vote_on_next(new_annotator(project))
    before, recorded = everything(), records()
    with pytest.raises(CommandError, match=r"already has users or projects.*--replace"):
        command("restore", backup)

    with zipfile.ZipFile(backup) as archive:
        inside = archive.getinfo("tables/auth_permission.jsonl").header_offset + 200
    for harm, message in [
        (backup.unlink, "No such file"),
        (lambda: backup.write_bytes(b""), "not a Tiebreak backup"),
        (lambda: backup.write_bytes(good[:-100]), "cut short"),
        (lambda: backup.write_bytes(good[:inside] + bytes([good[inside] ^ 1]) + good[inside + 1 :]), "damaged"),
        (lambda: rewrite(backup, {"other.txt": b""}), "not a Tiebreak backup"),
        (lambda: rewrite(backup, {"manifest.json": b"[]"}), "not a Tiebreak backup"),
        (lambda: rewrite(backup, members | {"tables/annotations_judgment.jsonl": b""}), "judgment.*checksum"),
        (lambda: edit(backup, lambda one: one.update(format=2)), "format 2, from a newer Tiebreak"),
        (lambda: edit(backup, lambda one: one.update(created="Monday")), "damaged"),
        (lambda: edit(backup, lambda one: one.update(created="2026-01-02T03:04:05")), "no zone"),
        (lambda: edit(backup, lambda one: one["migrations"].append("jobs.9999_x")), r"newer.*jobs\.9999_x"),
        (lambda: edit(backup, lambda one: one["tables"].pop("jobs_job")), "the table jobs_job"),
        (lambda: edit(backup, lambda one: one["files"].append("../secret-key")), "outside the stored files"),
        # This one is found only after the old tables have been dropped.
        (lambda: edit(backup, annotations_prompt=b""), "reference between rows does not fit"),
    ]:
        backup.write_bytes(good)
        harm()
        with pytest.raises(CommandError, match=message):
            command("restore", backup, "--replace")
        assert (everything(), records()) == (before, recorded)


def test_a_backup_replaces_only_a_backup_and_only_once_it_is_whole(backup, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    backup.write_text("Notes")
    for path, message in [(backup, "not a backup"), (tmp_path, "not a backup"), (tmp_path / "a" / "b", "No such")]:
        with pytest.raises(BadInput, match=message):
            back_up(path)
    assert backup.read_text() == "Notes"

    backup.unlink()
    back_up(backup)
    earlier, names, recorded = backup.read_bytes(), set(tmp_path.iterdir()), records()
    with pytest.raises(KeyboardInterrupt):
        back_up(backup, interrupt)
    assert (backup.read_bytes(), set(tmp_path.iterdir()), records()) == (earlier, names, recorded)


def test_a_backup_is_recorded_by_its_absolute_path_at_the_moment_of_its_snapshot(backup, monkeypatch):
    monkeypatch.chdir(backup.parent)
    for name in (backup.name, f"../{backup.parent.name}/{backup.name}"):
        times = [timezone.now()]
        assert back_up(Path(name), lambda *_, times=times: times.append(timezone.now()))["recorded"]
        assert list(records()) == [str(backup)]
        assert times[0] <= records()[str(backup)] <= times[1]


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such a name.")
def test_a_name_that_is_not_utf8_is_recorded_too(backup):
    back_up(backup.with_name(os.fsdecode(b"caf\xe9.zip")))
    assert list(records()) == [str(backup.with_name("caf\ufffd.zip"))]


def test_a_read_only_database_is_backed_up_without_a_record(backup):
    switch = "PRAGMA query_only = {}" if connection.vendor == "sqlite" else "SET default_transaction_read_only = {}"
    with connection.cursor() as cursor:
        cursor.execute(switch.format("on"))
        try:
            call_command("backup", backup, stdout=(out := io.StringIO()))
        finally:
            cursor.execute(switch.format("off"))
    assert "Keep track of this file yourself" in out.getvalue()
    assert members_of(backup)["tables/annotations_comparison.jsonl"].count(b"\n") == 3
    assert records() == {}


def test_a_restore_keeps_every_record_and_adds_its_own_file(backup, command):
    forgotten, rewritten, outdated, later, moved = map(backup.with_name, ("a", "b", "c", "d", "moved"))
    for path in (forgotten, rewritten, outdated):
        record_backup(path, timezone.now())
    back_up(backup)
    for path in (rewritten, later, moved):
        record_backup(path, timezone.now())
    expected = records()
    # The backup knows better than the database in these two cases.
    Backup.objects.filter(file=forgotten).delete()
    Backup.objects.filter(file=outdated).update(created=expected[str(forgotten)])
    backup.replace(moved)

    command("restore", moved, "--replace")
    assert records() == expected | {str(moved): expected[str(backup)]}


def test_a_restored_copy_does_not_go_on_calling_endpoints(backup, project, command):
    enqueue("generate", project)
    command("backup", backup)
    command("restore", backup, "--replace")
    assert dict(Job.objects.values_list("kind", "status")) == {"generate": "cancelled", "refit": "waiting"}
