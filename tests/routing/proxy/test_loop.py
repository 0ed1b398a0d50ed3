"""The whole loop, from no router to cheaper traffic, with simulated models and a simulated judge."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from learning.versions.serving import active_version, awaiting_approval
from learning.versions.swapping import activate
from routing.proxy.jobs import FOLLOW_DUELS
from routing.router.models import KIND, RETRAIN
from support.routing import EASY, HARD, NEW_EASY
from support.stand_in import completion, responses_in, usual, verdict
from tiebreak.jobs.models import Job
from tiebreak.jobs.worker import run, run_now
from tiebreak.progress import silent

GOOD_FOR_CHEAP = (*EASY[:2], *NEW_EASY)


def answer(body):
    """Dear is good on 98% of all tasks, and cheap as often on its subjects. One verdict in twenty is a guess."""
    draw = random.Random(str(responses_in(body) or body["messages"]) + body["model"])
    if responses_in(body):
        return verdict(draw.choice("AB")) if draw.random() < 0.05 else usual(body)
    task = body["messages"][0]["content"]
    is_able = body["model"] == "dear" or (body["model"] == "cheap" and task.startswith(GOOD_FOR_CHEAP))
    return completion(f"{'good' if draw.random() < (0.98 if is_able else 0.05) else 'bad'}: {body['model']} on {task}")


@pytest.mark.parametrize("with_useless_model", [False, True])
def test_traffic_duels_and_a_judge_lead_to_swaps_and_cheaper_traffic(
    proxy, project, stand_in, endpoint, set_up, command, with_useless_model
):
    numbers = iter(range(10**6))

    def traffic(count, subjects):
        """Returns the cost as a share of dear's, and the share of good answers as a share of dear's."""
        tasks = [f"{subjects[at % len(subjects)]} case {next(numbers)}" for at in range(count)]
        before = command("router", "savings", project.slug)
        with ThreadPoolExecutor(4) as callers:
            texts = [one.choices[0].message.content for one in callers.map(proxy.ask, tasks)]
        proxy.settle()
        after, asked = command("router", "savings", project.slug), ([{"role": "user", "content": one}] for one in tasks)
        dears = [answer({"model": "dear", "messages": one}).body["choices"][0]["message"]["content"] for one in asked]
        cost, baseline = (after[name] - before[name] for name in ("cost", "baseline_cost"))
        return cost / baseline, sum(one.startswith("good") for one in texts) / sum(
            one.startswith("good") for one in dears
        )

    def run_the_jobs_that_wait():
        for kind in (FOLLOW_DUELS, RETRAIN):
            for job in Job.objects.filter(kind=kind, status="waiting"):
                Job.objects.filter(pk=job.pk).update(run_after=job.created)
                run(job.pk)

    stand_in.answer, subjects = answer, (*EASY[:2], *HARD)
    proxy.app.duels.random.seed(0)
    if with_useless_model:
        endpoint("useless", "--price-in", 0.05, "--price-out", 0.1)
    endpoint("judge", "--price-in", 0.1, "--price-out", 0.1, "--concurrency", 16)
    set_up(duel_rate=1, duel_judge="judge")
    assert traffic(200, subjects) == (1, 1)
    run_the_jobs_that_wait()
    assert not project.versions.exists(), "Too few prompts have a verdict."
    traffic(120 + 320 * with_useless_model, subjects)
    run_the_jobs_that_wait()
    assert active_version(project, KIND) is None

    activate(awaiting_approval(project, KIND), actor="curator")
    set_up(duel_rate=0.3)
    cost, quality = traffic(400, subjects)
    assert cost <= 0.7
    assert quality >= 0.95

    # A new subject comes, on which the router is wrong. The hourly retrain now swaps with no curator.
    set_up(duel_rate=1)
    assert traffic(120, NEW_EASY)[0] > 0.7
    run_the_jobs_that_wait()
    assert run_now(RETRAIN, project, progress=silent)["swapped"]
    set_up(duel_rate=0)
    assert traffic(40, NEW_EASY)[0] < 0.1
    assert [one.actor for one in project.gate_decisions.filter(swapped=True).order_by("pk")] == ["curator", "gate"]
