"""An answer with several judgments is stored, revised, counted and corrected as one."""

import pytest
from django.db import IntegrityError, transaction

from annotations import budget, corrections, erasure, ledger
from annotations.crowds.anonymisation import anonymise
from annotations.leasing import lease_next
from annotations.models import Annotator, Answer, Assignment, Comparison, Judgment
from annotations.pages.context import progress_of
from annotations.voting import Vote, cast_vote, judgment_from, revisable_vote, submit_answer
from learning.jobs import UPDATE
from learning.ranking.models import Tally
from learning.trust import conduct
from support.crowd import answer_whole_prompt, new_annotator
from support.results import exported, tables_holding
from support.rows import row, triangle
from tiebreak.erasure.deletion import delete_project
from tiebreak.errors import BadInput, Conflict
from tiebreak.files import retraction
from tiebreak.files.models import Import
from tiebreak.jobs.worker import run_now
from tiebreak.progress import silent
from tiebreak.projects.configuration import configure, find_or_create_project


@pytest.fixture
def voter(project, load):
    configure(project, {"budget_votes": 10}, actor="test")
    load(triangle())
    return new_annotator(project)


@pytest.fixture
def task(voter):
    return lease_next(voter)[0]


@pytest.fixture
def revised(voter, task):
    """Answer the task, revise the answer, and return the judgments that stand."""
    answer_whole_prompt(voter, task, 1)
    return answer_whole_prompt(voter, task, -2)[0]


def answers():
    """List each answer's state, and the states and preferences of its judgments."""
    stored = Answer.objects.order_by("pk")
    return [(one.superseded, list(one.judgments.values_list("superseded", "preference"))) for one in stored]


def counts():
    return list(Comparison.objects.order_by("pk").values_list("votes", flat=True))


REVISED = [(True, [(True, 1)] * 3), (False, [(False, -2)] * 3)]


def test_it_counts_as_one_answer_and_as_a_vote_on_each_comparison(project, voter, revised):
    assert (budget.votes_left(project), progress_of(voter).done, counts()) == (9, 1, [1, 1, 1])
    assert sum(conduct.timing(conduct.latest_votes(voter))) == 1
    assert lease_next(voter)[0] is None


def test_a_revision_supersedes_all_of_it(voter, task, revised):
    assert answers() == REVISED
    earlier = Judgment.objects.filter(superseded=True).order_by("pk")
    assert [(one.revises, one.seconds) for one in revised] == [(one.key, one.seconds) for one in earlier]
    assert revisable_vote(voter) == revised[0]
    assert answer_whole_prompt(voter, task, -2) == (revised, False)
    with pytest.raises(Conflict, match="same comparisons"):
        cast_vote(voter, task, Vote(3))
    with pytest.raises(IntegrityError), transaction.atomic():
        Answer.objects.create(assignment=task)
    assert answers() == REVISED


def test_an_earlier_vote_of_theirs_fills_no_second_place(voter, task, load):
    load([one | {"winner": "a", "annotator": voter.name} for one in triangle()])
    answer_whole_prompt(voter, task)
    assert counts() == [1, 1, 1]


def test_it_judges_the_tasks_comparison_and_others_of_its_prompt_once_each(voter, task, load):
    own, other = task.comparison, Comparison.objects.exclude(pk=task.comparison_id)[0]
    load([row(1)])
    foreign = Comparison.objects.latest("pk")
    for error, chosen in ((BadInput, []), (BadInput, [other]), (BadInput, [own, own]), (Conflict, [own, foreign])):
        with pytest.raises(error):
            submit_answer(voter, task, [judgment_from(voter, one, Vote(1), flipped=False) for one in chosen])
    assert answers() == []


def test_an_update_of_the_ranking_takes_it_in_and_back_whole(project, voter, task, load, command, monkeypatch):
    configure(project, {"trust_model": False, "poor_score": 0, "update_mode": "online", "min_seconds": 0}, actor="test")
    load([one | {"winner": side} for side in "ab" for one in triangle(1)])
    answer_whole_prompt(voter, task, 3)
    command("fit", "study")
    answer_whole_prompt(voter, task, -3)
    with monkeypatch.context() as patched:
        patched.setattr("annotations.totals.LARGE_PROJECT_ROWS", 0)
        assert run_now(UPDATE, project, progress=silent) == {"added": 3}
    boards = Tally.objects.get().leaderboard, command("leaderboard", "study")
    updated, full = ({one["name"]: (one["votes"], one["score"]) for one in board["models"]} for board in boards)
    assert updated == {name: pytest.approx(both, abs=1e-4) for name, both in full.items()}


def test_another_project_follows_its_revision_and_stores_no_answer(voter, task, command, jsonl, tmp_path):
    other = find_or_create_project("other")
    for preference in (1, -2):
        answer_whole_prompt(voter, task, preference)
        command("import", "other", jsonl(exported(command, tmp_path, "judgments")))
    assert list(ledger.standing(other).values_list("preference", "answer")) == [(-2, None)] * 3


@pytest.mark.parametrize("in_task", [True, False])
def test_an_erasure_takes_only_the_votes_on_its_text(project, voter, task, revised, in_task):
    shown = {task.left.text, task.right.text}
    text = min(one for one in ("alpha says", "beta says", "gamma says") if (one in shown) == in_task)
    assert erasure.erase(project, erasure.ErasureRequest(containing=text), actor="test")["votes_removed"] == 2
    assert answers() == [(True, [(True, 1)]), (False, [(False, -2)])]
    left = Assignment.objects.get()
    assert (left.comparison, counts(), budget.votes_left(project)) == (Comparison.objects.get(), [1], 9)
    assert cast_vote(voter, left, Vote(3))[1]


def test_it_goes_with_its_prompt(project, revised):
    erasure.erase(project, erasure.ErasureRequest(containing="Question 0?"), actor="test")
    assert (answers(), Assignment.objects.count()) == ([], 0)


def test_it_goes_with_its_project(project, revised):
    delete_project(project, actor="test")
    assert answers() == []


def test_it_outlives_merges_and_anonymising(project, voter, revised, load):
    load([row(1, winner="a", annotator="staying")])
    corrections.rename(project, voter.name, "staying", annotator=True, actor="test")
    load([triangle()[0] | {"model_a": "twin"}])
    corrections.rename(project, "alpha", "twin", actor="test")
    staying = anonymise(Annotator.objects.get(), actor="test")
    assert answers() == REVISED
    assert {one.assignment.annotator for one in Judgment.objects.exclude(answer=None)} == {staying}
    assert tables_holding("annotator-1") == []


def test_it_outlives_a_retraction_and_its_undoing(revised, command, jsonl, tmp_path):
    # The second import brings the collected votes again, so its retraction copies them too.
    command("import", "study", jsonl(exported(command, tmp_path, "judgments")))
    for step in (retraction.retract, retraction.restore):
        for batch in Import.objects.order_by("pk"):
            step(batch, actor="test")
        assert (answers(), Judgment.objects.count(), counts()) == (REVISED, 6, [1, 1, 1])
