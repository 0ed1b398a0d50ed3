"""Mark the words that each of two texts has and the other lacks."""

import re
from dataclasses import dataclass
from html import escape
from itertools import groupby

from django.utils.safestring import SafeString

# Time and memory are MAX_WORDS² bits at worst. difflib is cubic on repetitive text.
MAX_WORDS = 10_000
MAX_CHARACTERS = 200_000
# Chinese and Japanese have no spaces, so each character is a word, as is each punctuation mark.
_WORD = re.compile(r"(\s*)([^\W\u3040-\u30ff\u3400-\u9fff]+|\S)")


@dataclass(frozen=True)
class WordDiff:
    """Both texts in full, escaped, with `<mark>` around what differs."""

    left: SafeString
    right: SafeString
    compared: bool
    """False if the texts were too long to compare, and so carry no marks."""


def word_diff(left: str, right: str) -> WordDiff:
    if max(len(left), len(right)) <= MAX_CHARACTERS:
        ours, theirs = _WORD.findall(left.rstrip()), _WORD.findall(right.rstrip())
        if max(len(ours), len(theirs)) <= MAX_WORDS:
            pairs = _common([word for _, word in ours], [word for _, word in theirs])
            pairs = _without_strays(pairs, len(ours), len(theirs))
            return WordDiff(
                _marked(left, ours, {i for i, _ in pairs}),
                _marked(right, theirs, {j for _, j in pairs}),
                compared=True,
            )
    return WordDiff(SafeString(escape(left)), SafeString(escape(right)), compared=False)


def _common(left: list[str], right: list[str]) -> list[tuple[int, int]]:
    """Index pairs of a longest common subsequence, by the bit-parallel method.

    Bit i of rows[j] is 0 where LCS(left[:i+1], right[:j]) exceeds LCS(left[:i], right[:j]).
    """
    places: dict[str, int] = {}
    for i, word in enumerate(left):
        places[word] = places.get(word, 0) | 1 << i
    ones = (1 << len(left)) - 1
    rows = [ones]
    for word in right:
        row = rows[-1]
        hits = row & places.get(word, 0)
        rows.append(((row + hits) | (row - hits)) & ones)
    pairs = []
    i, j = len(left), len(right)
    while i and j:
        if left[i - 1] == right[j - 1]:
            i, j = i - 1, j - 1
            pairs.append((i, j))
        elif rows[j] >> (i - 1) & 1:
            i -= 1
        else:
            j -= 1
    return pairs[::-1]


def _without_strays(pairs: list[tuple[int, int]], left: int, right: int) -> list[tuple[int, int]]:
    """Drop a lone shared "the" or comma amid long changes: it is chance, and reads as confetti."""
    padded = [(-1, -1), *pairs, (left, right)]
    return [
        pair
        for before, pair, after in zip(padded, pairs, padded[2:], strict=False)
        if min(_gap(before, pair), _gap(pair, after)) < 3
    ]


def _gap(first: tuple[int, int], second: tuple[int, int]) -> int:
    return max(second[0] - first[0], second[1] - first[1]) - 1


def _marked(text: str, words: list[tuple[str, str]], shared: set[int]) -> SafeString:
    html = []
    for same, run in groupby(range(len(words)), key=shared.__contains__):
        piece = escape("".join(words[i][0] + words[i][1] for i in run))
        body = piece.lstrip()
        html.append(piece if same else f"{piece[: -len(body)]}<mark>{body}</mark>")
    return SafeString("".join(html) + text[len(text.rstrip()) :])
