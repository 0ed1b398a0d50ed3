"""A CPU allowance for one text, so that hostile Markdown cannot hold a web worker."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

SECONDS = 0.5
STEPS_PER_CHECK = 32


class TooCostlyError(Exception):
    """The text cannot be formatted within its allowance."""


class Budget:
    """Counts this thread's CPU time, so a busy machine does not change what is shown."""

    def __init__(self) -> None:
        self._deadline = time.thread_time() + SECONDS
        self._steps = 0

    def step(self) -> None:
        """For cheap, frequent work: reading the clock costs more than one step does."""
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
        """For one-off work, such as compiling a lexer, that is not the text's fault."""
        start = time.thread_time()
        yield
        self._deadline += time.thread_time() - start
