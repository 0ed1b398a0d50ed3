"""Mark the words and white space that each of two texts has and the other lacks."""

import re
from dataclasses import dataclass
from html import escape
from itertools import groupby, pairwise

from django.utils.safestring import SafeString
from rapidfuzz.distance import LCSseq

from annotations.rendering.direction import direct_lines
from annotations.rendering.messages import render_source

# Time and memory are MAX_WORDS² bits at worst. difflib is cubic on repetitive text.
MAX_WORDS = 10_000
MAX_CHARACTERS = 200_000
# Chinese and Japanese have no spaces, so each character is a word, as is each punctuation mark.
_WORD = re.compile(r"(\s*)([^\W\u3040-\u30ff\u3400-\u9fff]+|\S)")
_LINE = re.compile(r"\S(?:.*\S)?")

# Each word of a text, after the space that comes before it.
Words = list[tuple[str, str]]


@dataclass(frozen=True)
class WordDiff:
    """Both texts in full, escaped, with `<mark>` around what differs."""

    left: SafeString
    right: SafeString
    # False if the texts were too long to compare, and so carry no marks.
    compared: bool


def word_diff(left: str, right: str) -> WordDiff:
    if (aligned := _align(left, right)) is None:
        return WordDiff(render_source(left), render_source(right), compared=False)
    ours, theirs, pairs = aligned
    return WordDiff(
        SafeString(direct_lines(left, _marked(ours, theirs, dict(pairs)))),
        SafeString(direct_lines(right, _marked(theirs, ours, {j: i for i, j in pairs}))),
        compared=True,
    )


def rewrite_changes(original: str, rewrite: str) -> SafeString:
    """Return one escaped text with `<del>` around what a rewrite removes and `<ins>` around what it adds.

    Line ends and the space around the whole text are no change. `rewriting.js` shows the same while it is typed.
    """
    original, rewrite = (re.sub("\r\n?", "\n", text).strip() for text in (original, rewrite))
    if (aligned := _align(original, rewrite)) is None:
        html = [_replacement(original, rewrite)]
    else:
        old, new, pairs = aligned
        html = [
            _replacement(_between(old, last_i, i), _between(new, last_j, j)) + escape(old[i][1])
            for (last_i, last_j), (i, j) in pairwise([(-1, -1), *pairs])
        ]
    return SafeString(f'<div class="rendered changes">{"".join(html)}</div>')


def _between(words: Words, first: int, second: int) -> str:
    return "".join(space + word for space, word in words[first + 1 : second]) + words[second][0]


def _replacement(old: str, new: str) -> str:
    """Show that `new` takes the place of `old`. A space that both start or end with stays outside the marks."""
    if old == new:
        return escape(old)
    before = old[0] if old[:1].isspace() and old[:1] == new[:1] else ""
    old, new = old.removeprefix(before), new.removeprefix(before)
    after = old[-1] if old[-1:].isspace() and old[-1:] == new[-1:] else ""
    texts = {"del": old.removesuffix(after), "ins": new.removesuffix(after)}
    return before + "".join(f"<{tag}>{escape(text)}</{tag}>" for tag, text in texts.items() if text) + after


def _align(left: str, right: str) -> tuple[Words, Words, list[tuple[int, int]]] | None:
    """Return the words of two texts and the index pairs of those that they share, or None if they are too long."""
    if max(len(left), len(right)) > MAX_CHARACTERS:
        return None
    ours, theirs = _WORD.findall(left.rstrip()), _WORD.findall(right.rstrip())
    if max(len(ours), len(theirs)) > MAX_WORDS:
        return None
    pairs = _common([word for _, word in ours], [word for _, word in theirs])
    pairs = [*_without_chance_matches(pairs, len(ours), len(theirs)), (len(ours), len(theirs))]
    # An empty last word holds the space that ends each text.
    return [*ours, (left[len(left.rstrip()) :], "")], [*theirs, (right[len(right.rstrip()) :], "")], pairs


def _common(left: list[str], right: list[str]) -> list[tuple[int, int]]:
    """Return the index pairs of a longest common subsequence."""
    blocks = LCSseq.editops(left, right).as_matching_blocks()
    return [(block.a + step, block.b + step) for block in blocks for step in range(block.size)]


def _without_chance_matches(pairs: list[tuple[int, int]], left: int, right: int) -> list[tuple[int, int]]:
    """Drop a lone shared "the" or comma amid long changes: it matches by chance, and only breaks up the marks."""
    padded = [(-1, -1), *pairs, (left, right)]
    return [
        pair
        for before, pair, after in zip(padded, pairs, padded[2:], strict=False)
        if min(_gap(before, pair), _gap(pair, after)) < 3
    ]


def _gap(first: tuple[int, int], second: tuple[int, int]) -> int:
    return max(second[0] - first[0], second[1] - first[1]) - 1


def _marked(words: Words, others: Words, partners: dict[int, int]) -> str:
    """Return one text's HTML. Each word comes with the space before it; `partners` finds shared ones in `others`."""
    html = []
    for shared, run in groupby(range(len(words)), key=partners.__contains__):
        if not shared:
            piece = escape("".join(words[i][0] + words[i][1] for i in run))
            html.append(_LINE.sub(r"<mark>\g<0></mark>", piece))
            continue
        for i in run:
            (space, word), j = words[i], partners[i]
            other = others[j][0]
            if space != other:
                if partners.get(i - 1, None if i else -1) == j - 1:
                    space = _marked_space(space, other)
                elif "\n" in space and "\n" in other:
                    # After changed words the breaks differ as a matter of course, but the indentation need not.
                    space = _marked_space(space, space[: space.rindex("\n")] + other[other.rindex("\n") :])
            html.append(space + escape(word))
    return "".join(html)


def _marked_space(space: str, other: str) -> str:
    """Mark the indentation, trailing space and extra line breaks that `other` lacks. A break's mark is empty."""
    *ends, indent = space.split("\n")
    *other_ends, other_indent = other.split("\n")
    html = [
        end if other_ends[line : line + 1] == [end] or (not end and line < len(other_ends)) else f"<mark>{end}</mark>"
        for line, end in enumerate(ends)
    ]
    return "\n".join([*html, f"<mark>{indent}</mark>" if indent and indent != other_indent else indent])
