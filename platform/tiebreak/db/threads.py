"""Background threads: a time limit for calls that have none, and a connection outside the pool."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from django.db import connection, connections

T = TypeVar("T")


def in_background(call: Callable[[], T]) -> Future[T]:
    """Start `call` on a thread; wait with `.result(seconds)`. If it hangs, the process can still exit."""
    answer: Future[T] = Future()

    def run() -> None:
        try:
            try:
                result = call()
            finally:
                connections.close_all()
        except Exception as error:
            answer.set_exception(error)
        else:
            answer.set_result(result)

    threading.Thread(target=run, daemon=True).start()
    return answer


def leave_pool() -> None:
    """Make this thread connect by itself, for work that must go on while every pooled connection is taken.

    Call it before the thread's first query. Each thread has its own `connection`, so no other is affected.
    """
    options = {name: value for name, value in connection.settings_dict["OPTIONS"].items() if name != "pool"}
    connection.settings_dict = {**connection.settings_dict, "OPTIONS": options}
