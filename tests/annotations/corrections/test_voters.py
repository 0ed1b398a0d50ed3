"""Voters who are at work while a curator corrects the project."""

from contextlib import suppress

import pytest

from annotations import corrections
from annotations.leasing import lease_next
from annotations.models import Comparison, Judgment
from annotations.voting import Vote, cast_vote, skip
from support.crowd import at_once, new_annotator, vote_on_next
from support.killing import dying
from support.rows import row
from tiebreak.errors import Conflict
from tiebreak.files import retraction
from tiebreak.files.models import Import
from tiebreak.jobs.worker import run


def test_an_answer_on_a_comparison_that_a_killed_retraction_hid_is_a_conflict(project, load):
    batch, voter = Import.objects.get(pk=load([row()])["batch"]), new_annotator(project)
    assignment, _ = lease_next(voter)
    with pytest.raises(KeyboardInterrupt):
        retraction.retract(batch, actor="test", progress=dying("Removing", 1))
    for answer in (lambda: cast_vote(voter, assignment, Vote(2)), lambda: skip(voter, assignment, "No idea")):
        with pytest.raises(Conflict, match="withdrawn"):
            answer()
    assert lease_next(voter)[0] is None


def test_a_vote_on_a_comparison_that_was_just_merged_away_is_a_conflict(project, load):
    load([row(model_a="typo")])
    assignment, _ = lease_next(voter := new_annotator(project))
    load([row()])
    corrections.rename(project, "typo", "model-alpha", actor="test")
    with pytest.raises(Conflict, match="changed"):
        cast_vote(voter, assignment, Vote(2))
    assert vote_on_next(voter).comparison == Comparison.objects.get()


def test_a_retraction_that_is_run_again_reports_what_it_took(project, load):
    job = retraction.start_retraction(Import.objects.get(pk=load([row()])["batch"]), undo=False, actor="test")
    for _ in range(2):
        project.jobs.filter(pk=job.pk).update(status="waiting")
        run(job.pk)
    job.refresh_from_db()
    assert (job.result["removed"]["comparisons"], job.result["removed"]["responses"]) == (1, 2)


@pytest.mark.django_db(transaction=True)
def test_every_vote_that_is_taken_during_retractions_is_kept(project, load):
    batch = Import.objects.get(pk=load([row(number) for number in range(200)])["batch"])

    def work(voter):
        taken = 0
        for _ in range(40 if voter else 0):
            with suppress(Conflict):
                taken += vote_on_next(voter) is not None
        for _ in range(0 if voter else 3):
            retraction.retract(batch, actor="test")
            retraction.restore(batch, actor="test")
        return taken

    taken = at_once(work, [None, *(new_annotator(project, name) for name in "xyz")])
    assert sum(taken) == Judgment.objects.count() > 0
