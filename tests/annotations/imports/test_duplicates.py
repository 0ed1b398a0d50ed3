"""No vote is lost or counted twice, however it comes and comes again."""

import json

import pytest
from django.core.management import CommandError

from annotations import adjudication
from annotations.models import Comparison, Judgment
from support.crowd import new_annotator, vote_on_next
from support.results import exported
from support.rows import row

CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
CALL = {"content": "", "tool_calls": [{"function": {"name": "find", "arguments": "{}"}}]}
QUESTION = r"identical to votes of import \d+ .*--identical same.*--identical new"


@pytest.fixture
def mixed(project, load):
    """Votes of every strength and origin: named, anonymous, without text, on chats and calls, collected, and ruled."""
    load([row(9)])
    vote_on_next(new_annotator(project), 1)
    graded = [row(number, preference=number - 3, annotator="x") for number in range(7)]
    others = [row(1, preference=-1), row(1, preference=-1), row(7, winner="both_bad", annotator="y", id="seven")]
    rich = [row(prompt=CHAT, preference=2), row(8, response_a=CALL, preference=1, time="2025-01-01T10:00:00.5Z")]
    bare = [{"model_a": "model-alpha", "model_b": "model-beta", "preference": 1, "count": 4}]
    load([*graded, *others, *rich, *bare, {**bare[0], "prompt": "A prompt with no responses"}])
    adjudication.rule(Comparison.objects.get(prompt__text="Question 2?"), "a", actor="test")


@pytest.mark.parametrize("spell", [lambda number: f"{number:032x}", lambda number: f"{number:x}".ljust(32, "0")])
def test_every_part_of_a_vote_id_counts(load, spell):
    rows = [row(winner="a", vote_id=spell(number)) for number in range(10)]
    assert [load(rows)["added"], load(rows)["added"]] == [10, 0]


@pytest.mark.parametrize("name", ["judgments", "arena", "pairs", "dpo", "dpo-chat", "reward", "openai-dpo"])
@pytest.mark.parametrize("ending", ["jsonl", "csv"])
def test_an_export_adds_nothing_to_its_own_project(mixed, command, tmp_path, name, ending):
    before = command("leaderboard", "study")
    rows = command("export", "study", "--format", name, "-o", path := tmp_path / f"out.{ending}")["rows"]
    report = command("import", "study", path)
    assert (report["added"], report["duplicates"]) == (0, rows)
    assert rows > 5
    assert command("leaderboard", "study") == before


def test_the_kto_export_adds_no_feedback_to_its_own_project(mixed, command, load, tmp_path):
    load([{"prompt": "Hi", "response": "Yo", "signal": "up", "model": "m"}], "--kind", "feedback")
    rows = exported(command, tmp_path, "kto")
    assert load(rows, "--kind", "feedback")["added"] == 0
    assert load([{**rows[0], "label": not rows[0]["label"]}], "--kind", "feedback")["added"] == 1


def test_arena_battles_without_ids_are_known_by_who_voted_for_what(load, command, tmp_path):
    load([row(number, preference=number - 3, annotator="x", id=number) for number in range(7)])
    battles = [{**battle, "vote_id": None} for battle in exported(command, tmp_path, "arena")]
    assert load(battles)["added"] == 0
    assert load([{**battles[0], "winner": "model_a"}, {**battles[0], "judge": "y"}])["added"] == 2


def test_a_training_pair_is_new_unless_the_project_has_a_vote_for_it(load):
    load([row(1, winner="a", annotator="x"), row(2, winner="a", annotator="judge", annotator_kind="model")])
    pairs = [
        {"prompt": f"Question {n}?", "chosen": f"First answer to {n}.", "rejected": f"Second answer to {n}."}
        for n in (1, 2)
    ]
    against = {**pairs[0], "chosen": pairs[0]["rejected"], "rejected": pairs[0]["chosen"]}
    assert [load([one])["added"] for one in (*pairs, against)] == [0, 1, 1]
    assert load(pairs[:1], "--identical", "new")["added"] == 1


