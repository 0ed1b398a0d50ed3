"""The job that closes the loop: it has the judge vote on new duels, and then trains the first router."""

from datetime import timedelta
from typing import Any

from django.db.models import Exists, OuterRef, Q, Sum
from django.utils import timezone

from annotations import ledger
from annotations.judging.plan import Order, judgeable
from annotations.models import Prompt
from routing.proxy.budgets import store_spending
from routing.proxy.models import Purpose, Spending
from routing.proxy.options import ProxyOptions
from routing.router.duel_judges import useless_judges
from routing.router.models import KIND, RETRAIN, Duel
from routing.router.options import RouterOptions
from tiebreak.jobs.queue import JobContext, enqueue, register
from tiebreak.projects.models import Project

FOLLOW_DUELS = "follow_duels"
# In imports and in the audit log.
ACTOR = "proxy"
# Duels that come within this many seconds share one run of the judge, and so one import.
DELAY_SECONDS = 300
# The gate needs this many reference rows to swap by itself, and the first version's rows become those.
FIRST_ROWS = 300


def request_verdicts(project: Project) -> None:
    enqueue(FOLLOW_DUELS, project, delay=DELAY_SECONDS)


def follow_duels(job: JobContext) -> dict[str, Any]:
    """Once there is a router, its own schedule retrains it. A held first version is replaced daily at most."""
    job.arguments = {"actor": ACTOR}
    project, report = job.project, _judge(job)
    options, recent = RouterOptions.of(project), timezone.now() - timedelta(days=1)
    decisions = project.gate_decisions.filter(kind=KIND)
    is_due = not decisions.filter(Q(swapped=True) | Q(created__gt=recent)).exists()
    if (
        options.router_scheduled
        and options.router_use_votes
        and is_due
        and prompts_with_verdicts(project) >= FIRST_ROWS
    ):
        report["retrain"] = enqueue(RETRAIN, project, {"plan": {"unasked": True}}).pk
    return report


def prompts_with_verdicts(project: Project) -> int:
    """Count the duels' different prompts that have a vote, a person's or a judge's."""
    votes = ledger.standing(project).filter(ledger.IS_VOTE, comparison__in=_comparisons(project))
    votes = votes.exclude(annotator__in=useless_judges(project))
    return Prompt.objects.filter(pk__in=votes.values("comparison__prompt")).values("text").distinct().count()


def _judge(job: JobContext) -> dict[str, Any]:
    project, today, spender = job.project, timezone.localdate(), f"job {job.job_id}"
    options, among = ProxyOptions.of(project), Q(pk__in=_comparisons(project))
    if not options.duel_judge or not judgeable(project).filter(among).exists():
        return {"judged": 0}
    from annotations.judging.run import judge  # It loads the HTTP client.

    earlier = Spending.objects.filter(project=project, purpose=Purpose.JUDGE, day=today).exclude(spender=spender)
    left = max(options.duel_judge_daily_budget - earlier.aggregate(cost=Sum("cost", default=0))["cost"], 0)

    def record(cost: float) -> None:
        about = {"project": project, "purpose": Purpose.JUDGE, "day": today, "spender": spender}
        store_spending([Spending(key=f"{spender} {today}", cost=cost, **about)])

    return judge(job, Order(options.duel_judge, max_cost=left), among, record)


def _comparisons(project: Project) -> Any:
    return Duel.objects.filter(project=project).exclude(comparison=None).values("comparison")


HAS_DUELS = Exists(Duel.objects.filter(project=OuterRef("pk")))
register(
    FOLLOW_DUELS, follow_duels, label="Verdicts on duels", queue="calls", every=timedelta(hours=1), where=HAS_DUELS
)
