"""The job that generates responses. It loads the client itself, so that other processes start without it."""

from typing import Any

from annotations.generation.models import Generation
from annotations.generation.plan import Order
from tiebreak.jobs.queue import JobContext, register
from tiebreak.projects import text_places

GENERATE = "generate"


def run_generation(job: JobContext) -> dict[str, Any]:
    from annotations.generation.run import generate

    return generate(job, Order(**job.arguments["order"]))


register(GENERATE, run_generation, label="Generate responses", queue="calls")
text_places.register(text_places.Place(Generation, "calls for responses", remarks=["error"], names=["endpoint"]))