@pytest.mark.parametrize("ending", ["jsonl", "json", "csv", "parquet"])
def test_both_bad_survives_the_pairs_export(load, command, tmp_path, ending):
    load([row(1, winner="both_bad"), row(2, winner="tie"), row(3, winner="b")])
    command("export", "study", "--format", "pairs", "-o", path := tmp_path / f"pairs.{ending}")
    command("import", "copy", path)
    assert [one.winner for one in Judgment.objects.filter(project__slug="copy").order_by("pk")] == [
        "both_bad",
        "tie",
        "b",
    ]


@pytest.mark.parametrize("texts", [True, False])
@pytest.mark.parametrize(("answer", "added"), [("same", 2), ("new", 6)])
def test_an_overlapping_file_of_anonymous_votes_is_a_question(load, texts, answer, added):
    votes = [row(n, winner="a") if texts else {"model_a": "x", "model_b": f"y{n}", "winner": "a"} for n in range(8)]
    load(votes[:6])
    with pytest.raises(CommandError, match=QUESTION):
        load(votes[2:])
    assert Judgment.with_hidden.count() == 6
    assert load(votes[2:], "--identical", answer)["added"] == added
    assert load(votes[2:])["added"] == 0


def test_a_stored_vote_answers_for_one_row_only(load):
    load([row(winner="a")] * 2)
    assert load([row(winner="a")] * 5, "--identical", "same")["added"] == 3


def test_anonymous_votes_that_are_like_no_stored_one_need_no_question(load):
    assert [load([row(1, winner=side), row(2, winner=side)])["added"] for side in ("a", "b", "tie")] == [2, 2, 2]


def test_an_anonymous_vote_is_known_by_its_prompt_and_time_of_day(load):
    log = [row(winner="a", time=1_700_000_000 + second) for second in range(4)]
    assert [load(log[:3])["added"], load(log[1:])["added"]] == [3, 1]


@pytest.mark.parametrize("flags", [(), ("--dry-run",)])
def test_files_that_overlap_within_one_import_are_a_question_too(project, command, jsonl, flags):
    files = [jsonl([row(number, winner="a") for number in numbers]) for numbers in ((1, 2), (2, 3))]
    with pytest.raises(CommandError, match="identical to votes of an earlier file"):
        command("import", "study", *files, *flags)
    assert command("import", "study", *files, *flags, "--identical", "same")["added"] == 3


def test_mended_rejects_are_new_although_they_look_like_stored_votes(project, command, jsonl, tmp_path):
    rejects = tmp_path / "rejects.jsonl"
    command(
        "import", "study", jsonl([row(winner=side) for side in ("a", "b", "dunno")]), "--skip-bad", "--rejects", rejects
    )
    rejects.write_text(json.dumps(json.loads(rejects.read_text()) | {"winner": "a"}))
    assert [command("import", "study", rejects)["added"] for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("other", [row(2, winner="a"), row(1, winner="b")])
def test_one_vote_id_on_two_votes_is_refused(load, other):
    first, second = (one | {"vote_id": "7" * 32} for one in (row(1, winner="a"), other))
    with pytest.raises(CommandError, match="line 2: an earlier row has the vote_id 7777"):
        load([first, second])
    load([first])
    with pytest.raises(CommandError, match="another vote with the vote_id 7777"):
        load([second])
    assert load([second], "--map", "vote_id=")["added"] == 1


@pytest.mark.parametrize("spell", ["{:032x}", "v{}"])
def test_rank_and_import_count_a_repeated_vote_id_once(project, command, jsonl, spell):
    path = jsonl([row(number % 3, winner="a", vote_id=spell.format(number)) for number in range(6)] * 2)
    assert command("rank", path)["votes"] == command("import", "study", path)["added"] == 6


def test_rank_and_import_refuse_a_name_that_is_a_person_and_a_judge(project, command, jsonl):
    path = jsonl([row(1, winner="a", annotator="x"), row(2, winner="a", annotator="x", annotator_kind="model")])
    for arguments in (("rank", path), ("import", "study", path)):
        with pytest.raises(CommandError, match="line 2: 'x' is a person"):
            command(*arguments)


def test_rank_finds_a_column_that_starts_after_the_sample(command, jsonl):
    bare = {"model_a": "x", "model_b": "y", "winner": "a"}
    assert command("rank", jsonl([bare] * 300 + [bare | {"vote_id": "1" * 32}] * 2))["votes"] == 301
