import pytest

from annotations.formats.columns import find_layout
from annotations.formats.rows import parse_row
from tiebreak.errors import BadInput


def canonical(record, **options):
    row = find_layout(record, **options).canonical(record)
    parse_row(row)
    return {name: value for name, value in row.items() if value is not None}


def test_common_names_in_any_case_or_spacing():
    record = {" Model A": "x", "MODEL-B": "y", "Winner": "Tie (BothBad)", "Judge": "j", "questionId": 81, "turn": 2}
    expected = {"model_a": "x", "model_b": "y", "winner": "both_bad", "annotator": "j", "prompt_id": "81/2", "turn": 2}
    assert canonical(record) == expected


def test_a_prompt_in_a_log_without_texts_is_an_id_and_names_beat_numbers():
    record = {"prompt": "8", "model_x": "97", "model_y": "98", "left": "x", "right": "y", "winner": "right"}
    assert canonical(record) == {"prompt_id": "8", "model_a": "x", "model_b": "y", "winner": "b"}


def test_winner_and_loser_say_nothing_about_sides():
    row = canonical({"winner": "x", "loser": "y"})
    assert (row["model_a"], row["model_b"], row["winner"], row["shown_left"]) == ("x", "y", "a", "unknown")


def test_a_mapping_beats_a_name():
    record = {"model_a": "x", "model_b": "y", "winner": "a", "Second Opinion": "Y"}
    assert canonical(record, mapping={"winner": "second opinion"})["winner"] == "b"
    with pytest.raises(BadInput, match=r"no column 'third' .* model_a, model_b"):
        find_layout(record, {"winner": "third"})


@pytest.mark.parametrize("winner", [0, "1", 2.0, True])
def test_a_code_is_never_guessed(winner):
    with pytest.raises(BadInput, match="--winners 0=a,1=b,2=tie"):
        canonical({"model_a": "1", "model_b": "2", "winner": winner})


def test_the_option_settles_codes_and_names_that_are_sides():
    assert canonical({"a": "x", "b": "y", "winner": "1.0"}, winners="0=a,1=b")["winner"] == "b"
    record = {"left": "B", "right": "A", "winner": "A"}
    with pytest.raises(BadInput, match="both a side and a model's name"):
        canonical(record)
    assert [canonical(record, winners=reading)["winner"] for reading in ("sides", "names")] == ["a", "b"]
