import csv
import io
import json
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError
from django.db.models import F
from django.test import Client

from annotations.crowds.entry import admit, create_link, find_link
from annotations.crowds.models import EntryLink, Worker
from annotations.curation import decide
from annotations.leasing import lease_next
from annotations.models import Annotator, Assignment, Comparison, Judgment
from support.crowd import at_once, new_annotator
from support.rows import row
from support.workers import TERMS, URL, answer, enter
from tiebreak.errors import Conflict
from tiebreak.projects.configuration import configure, find_or_create_project
from tiebreak.projects.credentials import issue_token
from tiebreak.projects.invites import create_invite


def test_nothing_is_stored_before_consent_and_a_missing_id_is_asked_for(link, client):
    url = link()
    assert "<strong>votes</strong>" in client.get(url + "?PROLIFIC_PID=pid-1").text
    assert client.post(url + "?PROLIFIC_PID=pid-1").status_code == 400
    for query in ("", "{{%PROLIFIC_PID%}}", "a\0b", "x" * 129):
        assert 'name="worker_id"' in client.get(url, {"PROLIFIC_PID": query}).text
        assert client.post(url, {"agreed": "on", "worker_id": query}).status_code == 400
    assert not User.objects.exists()
    client.post(url, {"agreed": "on", "worker_id": " typed "})
    worker = Worker.objects.get(worker_id="typed")
    assert (worker.member.role, worker.member.user.has_usable_password()) == ("annotator", False)


def test_a_worker_resumes_and_ends_at_the_quota(link, work):
    url = link()
    assert "1 done · 1 left" in answer(enter(url)).text
    assert work("status", "code") == [("working", "")]
    web = Client()
    web.get(url, {"PROLIFIC_PID": "pid-1"})
    lapsed = Assignment.objects.get(state="open")
    Assignment.objects.filter(pk=lapsed.pk).update(state="expired")
    assert 'href="https://app.prolific.com/submissions/complete?cc=DONE%261"' in answer(web).text
    assert "You have finished" in web.post(URL, {"assignment": lapsed.pk, "answer": "1"}, follow=True).text
    assert "DONE&amp;1" in enter(url).get(URL).text
    assert Judgment.objects.count() == 2
    assert work("worker_id", "study_id", "session_id", "status", "votes") == [("pid-1", "st", "se", "completed", 2)]


def test_the_code_comes_when_others_hold_the_rest_or_nothing_is_left(link, project, work):
    url = link(quota=9)
    for number in range(3):
        lease_next(new_annotator(project, f"annotator-{number}"))
    assert "DONE&amp;1" in answer(enter(url)).text
    Assignment.objects.filter(state="open").update(state="expired")
    web = enter(url, "pid-2")
    web.get(URL)
    Comparison.objects.update(wanted=0)
    assert "finished early" in answer(web).text
    assert work("status", "votes", "code") == [("ran_dry", 1, "DONE&1")] * 2


def test_a_suspended_worker_gets_a_code_and_can_be_reinstated(link, project, work):
    web = enter(link())
    answer(web)
    decide(project, [Annotator.objects.get()], "suspend", actor="test", reason="secret")
    page = web.get(URL).text
    assert ("paused" in page, "OUT-1" in page, "secret" in page) == (True, True, False)
    assert work("status", "code") == [("suspended", "OUT-1")]
    decide(project, [Annotator.objects.get()], "reinstate", actor="test", reason="mistake")
    assert "DONE&amp;1" in answer(web).text


def test_the_round_explains_each_answer_and_is_outside_the_quota(link, gold, work):
    url = link()
    gold(2, qualification_size=2)
    passing, failing = enter(url), enter(url, "pid-2")
    assert "Qualification round, question 1 of 2" in passing.get(URL).text
    assert "sound" not in passing.get(URL + "explained/", follow=True).text
    page = answer(passing).text
    assert f"Right: {'B' if Judgment.objects.get().flipped else 'A'} is better" in page
    assert "<em>sound</em>" in page
    answer(passing)
    assert "You passed" in passing.get(URL + "qualified/").text
    assert "0 done · 2 left" in passing.get(URL).text
    answer(failing)
    assert "Not quite" in answer(failing, right=False).text
    page = failing.get(URL + "qualified/", follow=True).text
    assert ("You got 1 of 2" in page, "OUT-1" in page, "DONE" in page) == (True, True, False)
    assert work("status", "qualification", "votes") == [("working", "passed", 0), ("screened_out", "failed", 0)]


