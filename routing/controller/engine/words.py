"""Words of requests and tools, and how rare each is."""

import re
import zlib
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

BUCKETS = 1 << 16
LONGEST_WORD = 24
STEM = 6
CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
WORD = re.compile(r"[^\W\d_]{2,}")
ENDING = re.compile(r"(?<=...)(ies|ing|ed|es|s|e|y)$")
FILLER = frozenset(
    WORD.findall(
        "the an and or of to in on at by for from with as is are was were be been am it its this that these those "
        "me my we our us you your he she his her they them their do does did have has had can could would will should "
        "may might please what which who how when where there if so but than then also just any some about into "
        "like want need help hi hello hey thanks thank ve ll re eg given specific specified based using"
    )
)


def spaced(name: str) -> str:
    return re.sub(r"[_.\-/\s]+", " ", CAMEL.sub(" ", name)).strip()


def words_of(text: str, limit: int) -> list[str]:
    """The first `limit` different words that carry meaning, with identifiers taken apart."""
    found = WORD.findall(CAMEL.sub(" ", text[: limit * 40]).lower())
    return [word for word in dict.fromkeys(found) if word not in FILLER and len(word) <= LONGEST_WORD][:limit]


@lru_cache(maxsize=1 << 15)
def bucket(word: str) -> int:
    """The same for most forms of one English word."""
    return zlib.crc32(ENDING.sub("", word)[:STEM].encode(errors="replace")) % BUCKETS


class WordCounts:
    """In how many texts each word stands. Its size is fixed."""

    def __init__(self) -> None:
        self.counts, self.texts = np.zeros(BUCKETS, np.int64), 0

    def add(self, words: Iterable[str]) -> None:
        self.counts[list({bucket(word) for word in words})] += 1
        self.texts += 1

    def rarity(self) -> NDArray[np.float32]:
        """Inverse document frequency, scaled so that a word never seen has 1 whatever the corpus's size."""
        return np.asarray(np.log((self.texts + 2) / (self.counts + 1)) / np.log(self.texts + 2), np.float32)
