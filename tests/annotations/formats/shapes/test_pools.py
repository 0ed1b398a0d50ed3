"""Pools in lists and in columns, and the votes that their scores and ranks make."""

import csv
import json
from collections import Counter

import pytest
from django.core.management import CommandError

from annotations.models import Comparison, Judgment, Prompt, Response
from learning import rank
from tiebreak.errors import BadInput

MODELS, TEXTS = ["elm", "fir", "oak"], ["Paris.", "Lyon.", "Rome."]
ORDER = Counter([("elm", "fir"), ("elm", "oak"), ("oak", "fir")])


def results(by="model"):
    """Count the votes as (winner, loser), and ties as "tie"."""
    sides = (f"comparison__response_{side}__{by}" for side in "ab")
    votes = Judgment.objects.values_list(*sides, "preference")
    return Counter((a, b) if sign > 0 else (b, a) if sign else "tie" for a, b, sign in votes)


def objects(text_key, merit_key, merits):
    return [{"model": m, text_key: t, merit_key: v} for m, t, v in zip(MODELS, TEXTS, merits, strict=True)]


def columns(pattern, cells, labels=(1, 2, 3)):
    return {pattern.format(label): cell for label, cell in zip(labels, cells, strict=True)}


NUMBERED = columns("response_{}", TEXTS) | columns("model_{}", MODELS)
RANKED = [
    {"responses": objects("text", "rank", [1, 3, 2])},
    {"responses": objects("text", "score", [0.5, -2, 0])},
    {"answers": objects("answer", "rank", [1, 3, 2])},
    {"completions": objects("response", "overall_score", [9, 2, 5]), "models": MODELS[::-1]},
    {"generations": TEXTS, "generation_models": MODELS, "ratings": [5, 1, 3]},
    {"responses": TEXTS, "models": MODELS, "ranks": [0, 2, 1], "scores": [9, 1, 4]},
    NUMBERED | columns("score_{}", [9, 1, 4]),
    columns("Answer {}", TEXTS, "ABC") | columns("Model {}", MODELS, "ABC") | columns("Rank {}", [1, 3, 2], "ABC"),
    columns("{}_response", TEXTS, MODELS) | columns("{}_score", [9, 1, 4], MODELS),
    columns("{}_response", TEXTS, MODELS) | columns("{}", [1, 0, 0.5], MODELS),
]


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
@pytest.mark.parametrize("record", RANKED)
def test_scores_and_ranks_become_votes_once(project, command, tmp_path, record, kind):
    record, path = {"prompt": "Capital of France?", **record}, tmp_path / f"pool.{kind}"
    with path.open("w") as file:
        if kind == "csv":
            cells = [json.dumps(cell) if isinstance(cell, list) else cell for cell in record.values()]
            csv.writer(file).writerows([list(record), cells])
        else:
            json.dump(record, file)
    first, second = (command("import", "study", path) for _ in range(2))
    assert (first["added"], second["added"]) == (3, 0)
    assert not [note for note in first["notes"] if "--map FIELD=COLUMN" in note]
    assert results() == ORDER
    assert results("text")["Paris.", "Lyon."] == 1
    for log in (path, [record]):
        assert [model["name"] for model in rank(log, plain=True)["models"]] == ["elm", "oak", "fir"]


def test_equal_scores_tie_and_an_unscored_response_waits(load):
    report = load([{"prompt": "Q", "responses": objects("text", "score", [4, 4, None])}])
    assert (results(), Comparison.objects.count()) == ({"tie": 1}, 3)
    assert any("no score or rank" in note for note in report["notes"])


def test_a_failed_generation_is_left_out(load):
    load([{"prompt": "Q", "generations": ["Paris.", None, "Rome."], "models": MODELS, "ratings": [5, None, 3]}])
    assert (results(), Response.objects.count()) == ({("elm", "oak"): 1}, 2)


@pytest.mark.parametrize(
    ("record", "column"),
    [
        ({"responses": TEXTS, "models": MODELS, "ranking": [1, 3, 2]}, "ranking"),
        ({"responses": objects("text", "ranking", [1, 3, 2])}, "ranking"),
        (NUMBERED | columns("ranking_{}", [1, 3, 2]), "ranking_1,ranking_2,ranking_3"),
        (columns("{}", [1, 3, 2], MODELS), "elm,fir,oak"),
    ],
)
def test_a_direction_is_never_guessed(load, record, column):
    rows = [{"prompt": "Capital of France?", **record}]
    with pytest.raises(CommandError, match=r"--map rank=") as refusal:
        load(rows)
    assert "--map score=" in str(refusal.value)
    load(rows, "--map", f"rank={column}")
    assert results() == ORDER
    assert rank(rows, mapping={"score": column}, plain=True)["models"][0]["name"] == "fir"


