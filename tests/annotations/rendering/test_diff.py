import re
from html import unescape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annotations.rendering.diff import MAX_WORDS, _common, rewrite_changes, word_diff

seeded = settings(max_examples=100, derandomize=True, deadline=None)


def test_only_the_changed_words_are_marked():
    diff = word_diff("The cat sat on <it>.", "The old dog sat on <it>.")
    assert diff.left == "The <mark>cat</mark> sat on &lt;it&gt;."
    assert diff.right == "The <mark>old dog</mark> sat on &lt;it&gt;."


def test_chinese_is_compared_by_character():
    assert word_diff("我喜欢猫", "我喜欢狗").left == "我喜欢<mark>猫</mark>"


def test_a_chance_match_amid_changes_is_not_shown_as_shared():
    assert word_diff("a b c the d e f", "u v w the x y z").left == "<mark>a b c the d e f</mark>"


@pytest.mark.parametrize(
    ("left", "right", "marked"),
    [
        ("if a:\n    b\n    c", "if a:\n    b\nc", ("if a:\n    b\n<mark>    </mark>c", "if a:\n    b\nc")),
        ("a\n\tb", "a\n  b", ("a\n<mark>\t</mark>b", "a\n<mark>  </mark>b")),
        ("  a", "a", ("<mark>  </mark>a", "a")),
        ("a\nb", "a b", ("a<mark></mark>\nb", "a<mark> </mark>b")),
        ("a \n\nb", "a\nb\n", ("a<mark> </mark>\n<mark></mark>\nb", "a\nb<mark></mark>\n")),
        ("x\n  b", "y\n\nb", ("<mark>x</mark>\n<mark>  </mark>b", "<mark>y</mark>\n\nb")),
        ("cat", "old cat", ("cat", "<mark>old</mark> cat")),
    ],
)
def test_white_space_is_marked_where_it_is_the_change(left, right, marked):
    diff = word_diff(left, right)
    assert (diff.left, diff.right) == marked


@seeded
@given(st.text("a \t\n", max_size=8), st.text("a \t\n", max_size=8))
def test_texts_are_marked_exactly_when_they_differ(left, right):
    diff = word_diff(left, right)
    assert ("<mark>" in diff.left + diff.right) == (left != right)


def test_texts_past_the_limit_are_whole_but_unmarked():
    diff = word_diff("a " * (MAX_WORDS + 1), "<b>")
    assert (diff.compared, diff.left, diff.right) == (False, "a " * (MAX_WORDS + 1), "&lt;b&gt;")


@seeded
@given(st.text("ab <&\n猫"), st.text("ab <&\n猫"))
def test_no_character_is_lost(left, right):
    diff = word_diff(left, right)
    assert [unescape(re.sub("</?mark>", "", h)) for h in (diff.left, diff.right)] == [left, right]


@seeded
@given(st.text("abc", max_size=25), st.text("abc", max_size=25))
def test_the_subsequence_is_as_long_as_the_textbook_method_finds(left, right):
    table = [[0] * (len(right) + 1) for _ in range(len(left) + 1)]
    for i, a in enumerate(left):
        for j, b in enumerate(right):
            table[i + 1][j + 1] = max(table[i][j] + (a == b), table[i][j + 1], table[i + 1][j])
    pairs = _common(list(left), list(right))
    assert len(pairs) == table[-1][-1]
    assert all(left[i] == right[j] for i, j in pairs)


@pytest.mark.parametrize(
    ("original", "rewrite", "shown"),
    [
        ("The cat sat on <it>.", "The old dog sat on <it>.", "The <del>cat</del><ins>old dog</ins> sat on &lt;it&gt;."),
        ("a c", "a <b> c", "a <ins>&lt;b&gt; </ins>c"),
        ("a\n    b", "a\nb", "a\n<del>    </del>b"),
        ("\na\r\nb\rc ", "a\nb\nc", "a\nb\nc"),
        ("", "New", "<ins>New</ins>"),
        ("a " * MAX_WORDS + "b", "c", f"<del>{'a ' * MAX_WORDS}b</del><ins>c</ins>"),
    ],
    ids=range(6),
)
def test_a_rewrite_is_shown_as_removals_and_additions(original, rewrite, shown):
    assert rewrite_changes(original, rewrite) == f'<div class="rendered changes">{shown}</div>'


@seeded
@given(st.text("ab <&\n猫"), st.text("ab <&\n猫"))
def test_both_texts_can_be_read_from_the_changes(original, rewrite):
    html = rewrite_changes(original, rewrite)
    read = [unescape(re.sub(f"<{tag}>[^<]*|<[^>]*>", "", html)) for tag in ("ins", "del")]
    assert read == [original.strip(), rewrite.strip()]
