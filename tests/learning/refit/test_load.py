import numpy as np
import pytest
from django.utils import timezone

from annotations.leasing import lease_next
from annotations.models import Annotator, Assignment, Comparison
from annotations.voting import Vote, cast_vote
from learning import tables
from learning.refit.load import load_votes
from support.crowd import answer_whole_prompt, new_annotator
from support.rows import row, triangle
from tiebreak.projects.configuration import find_or_create_project


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(tables, "PAGE", 2)


def after_first_page(action):
    pending = [action]
    return lambda *progress: pending and pending.pop()()


def test_every_column_arrives(project, load, command, jsonl):
    command("import", find_or_create_project("other").slug, jsonl([row(winner="a", model_a="foreign")]))
    full = {"confidence": 0.5, "seconds": 4.5, "time": "2024-01-01T00:00:01.5Z", "count": 7, "shown_left": "b"}
    load(
        [
            row(preference=-2, annotator="z", category="poems", **full),
            row(1, winner="both_bad", annotator="m", category="code", model_a=None, shown_left="unknown"),
            {"model_a": "model-beta", "model_b": "aardvark", "winner": "a"},
        ]
    )
    loaded = load_votes(project)
    votes, nan = loaded.votes, np.nan
    expected = {
        "models": ("aardvark", "model-alpha", "model-beta"),
        "annotators": ("m", "z"),
        "categories": ("code", "poems"),
        "comparison": [0, 1, 2],
        "prompt": [0, 1, -1],
        "model_a": [1, -1, 2],
        "model_b": [2, 2, 0],
        "annotator": [1, 0, -1],
        "cluster": [-1, -1, -1],
        "category": [1, 0, -1],
        "preference": [-2, 0, 3],
        "graded": [True, False, False],
        "both_bad": [False, True, False],
        "flipped": [1, -1, 0],
        "count": [7, 1, 1],
        "confidence": [0.5, nan, nan],
        "seconds": [4.5, nan, nan],
        "time": [1704067201.5, nan, nan],
    }
    for name, values in expected.items():
        np.testing.assert_array_equal(getattr(votes, name), values, err_msg=name)
    assert [Annotator.objects.get(pk=pk).name for pk in loaded.annotator_ids] == ["m", "z"]


def test_an_import_published_during_the_load_is_wholly_out(project, load):
    load([row(number, winner="a") for number in range(3)])
    late = after_first_page(lambda: load([row(number, winner="b") for number in range(5)]))
    assert load_votes(project, late).votes.preference.tolist() == [3, 3, 3]
    assert len(load_votes(project).votes) == 8


def test_a_vote_revised_during_the_load_is_there_once(project, load):
    load([row()])
    annotator, now = Annotator.objects.create(project=project, name="annotator-1"), timezone.now()
    lease = Assignment.objects.create(
        comparison=Comparison.objects.get(), annotator=annotator, flipped=False, served=now, expires=now
    )
    cast_vote(annotator, lease, Vote(1))
    load([row(1, winner="a"), row(2, winner="a")])
    revise = after_first_page(lambda: cast_vote(annotator, lease, Vote(-2)))
    assert load_votes(project, revise).votes.preference.tolist() == [3, 3, -2]


def test_an_answer_loads_whole_as_one_cluster(project, load):
    load([*triangle(), row(1, winner="a")])
    for name, preference in (("one", 1), ("other", 2)):
        voter = new_annotator(project, name)
        Comparison.objects.filter(prompt__text="Question 1?").update(wanted=0)
        answer_whole_prompt(voter, lease_next(voter)[0], preference)
    votes = load_votes(project).votes
    assert votes.preference.tolist() == [3, 1, 1, 1, 2, 2, 2]
    assert votes.cluster.tolist() == [-1, 0, 0, 0, 1, 1, 1]
    assert sorted(votes.comparison[votes.cluster == 1]) == [0, 1, 2]


def test_an_answer_revised_when_half_read_is_there_whole_and_once(project, load):
    load(triangle())
    task, _ = lease_next(voter := new_annotator(project))
    answer_whole_prompt(voter, task, 1)
    votes = load_votes(project, after_first_page(lambda: answer_whole_prompt(voter, task, -2))).votes
    assert (votes.preference.tolist(), votes.cluster.tolist()) == ([-2] * 3, [0] * 3)
