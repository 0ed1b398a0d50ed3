"""Verdicts in words and signs, such as "A is much better" and A>>B. It imports no Django."""

import re
from functools import lru_cache
from typing import NamedTuple

from tiebreak.files.values import bare


class Verdict(NamedTuple):
    # One of `votes.WINNERS`, or empty for no verdict.
    side: str
    # None where the verdict does not say by how much.
    preference: int | None = None

    @classmethod
    def graded(cls, preference: int) -> "Verdict":
        return cls("a" if preference > 0 else "b" if preference < 0 else "tie", preference)

    def turned(self) -> "Verdict":
        """Return the same verdict with A and B exchanged."""
        return Verdict({"a": "b", "b": "a"}.get(self.side, self.side), self.preference and -self.preference)


DEGREES = {
    **dict.fromkeys(("much", "far", "lot", "strong", "strongly", "significantly", "substantially", "definitely"), 3),
    **dict.fromkeys(("clearly", "moderately", "noticeably"), 2),
    **dict.fromkeys(("slight", "slightly", "somewhat", "marginally", "negligibly", "weakly", "bit", "little"), 1),
}
# Without "better", the others are as likely to say how sure someone is.
LONE_DEGREES = {"much", "strong", "strongly", "significantly", "clearly", "slight", "slightly"}
# The size of "better" or ">" with no degree, between "slightly" and "much".
PLAIN_SIZE = 2
SIGNS = {"a": 1, "left": 1, "first": 1, "b": -1, "right": -1, "second": -1}
NUMBERED = {"1": 1, "2": -1}
NOUNS = {"response", "model", "answer", "output", "system", "assistant", "option", "text", "completion", "summary"}
COMPARATIVES = {"better": 1, "prefer": 1, "preferred": 1, "preference": 1, "superior": 1, "worse": -1}
LINKS = {"than", "over", "to"}
FILLERS = {"is", "was", "the", "i", "one", "for"}
RELATIONS = {">>": 3, "≫": 3, ">": PLAIN_SIZE, "=": 0, "==": 0, "≈": 0, "~": 0, "<": -PLAIN_SIZE, "<<": -3, "≪": -3}
RELATION = re.compile(r"([^<>=≈~≫≪]+)([<>=≈~≫≪]+)([^<>=≈~≫≪]+)")
_BOTH = r"(?:(?:both|they|thetwo|aandb)(?:responses|answers)?(?:are)?)?"
EQUAL = re.compile(
    rf"{_BOTH}(?:about|roughly|almost)?(?:(?:the)?same|equal|equallygood|equivalent|similar)"
    r"|no(?:preference|difference)|neutral|(?:its)?atie|both(?:responses|answers)?aregood|neitherisbetter"
)
BAD = re.compile(rf"{_BOTH}equallybad|both(?:responses|answers)?(?:are)?bad|neitheris(?:good|acceptable)")


@lru_cache(maxsize=1024)
def read_phrase(text: str) -> Verdict | None:
    """Return the verdict that a phrase gives. Any word that is not known, such as "not", makes it none."""
    if relation := RELATION.fullmatch(text):
        first, second, size = _named_side(relation[1]), _named_side(relation[3]), RELATIONS.get(relation[2])
        return Verdict.graded(first * size) if first * second < 0 and size is not None else None
    if EQUAL.fullmatch(bare(text)):
        return Verdict.graded(0)
    if BAD.fullmatch(bare(text)):
        return Verdict("both_bad")
    words = _words(text)
    link = next((at for at, word in enumerate(words) if word in LINKS), len(words))
    sizes = [DEGREES[word] for word in words[:link] if word in DEGREES]
    turns = [COMPARATIVES[word] for word in words[:link] if word in COMPARATIVES]
    sign = _side([word for word in words[:link] if word not in DEGREES and word not in COMPARATIVES])
    if not sign or len(sizes) > 1 or len(turns) > 1 or (words[link:] and _side(words[link + 1 :]) != -sign):
        return None
    if not sizes and not turns:
        return Verdict("a" if sign > 0 else "b")
    return Verdict.graded(sign * (turns or [1])[0] * (sizes or [PLAIN_SIZE])[0])


def read_degree(text: str) -> int | None:
    """Return the size that a phrase such as "much better" gives, where another answer names the side."""
    spelled = "".join(_words(text))
    is_degree = spelled.endswith("better") or spelled in LONE_DEGREES
    return DEGREES.get(spelled.removesuffix("better")) if is_degree else None


def _words(text: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    # Here "a" is no side.
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"\ba (?=bit|little|lot)", "", spaced))


def _named_side(text: str) -> int:
    return _side(_words(text))


def _side(words: list[str]) -> int:
    """Return 1 for words that name A, -1 for B, and else 0. A number names a side only beside a noun."""
    rest = [word for word in words if word not in NOUNS and word not in FILLERS]
    if len(rest) != 1:
        return 0
    return SIGNS.get(rest[0]) or NUMBERED.get(rest[0], 0) * (not NOUNS.isdisjoint(words))
