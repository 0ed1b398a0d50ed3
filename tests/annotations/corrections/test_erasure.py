import json
from functools import partial

import pytest
from django.apps import apps
from django.conf import settings
from django.core.files.base import ContentFile
from django.core.management import CommandError
from django.db import connection, models

from annotations import erasure
from annotations.leasing import lease_next
from annotations.models import Annotator, Comparison, Judgment, Prompt, Response
from annotations.voting import skip
from learning.encoder.models import Vector
from learning.feedback.jobs import UPDATE
from learning.feedback.models import Event
from routing.controller.models import Conversation
from routing.router.models import Route
from support.agent import chat
from support.crowd import new_annotator, vote_on_next
from support.results import exported, tables_holding
from support.routing import PRICES, scored
from support.rows import row
from tiebreak.files.options import ImportOptions
from tiebreak.files.uploads import start_import
from tiebreak.jobs.worker import run, run_now
from tiebreak.progress import silent
from tiebreak.projects.members import add_member
from tiebreak.projects.text_places import Needle, all_places

ADDRESS = "quentin.zyx@example.org"
CALL = {"content": "", "tool_calls": [{"function": {"name": "send", "arguments": {"to": ADDRESS}}}]}
VOTES = [
    *(row(1, prompt=f"Write to {ADDRESS.upper()}", prompt_id="p1", winner="a", annotator=name) for name in "xy"),
    row(2, response_b=f"Ask {ADDRESS}", winner="a", annotator="x"),
    row(3, response_a=CALL, winner="b", annotator="x"),
    row(4, winner="a", annotator="x", reason=f"As {ADDRESS} said", metadata={ADDRESS: [ADDRESS]}),
    row(5, winner="a", annotator="x"),
]


holding = partial(tables_holding, ADDRESS)


@pytest.fixture
def erase(command):
    return lambda *flags: command("erase", "study", "--containing", ADDRESS, *flags)


def test_without_yes_it_only_counts(load, erase):
    load(VOTES)
    report = erase()
    assert [report[name] for name in ("prompts", "responses", "votes", "votes_removed")] == [1, 4, 5, 4]
    assert Judgment.objects.count() == 6


def test_what_is_about_the_text_goes_and_does_not_come_back(project, load, command, erase):
    batch = load(VOTES)["batch"]
    erase("--yes", "--reason", f"{ADDRESS} asked")
    assert holding() == []
    assert list(Judgment.objects.order_by("pk").values_list("reason", flat=True)) == ["As [erased] said", ""]
    assert (command("leaderboard", "study")["votes"], project.audit_entries.get(action="erased a text").reason) == (
        2,
        "[erased] asked",
    )
    report = load(VOTES)
    assert (report["added"], report["duplicates"], report["erased"]) == (0, 2, 4)
    command("rename", "study", "model-beta", "gamma")
    for each in (batch, report["batch"]):
        command("retract", "study", each)
    assert load(VOTES)["added"] == 2
    assert holding() == []
    connection.check_constraints()


def test_a_replacement_keeps_the_votes(load, command, erase, tmp_path):
    load(VOTES)
    # Plain, since trust looks at the responses' lengths.
    before = command("leaderboard", "study", "--plain")["models"]
    assert erase("--replace", 'A "customer"', "--yes")["votes_removed"] == 0
    assert command("leaderboard", "study", "--plain")["models"] == before
    assert exported(command, tmp_path, "dpo")[0]["prompt"] == 'Write to A "customer"'
    assert (load(VOTES)["added"], load(exported(command, tmp_path, "judgments"))["added"], holding()) == (0, 0, [])
    assert load([row(1, prompt='Write to A "customer"')])["added"] == 0


def test_rows_that_a_replacement_makes_equal_become_one(load, erase):
    load([row(prompt=f"Write to {name}", winner="a", annotator=name[0]) for name in (ADDRESS, "X")])
    erase("--replace", "X", "--yes")
    assert (Prompt.objects.count(), Response.objects.count(), Comparison.objects.get().votes) == (1, 2, 2)


def test_the_rest_of_a_pool_stays(load, erase):
    pool = [{"prompt": "Who?", "responses": ["One", "Two", "Three", f"Ask {ADDRESS}"]}]
    load(pool)
    erase("--yes")
    assert (load(pool)["added"], Comparison.objects.count(), holding()) == (0, 3, [])