def test_an_invited_annotator_is_told_of_a_fail_or_a_suspension(link, gold, signed_in, project):
    gold(1, qualification_size=1)
    failing, paused = signed_in("annotator", "annotator-1"), signed_in("annotator", "annotator-2")
    answer(failing, right=False)
    assert "Thank you for trying" in failing.get(URL).text
    paused.get(URL)
    decide(project, [Annotator.objects.get(name="annotator-2")], "suspend", actor="test", reason="fast")
    assert "paused" in paused.get(URL).text


def test_gold_counts_as_work_and_the_counter_does_not_give_it_away(link, gold, load, signed_in, work):
    url = link(quota=9)
    load([row(number) for number in range(4, 40)])
    gold(9, gold_rate=0.9, repeat_share=0)
    web = signed_in("annotator")
    for done in range(1, 10):
        page = answer(web).text
        assert f"{done} done · {40 - done} left" in page
        assert "gold" not in page.lower()
    assert answer(web).context["progress"].left == 40 - Judgment.objects.votes().count()
    assert Judgment.objects.filter(purpose="gold").exists()
    worker = enter(url)
    for number in range(9):
        answer(worker, right=number % 2 == 0)
    seen = Judgment.objects.filter(purpose="gold", annotator__worker__isnull=False)
    marks = (seen.count(), seen.filter(preference=1).count())
    assert work("status", "votes", "gold_seen", "gold_passed") == [("completed", 9, *marks)]


def test_an_id_opens_no_other_account_or_project(link, project, load, admin_user):
    url = link()
    load([row(winner="a", annotator="imported")])
    create_invite(project, actor="test", name="invited")
    issue_token(project, "token", "annotator", actor="test")
    elsewhere = admit(create_link(find_or_create_project("other"), actor="test", **TERMS)[0], "elsewhere")
    enter(url)
    for name in ("admin", "imported", "invited", "token", "elsewhere", Worker.objects.latest("pk").member.name):
        before = set(User.objects.values_list("pk", flat=True))
        web = enter(url, name)
        assert int(web.session["_auth_user_id"]) not in before
        assert not Worker.objects.latest("pk").annotator.judgments.exists()
        assert (web.get("/admin/p/study/").status_code, web.get(f"/p/{elsewhere.project.slug}/").status_code) == (
            302,
            404,
        )


@pytest.mark.parametrize("change", ["staff", "password", "token", "link"])
def test_an_id_stops_working_once_the_account_is_more_than_a_workers(link, project, client, change):
    url = link()
    enter(url)
    member = Worker.objects.get().member
    {
        "staff": lambda: User.objects.update(is_staff=True),
        "password": lambda: User.objects.update(password="hashed"),
        "token": lambda: issue_token(project, member.name, "annotator", actor="test"),
        "link": lambda: create_invite(project, actor="test", name=member.name),
    }[change]()
    assert client.get(url, {"PROLIFIC_PID": "pid-1"}).status_code == 403
    assert "_auth_user_id" not in enter(url).session


def test_a_cap_and_revoking_turn_newcomers_away(link, command, client):
    url = link(max_workers=1)
    web = enter(url)
    assert "all the workers it needs" in client.get(url, {"PROLIFIC_PID": "pid-2"}).text
    assert Client().get(url, {"PROLIFIC_PID": "pid-1"}).url == URL
    command("entry-link", "study", "--revoke", url)
    assert Client().get(url, {"PROLIFIC_PID": "pid-2"}).status_code == 403
    assert "1 done" in answer(web).text


