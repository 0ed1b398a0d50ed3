"""A time limit for calls that take none, such as a name lookup or a query to a frozen database."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from django.db import connections

T = TypeVar("T")


def in_background(call: Callable[[], T]) -> Future[T]:
    """Wait with `.result(seconds)`. A call that hangs is left behind, and does not keep the process from ending."""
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
