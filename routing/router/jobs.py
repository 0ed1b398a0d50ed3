"""The jobs that retrain and evaluate the router."""

from datetime import timedelta
from typing import Any

from django.db.models import Q

from learning.versions.lineage import LEARNERS, Learner
from learning.versions.serving import active_version
from routing.router import batches
from routing.router.formats import parse_line, parse_rows
from routing.router.models import EVALUATE, KIND, RETRAIN
from routing.router.options import RouterOptions
from routing.router.serving import ActiveRouter, load_router
from tiebreak.jobs import queue
from tiebreak.jobs.queue import JobContext

HAS_ROUTER = Q(active_versions__kind=KIND, active_versions__version__isnull=False)


def run_retraining(job: JobContext) -> dict[str, Any]:
    """Retrain the router. A request gives the argument `plan`, and the schedule gives none."""
    project, scheduled = job.project, "plan" not in job.arguments
    if scheduled and not (RouterOptions.of(project).router_scheduled and active_version(project, KIND)):
        return {"skipped": "There is no router, or router_scheduled is off."}
    from routing.router.training import Plan, retrain  # It loads scipy.

    return retrain(job, Plan(**job.arguments.get("plan", {})), scheduled=scheduled)


def run_evaluation(job: JobContext) -> dict[str, Any]:
    rows = job.arguments.get("rows")
    return ActiveRouter(job.project, job.arguments).evaluate(rows and parse_rows(rows, parse_line), job.progress)


queue.register(
    RETRAIN, run_retraining, label="Router retraining", queue="training", every=timedelta(hours=1), where=HAS_ROUTER
)
queue.register(EVALUATE, run_evaluation, label="Router evaluation", queue="training")
LEARNERS[KIND] = Learner(RETRAIN, lambda encoder: {"plan": {"encoder": encoder}}, batches.withdrawals, load_router)
