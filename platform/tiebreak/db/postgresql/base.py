"""Django's PostgreSQL backend, made to fail at once, and with the cause, while the server is down or frozen.

The pool alone makes every caller wait out its timeout, and then says only that the time is up.

A frozen server is told from a slow query by whether it answers on another connection. No timeout can do that: a frozen
server does not enforce `statement_timeout`, its kernel still acknowledges keepalives, and a limit on the client's side
would also end a long export.
"""

import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import psycopg
from django.core.signals import request_started
from django.db import connection
from django.db.backends.postgresql import base, operations
from django.dispatch import receiver
from psycopg.abc import PQGen
from psycopg.conninfo import timeout_from_conninfo
from psycopg.errors import ConnectionTimeout
from psycopg_pool import ConnectionPool, PoolTimeout

from tiebreak.db.threads import in_background

T = TypeVar("T")

# How long a query may be silent before the server is probed.
QUIET_SECONDS = 2.0
# How long to wait for a free connection while the server is up.
BUSY_SECONDS = 30


class Probe:
    """A test query that is repeated until the server answers or refuses. A process's threads share it."""

    _lock = threading.Lock()
    _latest: "Probe | None" = None

    def __init__(self) -> None:
        params = connection.get_connection_params()
        self.seconds = timeout_from_conninfo(params)
        self.deadline = time.monotonic() + self.seconds
        self.answer: Future[None] = in_background(lambda: _ask_until_answered(params))

    @classmethod
    def shared(cls) -> "Probe":
        """Return the probe that is under way, or start one."""
        with cls._lock:
            if cls._latest is None or cls._latest.answer.done():
                cls._latest = cls()
            return cls._latest

    @classmethod
    def raise_if_frozen(cls) -> None:
        """Raise while a probe is overdue, so that requests do not queue up to wait out the time one by one."""
        probe = cls._latest
        if probe and not probe.answer.done() and time.monotonic() >= probe.deadline:
            raise probe.timeout()

    def wait(self) -> None:
        """Wait for the answer. Raise the server's error, or a timeout if none comes."""
        try:
            self.answer.result(self.deadline - time.monotonic())
        except TimeoutError:
            raise self.timeout() from None

    def timeout(self) -> ConnectionTimeout:
        return ConnectionTimeout(f"the server has not answered for {self.seconds} s, and may be frozen")


def _ask_until_answered(params: dict[str, Any]) -> None:
    while True:
        # With a query, since a pooler takes connections whatever the state of the server behind it.
        with suppress(ConnectionTimeout), WatchedConnection.connect(**params, autocommit=True) as probing:
            probing.execute("SELECT 1")
            return


class WatchedConnection(psycopg.Connection[Any]):
    """In a web server, a connection that gives up on a frozen server.

    Jobs and commands wait for it to thaw: nobody's request is held, and their work is not lost.
    """

    gives_up = False

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        try:
            return super().wait(_watched(gen) if self.gives_up else gen, *args, **kwargs)
        except ConnectionTimeout:
            self.pgconn.finish()  # It is in the middle of a query.
            raise


def _watched(exchange: PQGen[T]) -> PQGen[T]:
    """Pass on the steps of one of psycopg's exchanges. psycopg resumes it ten times a second, with or without data."""
    heard, probe = time.monotonic(), None
    try:
        wanted = next(exchange)
        while True:
            ready = yield wanted
            if ready or (probe and probe.answer.done()):
                heard, probe = time.monotonic(), None
            elif time.monotonic() - heard > QUIET_SECONDS:
                probe = probe or Probe.shared()
                Probe.raise_if_frozen()
            wanted = exchange.send(ready)
    except StopIteration as end:
        result: T = end.value
        return result


class DatabaseOperations(operations.DatabaseOperations):
    def last_executed_query(self, cursor: Any, sql: str, params: Any) -> str:
        # A preparing cursor does not keep what it sent.
        return super().last_executed_query(cursor, sql, params) or sql


class DatabaseWrapper(base.DatabaseWrapper):
    ops_class = DatabaseOperations
    # Whether this process's last try worked.
    reachable = False
    # Django has it, but its type stubs do not.
    pool: ConnectionPool[Any] | None

    def preparing_cursor(self) -> Any:
        """Return a cursor for statements with `$1` parameters, which the server keeps. Django's own never prepares."""
        wrapper = self.cursor()
        wrapper.cursor = psycopg.RawCursor(self.connection)
        return wrapper

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        pool = self.pool
        if pool is None:
            return super().get_new_connection(conn_params)
        pool.connection_class = WatchedConnection
        Probe.raise_if_frozen()
        if not DatabaseWrapper.reachable and not pool.get_stats()["pool_available"]:
            _probe(pool)
        for _ in range(round(BUSY_SECONDS / pool.timeout)):
            try:
                connection = super().get_new_connection(conn_params)
            except PoolTimeout:
                _probe(pool)
            else:
                DatabaseWrapper.reachable = True
                return connection
        raise PoolTimeout(f"no connection came free in {BUSY_SECONDS} s; see TIEBREAK_POOL_SIZE")


def _probe(pool: ConnectionPool[Any]) -> None:
    """Raise the server's error, unless it accepts connections."""
    try:
        Probe.shared().wait()
    except psycopg.OperationalError:
        DatabaseWrapper.reachable = False
        raise
    if not pool.closed:
        # After a restart every idle connection is dead, and the pool would pause after finding each.
        pool.check()


@receiver(request_started)
def _stop_waiting_for_frozen_servers(**_: object) -> None:
    """Mark this process as a web server. A request is the only sign that works under any WSGI server."""
    WatchedConnection.gives_up = True
