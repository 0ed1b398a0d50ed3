"""What a killed writer leaves is removed by the next one, and nothing else is."""

import errno
import io
import os
import stat
import subprocess
import sys
import time
import zipfile
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from services.sandbox import Sandbox, eventually
from tiebreak.backups import archive
from tiebreak.files.writers import replace_file

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="It uses SIGKILL and POSIX permissions.")

# Each writes into the folder that it is given, and goes on until its standard input ends.
START = "import os, sys\nfrom pathlib import Path\ntarget = Path(sys.argv[1]) / sys.argv[2]\n"
WRITERS = {
    "export": """
from tiebreak.files.writers import replace_file
with replace_file(target) as file:
    file.write(b"private words" * 2**17)
    sys.stdin.read()
""",
    "backup": """
from datetime import datetime
from tiebreak.backups import archive
with archive.writing(target, archive.Manifest(datetime.now(), "sqlite", [])) as writer:
    writer.add("rows", [os.urandom(2**21)])
    sys.stdin.read()
""",
    "standard input": """
from tiebreak.files.readers.sources import Source
target.write_bytes(Source.named("-").path.read_bytes())
""",
    "pipe": """
from contextlib import ExitStack
from tiebreak.files.readers.sources import Source
target.write_bytes(Source.named("/dev/stdin").shards(ExitStack())[0].path.read_bytes())
""",
}


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def export(path):
    with replace_file(path) as file:
        file.write(b"rows")


def aged(path):
    os.utime(path, (time.time() - 7200,) * 2, follow_symlinks=False)


@pytest.fixture
def start(tmp_path):
    """Starts a writer, and returns it once its draft holds data."""

    def big_files():
        return {path for path in files_in(tmp_path) if path.stat().st_size >= 2**19}

    def started(kind, name):
        command = [sys.executable, "-c", START + WRITERS[kind], tmp_path, name]
        env = Sandbox(tmp_path).env | {"TMPDIR": str(tmp_path)}
        process = processes.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, env=env, umask=0o022))
        if kind in ("standard input", "pipe"):
            process.stdin.write(b"private words" * 2**17)
            process.stdin.flush()
        (process.draft,) = eventually(new_drafts, 60)
        known.add(process.draft)
        return process

    def new_drafts():
        try:
            return {path for path in big_files() - known if not path.name.startswith("whole")}
        except FileNotFoundError:  # The writer is removing an abandoned draft.
            return set()

    known = set()
    with ExitStack() as processes:
        yield started


@pytest.mark.parametrize("kind", WRITERS)
def test_the_next_writer_removes_a_killed_writers_draft_and_spares_a_live_ones(kind, start, tmp_path):
    live, killed = start(kind, "whole-1"), start(kind, "never")
    # However long a live writer has been silent.
    for path in tmp_path.rglob("*"):
        aged(path)
    killed.kill()
    killed.wait()
    assert killed.draft.exists()

    following = start(kind, "whole-2")
    assert (killed.draft.exists(), live.draft.exists()) == (False, True)
    for process in (live, following):
        process.stdin.close()
        assert process.wait(60) == 0
    assert names_in(tmp_path) == {"whole-1", "whole-2"}
    assert all(path.stat().st_size > 2**20 for path in tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["backup", "standard input"])
def test_a_draft_is_private_until_a_writer_of_another_kind_removes_it(kind, start, tmp_path):
    killed = start(kind, "never")
    killed.kill()
    killed.wait()
    assert [stat.S_IMODE(path.stat().st_mode) & 0o077 for path in tmp_path.iterdir()] == [0]
    export(tmp_path / "rows.jsonl")
    assert names_in(tmp_path) == {"rows.jsonl"}


def test_drafts_of_the_first_release_go_and_files_that_only_resemble_them_stay(tmp_path):
    with zipfile.ZipFile(whole := io.BytesIO(), "w") as zipped:
        zipped.writestr("rows", "private words")
    ours = {".0123456789ab.part": b"{}", ".tiebreak-backup-k3_x9q0z": whole.getvalue()[:40]}
    theirs = {
        ".notes.part": b"",
        "0123456789ab.part": b"",
        ".0123456789ab.part.txt": b"",
        ".tiebreak-backup-20260101": whole.getvalue(),
        ".tiebreak-backup-settings": b"daily",
        ".tiebreak-draft-0123456789abcdef": b"a file, not a folder",
        "tiebreak-database": b"",
    }
    for name, content in (ours | theirs).items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "mine" / "work").mkdir(parents=True)
    (tmp_path / ".tiebreak-draft-ffffffffffffffff").symlink_to("mine")
    (tmp_path / ".ffffffffffff.part").symlink_to(".notes.part")
    for path in tmp_path.iterdir():
        aged(path)
    # Its writer may still be at work.
    (tmp_path / ".aaaaaaaaaaaa.part").write_bytes(b"{}")

    before = names_in(tmp_path)
    with archive.writing(tmp_path / "study.zip", archive.Manifest(datetime.now(UTC), "sqlite", [])):
        pass
    assert names_in(tmp_path) == before - ours.keys() | {"study.zip"}
    assert names_in(tmp_path / "mine") == {"work"}


def test_a_draft_that_is_not_locked_yet_is_spared_for_a_while(tmp_path):
    (draft := tmp_path / ".tiebreak-draft-0123456789abcdef").mkdir()
    export(tmp_path / "rows.jsonl")
    assert list(draft.iterdir()) == []
    aged(draft)
    export(tmp_path / "rows.jsonl")
    assert names_in(tmp_path) == {"rows.jsonl"}


def test_another_users_draft_is_left_to_them(tmp_path, monkeypatch):
    (draft := tmp_path / ".tiebreak-draft-0123456789abcdef" / "work").mkdir(parents=True)
    with monkeypatch.context() as patch:
        patch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        export(tmp_path / "rows.jsonl")
    assert draft.exists()
    export(tmp_path / "rows.jsonl")
    assert not draft.exists()


@pytest.mark.parametrize("fault", [None, errno.ENOLCK, errno.ENOSYS])
@pytest.mark.filterwarnings("ignore:flock")
def test_one_process_writes_several_files_at_once_with_or_without_locks(fault, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(fault, os.strerror(fault))

    if fault:
        monkeypatch.setattr("fcntl.flock", refuse)
    (tmp_path / "plain").touch()
    with replace_file(tmp_path / "train") as train, replace_file(tmp_path / "test") as test:
        train.write(b"1")
        test.write(b"2")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"plain": b"", "train": b"1", "test": b"2"}
    assert (tmp_path / "train").stat().st_mode == (tmp_path / "plain").stat().st_mode
