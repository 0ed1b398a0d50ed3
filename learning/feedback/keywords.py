"""Finds an event's categories from whole words and their inflections. It imports no Django."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from annotations.formats.rows import content_key

UNCATEGORIZED = "uncategorized"
# Chinese and Japanese have no spaces, so each character is a word and a keyword is a phrase of them.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+(?:\+\+|(?<=\b\w)#)?")
DOUBLES = re.compile("(?:^|[^aeiou]|qu)[aeiou][^aeiouwxy]$")


class Definition(NamedTuple):
    name: str
    keywords: tuple[str, ...]
    tools: tuple[str, ...]


def words(text: str) -> list[str]:
    return WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def inflections(word: str) -> set[str]:
    """The regular English ones: -s, -ed and -ing."""
    if not (word.isascii() and word.isalpha()) or len(word) < 2:
        return {word}
    if re.search("[^aeiou]y$", word):
        return {word, f"{word[:-1]}ies", f"{word[:-1]}ied", f"{word}ing"}
    forms = {word, f"{word}es" if word.endswith(("s", "x", "z", "ch", "sh")) else f"{word}s"}
    syllables = len(re.findall("[aeiouy]+", word))
    if len(word) < 3 or not syllables:
        return forms
    stems = [word.removesuffix("e")]
    if DOUBLES.search(word):
        # "Planned" and never "planed"; but both "committed" and "edited".
        stems = [word + word[-1], *stems[: syllables - 1]]
    return forms | {stem + ending for stem in stems for ending in ("ed", "ing")}


class Sorter:
    def __init__(self, definitions: Sequence[Definition]) -> None:
        self.names = [one.name for one in definitions]
        self.digest = content_key(repr(sorted(definitions)))[:16]
        self._tools: defaultdict[str, list[str]] = defaultdict(list)
        # By a keyword's first word: its category, and the forms of each word that must follow.
        self._phrases: defaultdict[str, list[tuple[str, list[set[str]]]]] = defaultdict(list)
        for one in definitions:
            for tool in one.tools:
                self._tools[tool].append(one.name)
            for phrase in filter(None, map(words, one.keywords)):
                for form in inflections(phrase[0]):
                    self._phrases[form].append((one.name, [inflections(word) for word in phrase[1:]]))

    def hits(self, texts: Iterable[str], tool: str = "") -> Counter[str]:
        found = Counter(self._tools.get(tool, ()))
        for said in map(words, filter(None, texts)):
            for at, word in enumerate(said, 1):
                for name, rest in self._phrases.get(word, ()):
                    following = said[at : at + len(rest)]
                    if len(following) == len(rest) and all(map(set.__contains__, rest, following)):
                        found[name] += 1
        return found

    def sort(self, given: str, texts: Iterable[str], tool: str = "") -> list[str]:
        return [given] if given else sorted(self.hits(texts, tool)) or [UNCATEGORIZED]

    def best(self, text: str) -> str:
        """The category with the most matches; of equals, the first by name."""
        hits = self.hits([text])
        return max(sorted(hits), key=hits.__getitem__, default=UNCATEGORIZED)


@lru_cache(maxsize=32)
def compiled(definitions: tuple[Definition, ...]) -> Sorter:
    return Sorter(definitions)
