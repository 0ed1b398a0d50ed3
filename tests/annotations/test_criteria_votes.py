"""A vote's answers to criteria are checked, stored by name, and turned with the sides."""

import pytest

from annotations import corrections, criteria
from annotations.leasing import lease_next
from annotations.models import Assignment, Judgment
from annotations.voting import Vote, cast_vote, standing_vote
from support.crowd import new_annotator
from support.rows import row
from tiebreak.errors import BadInput
from tiebreak.projects.configuration import configure

ANSWERS = {"accuracy": 2, "brevity": -1}


def ask(project, *names):
    configure(project, {"criteria": [{"name": name, "question": f"On {name}?"} for name in names]}, actor="test")


@pytest.fixture
def task(project, load):
    """Return a task that has response B on the left."""
    ask(project, *ANSWERS)
    load([row()])
    person = new_annotator(project)
    lease_next(person)
    Assignment.objects.update(flipped=True)
    task = lease_next(person)[0]
    task.annotator = person
    person.project = project
    return task


def answer(task, preference=1, **given):
    return cast_vote(task.annotator, task, Vote(preference, **given))


def stored():
    return criteria.decode(Judgment.objects.current().get().criteria)


@pytest.mark.parametrize(("scale", "accuracy", "brevity"), [("graded", 2, -1), ("simple", 3, -3)])
def test_answers_are_stored_for_a_and_read_back_for_the_left(project, task, scale, accuracy, brevity):
    configure(project, {"scale": scale}, actor="test")
    answer(task, criteria={"Brevity": -1, "accuracy": 2})
    assert stored() == {"accuracy": -accuracy, "brevity": -brevity}
    assert standing_vote(task).criteria == {"accuracy": accuracy, "brevity": brevity}


@pytest.mark.parametrize("purpose", ["vote", "gold", "repeat", "qualification"])
def test_every_criterion_is_answered_once_and_no_other(task, purpose):
    task.purpose = purpose
    wrong = {
        "Missing: brevity": {"accuracy": 1},
        "no criterion 'tone'": ANSWERS | {"tone": 1},
        "answered twice": ANSWERS | {"Accuracy": 1},
        "from -3 to 3": ANSWERS | {"brevity": 4},
    }
    for message, answers in wrong.items():
        with pytest.raises(BadInput, match=message) as refusal:
            answer(task, criteria=answers)
        assert refusal.value.field == "criteria"
    assert not Judgment.objects.exists()


def test_a_criterion_that_left_the_list_keeps_its_answer_through_a_revision(project, task):
    ask(project, "brevity")
    answer(task, criteria=ANSWERS)
    assert not answer(task, criteria={"brevity": -1})[1]
    assert answer(task, criteria={"brevity": 3})[1]
    assert stored() == {"accuracy": -2, "brevity": -3}


def test_a_merge_that_swaps_sides_turns_the_answers_and_the_rewrite(project, load):
    texts = {"response_a": row()["response_b"], "response_b": row()["response_a"]}
    load([row(**texts, model_a="model-beta", model_b="kept")])
    load([row()])
    ask(project, *ANSWERS)
    configure(project, {"rewrites": True}, actor="test")
    person, votes = new_annotator(project), {}
    while task := lease_next(person)[0]:
        cast_vote(person, task, Vote(1, criteria=ANSWERS, rewrite="Better."))
        votes[task.pk] = standing_vote(task), task.left.text
    corrections.rename(project, "model-alpha", "kept", actor="test")
    assert Assignment.objects.values("comparison").distinct().count() == 1
    assert {task.pk: (standing_vote(task), task.left.text) for task in Assignment.objects.all()} == votes
