"""Roles from groups and domains, and what ends when they do."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.utils import timezone

from tiebreak.projects.configuration import find_or_create_project
from tiebreak.projects.invites import create_invite
from tiebreak.projects.members import change_member
from tiebreak.projects.models import Identity, Member

TOKEN_ROUTE = "/api/v1/projects/study/"


def roles():
    return dict(Member.objects.filter(user__username="ada", is_active=True).values_list("project__slug", "role"))


def test_the_strongest_role_wins_in_each_project(arrive, sso):
    find_or_create_project("other")
    sso(ROLES={"all": {"*": "annotator"}, "cn=leads,ou=ml": {"study": "curator"}})
    web = arrive(groups=["all", "cn=leads,ou=ml", "unknown"])
    assert roles() == {"study": "curator", "other": "annotator"}
    assert [web.get(f"/admin/p/{slug}/").status_code for slug in ("study", "other")] == [200, 404]
    assert not User.objects.get().is_superuser


def test_roles_follow_groups_at_each_sign_in_and_are_audited(arrive, project, api):
    first = arrive(groups=["leads"])
    token = api("curator", "ada")
    arrive(groups=["leads"])
    arrive(groups=["raters"])
    assert (roles(), first.get("/admin/p/study/").status_code) == ({"study": "annotator"}, 302)
    assert token.get(f"{TOKEN_ROUTE}members/").status_code == 403
    assert arrive(groups=[]).name == "ada"
    assert (roles(), first.get("/p/study/").status_code, token.get(TOKEN_ROUTE).status_code) == ({}, 404, 401)
    arrive(groups=["raters"])
    assert (roles(), Member.objects.count()) == ({"study": "annotator"}, 1)
    entries = project.audit_entries.filter(actor="single sign-on").order_by("pk")
    assert list(entries.values_list("reason", "details")) == [
        ("Given to leads", {"role": "curator"}),
        ("Given to raters", {"changes": {"role": ["curator", "annotator"]}}),
        ("None of their groups has a role here", {"changes": {"active": [True, False]}}),
        ("Given to raters", {"changes": {"active": [False, True]}}),
    ]


def test_groups_leave_an_invited_member_alone(arrive, project):
    arrive(form={"invite": create_invite(project, actor="test")[1]})
    for groups in (["leads"], []):
        arrive(groups=groups)
        assert roles() == {"study": "annotator"}


def test_an_invite_link_does_not_save_a_role_that_groups_no_longer_give(arrive, project):
    arrive(groups=["leads"])
    web = arrive(form={"invite": create_invite(project, actor="test")[1]}, groups=[])
    assert ("Ask a curator to restore it" in web.answer.text, roles()) == (True, {})


@pytest.mark.parametrize(("role", "is_active", "expected"), [("curator", True, ["curator"]), ("annotator", False, [])])
def test_a_curators_change_outlasts_sign_ins(arrive, role, is_active, expected):
    arrive(groups=["raters"])
    change_member(Member.objects.get(), role=role, is_active=is_active, actor="curator")
    for groups in (["raters"], []):
        arrive(groups=groups)
        assert [*roles().values()] == expected


def test_a_curator_can_hand_a_membership_back_to_groups(arrive, signed_in, api):
    arrive(groups=["raters"])
    member, curator, script = Member.objects.get(), signed_in("curator"), api("curator", "script")

    def save(**fields):
        page = f"/admin/p/study/projects/member/{member.pk}/change/"
        assert curator.post(page, {"is_active": "on", **fields}).status_code == 302
        return script.get(f"/api/v1/members/{member.pk}/").json()["from_groups"]

    assert save(role="annotator", from_groups="on") is True
    assert save(role="curator", from_groups="on") is False
    assert save(role="curator", from_groups="on") is True
    arrive(groups=["raters"])
    assert roles() == {"study": "annotator"}
    assert script.patch(f"/api/v1/members/{member.pk}/", {"from_groups": False}).json()["from_groups"] is False
    assert script.patch(f"/api/v1/members/{curator.member.pk}/", {"from_groups": True}).status_code == 400


@pytest.mark.parametrize("source", ["id_token", "userinfo"])
def test_groups_are_read_from_either_source(arrive, provider, source):
    if source == "id_token":
        provider.id_token = {"groups": ["raters"]}
    else:
        provider.edits["/userinfo"] = lambda body: body | {"groups": ["raters"]}
    arrive(groups=None)
    assert roles() == {"study": "annotator"}


@pytest.mark.parametrize(
    ("name", "claims"),
    [
        ("roles", {"roles": [7, "raters"]}),
        ("https://example.com/groups", {"https://example.com/groups": ["raters"]}),
        ("realm_access.roles", {"realm_access": {"roles": ["raters"]}}),
        ("hd", {"hd": "raters"}),
    ],
)
def test_the_claim_has_a_name_of_the_operators_choosing(arrive, sso, name, claims):
    sso(GROUPS_CLAIM=name, ROLES={"raters": {"study": "annotator"}, "leads": {"study": "curator"}})
    arrive(groups=["leads"], **claims)
    assert roles() == {"study": "annotator"}


@pytest.mark.parametrize("absent", [{"groups": None, "_claim_names": {"groups": "src1"}}, {"groups": {"leads": 1}}])
def test_an_absent_claim_is_not_an_empty_one(arrive, absent):
    assert "the claim “groups” is missing" in arrive(**absent).answer.text
    arrive(groups=["leads"])
    signed_in_at = Identity.objects.get().last_sign_in
    web = arrive(**absent)
    assert (web.answer.status_code, web.name, roles()) == (403, "", {"study": "curator"})
    assert Identity.objects.get().last_sign_in == signed_in_at


def test_a_role_from_a_domain_needs_no_groups_claim_at_any_sign_in(arrive, sso):
    sso(ROLES={"@example.com": {"study": "annotator"}, "leads": {"study": "curator"}})
    address = {"email": "ada@example.com", "email_verified": True}
    assert [arrive(groups=None, **address).name for _ in range(2)] == ["ada", "ada"]
    arrive(groups=["leads"], **address)
    assert (arrive(groups=None, **address).answer.status_code, roles()) == (403, {"study": "curator"})


def test_linking_again_with_no_groups_claim_costs_no_role(arrive, link, command, client):
    arrive(groups=["leads"])
    command("sso", "--unlink", "ada")
    (user := User.objects.get()).set_password("password")
    user.save()
    client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    assert "the claim “groups” is missing" in link(client, groups=None).answer.text
    assert (roles(), User.objects.get().has_usable_password()) == ({"study": "curator"}, True)


@pytest.mark.parametrize(
    ("claims", "admitted"),
    [
        ({"email": "ada@Example.com", "email_verified": True}, True),
        ({"email": "ada@example.com", "email_verified": "true"}, True),
        ({"email": "ada@example.com", "email_verified": "false"}, False),
        ({"email": "ada@example.com", "email_verified": False}, False),
        ({"email": "ada@example.com"}, False),
        ({"email": "ada@sub.example.com", "email_verified": True}, False),
        ({"email": '"ada@example.com"@other.test', "email_verified": True}, False),
        ({"groups": ["@example.com"]}, False),
    ],
)
def test_a_domain_counts_only_for_a_verified_address(arrive, sso, claims, admitted):
    sso(ROLES={"@example.com": {"study": "annotator"}})
    assert (arrive(**{"groups": None, **claims}).name == "ada") == admitted


def test_one_addresss_verification_does_not_vouch_for_another(arrive, sso, provider):
    sso(ROLES={"@example.com": {"study": "annotator"}})
    provider.id_token = {"email": "ada@example.com", "email_verified": None}
    assert arrive(email="ada@other.test", email_verified=True).name == ""


def test_a_session_ends_at_a_fixed_time_and_a_passwords_is_as_long_as_ever(arrive, sso, signed_in):
    def hours_left(web):
        ends = Session.objects.get(pk=web.session.session_key).expire_date
        return round((ends - timezone.now()) / timedelta(hours=1))

    web = arrive(groups=["raters"])
    ends = web.session.get_expiry_date()
    (session := web.session).update({"written": "later"})
    session.save()
    assert Session.objects.get(pk=session.session_key).expire_date == ends
    sso(SESSION_HOURS=2)
    assert [*map(hours_left, (web, arrive(groups=["raters"]), signed_in("curator")))] == [8, 2, 14 * 24]


def test_the_tokens_of_someone_who_no_longer_signs_in_pause(arrive, api, signed_in):
    arrive(groups=["leads"])
    curator = signed_in("curator")
    tokens = [api("curator", "ada"), api("curator", "curator"), api("service")]

    def statuses(days):
        Identity.objects.update(last_sign_in=timezone.now() - timedelta(days))
        return [token.get(TOKEN_ROUTE).status_code for token in tokens]

    assert (statuses(29), statuses(31)) == ([200, 200, 200], [401, 200, 200])
    assert curator.get("/admin/p/study/projects/token/").text.count("Paused until they sign in") == 1
    arrive(groups=["leads"])
    assert tokens[0].get(TOKEN_ROUTE).status_code == 200


def test_unlinking_wakes_no_paused_token_until_the_account_has_a_password(arrive, api, command):
    arrive(groups=["leads"])
    token = api("curator", "ada")
    Identity.objects.update(last_sign_in=timezone.now() - timedelta(31))
    command("sso", "--unlink", "ada")
    assert token.get(TOKEN_ROUTE).status_code == 401
    (user := User.objects.get(username="ada")).set_password("password")
    user.save()
    assert token.get(TOKEN_ROUTE).status_code == 200


def test_the_token_of_someone_with_a_personal_link_never_pauses(sso, project, api):
    create_invite(project, name="bob", actor="test")
    assert api("annotator", "bob").get(TOKEN_ROUTE).status_code == 200
