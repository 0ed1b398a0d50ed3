import pytest
from django.core.management import CommandError
from django.db import connection

from annotations import adjudication
from annotations.leasing import lease_next
from annotations.models import Annotator, Comparison, Gold, Judgment, Prompt, Response
from learning.feedback.events import record_events
from learning.feedback.jobs import UPDATE
from learning.feedback.models import Event, Posterior
from learning.refit.load import load_votes
from routing.controller.models import Conversation
from routing.router.batches import quarantine
from routing.router.models import Batch, StoredLine
from support.agent import chat
from support.crowd import new_annotator, vote_on_next
from support.killing import dying
from support.results import results
from support.rows import row
from tiebreak.files import retraction
from tiebreak.files.models import Import, Provenance, RetractedRow
from tiebreak.jobs.worker import run_now
from tiebreak.progress import silent

GOOD = [row(number, preference=2, annotator=name) for number in range(6) for name in "xyz"] + [row(6)]
POOL = {"prompt": "Question 1?", "responses": [{"text": f"Answer {n}", "model": f"m{n}"} for n in range(6)]}
WRONG = [
    *(row(number, winner="b", annotator=name, category="wrong") for number in range(4, 9) for name in "xw"),
    row(2, winner="b", purpose="ruling"),
    row(3, winner="a", annotator="w", gold={"winner": "b"}),
    row(20, model_a="stranger"),
    POOL,
]
KINDS = {
    "feedback": (Event, lambda n: {"id": n, "signal": "up", "model": "m", "timestamp": "2025-01-01T10:00:00.25Z"}),
    "scores": (StoredLine, lambda n: {"task": f"Task {n}", "scores": {"m": 1}, "embedding": [n, 0.5]}),
    "trajectories": (StoredLine, lambda n: {"type": "outcome", "task_hash": f"h{n}", "quality": 1, "ts": 1e9}),
    "conversations": (Conversation, lambda n: chat(f"Find train {n}", "find_trains")),
    "gold": (Gold, lambda n: row(n, winner="a", reason="Why")),
    "comparisons": (Judgment, lambda n: row(n, winner="a", annotator="x", time="2025-01-01T10:00:00.25Z")),
}


@pytest.fixture
def retract(command):
    return lambda batch, *flags: command("retract", "study", batch, *flags)


def test_a_wrong_import_taken_back_leaves_all_results_as_they_were(project, load, command, retract, tmp_path):
    load(GOOD)
    before = results(command, tmp_path)
    batch = load(WRONG)["batch"]
    wrong = results(command, tmp_path)
    preview = retract(batch, "--dry-run")
    assert results(command, tmp_path) == wrong != before
    report = retract(batch, "--reason", "Wrong file")
    counts = {"gold": 1, "votes": 12, "comparisons": 9, "responses": 12, "prompts": 3, "annotators": 1}
    assert report["removed"] == preview["removed"] == counts
    assert results(command, tmp_path) == before
    assert [(one["added"], one["retracted"]) for one in command("imports", "study")["imports"]] == [
        (19, False),
        (14, True),
    ]
    assert project.audit_entries.filter(action="retracted an import", reason="Wrong file").exists()
    assert retract(batch, "--undo", "--dry-run")["restored"] == retract(batch, "--undo")["restored"] == counts
    assert results(command, tmp_path) == wrong
    assert not RetractedRow.objects.exists()
    connection.check_constraints()


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_keeps_the_rows_that_another_import_brought_too(load, retract, kind):
    model, make = KINDS[kind]
    first, second = (load(map(make, numbers), "--kind", kind)["batch"] for numbers in ((1, 2, 3), (3, 4)))
    rows = list(model.objects.order_by("pk").values())
    report = retract(first)
    assert (report["removed"][model.plural], report["kept"][model.plural], model.with_hidden.count()) == (2, 1, 2)
    retract(second)
    assert not model.with_hidden.exists()
    retract(second, "--undo")
    assert model.objects.count() == 2
    retract(first, "--undo")
    assert [one | {"batch_id": 0} for one in model.objects.order_by("pk").values()] == [
        one | {"batch_id": 0} for one in rows
    ]
    retract(second)
    assert model.objects.count() == 3


def test_votes_that_people_cast_are_kept_and_their_comparisons_are_asked_no_more(project, load, retract):
    batch = load([row(number) for number in range(5)])["batch"]
    voter = new_annotator(project)
    votes = [vote_on_next(voter) for _ in range(2)]
    lease_next(voter)
    assert retract(batch, "--dry-run")["votes_cast"] == 2
    assert retract(batch)["kept"]["comparisons"] == 2
    assert list(Judgment.objects.order_by("pk")) == votes
    assert lease_next(new_annotator(project, "second"))[0] is None
    retract(batch, "--undo")
    assert list(Comparison.objects.values_list("wanted", "batch")) == [(3, batch)] * 5
    retract(batch)
    again = load([row(number) for number in range(5)])["batch"]
    assert list(Comparison.objects.values_list("wanted", "batch")) == [(3, again)] * 5


def test_comparisons_drawn_from_a_pool_go_with_it(project, load, command, retract):
    command("project", "study", "--set", "overlap=1")
    batch, voter = load([POOL])["batch"], new_annotator(project)
    while vote_on_next(voter):
        pass
    command("fit", "study")
    assert Comparison.objects.count() > 6
    vote_on_next(voter)
    retract(batch)
    command("fit", "study")
    assert list(Comparison.objects.values_list("wanted", flat=True)) == [0] * 7


