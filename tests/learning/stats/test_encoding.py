import numpy as np
import pyarrow as pa
import pytest

from learning.stats.encoding import CHUNK, encode

SHAPES = [
    list,
    lambda values: np.array(values, object),
    pa.array,
    lambda values: pa.array(values).dictionary_encode(),
    lambda values: pa.chunked_array([values[:1], values[1:]], pa.string()),
]


@pytest.mark.parametrize("shape", SHAPES)
def test_columns_share_their_numbers_and_blanks_are_unknown(shape):
    (left, right), names = encode(shape(["b", None, "a", "b"]), shape(["", "c", "a"]))
    assert (left.tolist(), right.tolist(), names) == ([0, -1, 1, 0], [-1, 2, 1], ("b", "a", "c"))
    assert [encode(shape(values))[0][0].tolist() for values in ([], [None])] == [[], [-1]]


def test_names_outgrow_a_byte_between_chunks():
    column = ["first"] * CHUNK + [str(number) for number in range(CHUNK + 1)]
    (numbers,), names = encode(column)
    assert [names[number] for number in numbers] == column


def test_numbers_are_text_and_half_an_emoji_is_replaced():
    (numbers,), names = encode([1478720431326732291, "1478720431326732291", float("nan"), "\ud83d", 0])
    assert (numbers.tolist(), names) == ([0, 0, -1, 1, 2], ("1478720431326732291", "\ufffd", "0"))
