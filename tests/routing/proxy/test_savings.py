"""The report of savings, from the command, the API and the admin."""

import io
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from routing.proxy.diagnostics import problems
from routing.proxy.models import LoggedRequest
from routing.router.batches import BatchList
from routing.router.vote_scores import vote_examples
from support.routing import EASY, HARD
from support.stand_in import completion, refusal, responses_in, usual, verdict
from tiebreak.progress import silent
from tiebreak.projects.models import Token

DEAR, CHEAP = 270e-6, 7e-6


@pytest.fixture
def savings(proxy, command):
    def read(*flags):
        proxy.settle()
        return command("router", "savings", "study", *flags)

    return read


def figures(report, *names):
    return tuple(report[name] for name in names)


@pytest.fixture
def judged_traffic(proxy, router, stand_in, set_up, endpoint, command):
    """Sends 30 easy tasks and 10 hard ones, and has a judge vote on each duel. Cheap is bad on three easy ones."""

    def answer(body):
        task, is_dear = body["messages"][0]["content"], body["model"] == "dear"
        is_good = is_dear or (EASY[0] in task and not task.endswith("0"))
        return completion(
            "good" if is_good else "bad", usage={"prompt_tokens": 10, "completion_tokens": 10 + 10 * is_dear}
        )

    def send(judge=usual, **settings):
        stand_in.answer = answer
        set_up(duel_rate=1, **settings)
        for number in range(40):
            proxy.ask(f"{EASY[0] if number < 30 else HARD[0]} case {number}")
        proxy.settle()
        endpoint("judge")
        stand_in.answer = lambda body: judge(body) if responses_in(body) else answer(body)
        command("judge", "study", "--endpoint", "judge")

    return send


def test_an_empty_project_has_saved_nothing(project, command):
    report = command("router", "savings", project.slug)
    assert figures(report, "requests", "cost", "baseline_cost", "quality_kept", "low") == (0, 0, 0, None, None)


def test_costs_come_from_real_usage_and_quality_is_unknown_without_duels(proxy, router, savings, stand_in, endpoint):
    endpoint("unpriced")
    for task in (EASY[0], EASY[1], EASY[2], HARD[0]):
        proxy.ask(f"{task} case")
    proxy.ask(model="unpriced")
    stand_in.answers.append(refusal(400))
    with pytest.raises(Exception, match="No"):
        proxy.ask()
    report = savings()
    cost = 3 * CHEAP + DEAR
    assert figures(report, "requests", "cost", "baseline_cost", "saved") == pytest.approx(
        (4, cost, 4 * DEAR, 4 * DEAR - cost)
    )
    assert figures(report, "against", "quality_kept", "unpriced", "failed") == ("dear", None, 1, 1)
    assert [(one["model"], one["requests"]) for one in report["models"]] == [("cheap", 3), ("dear", 1)]
    assert savings("--against", "cheap")["baseline_cost"] == pytest.approx(4 * CHEAP)


def test_a_period_includes_both_its_days_and_a_new_price_fakes_no_saving(proxy, savings, endpoint):
    for _ in range(3):
        proxy.ask()
    proxy.settle()
    today = timezone.localdate()
    for back, row in enumerate(LoggedRequest.objects.all()):
        LoggedRequest.objects.filter(pk=row.pk).update(created=row.created - timedelta(days=back))
    yesterday = today - timedelta(days=1)
    periods = [("--since", yesterday), ("--until", yesterday), ("--since", yesterday, "--until", yesterday)]
    assert [savings(*flags)["requests"] for flags in periods] == [2, 2, 1]
    endpoint("dear", "--price-in", 30, "--price-out", 120)
    assert figures(savings(), "saved", "quality_kept", "low", "high") == (0, 1, 1, 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--against", "daer"), "Did you mean 'dear'"),
        (("--against", "unpriced"), "unpriced has no price"),
        (("--since", "2025-02-30"), "not a day"),
        (("--since", "2025-02-03", "--until", "2025-02-02"), "ends before it starts"),
        (("--until", "9999-12-31"), "until must be a day"),
    ],
)
def test_bad_options_are_named(proxy, savings, endpoint, flags, message):
    endpoint("unpriced")
    proxy.ask()
    with pytest.raises(CommandError, match=message):
        savings(*flags)