@pytest.mark.django_db(transaction=True)
def test_simultaneous_newcomers_do_not_pass_the_cap(link):
    capped = find_link(link(max_workers=2).split("/")[2])

    def attempt(number):
        try:
            return admit(capped, f"pid-{number % 3}").pk
        except Conflict:
            return None

    assert len(set(at_once(attempt, range(6))) - {None}) == Worker.objects.count() == 2


def test_links_are_made_in_the_admin_by_command_and_by_api(project, signed_in, api, command):
    curator, routes = api("curator", "robot"), "/api/v1/projects/study/entry-links/"
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in TERMS.items()]
    made = curator.post(routes, TERMS).json()
    page = signed_in("curator").post("/admin/p/study/entry-link/", TERMS | {"id_parameter": "workerId"})
    for url in (made["url"], page.context["secret"], command("entry-link", "study", *flags)["url"]):
        assert find_link(url.split("/")[-2]).quota == 2
    for bad in ({"quota": 0}, {"return_url": "javascript:alert(1)"}, {"consent": " "}, {"max_worker": 1}):
        assert curator.post(routes, TERMS | bad).status_code == 400
    with pytest.raises(CommandError, match="quota"):
        command("entry-link", "study", *flags, "--quota=many")
    assert api("annotator").post(routes, TERMS).status_code == 403
    assert curator.delete(f"/api/v1/entry-links/{made['id']}/").status_code == 204
    assert EntryLink.objects.filter(revoked=None).count() == 2


def test_the_report_is_the_same_everywhere_and_formulas_stay_text(link, signed_in, api, command, tmp_path):
    web, hostile = enter(link(), "=1+1<b>"), "=1+1<b>"
    web.post(URL + "skip/", {"assignment": web.get(URL).context["assignment_id"], "reason": "Unclear"})
    answer(web), answer(web)
    Assignment.objects.filter(state="voted").update(served=F("closed") - timedelta(seconds=7.5))
    curator, robot, file = signed_in("curator"), api("curator", "robot"), tmp_path / "pay.csv"
    (listed,) = command("work-report", "study", "-o", file)["workers"]
    assert [listed[name] for name in ("worker_id", "votes", "skips", "seconds")] == [hostile, 2, 1, 15]
    (served,) = robot.get("/api/v1/projects/study/work-report/").json()["results"]
    times = {"consented": None, "finished": None}
    assert json.dumps(served | times) == json.dumps(listed | times)
    assert next(csv.DictReader(io.StringIO(file.read_text())))["worker_id"] == "'" + hostile
    assert curator.get("/admin/p/study/work-report.csv").content == file.read_bytes()
    assert robot.get("/api/v1/projects/study/work-report/csv/").content == file.read_bytes()
    assert (
        "=1+1&lt;b&gt;"
        in curator.get(f"/admin/p/study/crowds/worker/?link__id__exact={EntryLink.objects.get().pk}").text
    )
    assert curator.get(f"/admin/p/study/crowds/entrylink/{EntryLink.objects.get().pk}/change/").status_code == 200
    assert (
        "1+1"
        not in signed_in("curator", "other", find_or_create_project("other")).get("/admin/p/study/crowds/worker/").text
    )


def test_a_list_that_is_named_as_a_whole_counts_its_rows_by_their_own_name(link, signed_in):
    url, curator = link(), signed_in("curator")
    enter(url, "pid-1"), enter(url, "pid-2")
    assert ">2 workers<" in curator.get("/admin/p/study/crowds/worker/").text
    assert " audit entries<" in curator.get("/admin/p/study/projects/auditentry/").text


def test_trust_lets_a_screened_out_worker_back_in(link, gold, project):
    gold(1, qualification_size=1)
    web = enter(link())
    answer(web, right=False)
    assert "OUT-1" in web.get(URL).text
    decide(project, [Annotator.objects.get()], "trust", actor="test", reason="a fair answer")
    assert "Which response is better?" in web.get(URL).text


def test_nobody_new_is_let_in_once_the_budget_is_spent(link, project, client):
    url = link()
    configure(project, {"budget_votes": 1}, actor="test")
    answer(enter(url))
    assert "all the workers it needs" in client.get(url + "?PROLIFIC_PID=pid-2").text
