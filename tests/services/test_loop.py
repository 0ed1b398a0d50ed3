"""The whole loop and a paid crowd, driven from outside, on the processes of compose.yaml. Everyone is simulated."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import product
from urllib.parse import urlsplit

import psycopg
import pytest
from playwright.sync_api import expect

from services.composed import Composed
from services.sandbox import eventually
from services.servers import Postgres, postgres_programs
from services.study import PROJECT, Client
from support.chromium import chromium, press_and_wait
from support.rows import row

pytestmark = [pytest.mark.service, pytest.mark.browser]

PRICES = {"large": {"input": 10, "output": 30}, "medium": {"input": 3, "output": 9}, "small": {"input": 1, "output": 3}}
EASY, HARD = "Give a short title for a post on {}", "Prove that the scheduler of {} always terminates"
# The study never asks this. It is worded like an easy task, but only the large model can do it.
LATIN = "Give a short title for a post on {}, in classical Latin verse"
# How good each model's answer is. An answer says so itself, which is all that a simulated voter reads.
GRADES = {EASY: (3, 3, 3), HARD: (3, 2, 1), LATIN: (3, 1, 1)}
TOPICS = [
    f"{thing} at {place}"
    for place, thing in product(
        ("a school", "a clinic", "a bakery", "a museum", "an airline", "a farm", "a bank", "a gym"),
        ("invoices", "tickets", "loans", "parcels", "bookings"),
    )
]
STUDIED, LIVE, UNSEEN = TOPICS[:12], TOPICS[12:36], TOPICS[36:]
HONEST, SPAMMER, IN_BROWSER = ("simulated-1", "simulated-2", "simulated-3"), "simulated-left", "simulated-browser"
COMPARISONS, OVERLAP = 2 * len(STUDIED) * 3, 4
PAID = "/api/v1/projects/paid"


def answer(kind, topic, model):
    place = list(PRICES).index(model)
    return f"{('Well', 'Now', 'So')[place]}, on {topic}: an answer of grade {GRADES[kind][place]}."


def grade(text):
    return int(re.search(r"grade (\d)", text)[1])


def honest(left, right):
    return 2 * (grade(left) > grade(right)) - 2 * (grade(left) < grade(right))


class Member(Client):
    """A path is the project's, unless it starts with `/`."""

    def __init__(self, site, token):
        super().__init__(site, token)
        self.site = site

    def get(self, path):
        return self.ask("GET", f"{PROJECT}/{path}")

    def post(self, path, **fields):
        response = self.send("POST", f"/api/v1{path}" if path[0] == "/" else f"{PROJECT}/{path}", json=fields)
        assert response.ok, response.text
        return response.json() if response.content else None

    def add(self, name, role):
        return Member(self.site, self.post("tokens/", name=name, role=role)["token"])

    def export(self, name):
        return [json.loads(line) for line in self.send("GET", f"{PROJECT}/export/?format={name}").text.splitlines()]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """It starts on an empty database, as a new deployment does."""
    if not (postgres_programs() and shutil.which("redis-server")):
        pytest.skip("PostgreSQL's server or redis-server is not installed.")
    with closing(Postgres()) as postgres, closing(Composed(tmp_path_factory.mktemp("site"), postgres)) as composed:
        composed.up()
        yield composed


@pytest.fixture(scope="module")
def browser():
    with chromium() as one:
        yield one


