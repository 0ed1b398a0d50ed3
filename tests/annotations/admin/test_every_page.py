"""What must hold for every registered model and page, those of later apps included."""

from datetime import timedelta

import pytest
from django.contrib import admin
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from annotations.models import Annotator, Assignment, Comparison, Judgment
from support.rows import row
from tiebreak.admin.base import ProjectAdmin
from tiebreak.admin.pages import pages
from tiebreak.projects.configuration import configure, find_or_create_project
from tiebreak.projects.credentials import issue_token
from tiebreak.projects.invites import create_invite

HOSTILE = "<img src=x onerror=alert(1)>classified"
ADMINS = [each for each in admin.site._registry.values() if isinstance(each, ProjectAdmin)]
LISTS = [f"/admin/p/study/{each.opts.app_label}/{each.opts.model_name}/" for each in ADMINS]
ROUTES = [page.route for page in pages.values() if page.title and "<" not in page.route]
PAGES = [f"/admin/p/study/{route}" for route in ("", *ROUTES)]


@pytest.fixture
def fill(project, load, command):
    """Adds rows of every model, with markup in every text."""

    def add(numbers):
        now = timezone.now()
        configure(project, {"name": HOSTILE, "guidelines": HOSTILE}, actor=HOSTILE)
        for number in numbers:
            names = (
                "prompt",
                "response_a",
                "response_b",
                "model_a",
                "model_b",
                "annotator",
                "reason",
                "category",
                "id",
            )
            texts = {name: f"{HOSTILE} {name} {number}" for name in names}
            load([row(**texts, winner="a", time=now.isoformat(), metadata={HOSTILE: HOSTILE})])
            Assignment.objects.create(
                comparison=Comparison.objects.latest("pk"),
                annotator=Annotator.objects.latest("pk"),
                flipped=False,
                state="skipped",
                skip_reason=HOSTILE,
                served=now,
                expires=now + timedelta(minutes=1),
            )
            create_invite(project, actor=HOSTILE, name=f"{HOSTILE} link {number}")
            issue_token(project, f"{HOSTILE} token {number}", "service", actor=HOSTILE)
        command("fit", project.slug)

    return add


def detail_pages():
    """The page of each model's first and last row."""
    ends = ({it.model.objects.order_by("pk").first(), it.model.objects.order_by("pk").last()} - {None} for it in ADMINS)
    return [f"{url}{each.pk}/change/" for url, rows in zip(LISTS, ends, strict=True) for each in rows]


def test_a_curator_opens_every_page_and_markup_stays_text(fill, signed_in):
    fill([1])
    web = signed_in("curator")
    for url in PAGES + LISTS + [f"{url}?q=classified" for url in LISTS] + detail_pages():
        response = web.get(url, follow=True)
        assert response.status_code == 200, url
        assert "<img src=x" not in response.text, url
        assert "&lt;img src=x" in response.text, url


def test_another_projects_curator_sees_none_of_it(fill, signed_in):
    fill([1])
    details = detail_pages()
    web = signed_in("curator", project=find_or_create_project("other"))
    for url in PAGES + LISTS:
        response = web.get(url.replace("/study/", "/other/"))
        assert response.status_code == 200, url
        assert "classified" not in response.text, url
    for url in (url.replace("/study/", "/other/") for url in details):
        assert web.get(url).status_code in (302, 404), url
        assert "classified" not in web.get(url, follow=True).text, url
    for url in [*PAGES, *LISTS, *details, "/admin/p/study/export/judgments/"]:
        assert web.get(url).status_code == 404, url
    search = {"app_label": "annotations", "model_name": "judgment", "field_name": "annotator"}
    assert web.get("/admin/p/other/autocomplete/", search).json()["results"] == []


def test_an_annotator_is_sent_to_sign_in(signed_in):
    web = signed_in("annotator")
    for url in PAGES + LISTS:
        assert web.get(url).url.startswith("/admin/login/"), url


def test_more_rows_cost_no_more_queries(fill, signed_in):
    web = signed_in("curator")

    def queries(url):
        with CaptureQueriesContext(connection) as captured:
            web.get(url)
        return len(captured)

    fill([1])
    before = {url: queries(url) for url in ["/admin/p/study/", *LISTS]}
    fill([2, 3, 4])
    assert {url: queries(url) for url in before} == before
    assert max(before[url] for url in LISTS) <= 10


def test_a_judgment_cannot_be_edited_or_deleted_even_by_a_superuser(load, admin_client):
    load([row(winner="a")])
    vote = Judgment.objects.get()
    url = "/admin/p/study/annotations/judgment/"
    assert admin_client.post(f"{url}{vote.pk}/change/", {"preference": -3}).status_code == 403
    assert admin_client.post(f"{url}{vote.pk}/delete/", {"post": "yes"}).status_code == 403
    admin_client.post(url, {"action": "delete_selected", "_selected_action": vote.pk, "post": "yes"})
    assert Judgment.objects.get().preference == 3
