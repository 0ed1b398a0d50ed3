"""What a model wrote is what an annotator reads."""

import re
from html import unescape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annotations.rendering.diff import word_diff
from annotations.rendering.messages import render_text

seeded = settings(max_examples=300, derandomize=True, deadline=None)


def visible(html):
    return unescape(re.sub(r"<[^>]*>", "", html)).strip()


def inner(text):
    return re.fullmatch(r'<div class="rendered"><p dir="auto">(.*)</p>\n</div>', render_text(text), re.DOTALL)[1]


def cells(text):
    rows = re.findall(r"<tr>(.*?)</tr>", render_text(text), re.DOTALL)
    return [[visible(cell) for cell in re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", row, re.DOTALL)] for row in rows]


# `N` stands for a name or a number, and `W` for a name.
SHAPES = r"""
    N*N*N N**N (N+N)*(N-N)*N (N)**2 W[N]*W[N] N*-N __W__ __W__.py W.__W__() _W W_W_W _W_W_ *W **W W(*W,**W) (*W)->W
    *.W **/*.W W/**/W /*W*/ .*W.* COUNT(*) '*' "_" ____ W~~W ~N \d+\.\d+ \w*\s* \(\d+\) \[.*?\] C:\W\_W\*.W \\W\W
    \"W\" \*W\* W\_W s/\(W\)/\1/ ¯\_(ツ)_/¯ &lt; &amp;W &#42; W[N](W) W[W]() <W::W> <br> N|N 长*宽*高 α*β*γ
"""
names = st.sampled_from(["a", "x", "id", "args", "init", "name"])
operands = names | st.integers(0, 999).map(str)
words = st.sampled_from(["so", "the", "result", "café", "слово", "重点", "two words", "42"])


@st.composite
def literals(draw):
    shape = draw(st.sampled_from(SHAPES.split()))
    return re.sub(r"(?<!COU)[NW]", lambda slot: draw(operands if slot[0] == "N" else names), shape)


@st.composite
def phrases(draw):
    """Draw a piece of a sentence as its source, the text to be seen, and the number of elements that it makes."""
    marker = draw(st.sampled_from(["", "", "", "*", "**", "***", "_", "~~", "`"]))
    text = draw(literals() | words) if marker in ("", "`") else draw(words)
    before, after = draw(st.sampled_from([("", ""), ("", ","), ("", ".")] + [("(", ")")] * bool(marker)))
    elements = 2 if marker == "***" else int(bool(marker))
    return before + marker + text + marker + after, before + text + after, elements


def test_no_two_literals_make_emphasis_between_them():
    shapes = [re.sub("(?<!COU)[NW]", "x", shape) for shape in SHAPES.split()]
    texts = [f"Use {first} and {second}" for first in shapes for second in shapes]
    assert [text for text in texts if visible(render_text(text)) != text] == []


@seeded
@given(st.lists(phrases(), min_size=1, max_size=6), st.sampled_from(["{}", "- {}", "## {}", "> {}", "7. {}"]))
def test_every_literal_survives_beside_real_emphasis(pieces, block):
    sources, texts, elements = zip(*pieces, strict=True)
    html = render_text(block.format("Use " + " and ".join(sources)))
    assert visible(html) == "Use " + " and ".join(texts)
    assert len(re.findall("<(?:em|strong|s|code)>", html)) == sum(elements)


@seeded
@given(st.lists(st.sampled_from([*"ab7 \n\n*_~|\\&;<>[]()#=+-", "**", "\n|-|-|\n", "\n- ", "&lt;"]), max_size=30))
def test_no_mixture_of_markup_loses_a_letter_or_a_backslash(pieces):
    text = "".join(pieces).replace("\\|", "|")
    kept = re.compile(r"[a-z\\&;\[\]]").findall
    assert not text.strip() or kept(visible(render_text(text)).replace("not closed", "")) == kept(text)


@pytest.mark.parametrize(
    "text",
    [
        "2*3*4 = 24, and 2**3 + 4**2 = 24",
        "Define __init__ with *args and **kwargs.",
        r"Match it with \d+\.\d+",
        "make \\\n  install",
        "int *p = &x; char* s",
        "LIKE '_a_' or \"*log*\"",
        "5 *3 and 4* 2",
        "_a and _b_c_",
        r"*args and \w*\s*",
        "__init__, __new__ and __str__()",
        "'_a_' or '_b_'",
        ">>> print(1)",
        ">= 5",
        "* * * * * run.sh",
        "a\n=\nb",
        "-",
        "#",
        "007. Bond",
        "$ 5 + $ 10",
        "5 $ + 10 $",
        "$ cd src $ ls",
        "$5 for tea, or 10$",
        "$$ to $$",
        "$a=$(date)",
    ],
)
def test_what_only_looks_like_markup_is_shown_as_written(text):
    assert visible(render_text(text)) == text


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("**2*3*4 = 24**", "<strong>2*3*4 = 24</strong>"),
        ("*call __init__ first*", "<em>call __init__ first</em>"),
        ("**A* search**", "<strong>A* search</strong>"),
        ("__very much__", "<strong>very much</strong>"),
        ("**_both_**", "<strong><em>both</em></strong>"),
        ("***a** b*", "<em><strong>a</strong> b</em>"),
        ("**a *b***", "<strong>a <em>b</em></strong>"),
        ("*a*/*b*", "<em>a</em>/<em>b</em>"),
        ("*a and (***b***)", "*a and (<em><strong>b</strong></em>)"),
        ("*See **this**.*", "<em>See <strong>this</strong>.</em>"),
        ("**N**ational", "<strong>N</strong>ational"),
        ("**1) Boil:** now", "<strong>1) Boil:</strong> now"),
        ("**`x`**/**y**", "<strong><code>x</code></strong>/<strong>y</strong>"),
        ("这是**重点：**内容", "这是<strong>重点：</strong>内容"),
        ("**중요**합니다", "<strong>중요</strong>합니다"),
    ],
)
def test_real_emphasis_renders(text, html):
    assert inner(text) == html


