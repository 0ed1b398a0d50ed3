from collections import Counter

import pytest

from annotations.curation import decide
from annotations.gold import checks
from annotations.gold.checks import Qualification, feedback_for, qualification_of
from annotations.leasing import lease_next
from annotations.models import Comparison
from annotations.voting import Vote, cast_vote, revisable_vote, skip
from support.crowd import new_annotator, vote_on_next
from support.rows import row
from tiebreak.errors import Conflict
from tiebreak.projects.configuration import configure


@pytest.fixture
def study(project, load):
    def make(work, gold, **settings):
        load([row(number) for number in range(work)])
        if gold:
            load([row(1000 + number, winner="a", reason="Because.") for number in range(gold)], "--kind", "gold")
        configure(project, settings, actor="test")
        project.refresh_from_db()
        return new_annotator(project)

    return make


def answer(annotator, right):
    assignment, _ = lease_next(annotator)
    cast_vote(annotator, assignment, Vote(1 if right != assignment.flipped else -1))
    return assignment


def test_gold_is_met_once_on_random_sides_and_takes_no_place(study):
    annotator = study(2, 12, gold_rate=1, repeat_share=0)
    votes = list(iter(lambda: vote_on_next(annotator), None))
    assert [vote.purpose for vote in votes] == ["gold"] * 12 + ["vote"] * 2
    assert len({vote.comparison_id for vote in votes}) == 14
    assert {vote.flipped for vote in votes[:12]} == {True, False}
    assert Counter(Comparison.objects.values_list("wanted", "votes")) == {(0, 0): 12, (3, 1): 2}
    assert feedback_for(votes[0].assignment) is None


def test_no_gold_without_real_work_nor_gold_met_as_a_vote(study, load, project):
    annotator = study(1, 1, gold_rate=1, overlap=1)
    load([row(1000, winner="a", annotator=annotator.name)])
    assert lease_next(annotator)[0].purpose == "vote"
    assert lease_next(new_annotator(project, "annotator-2")) == (None, False)


@pytest.mark.parametrize(("status", "rate", "share"), [("active", 0.1, 0.1), ("watched", 0.1, 0.2), ("watched", 0, 0)])
def test_the_rate_of_gold(study, status, rate, share):
    annotator = study(1, 1, gold_rate=rate)
    annotator.status = status
    assert sum(bool(checks.draw_check(annotator)) for _ in range(1000)) / 1000 == pytest.approx(share, rel=0.2)


def test_a_repeat_comes_late_and_swapped_and_is_no_vote(study):
    annotator = study(23, 0, gold_rate=1, repeat_share=1)
    votes = list(iter(lambda: vote_on_next(annotator), None))
    first = votes[0]
    assert [vote.purpose for vote in votes[:22]] == ["vote"] * 21 + ["repeat"]
    assert (votes[21].comparison, votes[21].flipped) == (first.comparison, not first.flipped)
    assert votes[-1].purpose == "vote"
    assert set(Comparison.objects.values_list("votes", flat=True)) == {1}


def test_the_round_comes_first_and_cannot_be_dodged(study, project, load):
    annotator = study(2, 3, qualification_size=5, qualification_pass=0.6, gold_rate=0)
    assert qualification_of(annotator) == Qualification("pending", 0, 3, 0)
    held, _ = lease_next(annotator)
    assert feedback_for(held) is None
    with pytest.raises(Conflict, match="cannot be skipped"):
        skip(annotator, held, "Too hard")
    for decision in ("suspend", "reinstate"):
        decide(project, [annotator], decision, actor="test", reason="A test")
    assert answer(annotator, right=False) == held
    assert vars(feedback_for(held)) == {
        "correct": False,
        "direction": -1 if held.flipped else 1,
        "explanation": "Because.",
    }
    assert revisable_vote(annotator) is None
    with pytest.raises(Conflict, match="cannot be changed"):
        cast_vote(annotator, held, Vote(0))
    assert all(feedback_for(answer(annotator, right=True)).correct for _ in range(2))
    assert vote_on_next(annotator).purpose == "vote"
    load([row(2000, winner="b")], "--kind", "gold")
    assert qualification_of(annotator) == Qualification("passed", 3, 3, 2)


def test_failing_the_round_ends_the_work_unless_trusted(study, project):
    annotator = study(1, 3, qualification_size=1, gold_rate=0)
    answer(annotator, right=False)
    assert qualification_of(annotator) == Qualification("failed", 1, 1, 0)
    assert lease_next(annotator) == (None, False)
    decide(project, [annotator], "trust", actor="test", reason="Known to us")
    assert lease_next(annotator)[0].purpose == "vote"


@pytest.mark.parametrize("decision", ["suspend", "exclude"])
def test_the_api_explains_only_the_round_and_refuses_the_stopped(study, project, api, decision):
    study(2, 2, qualification_size=1, qualification_pass=0, gold_rate=1)
    client = api("annotator")

    def lease():
        return client.post("/api/v1/projects/study/assignments/")

    def vote(task):
        return client.post(f"/api/v1/assignments/{task['id']}/judgment/", {"preference": 0}, format="json")

    assert vote(lease().json()).json()["feedback"]["explanation"] == "Because."
    gold = lease().json()
    assert "feedback" not in vote(gold).json()
    real = lease().json()
    assert gold.keys() == real.keys()
    decide(project, project.annotator_set.filter(name="annotator"), decision, actor="test", reason="A test")
    assert (vote(real).status_code, lease().status_code) == (409, 204)
