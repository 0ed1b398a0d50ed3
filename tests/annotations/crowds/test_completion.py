"""Who gets which code, and what the work report says of them. Every worker is simulated."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.test import Client

from annotations.crowds.models import Worker
from annotations.curation import decide
from annotations.leasing import lease_next
from annotations.models import Annotator, Assignment, Comparison, Gold, Judgment
from support.crowd import new_annotator
from support.workers import TERMS, URL, answer, enter, skip

DONE = "DONE&amp;1"


def type_id(url, worker_id):
    web = Client()
    return web, web.post(url, {"agreed": "on", "worker_id": worker_id}, follow=True)


@pytest.mark.parametrize(
    ("answers", "other_code", "expected"),
    [(0, "", ("mostly_skipped", "")), (1, "OUT-1", ("mostly_skipped", "OUT-1")), (2, "", ("ran_dry", "DONE&1"))],
)
def test_running_out_by_skipping_most_of_the_work_does_not_complete_it(link, work, answers, other_code, expected):
    web = enter(link(quota=9, screened_out_code=other_code))
    pages = [(answer if number < answers else skip)(web) for number in range(4)]
    assert pages[-1].context["code"] == expected[1]
    assert ("no completion code" in pages[-1].text) == (not expected[1])
    assert work("status", "code") == [expected]


def test_someone_who_finds_no_work_gets_no_code_and_starts_when_there_is_some(link, project, work):
    url = link(quota=1)
    for number in range(4):
        lease_next(new_annotator(project, f"annotator-{number}"))
    web = enter(url)
    page = web.get(URL).text
    assert ("Others hold" in page, "DONE" in page, "OUT-1" in page) == (True, False, False)
    assert work("status", "code", "finished") == [("no_work", "", None)]
    Assignment.objects.update(state="expired")
    web.get(URL)
    assert work("status") == [("working",)]
    assert DONE in answer(web).text
    Comparison.objects.update(wanted=0)
    page = enter(url, "pid-2").get(URL).text
    assert ("There is no work left" in page, "DONE" in page) == (True, False)


def test_passing_the_round_is_paid_even_if_no_work_is_left_but_does_not_excuse_skips(link, gold, work):
    url = link()
    gold(4, qualification_size=4)
    skipping, unlucky = enter(url), enter(url, "pid-2")
    for step in (*[answer] * 4, *[skip] * 4):
        step(skipping)
    Comparison.objects.update(wanted=0)
    for _ in range(4):
        answer(unlucky)
    assert DONE in unlucky.get(URL).text
    assert work("status") == [("mostly_skipped",), ("ran_dry",)]


def test_the_completion_code_is_no_fallback_for_the_screened_out_or_suspended(link, gold, project, work):
    url = link(screened_out_code="")
    gold(1, qualification_size=1)
    failing, suspended = enter(url), enter(url, "pid-2")
    answer(failing, right=False)
    decide(project, [Annotator.objects.latest("pk")], "suspend", actor="test", reason="fast")
    for web in (failing, suspended):
        page = web.get(URL).text
        assert ("no completion code" in page, "DONE" in page, "prolific" in page) == (True, False, False)
    assert work("status", "code") == [("screened_out", ""), ("suspended", "")]
    for worker_id in ("pid-1", "pid-2"):
        assert "cannot join this one" in Client().get(link(), {"PROLIFIC_PID": worker_id}).text


def test_failing_the_round_is_reported_though_they_load_no_other_page(link, gold, work):
    url = link()
    gold(1, qualification_size=1)
    answer(enter(url), right=False)
    answer(enter(url, "pid-2"))
    assert work("status", "code") == [("screened_out", "OUT-1"), ("working", "")]
    assert Worker.objects.earliest("pk").finished
    Gold.objects.update(direction=-1)
    assert work("status")[1] == ("screened_out",)


def test_a_second_link_has_its_own_consent_quota_and_code(link, work):
    pilot, main = link(name="pilot", quota=1), link(name="main", completion_code="MAIN", consent="New terms")
    web = enter(pilot)
    assert DONE in answer(web).text
    consent = web.get(main, {"PROLIFIC_PID": "pid-1"}, follow=True).text
    assert ("New terms" in consent, "signs you out" in consent) == (True, False)
    web = enter(main)
    assert "Last vote saved" not in web.get(URL).text
    assert "1 done · 1 left" in answer(web).text
    assert DONE in web.get(pilot, {"PROLIFIC_PID": "pid-1"}).text
    assert "MAIN" in answer(web).text
    assert work("link", "votes", "code") == [("pilot", 1, "DONE&1"), ("main", 2, "MAIN")]
    assert (Annotator.objects.count(), Judgment.objects.values("comparison").distinct().count()) == (1, 3)


def test_unfinished_work_resumes_after_another_link_was_opened(link, work):
    first, second = link(), link(completion_code="SECOND")
    answer(enter(first))
    answer(enter(second))
    web = Client()
    web.get(first, {"PROLIFIC_PID": "pid-1"})
    assert DONE in answer(web).text
    assert work("status", "votes") == [("completed", 2), ("working", 1)]


def test_another_study_on_the_same_link_is_new_work(link, work, command):
    url = link(quota=1)
    answer(enter(url, study_id="pilot"))
    assert "DONE" not in enter(url, study_id="main").get(URL).text
    assert work("study_id", "status") == [("pilot", "completed"), ("main", "working")]
    command("anonymise", "study", "PID-1")
    assert work("worker_id", "study_id") == [("", "")] * 2


def test_the_last_answer_of_the_quota_can_be_changed(link, work):
    web = enter(link(quota=1))
    shown = web.get(URL).context["assignment_id"]
    assert "Revise last" in web.post(URL, {"assignment": shown, "answer": "3"}, follow=True).text
    asked = web.post(URL, {"assignment": shown, "answer": "-3"}, follow=True)
    assert "Not saved" in asked.text
    done = web.post(URL, {"assignment": shown, "answer": "-3", "replaces": asked.context["replaces"]}, follow=True)
    assert ("Last vote saved: B much better" in done.text, DONE in done.text) == (True, True)
    assert Judgment.objects.current().get().shown_preference == -3
    assert work("status", "votes") == [("completed", 1)]


def test_a_revoked_link_still_serves_those_who_came_through_it(link, command):
    url, other = link(quota=1), link()
    answer(enter(url, "finished"))
    enter(url, "begun"), enter(other, "elsewhere")
    command("entry-link", "study", "--revoke", url)
    assert DONE in Client().get(url, {"PROLIFIC_PID": "finished"}, follow=True).text
    web = Client()
    assert 'name="worker_id"' in web.get(url).text
    web.post(url, {"worker_id": "begun"})
    assert DONE in answer(web).text
    for worker_id in ("newcomer", "elsewhere"):
        assert type_id(url, worker_id)[1].status_code == 403
    assert Worker.objects.count() == 3


def test_time_after_a_lease_lapsed_is_not_work(link, work):
    url, away = link(), timedelta(hours=5)
    back, late = enter(url), enter(url, "pid-2")
    back.get(URL)
    shown = late.get(URL).context["assignment_id"]
    Assignment.objects.update(served=F("served") - away, expires=F("expires") - away)
    late.post(URL, {"assignment": shown, "answer": "1"})
    answer(back)
    since_return = Assignment.objects.filter(state="voted").values_list("closed", "renewed").earliest("pk")
    assert work("seconds") == [(round((since_return[0] - since_return[1]).total_seconds(), 1),), (900,)]


def test_the_case_of_an_id_does_not_make_another_worker(link, work):
    url = link()
    answer(type_id(url, "wA")[0])
    assert "1 done" in type_id(url, "WA")[1].text
    assert "1 done" in Client().get(url, {"PROLIFIC_PID": "wa"}, follow=True).text
    type_id(link(), "Wa")
    assert (work("worker_id"), Annotator.objects.count()) == ([("wA",)] * 2, 1)


def test_an_mturk_worker_keeps_their_ids_and_is_not_sent_to_prolific(link, work):
    url, web = link(id_parameter="workerId", quota=1), Client()
    preview = web.get(url, {"hitId": "H1", "assignmentId": "ASSIGNMENT_ID_NOT_AVAILABLE"}).text
    assert ("Accept the task" in preview, "<form" in preview) == (True, False)
    web.post(url, {"agreed": "on"}, query_params={"workerId": "A1", "hitId": "H1", "assignmentId": "AS1"})
    page = answer(web).text
    assert (DONE in page, "prolific" in page, "Hand in your code" in page) == (True, False, False)
    assert work("worker_id", "study_id", "session_id") == [("A1", "H1", "AS1")]


def test_a_return_url_can_carry_the_workers_ids(link):
    url = link(quota=1, return_url="https://panel.invalid/?c={code}&w={worker_id}&t={study_id}&s={session_id}")
    page = answer(enter(url, "a&b"))
    assert page.context["return_url"] == "https://panel.invalid/?c=DONE%261&w=a%26b&t=st&s=se"


@pytest.mark.parametrize(("parameter", "to_prolific"), [("PROLIFIC_PID", True), ("workerId", False)])
def test_only_prolifics_links_go_back_to_prolific_by_default(project, api, parameter, to_prolific):
    made = api("curator").post("/api/v1/projects/study/entry-links/", TERMS | {"id_parameter": parameter}).json()
    assert ("prolific" in made["return_url"]) == to_prolific