def test_duels_give_the_quality_and_the_baselines_longer_answers(judged_traffic, savings, api, command):
    judged_traffic()
    report, short_cheap = savings(), 4e-6
    assert figures(report, "quality_kept", "duels", "basis") == (pytest.approx(1 - 3 / 40), 30, "judges")
    assert report["low"] < 0.85 < 0.99 < report["high"]
    cost, duels = 30 * short_cheap + 10 * DEAR, 30 * DEAR + 10 * short_cheap
    assert figures(report, "cost", "baseline_cost", "duel_cost") == pytest.approx((cost, 40 * DEAR, duels))
    assert report["saved"] == pytest.approx(40 * DEAR - cost - duels)
    assert api("viewer").get("/api/v1/projects/study/router/savings/").json() == report
    call_command("router", "savings", "study", stdout=(out := io.StringIO()))
    assert "92.5%" in out.getvalue()
    assert "judge models alone" in out.getvalue()
    command("rename", "study", "dear", "costly")
    assert savings()["quality_kept"] == report["quality_kept"]


def test_requests_that_could_have_no_duel_widen_the_interval(judged_traffic, savings, proxy, set_up):
    judged_traffic()
    set_up(duel_daily_budget=0.001)
    for number in range(40):
        proxy.ask(f"{EASY[0]} later {number}")
    report = savings()
    assert (report["duels"], report["low"] < 0.5, report["high"] > 1.4) == (30, True, True)
    assert "No duel speaks for 50.0% of the requests" in str(report["notes"])


def test_a_judge_that_always_picks_the_first_answer_vouches_for_nothing(judged_traffic, savings, project):
    judged_traffic(judge=lambda body: verdict("A"))
    report = savings()
    assert (report["quality_kept"], vote_examples(BatchList(project), silent)) == (None, [])
    assert "order of the answers in 100% of the duels, so none" in report["notes"][0]
    assert report["notes"][0] in problems(project)


def test_shadow_mode_reports_what_routing_would_have_cost_and_kept(judged_traffic, savings):
    judged_traffic(proxy_shadow=True)
    report = savings()
    assert figures(report, "cost", "baseline_cost", "quality_kept") == pytest.approx((40 * DEAR, 40 * DEAR, 1))
    expected = (40, 30 * 4e-6 + 10 * DEAR, 40 * DEAR, 1 - 3 / 40, 30)
    assert figures(report["shadow"], "requests", "cost", "baseline_cost", "quality_kept", "duels") == pytest.approx(
        expected
    )


def test_the_admin_shows_the_figures_the_requests_and_the_budgets(judged_traffic, signed_in, command):
    curator = signed_in("curator")
    assert "tiebreak proxy" in curator.get("/admin/p/study/proxy/").text
    judged_traffic()
    token = Token.objects.get()
    assert curator.post(f"/admin/p/study/projects/token/{token.pk}/change/", {"monthly_budget": 12}).status_code == 302
    page = curator.get("/admin/p/study/proxy/").text
    for shown in ("92.5%", "judge models alone", "$0.0108", "$12.00", "Version 1 routes"):
        assert shown in page
    assert "ends before it starts" in curator.get("/admin/p/study/proxy/?since=2025-02-03&until=2025-02-01").text
    row = LoggedRequest.objects.filter(model="cheap").first()
    assert "cheap is predicted" in curator.get(f"/admin/p/study/proxy/loggedrequest/{row.pk}/change/").text
    command("endpoint", "study", "cheap", "--remove")
    assert "no endpoint has their name: cheap" in curator.get("/admin/p/study/proxy/").text
