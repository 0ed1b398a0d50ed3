"""A study in a sandbox, with simulated voters and a caller of the router who keep going through every fault."""

import json
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import requests

from services.sandbox import eventually
from support.routing import PRICES, fresh, scored
from support.rows import row

PAUSE_SECONDS = 0.3
CAST_HERE = "annotations_judgment WHERE answer_id IS NOT NULL"
# The default strategy needs longer vectors than the `host` fixture's.
SETTINGS = [
    f"--set={one}" for one in ("gold_rate=0", "min_seconds=0", "router_use_votes=false", "strategy=uncertainty")
]
PROJECT = "/api/v1/projects/study"


def prepare(box, comparisons=1500):
    """A project with an active router, and rows from which the next training makes a better one. Returns tokens."""
    (box.home / "prices.json").write_text(json.dumps(PRICES))
    roles = {"voter-1": "annotator", "voter-2": "annotator", "curator": "curator"}
    documents = box.run_all(
        ["project", "study", *SETTINGS],
        ["import", "study", box.write("pool.jsonl", map(row, range(comparisons)))],
        ["router", "retrain", "study", "--seed-rows", box.write("seed.jsonl", scored(400)), "--prices", "prices.json"],
        ["import", "study", box.write("fresh.jsonl", fresh()), "--kind", "scores"],
        ["invite", "study", "person"],
        *(["token", "study", name, "--role", role] for name, role in roles.items()),
    )
    tokens = {name: document["token"] for name, document in zip(roles, documents[-len(roles) :], strict=True)}
    return tokens | {"person": "/join/" + documents[-len(roles) - 1]["url"].partition("/join/")[2]}


class Client:
    def __init__(self, server, token=None):
        self.address, self.session = f"http://127.0.0.1:{server.port}", requests.Session()
        self.session.trust_env = False
        self.session.headers["Connection"] = "close"
        if token:
            self.session.headers["Authorization"] = f"Bearer {token}"

    def send(self, method, path, **options):
        return self.session.request(method, self.address + path, timeout=240, allow_redirects=False, **options)

    def ask(self, method, path, **options):
        response = self.send(method, path, **options)
        assert response.ok, response.text
        return response.json()

    def route(self):
        return self.ask("POST", f"{PROJECT}/route/", json={"task": "theorem proof lemma", "explore": 0})

    def result_of(self, job):
        eventually(lambda: not self.ask("GET", f"/api/v1/jobs/{job['id']}/")["active"])
        finished = self.ask("GET", f"/api/v1/jobs/{job['id']}/")
        assert finished["status"] == "succeeded", finished
        return finished["result"]


class Crowd:
    """Two programs and a person vote. Each sends a request again until it is answered, as a real one would."""

    def __init__(self, server, tokens):
        self.curator = Client(server, tokens["curator"])
        self.acknowledged, self.versions, self.troubles = {}, [], []
        self.stopping, self.abandoned, self.running = threading.Event(), False, []
        self.loops = [(self._route, Client(server, tokens["curator"]), "caller")]
        for name in ("voter-1", "voter-2"):
            self.loops.append((self._vote_by_api, Client(server, tokens[name]), name))
        person = Client(server)
        assert person.send("GET", tokens["person"]).status_code == 302
        self.loops.append((self._vote_on_page, person, "person"))

    @contextmanager
    def working(self, box):
        """At the end, the stored votes must be exactly those that were acknowledged."""
        self.acknowledged = {name: [] for _, _, name in self.loops[1:]}
        with ThreadPoolExecutor(len(self.loops)) as threads:
            self.running = [threads.submit(self._repeat, *loop) for loop in self.loops]
            try:
                self.goes_on()
                yield self
                self.goes_on()
                self.stopping.set()
                for loop in self.running:
                    loop.result(240)
            finally:
                self.stopping.set()
                self.abandoned = True
        stored = Counter(reason for (reason,) in box.query(f"SELECT reason FROM {CAST_HERE}"))
        assert stored == Counter(reason for reasons in self.acknowledged.values() for reason in reasons)
        counted = box.query("SELECT sum(votes) FROM annotations_comparison")
        assert counted == box.query("SELECT count(*) FROM annotations_judgment")
        assert box.query("SELECT kind, error FROM jobs_job WHERE status = 'failed'") == []
        assert self.versions == sorted(self.versions)

    def goes_on(self):
        """Waits until everyone has been served a whole round that began after now."""
        records = [self.versions, *self.acknowledged.values()]
        wanted = [len(record) + 2 for record in records]
        self._until(lambda: all(len(record) >= count for record, count in zip(records, wanted, strict=True)))

    def is_turned_away(self):
        """Waits until both the API and the page have answered 503."""
        self.troubles.clear()
        self._until(lambda: {"application/json", "text/html"} <= set(self.troubles))

    @contextmanager
    def undisturbed(self):
        """No request may fail inside it."""
        self.goes_on()
        self.troubles.clear()
        yield
        self.goes_on()
        assert self.troubles == []

    def _until(self, condition):
        def met():
            for loop in self.running:
                assert not loop.done(), loop.result()
            return condition()

        eventually(met)

    def _repeat(self, one_round, client, name):
        while not self.stopping.wait(PAUSE_SECONDS):
            one_round(client, name)

    def _insist(self, client, method, path, **options):
        while not self.abandoned:
            try:
                response = client.send(method, path, **options)
            except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
                self.troubles.append("no answer")
            else:
                if response.status_code != 503:
                    assert response.status_code in (200, 201, 302), (path, response.status_code, response.text)
                    return response
                assert int(response.headers["Retry-After"]) > 0
                assert "moment" in response.text
                self.troubles.append(response.headers["Content-Type"].partition(";")[0])
            time.sleep(PAUSE_SECONDS)
        raise AssertionError("The test ended while a request was unanswered.")

    def _post_form(self, client, path, **fields):
        fields["csrfmiddlewaretoken"] = client.session.cookies["csrftoken"]
        return self._insist(client, "POST", path, data=fields)

    def _route(self, client, name):
        answer = self._insist(client, "POST", f"{PROJECT}/route/", json={"task": "theorem proof lemma"})
        self.versions.append(answer.json()["version"])

    def _vote_by_api(self, client, name):
        task = self._insist(client, "POST", f"{PROJECT}/assignments/").json()
        vote = {"preference": 2 if task["left"].startswith("First") else -2, "reason": self._mark(name)}
        self._insist(client, "POST", f"/api/v1/assignments/{task['id']}/judgment/", json=vote)
        self.acknowledged[name].append(vote["reason"])

    def _vote_on_page(self, client, name):
        page, reason = self._insist(client, "GET", "/p/study/").text, self._mark(name)
        assignment = re.search(r'name="assignment" value="(\d+)"', page)[1]
        answer = 2 if page.index("First answer") < page.index("Second answer") else -2
        self._post_form(client, "/p/study/", assignment=assignment, answer=answer, reason=reason)
        self.acknowledged[name].append(reason)

    def _mark(self, name):
        return f"Vote {len(self.acknowledged[name])} of {name}"
