"""Waiting for the server's jobs."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from tiebreak_client.connection import Connection, read_json
from tiebreak_client.errors import JobFailed, JobTimeout, NotFound, TiebreakError, error_of_job
from tiebreak_client.results import Job

# A job is polled at a tenth of the time waited so far, within these seconds.
SHORTEST_POLL, LONGEST_POLL = 0.05, 2.0
# A refit that ends meanwhile calls for a new job, so a report may take more than one.
JOBS_FOR_A_REPORT = 5


class Waiter:
    """One call's wait, with its progress and its time limit."""

    def __init__(
        self, connection: Connection, progress: Callable[[Job], object] | None = None, timeout: float | None = None
    ) -> None:
        self.connection, self.progress, self.timeout = connection, progress, timeout
        self.started = time.monotonic()
        self.deadline = math.inf if timeout is None else self.started + timeout
        self.last: Job | None = None

    def until_done(self, job: Job) -> Job:
        """Return the job once it has succeeded, or raise."""
        self._show(job)
        while job.active:
            self._pause(job)
            try:
                job = self._fetch(job)
            except TiebreakError as error:
                # The job may well go on, so the caller needs its id.
                error.job = job
                raise
            self._show(job)
        if job.status != "succeeded":
            raise error_of_job(job)
        return job

    def report(self, route: str, query: Mapping[str, Any]) -> Any:
        """Ask for a report until it comes. A large project answers with a job until that has worked it out.

        It repeats the question instead of polling the job, which not every role that may ask can read.
        """
        jobs_seen = 0
        while True:
            status, answer = self.connection.send(
                "GET", route, query=query, deadline=self.deadline, read=lambda one: (one.status_code, read_json(one))
            )
            if status != 202:
                return answer
            job = Job.from_json(answer)
            if self.last and self.last.id != job.id:
                with suppress(NotFound):
                    if (ended := self._fetch(self.last)).status in ("failed", "cancelled"):
                        raise error_of_job(ended)
                if (jobs_seen := jobs_seen + 1) == JOBS_FOR_A_REPORT:
                    raise JobFailed(f"{jobs_seen} jobs in a row ended without the report.", job=self.last)
            self._show(job)
            self._pause(job)

    def _fetch(self, job: Job) -> Job:
        return Job.from_json(self.connection.send("GET", f"jobs/{job.id}", deadline=self.deadline))

    def _show(self, job: Job) -> None:
        if self.progress and job != self.last:
            self.progress(job)
        self.last = job

    def _pause(self, job: Job) -> None:
        now = time.monotonic()
        if now >= self.deadline:
            hint = " Is a worker running?" * (job.status == "waiting")
            raise JobTimeout(f"{job.label} #{job.id} is still {job.status} after {self.timeout:g} s.{hint}", job=job)
        time.sleep(min(max((now - self.started) / 10, SHORTEST_POLL), LONGEST_POLL, self.deadline - now))
