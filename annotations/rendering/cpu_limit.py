"""A CPU allowance for one text, so that hostile Markdown cannot hold a web worker."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

SECONDS = 0.5
STEPS_PER_CHECK = 32


class TooCostlyError(Exception):
    """The text cannot be formatted within its allowance."""


class Budget:
    """An allowance of this thread's CPU time, so that a busy machine does not change what is shown."""

    def __init__(self) -> None:
        self._deadline = time.thread_time() + SECONDS
        self._steps = 0

    def step(self) -> None:
        """Count a small piece of work, and now and then check the clock, which costs more than a step."""
        self._steps += 1
        if self._steps % STEPS_PER_CHECK == 0:
            self.check()

    @property
    def spent(self) -> bool:
        return time.thread_time() > self._deadline

    def check(self) -> None:
        if self.spent:
            raise TooCostlyError

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave out one-off work that is not the text's fault, such as compiling a lexer."""
        start = time.thread_time()
        yield
        self._deadline += time.thread_time() - start
