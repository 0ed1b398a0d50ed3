"""For the workers' loops, which go round again."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import DatabaseError, InterfaceError, connection, reset_queries

logger = logging.getLogger(__name__)


@contextmanager
def outlasting_the_database() -> Iterator[None]:
    """A failure of the database is one line in the log, and the next round gets a new connection."""
    try:
        yield
    except (DatabaseError, InterfaceError) as error:
        logger.warning("The database did not answer; trying again: %s", error)
        connection.close()
        time.sleep(1)
    reset_queries()
