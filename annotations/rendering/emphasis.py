"""Tell emphasis from the asterisks and underscores of arithmetic, names, globs and pointers.

CommonMark pairs markers inside words, and so reads `2*3*4` as "234". Here a pair must stand around words, as
emphasis does in prose. In doubt the markers are shown: a stray asterisk misleads less than a missing one.
"""

import re
from dataclasses import dataclass

from markdown_it.rules_inline import StateInline

_RUN = re.compile(r"\*+|_+|~+")
_MARKERS = "*_~"
_TAGS = {
    **dict.fromkeys(("*", "_"), ("em",)),
    **dict.fromkeys(("**", "__"), ("strong",)),
    **dict.fromkeys(("***", "___"), ("em", "strong")),
    "~~": ("s",),
}
# Formulas and names are written in Latin and Greek. Other scripts join words to emphasis without a space.
_OPERAND = re.compile(r"(?=[^\W_])[\x00-\u03ff]")
_OTHER_SCRIPT = re.compile(r"[^\W\x00-\u03ff]")
_QUOTED = {'""', "''", "()", "[]", "{}"}

# A single marker is common in code, so it needs prose on both sides. `\W` outside ASCII is other scripts' punctuation.
_BEFORE_SINGLE = re.compile(r"""(?:^|[\s"'>\-]|(?<![A-Za-z0-9])[(\[]|(?![\x00-\x7f×·÷])\W)\Z""")
_STARTS_PROSE = re.compile(r"\.\.\.|[^.,;:/)\]}=+?|^]")
_AFTER_SINGLE = re.compile(r"""\Z|[\s"')\]<,;:!?\-]|\.(?!\w)|\[\d|(?![\x00-\x7f×·÷])\W""")
# What bold may hold when a word runs on from it: "**N**ational", "**Note:**Text".
_JOINS_WORD = re.compile(r"[A-Za-z]+|.*[:.!?]|[^\x00-\u03ff].*", re.DOTALL)
# `__init__`, `__FILE__`, `_two_words_`
_NAME = re.compile(r"__(?:[a-z0-9]+|[A-Z0-9]+)__|_++[^\W_]++_++[^\W_]\w*+")


@dataclass
class Run:
    """Adjacent markers of one kind, and the tags that pairing has made of them."""

    markers: str
    start: int
    end: int
    level: int
    closing: str = ""
    opening: str = ""

    @property
    def html(self) -> str:
        return self.closing + self.markers + self.opening


def find_run(state: StateInline, silent: bool) -> bool:
    """Push a run of markers as one token, for `pair_runs` to decide on."""
    match = None if silent else _RUN.match(state.src, state.pos, state.posMax)
    if match is None:
        return False
    token = state.push("markers", "", 0)
    token.content = match[0]
    token.meta["run"] = Run(match[0], *match.span(), token.level)
    state.pos = match.end()
    return True


def pair_runs(state: StateInline) -> None:
    """Pair each closing run with the nearest opening one that fits it."""
    openers: list[Run] = []
    for token in state.tokens:
        while openers and openers[-1].level > token.level:
            openers.pop()  # Emphasis that begins in a link ends in it.
        run = token.meta.get("run")
        if run is None or run.markers not in _TAGS or _is_quoted(state.src, run):
            continue
        for index in reversed(range(len(openers))):
            state.env["budget"].step()
            opener = openers[index]
            if run.markers and _fit(opener.markers, run.markers) and _encloses_prose(state.src, opener, run):
                _pair(opener, run)
                del openers[index + bool(opener.markers) :]
        if not run.closing and _can_open(state.src, run):
            openers.append(run)


def _fit(first: str, second: str) -> bool:
    """Say whether two runs are alike, or one is the three markers of bold and italic together."""
    return first[0] == second[0] and (first == second or 3 in (len(first), len(second)))


def _pair(opener: Run, closer: Run) -> None:
    markers = min(opener.markers, closer.markers, key=len)
    opener.opening = "".join(f"<{tag}>" for tag in _TAGS[markers]) + opener.opening
    closer.closing += "".join(f"</{tag}>" for tag in reversed(_TAGS[markers]))
    opener.markers, closer.markers = opener.markers[len(markers) :], closer.markers[len(markers) :]


def _around(text: str, run: Run) -> tuple[str, str]:
    """Return a little of the text on each side, looking past other markers as in `**_both_**`."""
    return text[max(run.start - 8, 0) : run.start].rstrip(_MARKERS), text[run.end : run.end + 8].lstrip(_MARKERS)


def _is_quoted(text: str, run: Run) -> bool:
    return text[run.start - 1 : run.start] + text[run.end : run.end + 1] in _QUOTED


def _is_single(run: Run) -> bool:
    """Underscores count as single however many they are, since names hold any number."""
    return run.end - run.start == 1 or run.markers[0] == "_"


def _can_open(text: str, run: Run) -> bool:
    before, after = _around(text, run)
    if not after[:1].strip():
        return False
    if _is_single(run):
        return bool(_BEFORE_SINGLE.search(before) and _STARTS_PROSE.match(after))
    follows_operand = _OPERAND.match(before[-1:]) or before.endswith((")", "]", "}"))
    return not follows_operand or bool(_OTHER_SCRIPT.match(after))


def _encloses_prose(text: str, opener: Run, closer: Run) -> bool:
    inside = text[opener.end : closer.start]
    after = _around(text, closer)[1]
    if not inside[-1:].strip() or inside[0] == inside[-1] == "/":
        return False
    if _is_single(closer):
        is_name = _NAME.fullmatch(text, opener.start, closer.end)
        # `f(*args) + g(x*)` crosses its brackets.
        return bool(_AFTER_SINGLE.match(after)) and not is_name and not _crosses_brackets(inside)
    return not _OPERAND.match(after) or bool(_JOINS_WORD.fullmatch(inside))


def _crosses_brackets(text: str) -> bool:
    return text.count("(") != text.count(")") or text.find(")") < text.find("(")
