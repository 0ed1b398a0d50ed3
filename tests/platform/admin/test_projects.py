import re

from django.contrib import admin

from tiebreak.admin import base
from tiebreak.projects.configuration import describe, find_or_create_project
from tiebreak.projects.credentials import issue_token, member_for_token
from tiebreak.projects.invites import create_invite, find_invite
from tiebreak.projects.members import add_member
from tiebreak.projects.models import Invite, Member, Project, Token


def test_first_run_leads_to_a_project_that_its_creator_curates(admin_client):
    assert "Create a project" in admin_client.get("/admin/").text
    assert admin_client.get("/admin/export/").url == admin_client.get("/admin/projects/member/").url == "/admin/"
    page = admin_client.post("/admin/projects/project/add/", {"name": "Tone", "slug": "tone"}, follow=True)
    assert page.context["project"].slug == "tone"
    assert Member.objects.values_list("name", "role").get() == ("admin", "curator")
    again = admin_client.post("/admin/projects/project/add/", {"name": "Other", "slug": "tone"})
    assert list(again.context["form"].errors) == ["slug"]
    assert Project.objects.get().name == "Tone"


def test_settings_store_only_what_changed_and_refuse_bad_values(project, signed_in):
    web = signed_in("curator")
    refused = web.post("/admin/p/study/settings/", describe(project) | {"overlap": 0, "guidelines": "Kept text"})
    assert list(refused.context["form"].errors) == ["overlap"]
    assert "Kept text" in refused.text
    web.post("/admin/p/study/settings/", describe(project) | {"overlap": 2, "guidelines": "One\r\nTwo"})
    project.refresh_from_db()
    assert (project.settings, project.guidelines) == ({"overlap": 2}, "One\nTwo")
    assert project.audit_entries.latest("pk").actor == "curator"


def test_the_address_alone_names_the_project(project, signed_in):
    web, other = signed_in("curator"), find_or_create_project("other")
    assert web.get("/admin/projects/member/?q=cur").url == "/admin/p/study/projects/member/?q=cur"
    second = add_member(other, "second", "curator", actor="test", user=web.member.user)
    for slug, name in (("study", "curator"), ("other", "second")):
        page = web.get(f"/admin/p/{slug}/projects/member/")
        assert [member.name for member in page.context["cl"].result_list] == [name]
        links = set(re.findall(r'(?:href|action|src)="(/admin/[^"]*)', page.text))
        assert {link for link in links if f"/p/{slug}/" not in link} == {
            f"/admin/p/{'other' if slug == 'study' else 'study'}/projects/member/"
        }
    assert web.get(f"/admin/p/study/projects/member/{second.pk}/change/").status_code == 404
    web.post("/admin/p/study/invite/", {"role": "annotator"})
    web.post("/admin/invite/", {"role": "annotator"})
    assert Invite.objects.get().project == project
    assert web.get("/admin/import/", follow=True).redirect_chain[-1][0] == "/admin/projects/project/"
    assert web.get("/admin/p/unknown/").status_code == 404


def test_secrets_show_once_and_can_be_revoked(project, signed_in):
    web = signed_in("curator")
    link = web.post("/admin/p/study/invite/", {"role": "annotator", "days": 2, "max_uses": 5}).context["secret"]
    secret = re.fullmatch(r"http://testserver/join/(.+)/", link)[1]
    token = web.post("/admin/p/study/token/", {"name": "pipeline", "role": "service"}).context["secret"]
    assert find_invite(secret).max_uses == 5
    assert member_for_token(token).name == "pipeline"
    stranger = signed_in("curator", "stranger", find_or_create_project("other"))
    for model, text in ((Invite, secret), (Token, token)):
        url = f"/admin/p/study/projects/{model._meta.model_name}/"
        assert text not in web.get(url).text
        assert stranger.post(f"{url}{model.objects.get().pk}/revoke/").status_code == 404
        web.post(f"{url}{model.objects.get().pk}/revoke/")
        assert model.objects.get().revoked
    assert member_for_token(token) is None


def test_members_change_but_the_last_curator_stays_and_a_link_never_becomes_one(project, signed_in):
    web = signed_in("curator")

    def change(member, **values):
        return web.post(f"/admin/p/study/projects/member/{member.pk}/change/", values)

    assert "last curator" in change(web.member, role="annotator", is_active="on").text
    linked = create_invite(project, actor="test", name="annotator-1")[0].member
    assert "only be an annotator" in change(linked, role="curator", is_active="on").text
    second = signed_in("annotator")
    change(second.member, role="curator", is_active="on")
    assert second.get("/admin/p/study/projects/member/").status_code == 200
    change(second.member, role="curator")
    assert second.get("/admin/p/study/projects/member/").status_code in (302, 404)
    assert project.audit_entries.latest("pk").details == {"changes": {"active": [True, False]}}


def test_accounts_are_for_superusers(signed_in, admin_client, admin_user):
    web = signed_in("curator")
    for url in ("", "add/", f"{admin_user.pk}/change/", f"{admin_user.pk}/password/"):
        assert web.get(f"/admin/p/study/auth/user/{url}").status_code == 403
        assert admin_client.get(f"/admin/p/study/auth/user/{url}").status_code == 200
    assert admin_client.get("/admin/p/study/auth/group/").status_code == 404


def test_foreign_key_choices_hold_the_current_project_alone(project, signed_in, rf):
    web = signed_in("curator")
    issue_token(find_or_create_project("other"), "stranger", "service", actor="test")
    request = rf.get("/")
    request.user, request.admin_project = web.member.user, project
    form = base.ProjectAdmin(Invite, admin.site).get_form(request)()
    assert list(form.fields["member"].queryset) == [web.member]
    assert list(form.fields["project"].queryset) == [project]


def test_a_long_list_is_not_counted_to_its_end_yet_its_end_is_reached(project, signed_in, monkeypatch):
    monkeypatch.setattr(base, "COUNT_LIMIT", 100)
    web = signed_in("curator")
    Member.objects.bulk_create(Member(project=project, name=f"member-{n:03}", role="service") for n in range(699))
    assert "550+ members" in web.get("/admin/p/study/projects/member/?p=1").text
    last = web.get("/admin/p/study/projects/member/?p=14").text
    assert "member-698" in last
    assert "700 members" in last


def test_a_short_name_is_made_from_the_name_where_it_can_be(admin_client):
    made = admin_client.post("/admin/projects/project/add/", {"name": "Café replies, round 2"})
    assert made.url == "/admin/p/cafe-replies-round-2/"
    refused = admin_client.post("/admin/projects/project/add/", {"name": "評価"})
    assert list(refused.context["form"].errors) == ["slug"]
