"""The mathematics is imported inside the job, so that other processes start without it."""

from typing import Any

from learning.simulation.study import Study
from tiebreak.jobs import registry
from tiebreak.jobs.context import JobContext

SIMULATE = "simulate"


def run_simulation(job: JobContext) -> dict[str, Any]:
    from learning.simulation.report import simulate

    return simulate(Study(**job.arguments), job.progress)


# It can take minutes, and no refit should wait behind it.
registry.register(SIMULATE, run_simulation, label="Simulation", queue="training")