def test_the_loop(site, browser):
    page = browser.new_page()
    # No checks, which come at random: the test must know what is served next.
    site.run(
        "web", "tiebreak", "project", "study", f"--set=overlap={OVERLAP}", "--set=min_seconds=0", "--set=gold_rate=0"
    )
    curator = Member(site, site.run("web", "tiebreak", "token", "study", "curator", "--role=curator").strip())
    application = curator.add("application", "service")

    import_pools(curator)
    collect_votes(curator, page)
    catch_the_spammer_and_rank(curator)
    export_pairs(curator)
    train_on_the_votes(curator, application)
    event, task, bad, good = send_thumbs(application)
    retrain_through_the_gate(curator, application)

    # A thumbs-down meets the answer that pleased, and is the one thing left for an annotator to do.
    assert curator.post("feedback/comparisons/", event=event)["added"]
    page.reload()
    expect(page.get_by_role("region", name="Prompt")).to_contain_text(task)
    assert sorted(vote_in(page)) == sorted([bad, good])
    assert {"prompt": task, "chosen": good, "rejected": bad} in curator.export("dpo")

    # The beat sweeps: it takes back a job whose worker is long gone.
    with psycopg.connect(site.values["DATABASE_URL"], autocommit=True) as database:
        lost = "status = 'running', key = 'lost', cancel_requested = true, heartbeat = now() - interval '1 hour'"
        database.execute(f"UPDATE jobs_job SET {lost} WHERE id = (SELECT min(id) FROM jobs_job)")
        eventually(
            lambda: database.execute("SELECT 1 FROM jobs_job WHERE key = 'lost' AND status = 'cancelled'").rowcount
        )
    assert curator.get("jobs/?status=failed")["results"] == []
    assert site.stopped() == []
    assert [name for name in site.started if re.search(r"Traceback|\"ERROR\"", site.log(name))] == []


def import_pools(curator):
    """The upload reaches the web server, and a worker with no folder in common reads it."""
    pools = [
        {
            "prompt": kind.format(topic),
            "responses": [{"text": answer(kind, topic, one), "model": one} for one in PRICES],
        }
        for topic, kind in product(STUDIED, (EASY, HARD))
    ]
    upload = ("pools.jsonl", "\n".join(map(json.dumps, pools)))
    report = curator.result_of(curator.ask("POST", f"{PROJECT}/imports/", files={"file": upload}))
    assert (report["read"], report["rejected"]) == (len(pools), [])
    assert curator.get("progress/")["open"] == COMPARISONS


def vote_in(page):
    """Votes by keyboard, and returns the two answers that were shown."""
    page.wait_for_load_state()
    shown = [text.strip() for text in page.locator(".response .formatted").all_inner_texts()]
    press_and_wait(page, str(4 - honest(*shown)))
    return shown


def collect_votes(curator, page):
    page.goto(curator.post("invites/", name=IN_BROWSER)["url"])
    for _ in range(5):
        vote_in(page)
    # They hold a sixth, and answer it last.
    for name, decide in {SPAMMER: lambda left, right: 3, **dict.fromkeys(HONEST, honest)}.items():
        voter = curator.add(name, "annotator")
        while task := voter.post("assignments/"):
            voter.post(f"/assignments/{task['id']}/judgment/", preference=decide(task["left"], task["right"]))
    vote_in(page)
    expect(page.locator(".response")).to_have_count(0)
    assert curator.get("progress/")["filled"] == COMPARISONS * OVERLAP


def catch_the_spammer_and_rank(curator):
    """Nobody asks for a refit: the votes set one off."""

    def profiles():
        return {one["name"]: one["profile"] for one in curator.get("annotators/")["results"] if one["profile"]}

    eventually(lambda: sum(one["votes"] for one in profiles().values()) == COMPARISONS * OVERLAP)
    others = profiles()
    spammer = others.pop(SPAMMER)
    assert spammer["weight"] < 0.05
    assert "picked left in 100%" in " ".join(spammer["reasons"])
    assert spammer["flags"] == ["one_sided"]
    assert {name: one["flags"] for name, one in others.items()} == {name: [] for name in (*HONEST, IN_BROWSER)}
    assert min(others[name]["weight"] for name in HONEST) > 0.9

    large, medium, small = board = curator.get("leaderboard/")["models"]
    assert [model["name"] for model in board] == list(PRICES)
    assert large["low"] > medium["score"] > small["high"]


def export_pairs(curator):
    """Just the hard prompts have winners. The spammer's strong votes on the ties make no pair."""
    better_and_worse = [("large", "medium"), ("large", "small"), ("medium", "small")]
    assert sorted((pair["prompt"], pair["chosen"], pair["rejected"]) for pair in curator.export("dpo")) == sorted(
        (HARD.format(topic), answer(HARD, topic, better), answer(HARD, topic, worse))
        for topic, (better, worse) in product(STUDIED, better_and_worse)
    )


