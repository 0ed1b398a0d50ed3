from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone

from annotations import totals
from annotations.leasing import lease_next
from annotations.models import Assignment, Comparison, Focus
from annotations.voting import Vote, cast_vote
from learning.jobs import UPDATE
from support.crowd import new_annotator
from support.rows import row
from support.two_models import duel, duels
from tiebreak.jobs.models import Job
from tiebreak.jobs.worker import run_now
from tiebreak.progress import silent
from tiebreak.projects.configuration import configure
from tiebreak.webhooks.models import Delivery, Webhook


@pytest.fixture(autouse=True)
def quick_votes_count(project):
    configure(project, {"min_seconds": 0}, actor="test")


def models_of(assignment):
    return {assignment.left.model, assignment.right.model}


def vote_for_new(annotator):
    assignment, _ = lease_next(annotator)
    if assignment:
        cast_vote(annotator, assignment, Vote(2 if assignment.left.model == "new" else -2))
    return assignment


@pytest.fixture
def each_against_a_third(load):
    """Both models have answered ten prompts, and have met only a third model there."""
    return load(
        [
            row(number, model_a=model, response_a=f"{model} {number}", model_b="third", metadata={"lang": "de"})
            for number in range(10)
            for model in ("new", "old")
        ]
    )


@pytest.fixture
def collecting(project, load, command, compare):
    configure(project, {"overlap": 1}, actor="test")
    load([*(duel(number) for number in range(60)), *(row(number) for number in range(100, 130))])
    Webhook.objects.create(project=project, url="https://hooks.invalid/", events=["compare.decided"])
    report = compare("--collect")
    assert (report["queued"], report["collecting"], report["sequential"]) == (60, "collecting", True)


def collect(project, annotator):
    """Vote until there is no more work, with the job that follows each vote. Return the assignments."""
    done = []
    while assignment := vote_for_new(annotator):
        done.append(assignment)
        run_now(UPDATE, project, progress=silent)
    return done


def test_with_no_direct_votes_it_says_so_and_offers_to_queue(project, each_against_a_third, compare, run, command):
    report = compare("--require", "not-worse")
    assert (report["verdict"], report["win_rate"], report["votes"], report["exit"]) == ("undecided", None, 0, 4)
    assert run("study", "new", "old")[0].splitlines() == [
        "No direct vote between new and old counts.",
        "Comparisons of the two that could be asked first: 10. Give --queue to do so.",
    ]
    assert [compare("--queue")["queued"] for _ in range(2)] == [10, 10]
    # Neither a refit nor a new overlap takes them off the head of the queue.
    configure(project, {"overlap": 2}, actor="test")
    command("fit", "study")
    annotator = new_annotator(project)
    assert [models_of(vote_for_new(annotator)) == {"new", "old"} for _ in range(11)] == [True] * 10 + [False]
    report = compare("--where", "metadata.lang=de")
    assert (report["verdict"], report["votes"], Comparison.objects.count()) == ("better", 10, 30)


def test_retracting_the_responses_takes_the_queued_comparisons(each_against_a_third, compare, command):
    compare("--queue")
    command("retract", "study", each_against_a_third["batch"])
    assert not Comparison.with_hidden.exists()


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("mode", ["online", "full-batch"])
def test_collecting_stops_at_the_verdict_and_announces_it_once(
    project, collecting, compare, command, monkeypatch, mode, large
):
    configure(project, {"update_mode": mode}, actor="test")
    command("fit", "study")
    monkeypatch.setattr(totals, "LARGE_PROJECT_ROWS", 0 if large else 1000)
    annotator = new_annotator(project)
    vote_for_new(annotator)
    assert Job.objects.filter(kind=UPDATE).exists()
    done = collect(project, annotator)
    assert {frozenset(models_of(one)) for one in done} == {frozenset({"new", "old"})}
    report = compare("--sequential", "--require", "better")
    assert (report["verdict"], report["votes"], report["collecting"], report["exit"]) == ("better", 10, "decided", 0)
    command("fit", "study")
    data = Delivery.objects.get().payload["data"]
    assert (data["a"], data["verdict"], data["votes"]) == ("new", "better", 10)

    assert "collecting" not in compare("--release")
    assert lease_next(annotator)[0] is not None
    assert not Comparison.objects.filter(priority__gt=2).exists()


def test_after_the_verdict_only_open_leases_are_answered(project, collecting, load, command):
    early, late = (new_annotator(project, name) for name in ("early", "late"))
    held, lapsed = lease_next(early)[0], lease_next(late)[0]
    collect(project, new_annotator(project))
    Assignment.objects.filter(pk=lapsed.pk).update(expires=timezone.now() - timedelta(seconds=1))
    load([row(500, winner="a")], "--kind", "gold")
    configure(project, {"qualification_size": 1}, actor="test")
    assert [lease_next(one)[0] for one in (early, late, new_annotator(project, "newcomer"))] == [held, None, None]


def test_collecting_goes_on_if_the_verdict_is_undone(project, collecting, command):
    collect(project, new_annotator(project, "doubtful"))
    command("curate", "study", "doubtful", "--decision", "exclude", "--reason", "A test")
    command("fit", "study")
    assert Focus.objects.get().decided is None
    assert models_of(lease_next(new_annotator(project))[0]) == {"new", "old"}


def test_a_focus_follows_imports_and_renames(project, load, compare, command, api):
    load([duel(0), row(1)])
    compare("--collect")
    assert len(collect(project, annotator := new_annotator(project))) == 1
    command("rename", "study", "old", "older")
    load([duel(2)])
    command("fit", "study")
    assert models_of(lease_next(annotator)[0]) == {"new", "older"}
    focus = api("viewer").get("/api/v1/projects/study/compare/collecting/").json()
    assert (focus["b"], focus["state"]) == ("older", "collecting")


def test_what_is_already_decided_costs_no_vote(project, load, compare):
    load(duels(wins=30))
    assert compare("--collect")["collecting"] == "decided"
    assert lease_next(new_annotator(project))[0] is None


def test_a_project_collects_for_one_pair_at_a_time(collecting, compare):
    with pytest.raises(CommandError, match="collects for new against old"):
        compare("--collect", pair=("model-alpha", "model-beta"))
    with pytest.raises(CommandError, match="Name those two"):
        compare("--release", pair=("model-alpha", "model-beta"))
    compare("--release", pair=("old", "new"))
    with pytest.raises(CommandError, match="does not collect"):
        compare("--release")


def test_votes_that_were_too_quick_say_so(project, collecting, command, compare):
    configure(project, {"min_seconds": 60}, actor="test")
    vote_for_new(new_annotator(project))
    assert "Votes left out: 1 cast too quickly" in compare()["summary"]


def test_a_later_vote_is_in_the_slices_of_its_prompt_and_not_of_an_earlier_voter(
    project, load, compare, command, tmp_path
):
    load([duel(0, 1, lang="de", rater_country="at"), duel(1, 1, lang="en")])
    vote_for_new(annotator := new_annotator(project))
    vote_for_new(annotator)
    command("export", "study", "--format", "judgments", "-o", file := tmp_path / "votes.jsonl")
    for source in (("study",), ("--file", file)):
        report = compare("--plain", "--by", "metadata.lang", "--by", "metadata.rater_country", source=source)
        assert {one["value"]: one["votes"] for one in report["slices"]} == {"de": 2, "en": 2, "at": 1, "(none)": 3}
