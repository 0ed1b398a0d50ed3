import pytest

from annotations.models import Judgment
from support.results import tables_holding
from support.rows import row

NAME = "Quentin Zyx"
REWRITTEN = row(1, winner="a", annotator="x", rewrite=f"Ask {NAME}.")


@pytest.fixture
def erase(command):
    return lambda *flags: command("erase", "study", "--containing", NAME, "--yes", *flags)


def rewrites():
    return list(Judgment.objects.values_list("rewrite", "rewritten", "review"))


@pytest.mark.parametrize("retracted", [False, True])
def test_a_rewrite_goes_with_its_review_and_the_vote_stays(load, command, erase, retracted):
    batch = load([REWRITTEN])["batch"]
    Judgment.objects.update(review="accepted")
    if retracted:
        command("retract", "study", batch)
    assert erase()["votes_removed"] == 0
    if retracted:
        command("retract", "study", batch, "--undo")
    assert load([REWRITTEN])["added"] == 0
    assert (rewrites(), bool(tables_holding(NAME))) == ([("", "", "")], False)


def test_a_later_import_brings_the_vote_without_the_rewrite(load, erase):
    erase()
    assert (load([REWRITTEN])["added"], rewrites()) == (1, [("", "", "")])


def test_a_replacement_keeps_the_rewrite_and_its_review(load, erase):
    load([REWRITTEN])
    Judgment.objects.update(review="accepted")
    erase("--replace", "someone")
    assert rewrites() == [("Ask someone.", "a", "accepted")]


def test_a_rewrite_of_an_erased_response_goes(load, erase):
    load([row(1, response_a=f"Ask {NAME}.", winner="a", annotator="x", rewrite="Ask him nicely.")])
    erase()
    assert (rewrites(), bool(tables_holding("Ask him nicely"))) == ([], False)


@pytest.mark.parametrize(("erased", "left"), [(0, []), (1, ["Answer 0"]), (2, ["Answer 0"])])
def test_a_rankings_rewrite_goes_only_with_its_own_response(load, erase, erased, left):
    responses = [{"text": f"Answer {at}" + f" by {NAME}" * (at == erased), "rank": at + 1} for at in range(3)]
    load([{"prompt": "Why?", "responses": responses, "annotator": "x", "rewrite": "Because."}])
    assert Judgment.objects.exclude(rewrite="").count() == 1
    erase()
    assert [vote.original.text for vote in Judgment.objects.exclude(rewrite="")] == left
