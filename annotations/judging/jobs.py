"""The job that has a judge vote. It loads the client itself, so that other processes start without it."""

from typing import Any

from annotations.judging.models import Judge, Verdict
from annotations.judging.plan import Order
from tiebreak.jobs.queue import JobContext, register
from tiebreak.projects import text_places

JUDGE = "judge"


def run_judging(job: JobContext) -> dict[str, Any]:
    from annotations.judging.run import judge

    return judge(job, Order(**job.arguments["order"]))


register(JUDGE, run_judging, label="Judge comparisons", queue="calls")
text_places.register(
    text_places.Place(Judge, "judges' rubrics", remarks=["rubric"], names=["endpoint", "model"]),
    text_places.Place(Verdict, "calls to judges", remarks=["reasoning", "error"]),
)
