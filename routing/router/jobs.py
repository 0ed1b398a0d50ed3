"""The mathematics is imported inside the jobs, so that other processes start without it."""

from contextvars import ContextVar
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from django.db import Error as DatabaseError
from django.db.models import Q

from learning.versions.lineage import LEARNERS, Learner
from learning.versions.serving import active_version
from learning.versions.swapping import submit
from routing.router import batches
from routing.router.lines import parse_line, parse_rows
from routing.router.models import KIND
from routing.router.options import RouterOptions
from tiebreak.errors import BadInput
from tiebreak.jobs import registry
from tiebreak.jobs.context import JobContext
from tiebreak.locks import exclusive
from tiebreak.text import shorten

if TYPE_CHECKING:
    from routing.router.gathering import Given

RETRAIN, EVALUATE = "retrain_router", "evaluate_router"
# The files of a command, which runs the job in its own process. They are too large to be its arguments.
GIVEN: ContextVar["Given"] = ContextVar("given")


def run_retraining(job: JobContext) -> dict[str, Any]:
    """The schedule gives no arguments; a request gives `plan`."""
    project, scheduled = job.project, "plan" not in job.arguments
    if scheduled and not (RouterOptions.of(project).router_scheduled and active_version(project, KIND)):
        return {"skipped": "There is no router, or router_scheduled is off."}
    from learning.stats.gate import ERROR, Verdict
    from routing.router.gathering import Given
    from routing.router.retraining import Plan, Retraining

    plan, given = Plan(**job.arguments.get("plan", {})), GIVEN.get(Given())
    with exclusive(f"router {project.pk}", lambda: job.progress(0, None, "Waiting for another retrain")):
        try:
            retraining = Retraining(job, plan, given)
            return {"skipped": "Too few rows are new."} if scheduled and not retraining.has_news else retraining.run()
        except DatabaseError:
            raise
        except Exception as error:
            submit(job, KIND, Verdict(ERROR, cause_of(error)), against=None, dry_run=plan.dry_run)
            raise


def cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, BadInput) else f"{type(error).__name__}: {shorten(error, 300)}"


def run_evaluation(job: JobContext) -> dict[str, Any]:
    from routing.router.serving import Desk

    rows = job.arguments.get("rows")
    return Desk(job.project, job.arguments).evaluate(rows and parse_rows(rows, parse_line), job.progress)


HAS_ROUTER = Q(active_versions__kind=KIND, active_versions__version__isnull=False)
registry.register(
    RETRAIN, run_retraining, label="Router retraining", queue="training", every=timedelta(hours=1), where=HAS_ROUTER
)
registry.register(EVALUATE, run_evaluation, label="Router evaluation", queue="training")
LEARNERS[KIND] = Learner(RETRAIN, lambda encoder: {"plan": {"encoder": encoder}}, batches.withdrawals)
