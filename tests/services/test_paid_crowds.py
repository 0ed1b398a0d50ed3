"""Paid workers' pages and codes, on the processes of compose.yaml. Every worker is simulated."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from services.composed import Composed
from services.sandbox import eventually
from services.study import PROJECT, Client
from support.chromium import chromium, press_and_wait
from support.rows import row

pytestmark = [pytest.mark.service, pytest.mark.browser]


@pytest.fixture
def site(tmp_path, postgres):
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed.")
    with closing(Composed(tmp_path, postgres)) as composed:
        composed.up()
        eventually(lambda: composed.is_healthy("web"))
        yield composed


@pytest.fixture
def browser():
    with chromium() as one:
        yield one


def test_the_crowd_hands_back_the_right_codes(site, browser, tmp_path):
    (pool := tmp_path / "pool.jsonl").write_text("".join(json.dumps(row(number)) + "\n" for number in range(3)))
    site.run("web", "tiebreak", "project", "study", "--set=gold_rate=0", "--set=overlap=1", "--set=min_seconds=0")
    site.run("web", "tiebreak", "import", "study", str(pool))
    token = json.loads(site.run("web", "tiebreak", "token", "study", "curator", "--role=curator", "--json"))["token"]
    curator = Client(site, token)

    def new_link(**terms):
        made = curator.ask("POST", f"{PROJECT}/entry-links/", json={"consent": "Agreed?", "quota": 1, **terms})
        return made["id"], urlsplit(made["url"]).path

    def start(address, page=None):
        page = page or browser.new_context(base_url=curator.address).new_page()
        page.goto(address)
        page.get_by_label("I have read this").check()
        page.get_by_role("button", name="Start").click()
        page.wait_for_url("/p/study/")
        return page

    pilot_id, pilot = new_link(name="pilot", completion_code="PILOT")
    _, main = new_link(name="main", completion_code="MAIN", quota=5, id_parameter="workerId")

    skipping = start(f"{pilot}?PROLIFIC_PID=skipping")
    for _ in range(3):
        skipping.keyboard.press("s")
        press_and_wait(skipping, "1")
    expect(skipping.locator("main")).to_contain_text("no completion code")

    honest = start(f"{pilot}?PROLIFIC_PID=honest")
    stale = honest.context.new_page()
    stale.goto("/p/study/")
    press_and_wait(honest, "1")
    hand_in = honest.get_by_role("link", name="Hand in your code")
    expect(hand_in).to_have_attribute("href", "https://app.prolific.com/submissions/complete?cc=PILOT")
    press_and_wait(stale, "7")
    expect(stale.locator("main")).to_contain_text("Not saved")
    press_and_wait(stale, "7")
    expect(stale.locator("main")).to_contain_text("Last vote saved: B much better")

    start(f"{main}?workerId=HONEST&hitId=H1&assignmentId=A1", honest)
    press_and_wait(honest, "2")
    late = start(f"{main}?workerId=late")
    expect(late.locator("main")).to_contain_text("Others hold all the work")
    press_and_wait(honest, "2")
    expect(honest.locator(".completion")).to_contain_text("MAIN")
    expect(hand_in).to_have_count(0)

    arrive_at_once(site, main, ["twin", "TWIN", "Twin", "twin"])
    assert curator.send("DELETE", f"/api/v1/entry-links/{pilot_id}/").status_code == 204
    honest.goto(f"{pilot}?PROLIFIC_PID=honest")
    expect(honest.locator(".completion")).to_contain_text("PILOT")

    report = curator.ask("GET", f"{PROJECT}/work-report/")["results"]
    columns = ("link", "session_id", "status", "code", "votes", "skips")
    assert sorted((one["worker_id"].lower(), *map(one.get, columns)) for one in report) == [
        ("honest", "main", "A1", "ran_dry", "MAIN", 2, 0),
        ("honest", "pilot", "", "completed", "PILOT", 1, 0),
        ("late", "main", "", "no_work", "", 0, 0),
        ("skipping", "pilot", "", "mostly_skipped", "", 0, 3),
        ("twin", "main", "", "working", "", 0, 0),
    ]
    # Only a refit makes pairs, and only Celery's workers run one here.
    pairs = f"{PROJECT}/pairs/"
    eventually(lambda: len(curator.ask("GET", pairs)["results"]) == 3)
    assert site.stopped() == []


def arrive_at_once(site, link, worker_ids):
    def consent(worker_id):
        client = Client(site)
        client.send("GET", link)
        form = {"worker_id": worker_id, "agreed": "on", "csrfmiddlewaretoken": client.session.cookies["csrftoken"]}
        return client.send("POST", link, data=form).status_code

    with ThreadPoolExecutor(len(worker_ids)) as threads:
        assert set(threads.map(consent, worker_ids)) == {302}
