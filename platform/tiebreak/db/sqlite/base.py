"""Django's SQLite backend, with a queue for its one write lock, and statements that are planned once.

SQLite's own way to wait for the lock is to sleep for longer and longer, up to 100 ms. Under a crowd, newcomers then
overtake those who have waited longest, and the lock lies free while everyone sleeps.
"""

import sqlite3
import threading
import time
from collections.abc import Sequence
from typing import Any, Self

from django.db.backends.sqlite3 import base, operations

# SQLite tries for the lock after 1, 3 and 8 ms, and we then have it start over.
TRY_MILLISECONDS = 8
# After another's commit, how long the database counts as busy.
BUSY_SECONDS = 0.3
MAY_PASS = ("SQLITE_BUSY", "SQLITE_BUSY_RECOVERY", "SQLITE_BUSY_TIMEOUT")
# Held by the one thread of this process that is waiting for the write lock. The others line up behind it.
_next_in_line = threading.Lock()


class NumberedCursor(sqlite3.Cursor):
    """Takes `$1` parameters as PostgreSQL does. To SQLite they are names."""

    def execute(self, sql: str, parameters: Any = (), /) -> Self:
        return super().execute(sql, {str(number): value for number, value in enumerate(parameters, 1)})


class DatabaseOperations(operations.DatabaseOperations):
    def compose_sql(self, sql: str, params: Sequence[Any]) -> str:
        """Return a statement with its parameters written in."""
        self.connection.ensure_connection()
        return sql % (self._quote_params_for_last_executed_query(params) if params else ())  # type: ignore[attr-defined]

    def last_executed_query(self, cursor: Any, sql: str, params: Any) -> str:
        # A preparing cursor's statement has no place to write them in.
        return super().last_executed_query(cursor, sql, None if isinstance(cursor, NumberedCursor) else params)


class DatabaseWrapper(base.DatabaseWrapper):
    ops_class = DatabaseOperations
    _data_version: int | None = None
    _busy_until = 0.0

    def others_wrote(self) -> bool:
        """Tell whether another connection has committed since the last call."""
        self.ensure_connection()
        before, (self._data_version,) = self._data_version, self.connection.execute("PRAGMA data_version").fetchone()
        if changed := before not in (None, self._data_version):
            self._busy_until = time.monotonic() + BUSY_SECONDS
        return changed

    def is_busy(self) -> bool:
        """Tell whether others were seen to write just now."""
        return self.others_wrote() or time.monotonic() < self._busy_until

    def preparing_cursor(self) -> Any:
        """Return a cursor for statements with `$1` parameters. Django's own rewrites each statement on every call."""
        wrapper = self.cursor()
        wrapper.cursor = self.connection.cursor(NumberedCursor)
        return wrapper

    def _start_transaction_under_autocommit(self) -> None:
        """Take the write lock at once, since a transaction that starts to write later fails instead of waiting."""
        seconds = self.settings_dict["OPTIONS"]["timeout"]
        deadline = time.monotonic() + seconds
        # Whoever never gets to the front still has one try, and so SQLite's own error.
        is_next = _next_in_line.acquire(timeout=seconds)
        try:
            with self.wrap_database_errors:
                self._begin_by(deadline, seconds)
        finally:
            if is_next:
                _next_in_line.release()

    def _begin_by(self, deadline: float, usual_seconds: float) -> None:
        self.connection.execute(f"PRAGMA busy_timeout = {TRY_MILLISECONDS}")
        try:
            while not self.connection.in_transaction:
                try:
                    self.connection.execute("BEGIN IMMEDIATE")
                except sqlite3.OperationalError as error:
                    # No wait helps a connection that is still reading from before another's commit.
                    if error.sqlite_errorname not in MAY_PASS or time.monotonic() > deadline:
                        raise
        finally:
            self.connection.execute(f"PRAGMA busy_timeout = {round(1000 * usual_seconds)}")
