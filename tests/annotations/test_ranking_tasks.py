"""Rankings are handed out, stored, counted and corrected as one task each."""

from collections import Counter
from itertools import combinations, pairwise

import pytest
from django.db import connection
from django.utils import timezone

from annotations import budget, corrections, erasure, ledger
from annotations.gold import checks
from annotations.leasing import lease_next
from annotations.models import Assignment, Comparison, Judgment, Pairing
from annotations.ranking_tasks import tasks_left
from annotations.voting import Vote, cast_vote, skip, standing_vote
from support.crowd import at_once, new_annotator
from support.rows import row
from tiebreak.erasure.deletion import delete_project
from tiebreak.errors import BadInput, Conflict
from tiebreak.files import retraction
from tiebreak.files.models import Import
from tiebreak.files.provenance import import_lock
from tiebreak.progress import silent
from tiebreak.projects.configuration import configure


@pytest.fixture(autouse=True)
def ranking_project(project):
    configure(project, {"task": "rank", "gold_rate": 0, "rewrites": True}, actor="test")


def pool(size=4, number=0):
    """Return a prompt whose best response is that of m0, then m1, and so on."""
    return {
        "prompt": f"Question {number}?",
        "responses": [{"model": f"m{n}", "text": f"Reply {n}."} for n in range(size)],
    }


def pair(a, b, **fields):
    return row(response_a=f"Reply {a}.", response_b=f"Reply {b}.", model_a=f"m{a}", model_b=f"m{b}", **fields)


def models(task):
    return [one.model for one in task.responses]


def rightly(task, **more):
    ranks = [sorted(models(task)).index(model) + 1 for model in models(task)]
    return Vote(ranks=ranks, **more) if task.is_ranking else Vote(ranks[1] - ranks[0], **more)


def work(annotator):
    """Answer rightly until there is no work, and return the tasks."""
    done = []
    while task := lease_next(annotator)[0]:
        cast_vote(annotator, task, rightly(task))
        done.append(task)
    return done


def wins(votes):
    """Return (winner, loser) for each vote."""
    named = votes.values_list("comparison__response_a__model", "comparison__response_b__model", "preference")
    return sorted((a, b) if preference > 0 else (b, a) for a, b, preference in named if preference)


def every_pair(*numbers):
    return [(f"m{a}", f"m{b}") for a, b in combinations(numbers, 2)]


def fresh(task):
    return Assignment.objects.get(pk=task.pk)


@pytest.mark.parametrize("rows", [[pool()], [pair(0, 1), pair(3, 2), pair(2, 1)]], ids=["pool", "pairs"])
def test_a_pool_of_four_is_ranked_by_three_people_at_one_vote_of_the_budget_each(project, load, rows):
    configure(project, {"budget_votes": 10}, actor="test")
    load(rows)
    people = [new_annotator(project, f"person-{n}") for n in range(4)]
    assert tasks_left(people[0], 9) == 1
    *tasks, none = [lease_next(one)[0] for one in people]
    assert none is None
    for person, task in zip(people, tasks, strict=False):
        cast_vote(person, task, rightly(task))
    assert wins(ledger.counted(project)) == sorted(every_pair(0, 1, 2, 3) * 3)
    assert list(Counter(Judgment.objects.values_list("ranking", "graded")).values()) == [6, 6, 6]
    assert list(Comparison.objects.values_list("votes", flat=True)) == [3] * 6
    assert (budget.votes_left(project), [work(one) for one in people]) == (7, [[]] * 4)


@pytest.mark.django_db(transaction=True)
def test_overlap_is_exact_when_many_lease_at_once(project, load):
    load([pool(4, number) for number in range(3)] + [pair(a, b) | {"prompt": "Paired?"} for a, b in pairwise(range(4))])
    done = at_once(work, [new_annotator(project, f"person-{n}") for n in range(6)])
    assert [len(task.responses) for tasks in done for task in tasks] == [4] * 12
    assert list(Comparison.objects.values_list("votes", flat=True)) == [3] * 24


def test_the_order_is_shuffled_and_each_vote_says_which_came_first(project, load):
    load([pool(4, number) for number in range(24)])
    tasks = work(new_annotator(project))
    assert {models(task).index("m0") for task in tasks} == {0, 1, 2, 3}
    assert {task.responses.index(task.left) for task in tasks} == {0, 1, 2}
    for vote in Judgment.objects.filter(answer__assignment__in=tasks[:4]):
        place = vote.assignment.responses.index
        assert vote.flipped == (place(vote.comparison.response_b) < place(vote.comparison.response_a))


