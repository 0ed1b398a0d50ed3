import pytest
from rest_framework.test import APIClient

from tiebreak.projects.invites import find_invite
from tiebreak.projects.models import Project

PROJECTS, STUDY = "/api/v1/projects/", "/api/v1/projects/study/"


def holding(secret):
    return APIClient(headers={"Authorization": f"Bearer {secret}"})


def test_a_curator_starts_a_project_and_only_its_own_token_opens_it(api):
    curator = api("curator")
    answer = curator.post(PROJECTS, {"slug": "second", "name": "Second study", "overlap": 2})
    assert answer.status_code == 201
    assert curator.get(PROJECTS + "second/").status_code == 404
    [listed] = holding(answer.json()["token"]).get(PROJECTS).json()["results"]
    assert (listed["slug"], listed["name"], listed["overlap"]) == ("second", "Second study", 2)


@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        ({"slug": "study"}, 409, "slug"),
        ({"slug": "a b"}, 400, "slug"),
        ({}, 400, "slug"),
        ({"slug": "new", "overlap": 0}, 400, "overlap"),
    ],
)
def test_a_refused_project_is_not_made(api, body, status, field):
    answer = api("curator").post(PROJECTS, body)
    assert (answer.status_code, list(answer.json())) == (status, [field])
    assert Project.objects.count() == 1


def test_settings_change_together_or_not_at_all(api):
    curator = api("curator")
    assert curator.patch(STUDY, {"guidelines": "    indented", "overlap": 4}).json()["guidelines"] == "    indented"
    assert list(curator.patch(STUDY, {"overlap": 2, "scale": "huge"}).json()) == ["scale"]
    settings = curator.get(STUDY).json()
    assert settings["overlap"] == 4
    assert curator.patch(STUDY, settings).json() == settings
    [entry] = curator.get(STUDY + "audit/", {"action": "changed settings"}).json()["results"]
    assert (entry["actor"], entry["details"]["changes"]["overlap"]) == ("curator", [3, 4])


def test_annotators_read_only_the_settings_that_they_need(api):
    needed = {"slug", "name", "guidelines", "scale", "confidence", "reason", "lease_seconds", "task", "rewrites"}
    annotator = api("annotator")
    assert set(annotator.get(STUDY).json()) == set(annotator.get(PROJECTS).json()["results"][0]) == needed


@pytest.mark.parametrize("role", ["annotator", "service"])
def test_only_curators_manage(api, role):
    client = api(role)
    assert client.patch(STUDY, {"overlap": 1}).status_code == 403
    assert client.post(PROJECTS, {"slug": "mine"}).status_code == 403
    for route in ("members/", "tokens/", "invites/", "audit/"):
        assert client.get(STUDY + route).status_code == 403
        assert client.post(STUDY + route, {"name": "x", "role": "curator"}).status_code == 403


def test_a_token_is_shown_once_and_stops_working_when_revoked(api):
    curator = api("curator")
    issued = curator.post(STUDY + "tokens/", {"name": "pipeline", "role": "service"}).json()
    assert holding(issued["token"]).get(STUDY).status_code == 200
    assert issued["token"] not in curator.get(STUDY + "tokens/").text + curator.get(STUDY + "audit/").text
    assert curator.delete(f"/api/v1/tokens/{issued['id']}/").status_code == 204
    assert holding(issued["token"]).get(STUDY).status_code == 401
    assert [row["name"] for row in curator.get(STUDY + "tokens/?revoked=true").json()["results"]] == ["pipeline"]
    assert [row["name"] for row in curator.get(STUDY + "tokens/?revoked=false").json()["results"]] == ["curator"]


def test_an_invite_link_works_until_revoked(api):
    curator = api("curator")
    assert curator.post(STUDY + "invites/", {}).json()["name"] is None
    issued = curator.post(STUDY + "invites/", {"name": "annotator-1", "days": 2, "max_uses": 5}).json()
    secret = issued["url"].split("/")[-2]
    invite = find_invite(secret)
    assert (invite.member.name, invite.max_uses) == ("annotator-1", 5)
    assert (invite.expires - invite.created).total_seconds() == pytest.approx(2 * 86400, abs=60)
    assert secret not in curator.get(STUDY + "invites/").text
    assert curator.delete(f"/api/v1/invites/{issued['id']}/").status_code == 204
    with pytest.raises(ValueError, match="not valid"):
        find_invite(secret)


def test_deactivating_a_member_ends_their_access_but_never_the_callers(api, project):
    curator, annotator = api("curator"), api("annotator")
    member = curator.post(STUDY + "members/", {"name": "annotator", "role": "annotator"}).json()
    for active, status in ((False, 401), (True, 200)):
        assert curator.patch(f"/api/v1/members/{member['id']}/", {"is_active": active}).json()["is_active"] is active
        assert annotator.get(STUDY).status_code == status
    assert curator.patch(f"/api/v1/members/{member['id']}/", {"role": "curator"}).json()["role"] == "curator"
    assert annotator.get(STUDY + "audit/").status_code == 200
    own = project.members.get(name="curator").pk
    assert curator.patch(f"/api/v1/members/{own}/", {"is_active": False}).status_code == 409


def test_nothing_crosses_projects(api):
    curator = api("curator")
    curator.post(STUDY + "invites/", {})
    outsider = holding(curator.post(PROJECTS, {"slug": "other"}).json()["token"])
    for kind in ("members", "tokens", "invites", "audit"):
        detail = f"/api/v1/{kind}/{curator.get(f'{STUDY}{kind}/').json()['results'][0]['id']}/"
        assert curator.get(detail).status_code == 200
        assert outsider.get(detail).status_code == outsider.get(f"{STUDY}{kind}/").status_code == 404
        assert outsider.delete(detail).status_code in (404, 405)
