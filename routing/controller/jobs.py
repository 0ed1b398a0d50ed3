"""The mathematics is imported inside the jobs, so that other processes start without it."""

from typing import Any

from learning.versions.lineage import LEARNERS, Learner
from routing.controller.models import KIND
from tiebreak.jobs import registry
from tiebreak.jobs.context import JobContext

TRAIN, EVALUATE = "train_controller", "evaluate_controller"


def run_training(job: JobContext) -> dict[str, Any]:
    from routing.controller.retraining import retrain

    return retrain(job, **job.arguments)


def run_evaluation(job: JobContext) -> dict[str, Any]:
    from routing.controller import evaluating, rows

    given = job.arguments.get("rows")
    return evaluating.evaluate(job.project, given and rows.labelled_in_request(given), job.progress)


registry.register(TRAIN, run_training, label="Controller training", queue="training")
registry.register(EVALUATE, run_evaluation, label="Controller evaluation", queue="training")
LEARNERS[KIND] = Learner(TRAIN)
