from datetime import timedelta

import pytest
from django.contrib.auth import get_user
from django.template.loader import render_to_string
from django.test import Client
from django.utils import timezone

from tiebreak.projects.configuration import find_or_create_project
from tiebreak.projects.invites import create_invite
from tiebreak.projects.members import change_member

PASSWORD = "a long quiet phrase"


def link(project, **terms):
    return f"/join/{create_invite(project, actor='test', **terms)[1]}/"


def test_an_open_invite_makes_an_account_that_can_sign_in_again(client, project):
    assert client.post(link(project), {"name": "annotator 1", "password": PASSWORD}).url == "/p/study/"
    client.post("/logout/")
    assert client.get("/").status_code == 302
    assert "do not match" in client.post("/login/", {"username": "annotator 1", "password": "wrong"}).text
    assert "annotator 1" in client.post("/login/", {"username": "annotator 1", "password": PASSWORD}, follow=True).text


@pytest.mark.parametrize(
    ("name", "password", "error"),
    [("new", "short", "too short"), ("Annotator", PASSWORD, "is taken"), ("a\x07", PASSWORD, "printable")],
)
def test_a_bad_sign_up_says_why(client, project, signed_in, name, password, error):
    signed_in("annotator")
    page = client.post(link(project), {"name": name, "password": password})
    assert (page.status_code, project.members.count()) == (400, 1)
    assert error in page.text


def test_a_personal_link_signs_straight_in(client, project):
    assert "annotator-1" in client.get(link(project, name="annotator-1"), follow=True).text
    assert "annotator-1" in client.get("/").text


def test_a_personal_link_asks_before_replacing_whoever_is_signed_in(signed_in, project):
    web, url = signed_in("curator"), link(project, name="annotator-1")
    assert "Continue as" in web.get(url).text
    assert get_user(web).username == "curator"
    web.post(url)
    assert get_user(web).memberships.get().name == "annotator-1"


def test_an_account_joins_a_second_project_by_confirming(signed_in):
    web, other = signed_in("annotator"), find_or_create_project("other")
    url = link(other)
    web.get(url)
    assert not other.members.exists()
    assert web.post(url).url == "/p/other/"
    assert other.members.get().name == "annotator"


def test_a_curators_link_promotes_an_annotator_who_agrees(signed_in, project):
    web, url = signed_in("annotator"), link(project, role="curator", max_uses=1)
    assert "Become a curator" in web.get(url).text
    assert project.members.get().role == "annotator"
    web.post(url)
    assert (project.members.get().role, project.invites.get().uses) == ("curator", 1)
    assert web.get("/admin/p/study/").status_code == 200


def test_an_earlier_link_does_not_undo_a_demotion(signed_in, project):
    url, web = link(project, role="curator"), signed_in("curator", "ada")
    signed_in("curator")
    change_member(web.member, role="annotator", is_active=True, actor="test")
    assert "role was changed after this link was made" in web.post(url).text
    assert project.members.get(name="ada").role == "annotator"


@pytest.mark.parametrize("terms", [{"expires": timezone.now()}, {"max_uses": 0}])
def test_a_dead_link_promotes_nobody(signed_in, project, terms):
    assert signed_in("annotator").post(link(project, role="curator", **terms)).status_code == 403
    assert project.members.get().role == "annotator"


def test_a_link_that_changes_nothing_says_why(client, signed_in, project):
    client.get(link(project, name="by-link"))
    assert "a curator needs one" in client.post(link(project, role="curator")).text
    curator, ended = signed_in("curator"), signed_in("annotator")
    url = link(project)
    assert "a curator here already" in curator.get(url).text
    curator.post(url)
    change_member(ended.member, role="annotator", is_active=False, actor="test")
    assert "access to this project was ended" in ended.post(link(project, role="curator")).text
    assert [one.name for one in project.members.filter(role="curator")] == ["curator"]


def test_dead_links_say_what_happened(client, project):
    once = link(project, name="annotator-1", max_uses=1)
    Client().get(once)
    expired = link(project, expires=timezone.now() - timedelta(days=1))
    for url, words in ((once, "used as often"), (expired, "has expired"), ("/join/%00/", "not valid")):
        page = client.get(url)
        assert page.status_code == 403
        assert words in page.text


def test_error_pages_explain_themselves(db):
    assert "form has expired" in Client(enforce_csrf_checks=True).post("/login/").text
    assert "Something went wrong" in render_to_string("500.html")