def test_a_mended_file_takes_the_place_of_a_retracted_one(load, retract):
    wrong = load([row(winner="a", annotator="gpt", category="wrong", vote_id="1" * 32)])["batch"]
    retract(wrong)
    mended = row(winner="b", annotator="gpt", annotator_kind="model", category="right", vote_id="1" * 32)
    assert load([mended])["added"] == 1
    assert (Judgment.objects.get().winner, Prompt.objects.get().category, Annotator.objects.get().kind) == (
        "b",
        "right",
        "model",
    )


def test_an_exclusion_outlasts_the_retraction(load, command, retract):
    batch = load(GOOD)["batch"]
    command("curate", "study", "x", "--decision", "exclude", "--reason", "Spam")
    retract(batch)
    load(GOOD)
    assert command("leaderboard", "study")["votes"] == 12


def test_an_undo_fits_its_votes_to_a_comparison_that_has_come_the_other_way_round(load, retract):
    batch = load([row(preference=2, annotator="x", gold={"winner": "a"}), row(winner="a", purpose="ruling")])["batch"]
    retract(batch)
    load(
        [
            row(
                response_a="Second answer to 0.",
                response_b="First answer to 0.",
                model_a="model-beta",
                model_b="model-alpha",
            )
        ]
    )
    adjudication.rule(Comparison.objects.get(), "a", actor="test")
    retract(batch, "--undo")
    assert list(Judgment.objects.votes().values_list("preference", "flipped")) == [(-2, True)]
    assert (Gold.objects.get().direction, Judgment.objects.rulings().get().winner, Response.objects.count()) == (
        -1,
        "a",
        2,
    )


@pytest.mark.parametrize(("answer", "votes"), [("same", 3), ("new", 5)])
def test_an_undo_asks_about_anonymous_votes_that_have_come_since(load, retract, answer, votes):
    retract(batch := load([row(number, winner="a") for number in range(2)])["batch"])
    load([row(number, winner="a") for number in range(3)])
    with pytest.raises(CommandError, match=r"Nothing was restored: .*--identical"):
        retract(batch, "--undo")
    retract(batch, "--undo", "--identical", answer)
    assert Judgment.with_hidden.count() == votes


@pytest.mark.parametrize(("doing", "left"), [("Copying", 18), ("Removing", 0)])
def test_a_killed_retraction_is_whole_or_nothing(load, retract, doing, left):
    batch = Import.objects.get(pk=load(GOOD)["batch"])
    with pytest.raises(KeyboardInterrupt):
        retraction.retract(batch, actor="test", progress=dying(doing, 2))
    assert Judgment.objects.count() == left
    if left:
        retract(batch.pk)
    with pytest.raises(KeyboardInterrupt):
        retraction.restore(batch, actor="test", progress=dying("Putting", 4))
    assert not Prompt.objects.exists()
    assert retract(batch.pk, "--undo")["restored"]["votes"] == Judgment.objects.count() == 18


def test_a_reader_starts_again_if_rows_are_retracted_under_it(project, load):
    load(GOOD)
    pending = [Import.objects.get(pk=load(WRONG)["batch"])]

    def retract_midway(done, total, message):
        if pending and message.startswith("Reading votes"):
            retraction.retract(pending.pop(), actor="test")

    assert len(load_votes(project, retract_midway).votes) == 18


def test_an_event_that_a_service_also_sent_stays(project, load, retract):
    event = KINDS["feedback"][1]
    batch = load([event(1), event(2)], "--kind", "feedback")["batch"]
    record_events(project, [event(2)])
    retract(batch)
    assert Event.objects.get().external_id == "2"


def test_nothing_learned_from_retracted_feedback_stays(project, load, retract):
    batch = load([KINDS["feedback"][1](1)], "--kind", "feedback")["batch"]
    run_now(UPDATE, project, progress=silent)
    assert Posterior.objects.exists()
    retract(batch)
    run_now(UPDATE, project, progress=silent)
    assert not Posterior.objects.exists()


def test_router_rows_that_stay_keep_their_quarantine(load, retract):
    first, second = (load(map(KINDS["scores"][1], (1, 2)), "--kind", "scores")["batch"] for _ in range(2))
    quarantine(Batch.objects.get(), actor="test")
    retract(first)
    assert list(Batch.objects.values_list("file", "state", "size")) == [(second, "quarantined", 2)]


def test_a_later_import_whose_repeats_were_never_recorded_is_named(load, retract):
    first, second = (load(GOOD)["batch"] for _ in range(2))
    Provenance.objects.all().delete()
    Import.objects.update(digests=[])
    [note] = retract(first, "--dry-run")["notes"]
    assert note.startswith(f"Import {second} ")


def test_only_an_import_of_this_project_in_the_right_state_is_taken(load, command, retract, jsonl):
    ours, theirs = load(GOOD)["batch"], command("import", "other", jsonl(GOOD))["batch"]
    for arguments, cause in (
        ([theirs], "has no import"),
        ([10**30], "has no import"),
        ([ours, "--undo"], "not retracted"),
    ):
        with pytest.raises(CommandError, match=cause):
            retract(*arguments)
    retract(ours)
    with pytest.raises(CommandError, match="retracted already"):
        retract(ours)
    assert Judgment.objects.count() == 18