def test_ties_are_read_back_and_a_revision_replaces_all_the_pairs(project, load):
    load([pool()])
    task = lease_next(person := new_annotator(project))[0]
    cast_vote(person, task, Vote(ranks=[3, 1, 1, 4], reason="Close."))
    first, second, third, last = models(task)
    assert wins(ledger.counted(project)) == sorted(
        [(second, first), (third, first), (first, last), (second, last), (third, last)]
    )
    assert (standing_vote(task).ranks, standing_vote(task).reason) == ([2, 1, 1, 3], "Close.")
    assert not cast_vote(person, task, standing_vote(task))[1]
    assert cast_vote(person, task, rightly(task))[1]
    assert wins(ledger.counted(project)) == every_pair(0, 1, 2, 3)
    assert set(Comparison.objects.values_list("votes", flat=True)) == {1}


def test_a_bad_ranking_names_its_field(project, load):
    load([pool(3)])
    task = lease_next(person := new_annotator(project))[0]
    wrong = [("ranks", Vote(2)), *(("ranks", Vote(ranks=ranks)) for ranks in ([1, 2], [0, 1, 2], [1, 2, 4]))]
    wrong += [(name, rightly(task, **{name: 1})) for name in ("preference", "both_bad")]
    for field, vote in wrong:
        with pytest.raises(BadInput) as refusal:
            cast_vote(person, task, vote)
        assert refusal.value.field == field
    assert not Judgment.objects.exists()


def test_two_responses_are_a_pair_task(project, load):
    load([row()])
    assert [(task.is_ranking, len(task.responses)) for task in work(new_annotator(project))] == [(False, 2)]
    assert Judgment.objects.get().ranking == ""


def test_a_large_pool_comes_in_parts_until_it_wants_no_more_and_no_pair_comes_twice(project, load):
    configure(project, {"overlap": 1}, actor="test")
    load([pool(10)])
    tasks = work(new_annotator(project))
    # Ten comparisons in a ring: a ranking of four holds three of them.
    assert (len(tasks[0].responses), len(tasks)) == (4, 4)
    assert sorted(Comparison.objects.values_list("wanted", "votes"))[-10:] == [(1, 1)] * 10
    assert set(Counter(wins(ledger.counted(project))).values()) == {1}
    corrections.rename(project, "m0", "renamed", actor="test")
    assert Comparison.objects.filter(wanted=1).count() == 10


def test_a_skipped_pool_goes_to_others_and_never_comes_back(project, load):
    configure(project, {"overlap": 1}, actor="test")
    load([pool(6)])
    person, other = new_annotator(project), new_annotator(project, "other")
    skip(person, lease_next(person)[0], "Not my subject.")
    assert (lease_next(person)[0], tasks_left(person, 9), lease_next(other)[0].is_ranking) == (None, 0, True)


def test_a_lapsed_ranking_is_renewed_only_if_nobody_took_its_place(project, load):
    configure(project, {"overlap": 1}, actor="test")
    load([pool()])
    person, other = new_annotator(project), new_annotator(project, "other")
    task = lease_next(person)[0]
    Assignment.objects.update(expires=timezone.now())
    assert models(lease_next(person)[0]) == models(task)
    Assignment.objects.update(expires=timezone.now())
    assert lease_next(other)[0].is_ranking
    assert lease_next(person)[0] is None


@pytest.mark.django_db(transaction=True)
def test_no_comparison_is_made_while_an_import_runs(project, load):
    load([pair(0, 1), pair(1, 2)])
    with import_lock(project, silent):
        (tasks,) = at_once(work, [new_annotator(project)])
    assert ([task.is_ranking for task in tasks], Comparison.objects.count()) == ([False, False], 2)


def test_ordinary_work_never_holds_a_gold_pair_or_a_response_that_is_only_gold(project, load):
    load([pool()])
    load([pair(0, 1, winner="a"), pair(0, 9, winner="a")], "--kind", "gold")
    tasks = work(new_annotator(project))
    assert len(tasks[0].responses) == 3
    assert wins(ledger.standing(project)) == every_pair(0, 1, 2, 3)[1:]


def test_gold_is_ranked_among_its_pool_and_only_its_pair_is_marked(project, load):
    load([pool(), pool(4, 1)])
    load([pair(0, 1, winner="a")], "--kind", "gold")
    configure(project, {"gold_rate": 1, "repeat_share": 0}, actor="test")
    check = work(new_annotator(project))[0]
    assert (check.purpose, sorted(models(check))) == ("gold", ["m0", "m1", "m2", "m3"])
    assert wins(ledger.standing(project).filter(ledger.is_marked())) == [("m0", "m1")]
    # What filled out the check is still theirs to vote on.
    assert sorted(Comparison.objects.values_list("votes", flat=True)) == [0] + [1] * 11


def test_the_qualification_round_asks_pairs(project, load):
    load([pool(), pool(4, 1)])
    load([pair(0, 1, winner="a")], "--kind", "gold")
    configure(project, {"qualification_size": 1}, actor="test")
    question, *rest = work(person := new_annotator(project))
    assert (question.is_ranking, checks.feedback_for(question).correct) == (False, True)
    assert (checks.qualification_of(person).state, rest[0].purpose) == ("passed", "vote")


