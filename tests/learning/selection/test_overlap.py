import pytest

from annotations import adjudication
from annotations.curation import decide
from annotations.leasing import lease_next
from annotations.models import Annotator, Comparison
from annotations.voting import Vote, cast_vote
from support.crowd import at_once, new_annotator
from support.rows import row
from tiebreak.projects.configuration import configure


@pytest.fixture
def adaptive(project, load):
    configure(project, {"overlap": 2, "max_overlap": 5, "gold_rate": 0, "min_seconds": 0}, actor="test")
    load([row()])


def answer(annotator, preference):
    """For A if positive. None if there was nothing to do."""
    assignment, _ = lease_next(annotator)
    return assignment and cast_vote(annotator, assignment, Vote(-preference if assignment.flipped else preference))[0]


def state():
    return Comparison.objects.values_list("votes", "wanted").get()


@pytest.mark.parametrize(
    ("answers", "settings", "taken"),
    [
        ([2] * 6, {}, 2),
        ([2, -2, 2, 2, 2, 2], {}, 4),
        ([0] * 6, {}, 3),
        ([2, -2, 2, -2, 2, -2], {}, 5),
        ([2] * 6, {"consensus_probability": 1}, 5),
        ([2, -2] * 3, {"overlap": 3, "max_overlap": 0}, 3),
        ([2, -2] * 3, {"overlap": 3, "max_overlap": 2}, 3),
    ],
)
def test_votes_are_asked_for_until_they_settle_with_no_job_running(project, adaptive, answers, settings, taken):
    configure(project, settings, actor="test")
    for number, preference in enumerate(answers):
        answer(new_annotator(project, f"annotator-{number}"), preference)
    assert state() == (taken, taken)


def test_a_revision_decides_again_and_a_ruling_ends_it(project, adaptive):
    answer(new_annotator(project), 2)
    second = new_annotator(project, "annotator-2")
    vote = answer(second, 2)
    cast_vote(second, vote.assignment, Vote(-vote.shown_preference))
    assert state() == (2, 3)
    third = new_annotator(project, "annotator-3")
    held = lease_next(third)[0]
    adjudication.rule(Comparison.objects.get(), "a", actor="test", reason="Clear")
    cast_vote(third, held, Vote(0))
    assert state() == (3, 0)


def test_the_refit_follows_imports_trust_exclusions_and_settings(project, adaptive, load, command):
    def after_fit():
        command("fit", "study")
        return state()

    load([row(winner="a", annotator=name) for name in ("one", "two")])
    assert after_fit() == (2, 2)
    two = Annotator.objects.filter(name="two")
    decide(project, two, "weigh", weight=0, actor="test", reason="Careless")
    assert after_fit() == (2, 3)
    decide(project, two, "exclude", actor="test", reason="Careless")
    assert after_fit() == (1, 2)
    load([row(winner="b", annotator="three")])
    assert after_fit() == (2, 3)
    configure(project, {"max_overlap": 0}, actor="test")
    assert state() == (2, 2)
    Comparison.objects.update(wanted=3)
    assert after_fit() == (2, 2)


def test_gold_stays_closed(project, adaptive, load, command):
    load([row(winner="a", annotator="one"), row(winner="b", annotator="two")])
    load([row(winner="a")], "--kind", "gold")
    command("fit", "study")
    assert state() == (2, 0)


@pytest.mark.django_db(transaction=True)
def test_simultaneous_voters_never_pass_max_overlap(project, adaptive):
    configure(project, {"consensus_probability": 1}, actor="test")
    crowd = [new_annotator(project, f"annotator-{number}") for number in range(8)]
    while any(at_once(lambda annotator: answer(annotator, 2), crowd)):
        votes, wanted = state()
        assert wanted <= max(votes + 1, 2)
    assert state() == (5, 5)
