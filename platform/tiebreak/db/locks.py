"""Locks that hold across threads, processes and hosts. Each ends with the process that holds it."""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings
from django.db import connection, transaction
from filelock import FileLock, Timeout

POLL_SECONDS = 0.1


class Busy(Exception):
    """Another holds the lock."""


def give_way(*_: object) -> None:
    """Raise `Busy`. Pass it as a lock's `waiting`, or as the progress that it calls, to try the lock only once."""
    raise Busy


@contextmanager
def exclusive(name: str, waiting: Callable[[], None] = lambda: None, *, once: bool = False) -> Iterator[None]:
    """Hold the lock `name` over any number of transactions. It is not re-entrant.

    `waiting` is called between tries; it can report progress, or raise to give up.
    `once` is for a name that nobody will hold again, and leaves no lock file behind.
    """
    lock = _lock(name, once)
    while not lock.take():
        waiting()
        time.sleep(POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()


def is_abandoned(name: str) -> bool:
    """Return whether a name that was held `once` is free, because its holder has let go or died."""
    lock = _lock(name, once=True)
    if free := lock.take():
        lock.release()
    return free


def try_until_commit(name: str) -> bool:
    """Take the lock `name` until the caller's transaction ends, if it is free. Tell whether it was."""
    lock = _lock(name, once=False)
    if isinstance(lock, _AdvisoryLock):
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [lock.number])
            return bool(cursor.fetchone()[0])
    # On SQLite, whoever takes it next cannot write before this transaction ends.
    if free := lock.take():
        lock.release()
    return free


def lock_key(key: str, *, shared: bool = False) -> None:
    """Lock a job's key until the caller's transaction ends.

    Requests for the job share the lock, and a worker's claim takes it alone. So votes do not wait for each other, and
    a job never starts before the votes that asked for it are visible. SQLite's single writer gives the same order.
    """
    if not connection.in_atomic_block:
        raise transaction.TransactionManagementError("A job's key is locked in a transaction.")
    if connection.vendor == "postgresql":
        function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
        with connection.preparing_cursor() as cursor:  # type: ignore[attr-defined]
            cursor.execute(f"SELECT {function}($1)", [int(key[:15], 16)])


def _lock(name: str, once: bool) -> "_AdvisoryLock | _LockFile":
    digest = hashlib.blake2b(name.encode(), digest_size=7).hexdigest()
    return _AdvisoryLock(int(digest, 16)) if connection.vendor == "postgresql" else _LockFile(digest, once)


class _AdvisoryLock:
    def __init__(self, number: int) -> None:
        self.number = number

    def take(self) -> bool:
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_try_advisory_lock(%s)", [self.number])
            return bool(cursor.fetchone()[0])

    def release(self) -> None:
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [self.number])


class _LockFile:
    def __init__(self, name: str, once: bool) -> None:
        self.lock = FileLock(settings.TIEBREAK_HOME / "locks" / name)
        self.once = once

    def take(self) -> bool:
        try:
            self.lock.acquire(blocking=False)
        except Timeout:
            return False
        return True

    def release(self) -> None:
        self.lock.release()
        if self.once:
            with suppress(OSError):  # Another has removed it, or on Windows has it open.
                Path(self.lock.lock_file).unlink()
