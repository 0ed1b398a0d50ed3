"""The jobs that train and evaluate the controller."""

from typing import Any

from learning.versions.lineage import LEARNERS, Learner
from routing.controller import replay, serving
from routing.controller.engine.pictures import pictures_read
from routing.controller.models import KIND
from routing.controller.training import retrain
from tiebreak.extras import TORCH
from tiebreak.jobs import queue
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import JobContext

TRAIN, EVALUATE = "train_controller", "evaluate_controller"


def run_training(job: JobContext) -> dict[str, Any]:
    TORCH.require()
    return retrain(job, **job.arguments)


def run_evaluation(job: JobContext) -> dict[str, Any]:
    given, ignore = job.arguments.get("rows"), job.arguments.get("ignore_pictures", False)
    session = serving.Session(job.project, ignore_pictures=ignore)
    samples = given and session.labelled(given)
    if any(sample.image_paths or pictures_read(sample) for sample in samples or ()):
        # An erasure would find the rows' texts in the job, but not their pictures.
        job.after_success(lambda: Job.objects.filter(pk=job.job_id).update(arguments={}))
    return session.evaluate(samples, job.progress)


queue.register(TRAIN, run_training, label="Controller training", queue="training")
queue.register(EVALUATE, run_evaluation, label="Controller evaluation", queue="training")
queue.register(replay.SWEEP, replay.sweep_pictures, label="Removing live samples' pictures")
LEARNERS[KIND] = Learner(TRAIN, load=serving.check_controller)
