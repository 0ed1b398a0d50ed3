import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiebreak.files.spreadsheet_text import escape, unescape


@pytest.mark.parametrize("text", ["=1+1", "+1", "- a list", "@SUM(A1)", "\tx", "\rx", "  =1", "\uff1d1", "'=1"])
def test_a_formula_gets_an_apostrophe(text):
    assert escape(text) == f"'{text}"


@pytest.mark.parametrize("text", ["", "a=b", "'tis", "  indented"])
def test_other_text_is_left_alone(text):
    assert escape(text) == unescape(text) == text


@given(st.text("'=-@ \t\na", max_size=5))
def test_unescape_is_the_inverse(text):
    assert unescape(escape(text)) == text