@pytest.mark.parametrize(("flags", "votes"), [((), 2), (("--replace", "someone"), 6)])
def test_a_retracted_import_is_erased_too(load, command, erase, flags, votes):
    command("retract", "study", batch := load(VOTES)["batch"])
    erase("--yes", *flags)
    assert holding() == []
    command("retract", "study", batch, "--undo")
    assert (Judgment.objects.count(), load(VOTES)["added"], holding()) == (votes, 0, [])


@pytest.mark.parametrize("by_number", [False, True])
def test_a_prompt_is_erased_by_its_id(load, command, by_number):
    load(VOTES)
    load([{"prompt": VOTES[0]["prompt"], "response": "Done", "signal": "up"}], "--kind", "feedback")
    name = f"#{Prompt.objects.get(external_id='p1').pk}" if by_number else "p1"
    report = command("erase", "study", "--prompt", name, "--yes")
    assert [report[name] for name in ("prompts", "responses", "votes")] == [1, 2, 2]
    assert (load(VOTES)["added"], Judgment.objects.count(), tables_holding("write to")) == (0, 4, [])


def test_a_name_from_a_file_is_anonymised_and_a_members_is_reported(project, load, erase):
    load([row(winner="a", annotator=ADDRESS)])
    erase("--yes")
    assert (Annotator.objects.get().name[:10], Judgment.objects.count(), holding()) == ("anonymous-", 1, [])
    add_member(project, ADDRESS, "annotator", actor="test")
    assert any("names among members" in note for note in erase()["notes"])


def test_another_project_is_left_alone(load, command, erase, jsonl):
    load(VOTES)
    command("import", "other", jsonl(VOTES))
    erase("--yes")
    assert Judgment.objects.filter(project__slug="other").count() == 6


@pytest.mark.django_db(transaction=True)
def test_no_file_holds_the_text_afterwards(project, load, command, api, jsonl, tmp_path, vector_size):
    vector_size(32)
    command("backup", tmp_path / "early.zip")
    apps.get_model("backups", "Backup").objects.update(created="2020-01-01T00:00:00Z")
    lines = "".join(json.dumps(one) + "\n" for one in [*VOTES, row(6, preference=ADDRESS), row(7, response_a=ADDRESS)])
    for options in (ImportOptions(), ImportOptions(skip_bad=True)):
        run(start_import(project, ContentFile(lines.encode(), name=f"{ADDRESS}.jsonl"), options, actor="test").pk)
    load([row(8, winner="a", reason=f"{ADDRESS} agrees")], "--kind", "gold")
    voter = new_annotator(project)
    skip(voter, lease_next(voter)[0], f"It names {ADDRESS}")
    vote_on_next(voter, reason=f"Names {ADDRESS}")
    thumbs = [{"id": n, "signal": "down", "context": f"{'Long ' * 57}{ADDRESS}", "category": "mail"} for n in range(9)]
    load([*thumbs, {"prompt": f"Mail {ADDRESS}", "response": "No", "signal": "down"}], "--kind", "feedback")
    run_now(UPDATE, project, progress=silent)
    load([chat(f"Tell {ADDRESS}", "find_trains"), chat("Find a train", "find_trains")], "--kind", "conversations")
    (prices := tmp_path / "prices.json").write_text(json.dumps(PRICES))
    seed = scored(200)
    command(
        "router", "retrain", "study", "--seed-rows", jsonl([*seed, seed[0] | {"task": ADDRESS}]), "--prices", prices
    )
    client = api("curator")
    assert client.post("/api/v1/projects/study/route/", {"task": f"Greet {ADDRESS}"}, format="json").status_code == 200
    Vector.objects.create(key="cached", values=b"")
    command("backup", tmp_path / "late.zip")
    assert len(tables_holding("quentin.z")) > 10

    job = client.post("/api/v1/projects/study/erasures/", {"containing": ADDRESS}, format="json").json()
    run(job["id"])
    report = client.get(job["url"]).json()["result"]
    assert tables_holding("quentin.z") == []
    files = [path for path in settings.TIEBREAK_HOME.rglob("*") if path.is_file()]
    assert [path for path in files if b"quentin.z" in path.read_bytes().lower()] == []
    assert (Event.objects.count(), Conversation.objects.count(), Vector.objects.count()) == (9, 1, 0)
    assert Route.objects.get().task == "Greet [erased]"
    assert report["versions"] == [{"kind": "router", "version": 1, "active": True}]
    assert [one["file"] for one in report["backups"]] == [str(tmp_path / "late.zip")]


