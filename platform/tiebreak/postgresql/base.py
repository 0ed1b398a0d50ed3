"""Django's backend, made to fail at once while the server is down or frozen, and with the cause.

The pool alone makes every caller wait out its timeout, and then says only that the time is up.
"""

from typing import Any

import psycopg
from django.core.signals import request_started
from django.db.backends.postgresql import base
from django.dispatch import receiver
from psycopg_pool import ConnectionPool, PoolTimeout

from tiebreak.postgresql.probing import Probe, WatchedConnection

# How long to wait for a free connection while the server is up.
BUSY_SECONDS = 30


class DatabaseWrapper(base.DatabaseWrapper):
    # Whether this process's last try worked.
    reachable = False
    # Django has it, but its type stubs do not.
    pool: ConnectionPool[Any] | None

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
    """Raise what the server has to say, unless it takes connections."""
    try:
        Probe.shared().wait()
    except psycopg.OperationalError:
        DatabaseWrapper.reachable = False
        raise
    if not pool.closed:
        # After a restart every idle connection is dead, and the pool would pause after finding each.
        pool.check()


@receiver(request_started)
def _serve_impatiently(**_: object) -> None:
    """A process that gets a request is a web server, whichever one runs it."""
    WatchedConnection.gives_up = True
