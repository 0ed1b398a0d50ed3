"""The jobs that train and evaluate the controller."""

from typing import Any

from learning.versions.lineage import LEARNERS, Learner
from routing.controller import serving
from routing.controller.models import KIND
from routing.controller.training import retrain
from tiebreak.jobs import queue
from tiebreak.jobs.queue import JobContext

TRAIN, EVALUATE = "train_controller", "evaluate_controller"


def run_training(job: JobContext) -> dict[str, Any]:
    return retrain(job, **job.arguments)


def run_evaluation(job: JobContext) -> dict[str, Any]:
    given = job.arguments.get("rows")
    return serving.evaluate(job.project, given and serving.parse_labelled_rows(given), job.progress)


queue.register(TRAIN, run_training, label="Controller training", queue="training")
queue.register(EVALUATE, run_evaluation, label="Controller evaluation", queue="training")
LEARNERS[KIND] = Learner(TRAIN, load=serving.load_controller)
