from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError
from django.utils import timezone

from tiebreak.errors import BadInput, Conflict
from tiebreak.projects import invites
from tiebreak.projects.configuration import find_or_create_project
from tiebreak.projects.credentials import member_for_token, revoke
from tiebreak.projects.members import add_member, change_member, curated_projects
from tiebreak.projects.models import Token


def test_a_token_is_hashed_at_rest_and_revocable(project, command):
    secret = command("token", "study", "ci", "--role", "service")["token"]
    assert secret not in str(Token.objects.values().get())
    assert member_for_token(secret).role == "service"
    revoke(Token.objects.get(), actor="test")
    assert member_for_token(secret) is None


def test_a_token_cannot_change_a_members_role(project, command):
    command("token", "study", "ci", "--role", "annotator")
    with pytest.raises(CommandError, match="already a member with the role annotator"):
        command("token", "study", "ci", "--role", "curator")


def test_an_open_invite_makes_members_until_it_is_used_up(project):
    invite, secret = invites.create_invite(project, "curator", actor="test", max_uses=1)
    member = invites.sign_up(invites.find_invite(secret), "curator-1", "a long password")
    assert member.user.is_staff
    assert list(curated_projects(member.user)) == [project]
    with pytest.raises(Conflict, match="used as often"):
        invites.sign_up(invite, "curator-2", "a long password")
    assert User.objects.count() == 1


def test_signing_up_cannot_take_over_a_name(project, load):
    load([{"model_a": "x", "model_b": "y", "winner": "a", "annotator": "imported"}])
    add_member(project, "by-token", "annotator", actor="test")
    User.objects.create_user("existing")
    invite, _ = invites.create_invite(project, actor="test")
    for name in ("by-token", "EXISTING", "imported"):
        with pytest.raises(Conflict, match="taken"):
            invites.sign_up(invite, name, "a long password")


def test_a_personal_link_never_opens_an_account_with_a_password(project, signed_in):
    signed_in("annotator", "has-password")
    with pytest.raises(Conflict, match="account of their own"):
        invites.create_invite(project, actor="test", name="has-password")


def test_an_expired_link_says_so(project):
    _, secret = invites.create_invite(project, actor="test", expires=timezone.now() - timedelta(seconds=1))
    with pytest.raises(BadInput, match="expired"):
        invites.find_invite(secret)


def test_a_used_up_link_still_leads_its_own_user_in(project):
    invite, secret = invites.create_invite(project, actor="test", max_uses=1)
    member = invites.sign_up(invite, "annotator-1", "a long password")
    assert invites.find_invite(secret, member.user) == invite
    with pytest.raises(BadInput, match="used as often"):
        invites.find_invite(secret, User.objects.create_user("annotator-2"))


def test_staff_status_lasts_as_long_as_someone_curates_a_project(project, signed_in):
    here, other = signed_in("curator", "ada").member, find_or_create_project("other")
    there = add_member(other, "ada", "curator", actor="test", user=here.user)
    signed_in("curator", "bob"), signed_in("curator", "cy", other)
    staff = User.objects.filter(username="ada", is_staff=True)
    change_member(here, role="annotator", is_active=True, actor="test")
    assert staff.exists()
    change_member(there, role="curator", is_active=False, actor="test")
    assert not staff.exists()
    change_member(here, role="curator", is_active=True, actor="test")
    assert staff.exists()
    staff.update(is_superuser=True)
    change_member(here, role="annotator", is_active=True, actor="test")
    assert staff.exists()


def test_a_viewer_has_a_token_and_no_link(project, command):
    assert member_for_token(command("token", "study", "dashboard", "--role", "viewer")["token"]).role == "viewer"
    with pytest.raises(BadInput, match="uses a token"):
        invites.create_invite(project, "viewer", actor="test")
