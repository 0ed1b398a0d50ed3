import json

import pytest
from django.core.management import CommandError

from annotations.models import Annotator, Comparison, Judgment, Prompt, Response
from support.rows import row, swapped
from tiebreak.db import bulk


def test_rows_with_and_without_votes(load):
    report = load([row(1), row(2, winner="b", annotator="x"), row(2, preference=-1, annotator="y")])
    assert (report["read"], report["added"], report["duplicates"], report["rejected"]) == (3, 3, 0, [])
    assert sorted(Comparison.objects.values_list("votes", "wanted")) == [(0, 3), (2, 3)]
    assert sorted(Judgment.objects.values_list("preference", "graded")) == [(-3, False), (-1, True)]


def test_swapped_sides_are_one_comparison_and_the_shown_side_is_kept(load):
    load([row(winner="a", annotator="x")])
    load([swapped(row(preference=2, annotator="y"))])
    assert Comparison.objects.get().votes == 2
    assert list(Judgment.objects.order_by("pk").values_list("preference", "flipped")) == [(3, False), (-2, True)]


def test_a_second_import_adds_nothing_but_identical_anonymous_votes_all_count(load):
    rows = [row(1), row(1), row(2, winner="a"), row(2, winner="a"), row(2, winner="a", annotator="x")]
    assert [load(rows)["added"], load(rows)["added"]] == [4, 0]
    later = load([*rows[2:], row(3)], "--identical", "new")
    assert (later["added"], later["duplicates"], Judgment.objects.count()) == (3, 1, 5)


def test_an_id_may_name_the_pair_and_stays_text(load):
    load([row(id=1478720431326732291, winner="a", annotator=name) for name in (7, "y")])
    assert list(Judgment.objects.values_list("external_id", flat=True)) == ["1478720431326732291"] * 2
    assert {annotator.name for annotator in Annotator.objects.all()} == {"7", "y"}


def test_texts_are_kept_exactly(load):
    load([row(prompt=" a\r\n", response_a="", response_b="    indented\n")])
    assert Prompt.objects.get().text == " a\r\n"
    assert {response.text for response in Response.objects.all()} == {"", "    indented\n"}


def test_a_single_user_turn_is_the_same_prompt_as_its_text(load):
    assert load([row(prompt="Hi"), row(prompt=[{"role": "user", "content": "Hi"}])])["added"] == 1


@pytest.mark.parametrize(("size", "comparisons"), [(2, 1), (4, 6), (30, 30)])
def test_a_pool_compares_every_response_without_listing_all_pairs(load, size, comparisons):
    load([{"prompt": "Hi", "responses": [{"text": f"Answer {n}", "model": f"m{n}"} for n in range(size)]}])
    pairs = Comparison.objects.values_list("response_a", "response_b")
    assert (len(pairs), len({response for pair in pairs for response in pair})) == (comparisons, size)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"preference": 4}, "preference must be a number from -3 to 3"),
        ({"preference": 1.5}, "whole number"),
        ({"preference": True}, "preference must be a number"),
        ({"preference": 2, "winner": "b"}, "contradicts"),
        ({"winner": "maybe"}, "winner"),
        ({"winner": "a", "confidence": 7}, "confidence"),
        ({"winner": "a", "count": 2**31}, "count"),
        ({"winner": "a", "time": "soon"}, "time must be"),
        ({"model_a": "m" * 201}, "longer than 200"),
        ({"response_b": None}, "response_b is missing"),
        ({"response_a": "", "response_b": ""}, "nothing to compare"),
        ({"prompt": None}, "needs a prompt"),
        ({"prompt": [{"role": "pilot", "content": "Hi"}]}, "message 1 has the role 'pilot'"),
    ],
)
def test_a_bad_row_is_named_with_its_line_and_cause(load, fields, cause):
    with pytest.raises(CommandError, match=f"line 2: .*{cause}"):
        load([row(1), row(2, **fields)])
    assert not Prompt.with_hidden.exists()


def test_judgments_import_again_without_loss(load, command, tmp_path):
    call = {"content": None, "tool_calls": [{"id": "c1", "function": {"name": "find", "arguments": "{bad"}}]}
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "שלום"}]
    load(
        [
            row(1, preference=-2, annotator="x", confidence=0.5, seconds=4.5, reason="Why\nnot", category="c", id="7"),
            swapped(row(1, winner="both_bad", time="2025-01-02T03:04:05+02:00", metadata={"z": 10**30, "a": [1]})),
            row(2, prompt=chat, response_a=call, winner="tie", shown_left="unknown"),
            {"prompt_id": 81, "model_a": "x", "model_b": "y", "winner": "b", "count": 12},
        ]
    )
    first, second = tmp_path / "first.jsonl", tmp_path / "second.jsonl"
    assert command("export", "study", "--format", "judgments", "-o", first)["rows"] == 4
    assert [command("import", slug, first)["added"] for slug in ("study", "copy")] == [0, 4]
    command("export", "copy", "--format", "judgments", "-o", second)
    assert first.read_text() == second.read_text()
    rows = [json.loads(line) for line in first.read_text().splitlines()]
    assert (rows[1]["time"], rows[1]["shown_left"]) == ("2025-01-02T01:04:05Z", "b")
    assert list(rows[1]["metadata"].items()) == [("z", 10**30), ("a", [1])]
    assert rows[2]["response_a"]["tool_calls"][0]["function"] == {"name": "find", "arguments": "{bad"}


def test_dpo_holds_only_decided_pairs_and_needs_no_fit_first(load, command, tmp_path):
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    load([row(1, winner="b"), row(2, winner="tie"), row(3, winner="both_bad"), row(4, prompt=chat, winner="a"), row(5)])
    command("export", "study", "--format", "dpo", "-o", tmp_path / "dpo.jsonl")
    assert [json.loads(line) for line in (tmp_path / "dpo.jsonl").read_text().splitlines()] == [
        {"prompt": "Question 1?", "chosen": "Second answer to 1.", "rejected": "First answer to 1."},
        {
            "prompt": "System: Be brief.\n\nUser: Hi\n\nAssistant:\n",
            "chosen": "First answer to 4.",
            "rejected": "Second answer to 4.",
        },
    ]


def test_texts_that_differ_only_in_outer_white_space_are_one_text_to_dpo(load, command):
    same = row(1, response_a="Yes.", response_b="Yes.\n", winner="a")
    load([same, row(2, winner="a"), row(2, response_a=" First answer to 2.\n", winner="b")])
    assert command("fit", "study")["pairs"] == 0


@pytest.mark.parametrize("at_a_time", [1, 200])
def test_the_first_row_describes_a_response_however_many_are_written_at_a_time(load, monkeypatch, at_a_time):
    monkeypatch.setattr(bulk, "turns", lambda rows: bulk.chunks(rows, at_a_time))
    scored = [{"model": f"m{score}", "text": f"{score} sides", "score": score} for score in range(3)]
    pool = {"prompt": "Sides?", "responses": scored}
    load([pool | {"annotator": name, "metadata": {"round": at}} for at, name in enumerate("xy")])
    assert [json.loads(one.metadata)["round"] for one in Response.objects.all()] == [0, 0, 0]
