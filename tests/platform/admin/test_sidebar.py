import os
import re
import subprocess
import sys

import pytest
from django.contrib import admin
from django.db import connection
from django.test.utils import CaptureQueriesContext

from annotations.crowds.entry import create_link
from learning.feedback.models import Snapshot
from learning.reward.training import TRAIN
from support.rows import row
from tiebreak.admin import sidebar
from tiebreak.admin.pages import pages
from tiebreak.endpoints.prices import set_prices
from tiebreak.errors import BadInput
from tiebreak.jobs.models import Job
from tiebreak.projects.configuration import configure, find_or_create_project

HOME = "/admin/p/study/"
ALWAYS = [
    *("Overview", "Imports", "Data", "Votes", "Annotators", "Compare", "Leaderboard", "Export"),
    *("Access", "Activity", "Settings", "More features", "Projects"),
]


def links(web, url, nav="Main"):
    """The address, the mark of being current, and the title of each link in a menu."""
    menu = web.get(url).text.partition(f'aria-label="{nav}">')[2].partition("</nav>")[0]
    return re.findall(r'<a href="([^"]+)"(?: aria-current="(\w+)")?>(?:<span.*?</span>)?([^<]+)</a>', menu)


def titles(web, url=HOME):
    return [title for _, _, title in links(web, url)]


def test_a_plain_study_lists_no_optional_feature(load, command, signed_in):
    load([row(winner="a")])
    command("fit", "study")
    assert titles(signed_in("curator")) == ALWAYS


def test_every_list_and_titled_page_has_one_place():
    tabs = [tab for entry in sidebar.entries for tab in entry.tabs]
    own_tabs = [page.name for page in pages.values() if page.title and not page.under]
    assert sorted(map(str, tabs)) == sorted(map(str, ["index", *own_tabs, *admin.site._registry]))
    assert {page.under for page in pages.values()} <= {None, *tabs}


def test_every_tab_is_reached_by_links_in_an_empty_project_and_is_marked(project, admin_client):
    offered = re.findall(r'<a class="tb-link" href="([^"]+)">', admin_client.get(f"{HOME}features/").text)
    reached = set()
    for first in {url for url, _, _ in links(admin_client, HOME)} | {url for url in offered if "/add/" not in url}:
        assert [url for url, current, _ in links(admin_client, first) if current] == [first]
        tabs = [url for url, _, _ in links(admin_client, first, "Tabs")]
        for tab in tabs:
            assert [url for url, current, _ in links(admin_client, tab, "Tabs") if current == "page"] == [tab]
        reached |= {first, *tabs}
    assert len(reached) == sum(len(entry.tabs) for entry in sidebar.entries)


def test_a_page_under_a_tab_marks_that_tab(signed_in):
    web = signed_in("curator")
    for nav, title in (("Main", "Access"), ("Tabs", "API tokens")):
        assert [link[1:] for link in links(web, f"{HOME}token/", nav) if link[1]] == [("true", title)]


def test_a_curator_gets_no_tab_of_a_superusers(signed_in):
    assert links(signed_in("curator"), f"{HOME}projects/project/", "Tabs") == []


@pytest.mark.postgres
@pytest.mark.parametrize(
    ("title", "use"),
    [
        ("Paid crowds", lambda it: create_link(it, actor="test", consent="Yes?", quota=1, completion_code="C")),
        ("Router", lambda it: set_prices(it, {"small": {"input": 1, "output": 1}}, actor="test")),
        ("Reward model", lambda it: Job.objects.create(project=it, kind=TRAIN, key=it.slug)),
        ("Feedback", lambda it: Snapshot.objects.create(project=it, report={})),
    ],
)
def test_a_feature_is_listed_once_this_project_uses_it(project, signed_in, title, use):
    web = signed_in("curator")
    use(find_or_create_project("other"))
    assert titles(web, f"{HOME}settings/") == ALWAYS
    use(project)
    assert set(titles(web, f"{HOME}settings/")) == {*ALWAYS, title}


def test_a_curator_adds_a_feature_for_everyone_and_removes_it(signed_in):
    web, colleague = signed_in("curator"), signed_in("curator", "ada")
    for name in ("router", "webhooks"):
        web.post(f"{HOME}features/", {"feature": name, "show": ""})
    assert set(titles(colleague)) == {*ALWAYS, "Router", "Webhooks"}
    web.post(f"{HOME}features/", {"feature": "router"})
    assert set(titles(colleague)) == {*ALWAYS, "Webhooks"}
    assert web.post(f"{HOME}features/", {"feature": "nothing", "show": ""}).status_code == 404


def test_the_setting_refuses_an_unknown_feature(project):
    with pytest.raises(BadInput, match=r"no feature 'ruoter'.*router"):
        configure(project, {"sidebar_features": "reward, ruoter"}, actor="test")


def test_the_sidebar_costs_one_query(signed_in):
    web = signed_in("curator")
    for url in (HOME, f"{HOME}features/", f"{HOME}jobs/job/"):
        with CaptureQueriesContext(connection) as queries:
            web.get(url)
        assert sum("webhooks_webhook" in query["sql"] for query in queries) == 1


def test_a_command_starts_without_the_pages_and_still_knows_their_features():
    script = """
import sys, django
django.setup()
assert "unfold.admin" not in sys.modules
from tiebreak.projects import options
assert options.clean({}, {"sidebar_features": "router"})
"""
    assert (
        subprocess.run(
            [sys.executable, "-c", script], env=os.environ | {"DJANGO_SETTINGS_MODULE": "tiebreak.settings"}
        ).returncode
        == 0
    )
    assert admin.site.check(None) == []
