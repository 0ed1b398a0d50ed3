"""The threads on which the proxy uses the database, so that no request waits while it is slow or down."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from django.db import close_old_connections, connection, connections, reset_queries

from tiebreak.db.outages import outage_behind

logger = logging.getLogger(__name__)
T = TypeVar("T")


class DatabaseThread:
    """Runs calls one at a time. Each kind of work has its own, so that a write that waits holds up no read."""

    def __init__(self, work: str) -> None:
        self.work, self.is_failing, self._is_idle = work, False, True
        self._level = logging.NOTSET
        self._pool = ThreadPoolExecutor(1, "proxy")

    async def run(self, call: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._pool, self._call, call)

    def close(self) -> None:
        self._pool.submit(connections.close_all)
        self._pool.shutdown(wait=self._is_idle)

    def _call(self, call: Callable[[], T]) -> T:
        self._is_idle = False
        try:
            result = call()
        except Exception as error:
            # An outage is reported once, however long it lasts.
            level = logging.WARNING if outage_behind(error) else logging.ERROR
            if not self.is_failing or level > self._level:
                logger.log(level, "The proxy cannot %s, and goes on answering.", self.work, exc_info=error)
            self.is_failing, self._level = True, level
            with suppress(Exception):
                connection.close()
            raise
        else:
            self.is_failing = False
            close_old_connections()
            return result
        finally:
            reset_queries()
            self._is_idle = True