def test_a_link_keeps_its_title_and_holds_its_own_emphasis():
    html = render_text('**[*a*](https://example.org/ "Why")** [*b](https://example.org/) c*')
    assert visible(html) == 'a "Why" *b c*'
    assert "<em>a</em></a>" in html


def test_a_list_keeps_its_numbers_and_signs():
    assert re.findall(r'<li value="(\d+)"', render_text("3. a\n5. b\n9. c\n9. d")) == ["3", "5", "9", "9"]
    assert re.findall(r'<[ou]l class="(\w+)"', render_text("- old\n+ new\n\n1) a")) == ["dash", "plus", "bracket"]


def test_a_drawing_keeps_its_spaces():
    gaps = re.findall('<span class="indent">( +)</span>', render_text("  /\\\n /    \\"))
    assert [len(gap) for gap in gaps] == [2, 1, 4]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("| $|x|$ | size |", ["|x|", "size"]),
        (r"| \(P(a|b)\) | $\|v\|$ |", ["P(a|b)", "‖v‖"]),
        ("| `a || b` | either |", ["a || b", "either"]),
        (r"| `a \| b` | c \| d |", ["a | b", "c | d"]),
        ("| one | two | three |", ["one", "two", "three"]),
        ("| one |", ["one", ""]),
        ("| ` | ` |", ["`", "`"]),
        ("| $ | $ |", ["$", "$"]),
        ("a | <br>", ["a", "<br>"]),
    ],
)
def test_a_table_keeps_every_cell(row, expected):
    assert cells(f"| `a|b` | Meaning |\n|---|---|\n{row}") == [["a|b", "Meaning"], expected]


def test_a_cell_can_break_its_line():
    html = render_text("| Steps |\n|---|\n| Boil<br>**Pour**<BR />**Wait** `<br>` |")
    assert "Boil<br><strong>Pour</strong><br><strong>Wait</strong> <code>&lt;br&gt;</code>" in html


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("So $ x^2 $ is", "So x2 is"),
        ("$ E = mgh $", "E=mgh"),
        ("the $n$th term", "the nth term"),
        ("H$_2$O", "H2O"),
        ("$1.5$$x$", "1.5x"),
        (r"so \boxed{\frac{1}{2}}.", "so 12."),
        ("$$\na\n\n+ b\n$$", "a+b"),
        ("So: \\[\na\n\n- b\n\\] holds", "So: a−b holds"),
        ("- $$\n  a\n\n  + b\n  $$", "a+b"),
        (r"so \begin{cases} a \\ b \end{cases}", "so {ab"),
        ("$50% + x$", "50%+x"),
    ],
)
def test_maths_is_drawn_in_the_forms_that_models_write(text, shown):
    html = render_text(text)
    assert "<math" in html
    assert visible(html) == shown


@pytest.mark.parametrize("gap", [r" \\ ", "\n\n"])
def test_the_lines_of_a_formula_do_not_run_together(gap):
    assert render_text(f"$$a = 1{gap}2 = b$$").count("<mtr>") == 2


def test_a_formula_that_is_not_all_understood_shows_its_source():
    assert visible(render_text(r"$\norm{x} + 1$")) == r"$\norm{x} + 1$"


def test_an_unclosed_formula_does_not_take_the_prose_after_it():
    assert "<strong>then</strong> some prose" in render_text("$$\na\n\nAnd **then** some prose.\n\n$$\nb\n$$")


@pytest.mark.parametrize(
    ("text", "directions"),
    [
        ("Python هي لغة برمجة سهلة.", [("p", "rtl")]),
        ("`print(a, b, c)` מדפיס", [("p", "rtl")]),
        ("مرحبا means hello in Arabic.", [("p", "ltr")]),
        ("- Python هي لغة برمجة\n- Plain English", [("ul", "rtl"), ("li", "ltr")]),
        ("| API | الوصف الكامل |\n|-|-|\n| REST | واجهة ويب |", [("div", "rtl"), ("th", "ltr"), ("td", "ltr")]),
    ],
)
def test_direction_goes_by_the_words(text, directions):
    assert re.findall(r'<(\w+)[^>]* dir="(\w+)"', render_text(text)) == directions


def test_raw_lines_take_their_direction_from_their_words():
    text = "Hello\nPython هي لغة\n```\nsay('هي لغة برمجة')\n```"
    assert word_diff(text, text).left.count("dir=") == 1
    assert '<span class="line" dir="rtl">Python هي لغة\n</span>' in word_diff(text, text).left
