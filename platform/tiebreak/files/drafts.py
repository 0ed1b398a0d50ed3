"""Unfinished and scratch files, which are cleared away even if their process is killed. It imports no Django.

Each is in a folder of its own, whose writer holds a lock for as long as it lives:

    .tiebreak-draft-HEX/lock
    .tiebreak-draft-HEX/work/...

Whoever makes such a folder first removes those beside it that nobody holds.
"""

import os
import re
import secrets
import shutil
import stat
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import BaseFileLock, FileLock

PREFIX, LOCK, WORK = ".tiebreak-draft-", "lock", "work"
DRAFT = re.compile(re.escape(PREFIX) + "[0-9a-f]{16}")
# Release 0.1.0 wrote these, and held no lock on them.
OLD_EXPORT = re.compile(r"\.[0-9a-f]{12}\.part")
OLD_BACKUP = re.compile(r"\.tiebreak-backup-[a-z0-9_]{8}")
# Where no lock can tell, a draft that has not changed for this long has no writer.
IDLE_SECONDS = 3600
# filelock raises NotImplementedError on a file system without locks. Its Timeout is an OSError.
NOT_LOCKED = (OSError, NotImplementedError)


@contextmanager
def scratch_folder(parent: Path | None = None, *, private: bool = True) -> Iterator[Path]:
    """Yield an empty folder under `parent`, which is the system's temporary folder by default.

    It is removed afterwards. If the process is killed, the next call with the same `parent` removes it.
    """
    parent = Path(parent or tempfile.gettempdir()).absolute()
    remove_abandoned(parent)
    draft = parent / f"{PREFIX}{secrets.token_hex(8)}"
    draft.mkdir(0o700 if private else 0o777)
    with ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, draft, ignore_errors=True)
        # Where there are no locks, nobody else can take this one either, so the draft is safe.
        with suppress(*NOT_LOCKED):
            cleanup.enter_context(_lock(draft))
        cleanup.callback(shutil.rmtree, draft / WORK, ignore_errors=True)
        # Only now, because `remove_abandoned` takes this folder as proof that the lock was once held.
        (draft / WORK).mkdir()
        yield draft / WORK


@contextmanager
def draft_of(target: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Yield a new file, which takes the place of `target` if the block ends without an error."""
    mode = 0o600 if private else 0o666
    # On Windows a file keeps the access rights of the folder that it was made in.
    with scratch_folder(target.parent, private=private) as folder:
        with open(folder / "part", "wb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            yield file
        (folder / "part").replace(target)


def remove_abandoned(parent: Path) -> None:
    """Remove the drafts that this user's killed processes left in `parent`. What cannot be removed is passed over."""
    with suppress(OSError):
        for name in os.listdir(parent):  # noqa: PTH208 (a Path for each name is slow in a large folder)
            with suppress(*NOT_LOCKED):
                if DRAFT.fullmatch(name):
                    _remove_draft(parent / name)
                elif OLD_EXPORT.fullmatch(name) or OLD_BACKUP.fullmatch(name):
                    _remove_old_draft(parent / name)


def _lock(draft: Path) -> BaseFileLock:
    # Not thread-local: a scratch file may be made in one thread and removed at exit by another.
    return FileLock(draft / LOCK, blocking=False, thread_local=False)


def _remove_draft(draft: Path) -> None:
    status = draft.lstat()
    if stat.S_ISDIR(status.st_mode) and _is_mine(status) and ((draft / WORK).exists() or _is_idle(status)):
        with _lock(draft):
            shutil.rmtree(draft / WORK, ignore_errors=True)
        # Windows cannot remove a lock that is held.
        shutil.rmtree(draft, ignore_errors=True)


def _remove_old_draft(path: Path) -> None:
    status = path.lstat()
    if not (stat.S_ISREG(status.st_mode) and _is_mine(status) and _is_idle(status)):
        return
    # A person could choose a name such as .tiebreak-backup-20260101, even for a whole backup.
    if OLD_EXPORT.fullmatch(path.name) or _is_unfinished_zip(path):
        path.unlink()


def _is_unfinished_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (b"", b"PK\3\4") and not zipfile.is_zipfile(file)


def _is_mine(status: os.stat_result) -> bool:
    return sys.platform == "win32" or status.st_uid == os.geteuid()


def _is_idle(status: os.stat_result) -> bool:
    return time.time() - status.st_mtime > IDLE_SECONDS
