"""What an import's rows can do, by who sends them, and what the sender can read afterwards.

A new kind of import, purpose of a vote or field of a comparison fails here until the tables have it.
"""

import pytest

from access.marks import hostile
from access.routes import ANYONE, CURATOR, SERVICES
from access.visiting import fetch, undone
from annotations.formats.rows import FIELDS
from annotations.models import Comparison, Judgment
from annotations.votes import PURPOSES
from routing.router.models import Batch
from support.agent import chat
from support.feedback import thumb
from support.routing import scored, trajectory
from support.rows import row
from tiebreak.files.kinds import importers
from tiebreak.files.models import Import
from tiebreak.jobs.models import Job
from tiebreak.jobs.worker import run
from tiebreak.projects.configuration import find_or_create_project

STUDY = "/api/v1/projects/study/"
VOTE = row(900, winner="a")
SCORED = [{"prompt": "Count to two.", "response": "1, 2"[:n], "model": f"m{n}", "score": n} for n in (1, 4)]
# For each thing that rows can do: who may, the kind of import, the rows, and more options.
ROWS = {
    "comparison": (SERVICES, "comparisons", [row(900)], {}),
    "vote": (SERVICES, "comparisons", [VOTE | {"annotator": "outsider"}], {}),
    "judge's vote": (SERVICES, "comparisons", [VOTE], {"annotator": "judge", "annotator_kind": "model"}),
    **{
        f"purpose {purpose}": (
            SERVICES if purpose in ("vote", "criteria") else CURATOR,
            "comparisons",
            [row(900, winner="tie", purpose=purpose, criteria={"safety": 1})],
            {},
        )
        for purpose in PURPOSES
    },
    "mapped ruling": (CURATOR, "comparisons", [VOTE | {"why": "ruling"}], {"map": {"purpose": "why"}}),
    "gold in a vote": (CURATOR, "comparisons", [VOTE | {"gold": {"winner": "a"}}], {}),
    "gold without a vote": (CURATOR, "comparisons", [row(900, gold={"winner": "a"})], {}),
    "rewrite": (SERVICES, "comparisons", [VOTE | {"rewrite": "Better."}], {}),
    "accepted rewrite": (CURATOR, "comparisons", [VOTE | {"rewrite": "Better.", "review": "accepted"}], {}),
    "revision": (CURATOR, "comparisons", [VOTE | {"revises": "a" * 32}], {}),
    "member's vote": (CURATOR, "comparisons", [VOTE | {"annotator": hostile("annotator")}], {}),
    "member's vote, by option": (CURATOR, "comparisons", [VOTE], {"annotator": "former"}),
    "scored responses": (SERVICES, "comparisons", SCORED, {"annotator": "outsider"}),
    "member's scores": (CURATOR, "comparisons", SCORED, {"annotator": "former"}),
    "gold": (CURATOR, "gold", [VOTE], {}),
    "feedback": (SERVICES, "feedback", [thumb(id="new")], {}),
    "scores": (SERVICES, "scores", scored(1, seed=9), {}),
    "trajectories": (SERVICES, "trajectories", trajectory("new", "A task"), {}),
    "conversations": (SERVICES, "conversations", [chat("A new request", "find_trains")], {}),
}
# These only describe the row itself.
HARMLESS = {
    *("images", "images_a", "images_b", "reached_by", "ranking", "rewritten"),
    *("prompt", "prompt_id", "response_a", "response_b", "model_a", "model_b", "responses", "preference", "winner"),
    *("confidence", "seconds", "reason", "time", "category", "count", "id", "metadata", "shown_left", "vote_id"),
}


def send(world, who, rows, **options):
    """Imports the rows, and returns the finished job, or None if the request was refused."""
    answer = fetch(world, who, "POST", f"{STUDY}imports/", {"rows": rows, **options})
    if answer.status_code != 202:
        assert (answer.status_code in (401, 403, 404), answer.writes) == (True, [])
        return None
    run(answer.json()["id"])
    return fetch(world, who, "GET", answer["Location"]).json()


def listed(world, who, name):
    return [one["id"] for one in fetch(world, who, "GET", f"{STUDY}{name}/").json()["results"]]


def test_the_table_knows_all_that_rows_can_do():
    assert {kind for _, kind, _, _ in ROWS.values()} == set(importers)
    tried = {name for _, _, rows, options in ROWS.values() for name in (*rows[0], *options)}
    assert set(FIELDS) - HARMLESS - tried == set()


def test_rows_do_only_what_their_sender_may(world):
    for name, (allowed, kind, rows, options) in ROWS.items():
        stored = set()
        for who in ANYONE:
            with undone():
                before = Import.objects.count()
                job = send(world, who, rows, kind=kind, **options)
                if Import.objects.count() > before:
                    assert job["result"]["added"], (name, who)
                    stored.add(who)
                elif job:
                    assert "only a curator may" in job["error"], (name, who)
        assert stored == allowed, name


def test_skipping_bad_rows_or_a_curators_retry_lets_no_ruling_through(world):
    rows, rulings = [VOTE | {"purpose": "ruling"}, row(901)], Judgment.objects.rulings().count()
    failed = send(world, "service", rows)
    run(retried := fetch(world, "curator", "POST", f"/api/v1/jobs/{failed['id']}/retry/").json()["id"])
    report = send(world, "service", rows, skip_bad=True)["result"]
    assert (Job.objects.get(pk=retried).status, report["added"], report["rejected_count"]) == ("failed", 1, 1)
    assert Judgment.objects.rulings().count() == rulings


@pytest.mark.parametrize(("role", "trusted"), [("curator", True), ("service", False)])
def test_only_a_curators_scores_become_the_routers_reference(api, role, trusted):
    client = api(role, project=find_or_create_project("new"))
    run(client.post("/api/v1/projects/new/imports/", {"kind": "scores", "rows": scored(3)}).json()["id"])
    assert Batch.objects.get().reference == trusted


@pytest.mark.postgres
def test_a_service_reads_what_it_sent_and_nothing_else(world):
    ids = world.ids
    assert listed(world, "service", "imports") == [ids.sent_import]
    assert listed(world, "service", "comparisons") == [ids.sent_comparison]
    for url in (
        f"comparisons/{ids.comparison}/",
        f"imports/{ids.batch_import}/",
        f"projects/study/rejects/{ids.rejects}/",
    ):
        assert fetch(world, "service", "GET", f"/api/v1/{url}").status_code == 404, url
    for who, own in (("service", {ids.sent_job}), ("viewer", set())):
        jobs = Job.objects.values_list("pk", flat=True)
        readable = {pk for pk in jobs if fetch(world, who, "GET", f"/api/v1/jobs/{pk}/").status_code == 200}
        assert readable == own | {ids.leaderboard_job}


@pytest.mark.postgres
def test_a_service_reads_back_a_comparison_that_the_project_had_already(world):
    send(world, "curator", [row(900), row(901), row(902)])
    send(world, "service", [row(900), row(901, winner="a")])
    known = Comparison.objects.filter(prompt__text__in=["Question 900?", "Question 901?"])
    assert set(listed(world, "service", "comparisons")) == {world.ids.sent_comparison, *(one.pk for one in known)}