def test_ranks_and_scores_that_disagree_are_refused(load):
    rows = [{"prompt": "Q", "responses": objects("text", "rank", [3, 1, 2]), "scores": [9, 1, 4]}]
    with pytest.raises(CommandError, match="--map rank=rank or --map score=scores"):
        load(rows)
    load(rows, "--map", "score=scores")
    assert results() == ORDER


@pytest.mark.parametrize(
    ("record", "flags", "cause"),
    [
        ({"responses": TEXTS, "scores": [1, 2]}, [], "scores has 2 entries for 3 responses"),
        ({"responses": TEXTS, "scores": [1, 2, "good"]}, [], "scores must be a number"),
        ({"responses": TEXTS}, ["--map", "score=marks"], "no column, and no key of a response, 'marks'"),
        ({"responses": list(map(str, range(101))), "scores": [1] * 101}, [], "at most 100"),
        (NUMBERED | {"winner": "0"}, [], "winner must name one response"),
        (NUMBERED | {"best": "2"}, [], "--map winner=best"),
    ],
)
def test_a_bad_pool_is_refused_with_its_cause(load, record, flags, cause):
    with pytest.raises(CommandError, match=cause):
        load([{"prompt": "Q", **record}], *flags)


def test_a_transcript_as_the_prompt_is_a_chat(load):
    load([{"prompt": "\n\nHuman: Capital?\n\nAssistant: ", "answers": objects("answer", "rank", [1, 3, 2])}])
    assert Prompt.objects.get().messages == [{"role": "user", "content": "Capital?"}]


PAIR = {"prompt": "Q", "response_a": "Paris.", "response_b": "Lyon."}


@pytest.mark.parametrize(
    ("record", "flags"),
    [
        (PAIR | {"score_a": 9, "score_b": 3}, []),
        (PAIR | {"rank_1": 1, "rank_2": 2}, []),
        (
            PAIR | {"model_a_score": 9, "model_b_score": 3},
            ["--map=response_a=response_b", "--map=response_b=response_a"],
        ),
        (PAIR | {"x": 2, "y": 1, "winner": "b"}, ["--map", "score_a=x", "--map", "score_b=y"]),
        (PAIR | {"x": 0.1, "y": 0.7}, ["--map", "rank_a=x", "--map", "rank_b=y"]),
        (PAIR | {"score_a": 1, "score_b": 3, "winner": "a"}, []),
        ({"question": {"full_text": "Q"}, "answer_0": "Lyon.", "score_0": -1, "answer_1": "Paris.", "score_1": 1}, []),
    ],
)
def test_a_score_for_each_side_is_a_vote_unless_there_is_a_winner(load, record, flags):
    load([record], *flags)
    assert (results("text"), Prompt.objects.get().text) == ({("Paris.", "Lyon."): 1}, "Q")


def test_models_and_scores_turn_round_with_their_responses(load):
    load([PAIR | {"model_a": "elm", "model_b": "fir", "score_a": 9, "score_b": 3}], "--map", "response_a=response_b")
    assert (results(), results("text")) == ({("elm", "fir"): 1}, {("Paris.", "Lyon."): 1})


def test_a_log_of_models_and_scores_is_ranked():
    report = rank({"model_a": ["x", "y", "x"], "model_b": ["y", "x", "y"], "score_a": [3, 1, 2], "score_b": [1, 4, 2]})
    assert ([model["name"] for model in report["models"]], report["votes"]) == (["x", "y"], 3)
    with pytest.raises(BadInput, match="no two responses to one prompt have scores"):
        rank([{"prompt": "Q", **NUMBERED}])


def test_every_numbered_column_joins_the_pool(load):
    full = {"prompt": "Q", **columns("response_{}", "wxyz", (1, 2, 3, 4))}
    load([full, full | {"prompt": "R", "response_4": ""}])
    assert Counter(Comparison.objects.values_list("prompt__text", flat=True)) == {"Q": 6, "R": 3}


@pytest.mark.parametrize(
    ("names", "flags"), [(["gpt-4o", "llama-3"], []), (MODELS[:2], ["--map", "responses=elm,fir"])]
)
def test_a_header_names_its_model(load, names, flags):
    load([{"prompt": "Q", **columns("{}", TEXTS[:2], names), "notes": "checked"}], *flags)
    assert dict(Response.objects.values_list("model", "text")) == dict(zip(names, TEXTS, strict=False))


@pytest.mark.parametrize("winner", ["response_3", "oak", 3])
def test_the_winner_of_several_beats_each_of_the_others(load, winner):
    load([{"prompt": "Q", **NUMBERED, "winner": winner}])
    assert results() == {("oak", "elm"): 1, ("oak", "fir"): 1}
