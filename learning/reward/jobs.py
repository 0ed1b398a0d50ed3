"""The mathematics is imported inside the jobs, so that other processes start without it."""

from typing import Any

from tiebreak.jobs import registry
from tiebreak.jobs.context import JobContext

TRAIN, SCORE, EVALUATE = "train_reward", "score_responses", "evaluate_reward"


def run_training(job: JobContext) -> dict[str, Any]:
    from learning.reward.retraining import retrain

    return retrain(job, **job.arguments)


def run_scoring(job: JobContext) -> dict[str, Any]:
    from learning.reward.storing import store_rewards

    return store_rewards(job)


def run_evaluation(job: JobContext) -> dict[str, Any]:
    from learning.reward.evaluating import evaluate

    return evaluate(job.project, job.arguments.get("votes"), job.progress)


registry.register(TRAIN, run_training, label="Reward model training", queue="training")
registry.register(SCORE, run_scoring, label="Scoring responses", queue="training")
registry.register(EVALUATE, run_evaluation, label="Reward model evaluation", queue="training")
