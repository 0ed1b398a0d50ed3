"""Votes that come again in another form count once, and votes that only look alike all count."""

import pytest
from django.core.management import CommandError

from annotations.models import Comparison, Judgment
from annotations.voting import Vote, cast_vote
from support.crowd import new_annotator, vote_on_next
from support.results import exported
from support.rows import row
from tiebreak.files.models import Import

QUESTION = r"--identical same.*--identical new"
NOON = "2025-01-01T12:00:01Z"


@pytest.fixture
def votes(command):
    return lambda slug="study": command("leaderboard", slug, "--plain")["votes"]


def counts(*numbers):
    return [{"model_a": "x", "model_b": "y", "winner": side, "count": n} for side, n in zip("ab", numbers, strict=True)]


@pytest.mark.parametrize("known_by", [{}, {"time": NOON}, {"time": NOON, "prompt_id": "p"}])
@pytest.mark.parametrize("field", ["vote_id", "reason", "seconds"])
def test_a_vote_that_differs_only_in_its_particulars_may_be_another(load, known_by, field):
    files = [[row(winner="a", **known_by, **{field: number})] for number in (1, 2, 3)]
    load(files[0])
    with pytest.raises(CommandError, match=QUESTION):
        load(files[1])
    assert [load(one, "--identical", "new")["added"] for one in files * 2] == [0, 1, 1, 0, 0, 0]


def test_such_votes_in_two_files_of_one_import_are_a_question_too(project, command, jsonl):
    files = [jsonl([row(winner="a", time=NOON, reason=reason)]) for reason in ("Short", "Right", "Right")]
    with pytest.raises(CommandError, match=QUESTION):
        command("import", "study", *files)
    assert command("import", "study", *files, "--identical", "new")["added"] == 2


def test_a_file_with_ids_that_the_first_release_imported_is_known(load):
    # That release gave a vote the key that it has today without its id and reason.
    load([row(winner="a")])
    Import.objects.update(digests=[])
    assert load([row(winner="a", vote_id="v-1", reason="Short")], "--identical", "new")["added"] == 0


@pytest.mark.parametrize("more", [{"time": "2025-01-01"}, {"time": NOON}, {"annotator": "me"}])
@pytest.mark.parametrize(("answer", "total"), [("same", 3), ("new", 6)])
def test_a_file_that_has_gained_a_time_or_a_name_is_a_question(load, votes, more, answer, total):
    load([row(number, winner="a") for number in range(3)])
    mended = [row(number, winner="a", **more) for number in range(3)]
    with pytest.raises(CommandError, match=QUESTION):
        load(mended)
    load(mended, "--identical", answer)
    assert (load(mended)["added"], votes()) == (0, total)


def test_a_judge_that_agrees_with_anonymous_votes_raises_no_question(load):
    load([row(winner="a")])
    assert load([row(winner="a", annotator="gpt", annotator_kind="model")])["added"] == 1


def test_counts_that_have_grown_add_only_their_growth(load, command, votes):
    first = load(counts(5, 2))["batch"]
    with pytest.raises(CommandError, match=QUESTION):
        load(counts(6, 3))
    second = load(counts(6, 3), "--identical", "same")["batch"]
    assert votes() == 9
    command("retract", "study", first)
    assert votes() == 9
    command("retract", "study", second)
    load(counts(1, 1))
    command("retract", "study", first, "--undo", "--identical", "same")
    assert votes() == 7


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
def test_a_vote_that_is_revised_between_exports_counts_once_elsewhere(project, load, command, jsonl, tmp_path, order):
    load([row()])
    vote, exports = vote_on_next(voter := new_annotator(project)), []
    for preference in (2, -2, 1):
        cast_vote(voter, vote.assignment, Vote(preference))
        exports.append(exported(command, tmp_path, "judgments"))
    batches = {place: command("import", "copy", jsonl(exports[place]))["batch"] for place in order}

    def standing():
        return [one.preference for one in Judgment.objects.votes().filter(project__slug="copy")]

    assert (standing(), load(exports[0])["added"]) == ([exports[2][0]["preference"]], 0)
    for place in (2, 1):
        command("retract", "copy", batches[place])
        assert standing() == [exports[place - 1][0]["preference"]]
    command("retract", "copy", batches[2], "--undo")
    assert (standing(), Comparison.objects.get(project__slug="copy").votes) == ([exports[2][0]["preference"]], 1)