def test_a_job_that_is_run_again_does_not_erase_the_replacement(project, load):
    load(VOTES)
    job = erasure.start_erasure(project, erasure.ErasureRequest(ADDRESS, replace="someone"), actor="test")
    for _ in range(2):
        project.jobs.filter(pk=job.pk).update(status="waiting")
        run(job.pk)
    job.refresh_from_db()
    assert (job.status, job.arguments, Judgment.objects.count()) == ("succeeded", {}, 6)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--containing", " a "), "3 to 10,000 characters"),
        (("--containing", "secret", "--replace", "a Secret"), "holds the text"),
        (("--prompt", "404"), "no prompt '404'"),
    ],
)
def test_an_order_that_cannot_be_meant_is_refused(project, command, flags, cause):
    with pytest.raises(CommandError, match=cause):
        command("erase", "study", *flags, "--yes")


@pytest.mark.parametrize(
    ("text", "stored", "expected"),
    [
        ("José Núñez", "To JOSE\u0301\n NU\u0301N\u0303EZ.", "To X."),
        ('Jo "é"', {"arguments": json.dumps({"to": 'Jo "é"'})}, {"arguments": '{"to": "X"}'}),
        ("user", [{"role": "user", "content": "A user"}], [{"role": "user", "content": "A X"}]),
        ("5551234567", {"phone": 5551234567, "count": 555}, {"phone": "X", "count": 555}),
        ("aXb", "aaXbb", "X"),
        ("quentin.zyx@example.org", "Write to quentin.zy… or quentin.other…", "Write to X… or quentin.other…"),
    ],
)
def test_a_text_is_found_however_it_is_stored(text, stored, expected):
    assert Needle(text, "X").scrub(stored) == expected


# Columns that hold our own words, hashes and secrets, people's accounts, or copies of names reported elsewhere.
NOT_USERS_TEXT = {
    *("key", "kind", "actor", "digest", "digests", "prefix", "table", "revision", "sorted_by", "prompt_key", "shape"),
    *("decision_id", "outcome_key", "series", "fingerprint", "drawn", "queue", "worker", "queue_reason", "settings"),
    *(
        "encoder_revision",
        "announced",
        "url",
        "encrypted_key",
        "finish_reason",
        "winner",
        "ranking",
        "criteria",
        "criterion",
        "replaces",
    ),
    *("encoder", "decision", "policy", "event", "message_id", "slug", "action", "type", "probabilities", "predictions"),
    *("scores", "costs", "completion_code", "screened_out_code", "return_url", "id_parameter", "salt", "revises"),
    *("comparison_key", "spender", "loop"),
}
NOT_SEARCHED = {
    *("admin", "auth", "axes", "contenttypes", "sessions", "backups", "ranking", "webhooks.Webhook"),
    *("files.StoredFile", "versions.Removal", "versions.Taint"),
    *(
        "projects.DeletedProject",
        "annotations.AnnotatorProfile",
        "feedback.Posterior",
        "feedback.Policy",
        "annotations.Question",
    ),
    # People's accounts, and allauth's tables, which stay empty.
    *("projects.Identity", "account", "socialaccount"),
    # These are searched apart from the list of places.
    *("files.RetractedRow", "annotations.Annotator", "annotations.Alias"),
}


def test_every_column_of_text_is_searched_or_known_to_need_no_search():
    searched = {
        (place.model, name) for place in all_places() for name in (*place.content, *place.remarks, *place.names)
    }
    unknown = [
        f"{model._meta.label}.{field.name}"
        for model in apps.get_models()
        if NOT_SEARCHED.isdisjoint((model._meta.app_label, model._meta.label))
        for field in model._meta.concrete_fields
        if isinstance(field, models.CharField | models.TextField | models.JSONField) and not field.choices
        if field.name not in NOT_USERS_TEXT and (model, field.name) not in searched
    ]
    assert unknown == []