def models_for(application, kind):
    routes = application.post("route/", tasks=[kind.format(topic) for topic in UNSEEN], explore=0)["routes"]
    return {route["model"] for route in routes}


def train_on_the_votes(curator, application):
    curator.post("router/prices/", **PRICES)
    first = curator.result_of(curator.post("router/retrain/"))
    assert (first["decision"], first["version"]) == ("swap", 1)
    assert [models_for(application, kind) for kind in (EASY, HARD)] == [{"small"}, {"large"}]
    assert "large" not in models_for(application, LATIN)


def send_thumbs(application):
    """After a thumbs-down, the application asks the large model. Returns one such event, its task and both answers."""

    def thumb(kind, topic, model=None):
        route = application.post("route/", task=kind.format(topic), explore=0)
        text = answer(kind, topic, model or route["model"])
        event = {"id": route["decision_id"], "decision_id": route["decision_id"], "response": text, "model": model}
        application.post("feedback/", **event, signal="up" if grade(text) == 3 else "down")
        return event["id"], text

    for topic in LIVE:
        (event, bad), (_, good) = thumb(LATIN, topic), thumb(LATIN, topic, "large")
        assert grade(bad) < grade(good)
    return event, LATIN.format(topic), bad, good


def retrain_through_the_gate(curator, application):
    """The candidate is better, but so few votes cannot vouch for the thumbs: a curator must approve it."""
    second = curator.result_of(curator.post("router/retrain/"))
    assert (second["decision"], second["held"], second["paired"]) == ("would-swap", True, 2 * len(LIVE))
    assert second["improvement"] > 0.1
    assert "large" not in models_for(application, LATIN)

    (held,) = (one for one in curator.get("versions/?kind=router")["results"] if not one["active"])
    assert curator.post(f"/versions/{held['id']}/activate/", reason="The thumbs are ours.")["swapped"]
    assert [models_for(application, kind) for kind in (EASY, HARD, LATIN)] == [{"small"}, {"large"}, {"large"}]


def test_the_crowd_hands_back_the_right_codes(site, browser, tmp_path):
    """Paid workers' pages and codes, in a project of their own."""
    (pool := tmp_path / "pool.jsonl").write_text("".join(json.dumps(row(number)) + "\n" for number in range(3)))
    site.run("web", "tiebreak", "project", "paid", "--set=gold_rate=0", "--set=overlap=1", "--set=min_seconds=0")
    site.run("web", "tiebreak", "import", "paid", str(pool))
    token = json.loads(site.run("web", "tiebreak", "token", "paid", "curator", "--role=curator", "--json"))["token"]
    curator = Client(site, token)

    def new_link(**terms):
        made = curator.ask("POST", f"{PAID}/entry-links/", json={"consent": "Agreed?", "quota": 1, **terms})
        return made["id"], urlsplit(made["url"]).path

    def start(address, page=None):
        page = page or browser.new_context(base_url=curator.address).new_page()
        page.goto(address)
        page.get_by_label("I have read this").check()
        page.get_by_role("button", name="Start").click()
        page.wait_for_url("/p/paid/")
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
    stale.goto("/p/paid/")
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

    report = curator.ask("GET", f"{PAID}/work-report/")["results"]
    columns = ("link", "session_id", "status", "code", "votes", "skips")
    assert sorted((one["worker_id"].lower(), *map(one.get, columns)) for one in report) == [
        ("honest", "main", "A1", "ran_dry", "MAIN", 2, 0),
        ("honest", "pilot", "", "completed", "PILOT", 1, 0),
        ("late", "main", "", "no_work", "", 0, 0),
        ("skipping", "pilot", "", "mostly_skipped", "", 0, 3),
        ("twin", "main", "", "working", "", 0, 0),
    ]
    # Only a refit makes pairs, and only Celery's workers run one here.
    pairs = f"{PAID}/pairs/"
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
