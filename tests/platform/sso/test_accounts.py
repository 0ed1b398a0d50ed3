"""Who gets an account, and whose it is."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError
from django.db import connection
from django.test import Client

from annotations.models import Annotator
from support.oidc import Provider
from tiebreak.errors import Conflict
from tiebreak.projects.configuration import find_or_create_project
from tiebreak.projects.credentials import revoke
from tiebreak.projects.invites import create_invite
from tiebreak.projects.members import add_member
from tiebreak.projects.models import Identity, Member
from tiebreak.sso.accounts import admit
from tiebreak.sso.claims import read_person

RATER = {"groups": ["raters"]}
BACKEND = "django.contrib.auth.backends.ModelBackend"


@pytest.mark.parametrize("rules", [{}, {"raters": {"study": "annotator"}}, {"staff": {"no-such-project": "curator"}}])
def test_being_known_to_the_provider_gives_no_account(arrive, sso, rules):
    sso(ROLES=rules)
    web = arrive(groups=["staff"], email="ada@example.com", email_verified=True)
    assert (web.answer.status_code, web.name, User.objects.count()) == (403, "", 0)
    assert "no role in any project" in web.answer.text


def test_a_person_keeps_their_account_when_their_name_and_address_change(arrive):
    arrive("one", preferred_username="ada", email="ada@example.com", **RATER)
    assert arrive("one", preferred_username="lovelace", email="new@example.com", **RATER).name == "ada"
    assert arrive("two", preferred_username="ada", email="new@example.com", **RATER).name == "ada-2"
    assert [user.email for user in User.objects.all()] == ["new@example.com"] * 2


@pytest.mark.parametrize("claimed", ["admin", "ADMIN", "ａｄｍｉｎ", "admin@example.com"])
def test_neither_a_name_nor_an_address_selects_an_account(arrive, claimed):
    admin = User.objects.create_superuser("admin", "admin@example.com", "password")
    web = arrive(preferred_username=claimed, email=admin.email, email_verified=True, **RATER)
    user = User.objects.get(username=web.name)
    assert (web.name.lower(), user.is_staff, user.is_superuser) == ("admin-2", False, False)
    assert not Identity.objects.filter(user=admin).exists()


@pytest.mark.parametrize("invited", [False, True])
def test_a_name_never_takes_an_annotators_votes_or_a_members_place(arrive, load, project, invited):
    load([{"prompt": "p", "response_a": "a", "response_b": "b", "winner": "a", "annotator": "ada"}])
    add_member(project, "Ada-2", "service", actor="test")
    web = arrive(form={"invite": create_invite(project, actor="test")[1]}) if invited else arrive(**RATER)
    assert web.get("/p/study/").status_code == 200
    assert Member.objects.get(user__username="ada").name == "ada-3"
    assert Annotator.objects.get(name="ada").member is None


@pytest.mark.parametrize(
    ("claims", "name"),
    [
        ({"name": "Ada  King"}, "Ada-King"),
        ({"preferred_username": ["x"], "name": 7, "email": "ada@example.com"}, "ada"),
        ({"preferred_username": "<b>\0\u202e李明</b>"}, "b-李明-b"),
        ({"preferred_username": "x" * 500, "email": "a\0@example.com"}, "x" * 100),
        ({"preferred_username": "command line"}, "command-line"),
        ({"name": "…"}, "person"),
    ],
)
def test_any_claims_make_a_plain_name(arrive, claims, name):
    assert arrive("subject", **{"preferred_username": None, **claims}, **RATER).name == name


def test_an_account_that_is_switched_off_stays_out(arrive):
    arrive(**RATER)
    User.objects.update(is_active=False)
    assert "switched off" in arrive(groups=["leads"]).answer.text
    assert Member.objects.get().role == "annotator"


@pytest.mark.django_db(transaction=True)
def test_two_tabs_make_one_account(sso, settings):
    def sign_in(subject):
        person = read_person({"iss": settings.SSO.issuer, "sub": subject, "name": "ada", **RATER}, {}, "groups")
        try:
            return admit(person, settings.SSO).user.username
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        names = list(pool.map(sign_in, ["one", "one", "two", "two"]))
    assert (names[0], names[2], {*names}) == (names[1], names[3], {"ada", "ada-2"})


@pytest.mark.parametrize(("flag", "after"), [("--issuer-moved", "ada"), ("--issuer-replaced", "ada-2")])
def test_another_issuer_gets_no_account_until_the_operator_says_what_it_is(arrive, sso, command, project, flag, after):
    def sign_in(subject):
        other.knows(subject, **RATER)
        web = Client()
        return web.get(other.authorize(web.post("/sso/start/"), subject), follow=True)

    before = arrive(**RATER)
    with Provider() as other:
        sso(ISSUER=other.url)
        assert all("belong to another provider" in sign_in(subject).text for subject in ("ada", "bob"))
        assert User.objects.count() == 1
        assert sum(map(command("sso", flag).get, ("moved", "unlinked"))) == 1
        assert sign_in("ada").wsgi_request.user.username == after
    assert (before.get("/").status_code == 200) == (after == "ada")
    assert project.audit_entries.filter(actor="command line", subject="ada").count() == 1


def test_an_invite_link_lets_someone_in_who_has_no_group(arrive, project):
    invite, secret = create_invite(project, actor="test", max_uses=1)
    assert arrive(form={"invite": secret}, groups=None).answer.url == "/p/study/"
    assert "as often as it may" in arrive("bob", form={"invite": secret}).answer.text
    invite.refresh_from_db()
    assert (invite.uses, User.objects.count(), Member.objects.get().from_groups) == (1, 1, False)
    assert arrive(groups=None).get("/p/study/").status_code == 200


def test_a_link_that_is_revoked_meanwhile_or_is_personal_makes_no_account(arrive, provider, project, client):
    invite, secret = create_invite(project, actor="test")
    provider.knows("ada")
    back = provider.authorize(client.post("/sso/start/", {"invite": secret}), "ada")
    revoke(invite, actor="test")
    assert "not valid" in client.get(back).text
    assert "needs no sign-in" in arrive(form={"invite": create_invite(project, actor="t", name="bob")[1]}).answer.text
    assert not Identity.objects.exists()


def test_with_no_password_they_can_still_join_and_be_promoted(arrive, project):
    web, other = arrive(**RATER), find_or_create_project("other")
    for place, role in ((other, "annotator"), (project, "curator")):
        assert web.post(f"/join/{create_invite(place, role, actor='test')[1]}/").status_code == 302
    assert dict(Member.objects.values_list("project__slug", "role")) == {"study": "curator", "other": "annotator"}
    assert web.get("/admin/p/study/").status_code == 200


def test_no_personal_link_opens_their_account_even_once_it_is_unlinked(arrive, project, command):
    arrive(**RATER)
    for _ in range(2):
        with pytest.raises(Conflict, match="account of their own"):
            create_invite(project, actor="test", name="ada")
        if command("sso")["accounts"]:
            assert command("sso", "--unlink", "ada")["unlinked"] == 1
    with pytest.raises(CommandError, match="no linked account 'ada'"):
        command("sso", "--unlink", "ada")


def test_an_old_personal_link_does_not_open_an_account_that_was_linked(link, project, client):
    invite, secret = create_invite(project, actor="test", name="ada")
    invite.member.user.set_password("password")
    invite.member.user.save()
    client.force_login(invite.member.user, backend=BACKEND)
    assert link(client).answer.url == "/"
    assert Client().get(f"/join/{secret}/").status_code == 403


def test_linking_keeps_the_account_and_ends_its_password(signed_in, link, arrive, project):
    web, elsewhere = signed_in("annotator", "old-name"), Client()
    elsewhere.force_login(web.member.user, backend=BACKEND)
    assert "/sso/link/" in web.get("/").text
    assert (link(web).name, arrive().name, User.objects.count()) == ("old-name", "old-name", 1)
    assert "/sso/link/" not in web.get("/").text
    assert elsewhere.get("/").status_code == 302
    assert not Client().post("/login/", {"username": "old-name", "password": "password"}).wsgi_request.user.pk
    assert project.audit_entries.filter(action="linked single sign-on", subject="old-name").exists()


def test_a_superuser_who_links_keeps_their_password(link, client):
    client.force_login(User.objects.create_superuser("root", password="password"), backend=BACKEND)
    assert link(client).name == "root"
    assert Client().post("/admin/login/", {"username": "root", "password": "password"}).status_code == 302


def test_linking_needs_the_owner_from_start_to_end(sso, provider, signed_in, project, client):
    assert client.post("/sso/link/", {"password": "password"}).url.startswith("/login/")
    client.get(f"/join/{create_invite(project, actor='test', name='by-link')[1]}/")
    assert client.get("/sso/link/").status_code == 403
    web = signed_in("annotator")
    provider.knows("ada")
    back = provider.authorize(web.post("/sso/link/", {"password": "password"}), "ada")
    assert [web.post("/sso/link/", {"password": "guess"}).status_code for _ in range(10)] == [400] * 9 + [429]
    User.objects.filter(username="annotator").update(is_active=False)
    assert (web.get(back).status_code, Identity.objects.count()) == (400, 0)


def test_a_sign_in_never_links_whoever_is_signed_in_already(arrive, signed_in):
    assert arrive(web=signed_in("curator"), **RATER).name == "ada"
    assert Identity.objects.get().user.username == "ada"


def test_a_person_has_one_account_until_it_is_unlinked(arrive, link, signed_in, command):
    new, old = arrive(**RATER), signed_in("annotator", "old-name")
    assert "linked already" in link(old).answer.text
    assert User.objects.get(username="old-name").check_password("password")
    command("sso", "--unlink", "ada")
    assert new.get("/").status_code == 302
    assert (link(old).answer.url, arrive().name) == ("/", "old-name")
