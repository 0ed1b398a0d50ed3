"""The mathematics is imported inside the jobs, so that other processes start without it."""

from typing import Any

from annotations.changes import data_revision
from learning.reward.models import KIND
from learning.versions.lineage import LEARNERS, Learner
from tiebreak.jobs import registry
from tiebreak.jobs.context import JobContext

TRAIN, SCORE, EVALUATE, MEASURE = "train_reward", "score_responses", "evaluate_reward", "measure_reward"


def run_training(job: JobContext) -> dict[str, Any]:
    from learning.reward.retraining import retrain

    return retrain(job, **job.arguments)


def run_scoring(job: JobContext) -> dict[str, Any]:
    from learning.reward.storing import store_rewards

    return store_rewards(job)


def run_evaluation(job: JobContext) -> dict[str, Any]:
    from learning.reward.evaluating import evaluate

    return evaluate(job.project, job.arguments.get("votes"), job.progress)


def run_measuring(job: JobContext) -> dict[str, Any]:
    from learning.reward.evaluating import held_out_figures

    revision = data_revision(job.project)
    return held_out_figures(job.project, job.progress) | {"revision": revision}


registry.register(TRAIN, run_training, label="Reward model training", queue="training")
registry.register(SCORE, run_scoring, label="Scoring responses", queue="training")
registry.register(EVALUATE, run_evaluation, label="Reward model evaluation", queue="training")
registry.register(MEASURE, run_measuring, label="Reward model's held-out accuracy", queue="training")
LEARNERS[KIND] = Learner(TRAIN)
