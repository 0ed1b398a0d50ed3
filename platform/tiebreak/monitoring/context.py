"""The request or job that this thread is working on. Every log line names it."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from tiebreak.errors import BadInput

if TYPE_CHECKING:
    from tiebreak.jobs.models import Job

logger = logging.getLogger("tiebreak.jobs")

# A function, since most requests log nothing and learn their route and project only on the way.
describe: ContextVar[Callable[[], dict[str, Any]]] = ContextVar("describe", default=dict)


@contextmanager
def logged_job(job: "Job") -> Iterator[None]:
    """Around one attempt."""
    facts = {"project": job.project.slug, "job_id": job.pk, "job_kind": job.kind, "attempt": job.attempt}
    outer, started = describe.set(lambda: facts), time.monotonic()

    def ended(status: str) -> dict[str, Any]:
        return {"facts": {"status": status, "duration_ms": round(1000 * (time.monotonic() - started), 1)}}

    logger.info("Job started")
    try:
        yield
    except Exception as error:
        level = logging.WARNING if isinstance(error, BadInput) else logging.ERROR
        logger.log(level, "Job ended", exc_info=error, extra=ended("failed"))
        raise
    except BaseException:
        logger.info("Job ended", extra=ended("stopped"))
        raise
    else:
        logger.info("Job ended", extra=ended("succeeded"))
    finally:
        describe.reset(outer)