def test_a_repeat_shows_a_ranking_backwards(project, load, monkeypatch):
    monkeypatch.setattr(checks, "REPEAT_GAP", 0)
    load([pool(), pool(4, 1)])
    configure(project, {"gold_rate": 1, "repeat_share": 1}, actor="test")
    first, repeat, _ = work(new_annotator(project))
    assert (repeat.purpose, repeat.responses) == ("repeat", first.responses[::-1])
    assert set(Comparison.objects.values_list("votes", flat=True)) == {1}


@pytest.fixture
def in_use(project, load):
    """Return an answered and an open ranking of one pool. The answer rewrites the best response."""
    load([pool()])
    done, held = (lease_next(new_annotator(project, name))[0] for name in ("done", "holding"))
    cast_vote(done.annotator, done, rightly(done, rewrite="Better."))
    return done, held


def test_rankings_follow_a_merge_that_swaps_sides(project, load):
    load([pair(1, 0) | {"model_b": "kept"}, pair(2, 0) | {"model_b": "kept"}])
    Comparison.objects.update(wanted=0)
    load([pair(0, 1), pair(0, 2), pair(1, 2)])
    configure(project, {"rank_size": 3}, actor="test")
    done, held = (lease_next(new_annotator(project, name))[0] for name in ("done", "holding"))
    assert sorted(models(done)) == sorted(models(held)) == ["m0", "m1", "m2"]
    cast_vote(done.annotator, done, rightly(done, rewrite="Better."))
    before = standing_vote(done)
    corrections.rename(project, "m0", "kept", actor="test")
    assert standing_vote(fresh(done)) == before
    assert [one.text for one in fresh(held).responses] == [one.text for one in held.responses]
    with pytest.raises(Conflict):
        cast_vote(held.annotator, held, rightly(held))
    cast_vote(held.annotator, fresh(held), rightly(held))
    assert wins(ledger.counted(project)) == sorted([("kept", "m1"), ("kept", "m2"), ("m1", "m2")] * 2)


def test_an_open_ranking_whose_responses_have_become_one_is_replaced(project, load):
    load([pool() | {"responses": [*pool(3)["responses"], {"model": "twin", "text": "Reply 0."}]}])
    done, held = (lease_next(new_annotator(project, name))[0] for name in ("done", "holding"))
    cast_vote(done.annotator, done, rightly(done))
    corrections.rename(project, "twin", "m0", actor="test")
    assert len(standing_vote(fresh(done)).ranks) == 4
    with pytest.raises(Conflict):
        cast_vote(held.annotator, fresh(held), rightly(held))
    assert sorted(models(lease_next(held.annotator)[0])) == ["m0", "m1", "m2"]


@pytest.mark.parametrize("gone", [1, 2, 3])
def test_an_erasure_leaves_the_rest_of_a_ranking_and_its_rewrite(project, in_use, gone):
    done, held = in_use
    on_the_page = rightly(held)
    erasure.erase(project, erasure.ErasureRequest(containing=f"Reply {gone}."), actor="test")
    left = [n for n in range(4) if n != gone]
    assert wins(ledger.counted(project)) == every_pair(*left)
    done = fresh(done)
    assert models(done) == [model for model in models(in_use[0]) if model != f"m{gone}"]
    vote = standing_vote(done)
    assert (vote.ranks, vote.rewrite, models(done)[vote.rewritten]) == (rightly(done).ranks, "Better.", "m0")
    assert not cast_vote(done.annotator, done, vote)[1]
    with pytest.raises(Conflict):
        cast_vote(held.annotator, held, on_the_page)
    assert [len(task.responses) for task in work(held.annotator)] == [3]


def test_a_replaced_text_stays_in_its_rankings(project, in_use):
    erasure.erase(project, erasure.ErasureRequest(containing="Reply 1.", replace="[removed]"), actor="test")
    assert [models(fresh(task)) for task in in_use] == [models(task) for task in in_use]


def test_a_retraction_keeps_an_answered_ranking(project, in_use):
    for step in (retraction.retract, retraction.restore):
        step(Import.objects.get(), actor="test")
        assert standing_vote(fresh(in_use[0])).ranks == rightly(in_use[0]).ranks


def test_a_retraction_takes_its_part_out_of_an_open_ranking(project, load):
    load([pair(0, 1), pair(2, 1)])
    batch = load([pair(0, 3)])["batch"]
    lease_next(person := new_annotator(project))
    retraction.retract(Import.objects.get(pk=batch), actor="test")
    work(person)
    assert wins(ledger.counted(project)) == every_pair(0, 1, 2)


def test_rankings_go_with_their_project(project, in_use):
    delete_project(project, actor="test")
    connection.check_constraints()
    assert (Pairing.objects.count(), Assignment.objects.count()) == (0, 0)
