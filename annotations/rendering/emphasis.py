"""Tell emphasis from the asterisks and underscores of arithmetic, names, globs and pointers.

CommonMark pairs markers inside words, and so reads `2*3*4` as "234". Here a pair must stand around words, as
emphasis does in prose. In doubt the markers are shown: a stray asterisk misleads less than a missing one.
"""

import re
from dataclasses import dataclass

from markdown_it.rules_inline import StateInline

# A name such as `__init__` or `__FILE__` is taken whole, so that it pairs with nothing.
_NAME_OR_RUN = re.compile(r"__(?:[a-z0-9]+|[A-Z0-9]+)__(?!_)|\*+|_+|~+")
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
# Between these, as in `"*"`, `COUNT(*)`, `a/**/b` and `.*?`, a marker is never emphasis.
_QUOTED = {'""', "''", "()", "[]", "{}", "//", ".?"}

# A single marker is common in code, so it needs prose on both sides. `\W` outside ASCII is other scripts' punctuation.
_BEFORE_SINGLE = re.compile(r"""(?:^|[\s"'>\-]|\w[*_]/|(?<![A-Za-z0-9])[(\[]|(?![\x00-\x7f×·÷])\W)\Z""")
_STARTS_PROSE = re.compile(r"\.\.\.|[^.,;:/)\]}=+?|^]")
_AFTER_SINGLE = re.compile(r"""\Z|[\s"')\]<,;:!?]|-(?!\d|\w\b)|\.(?!\w)|\[\d|/[*_]\w|(?![\x00-\x7f×·÷])\W""")
# What bold may hold when a word runs on from it: "**N**ational", "**Note:**Text".
_JOINS_WORD = re.compile(r"[A-Za-z]+|.*[:.!?]|[^\x00-\u03ff].*", re.DOTALL)
# A marker at the edge of `a*b`, `.*x.`, `\s` or `two_words` is one more of its own.
_WORD_OF_CODE = {"*": re.compile(r"[^\W_]\*\w|\.\*\w|\\\w\Z|\A\^?\.\Z"), "_": re.compile(r"[^\W_]_+[^\W_]")}
# `int *p, char* s`, and a quoted pattern such as `'*test*'`.
_POINTER = re.compile(r"\b(?:char|int|void|float|double|\w{1,20}_t)\Z")
_PATTERN = re.compile(r"""(["'])[*_][a-z0-9.]+[*_]\1""")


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
    match = None if silent else _NAME_OR_RUN.match(state.src, state.pos, state.posMax)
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
            if not (run.markers and _fit(opener.markers, run.markers) and _can_close(state.src, opener, run)):
                continue
            if _is_single(run) and _is_code(state.src, opener, run):
                del openers[index]  # Or `'_a_' or '_b_'` would pair its outer markers.
                break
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
    """Say whether a run is one marker. Any run of underscores is, since names hold any number of them."""
    return run.end - run.start == 1 or run.markers[0] == "_"


def _can_open(text: str, run: Run) -> bool:
    before, after = _around(text, run)
    if not after[:1].strip():
        return False
    if _is_single(run):
        between_numbers = after[0].isdigit() and before.rstrip(" ")[-1:].isdigit()
        return bool(_BEFORE_SINGLE.search(before) and _STARTS_PROSE.match(after)) and not between_numbers
    follows_operand = _OPERAND.match(before[-1:]) or before.endswith((")", "]", "}"))
    return not follows_operand or bool(_OTHER_SCRIPT.match(after))


def _can_close(text: str, opener: Run, closer: Run) -> bool:
    inside = text[opener.end : closer.start]
    before, after = _around(text, closer)
    if not before[-1:].strip("([{").strip() or inside[0] == inside[-1] == "/":
        return False
    if _is_single(closer):
        return bool(_AFTER_SINGLE.match(after))
    return not _OPERAND.match(after) or bool(_JOINS_WORD.fullmatch(inside))


def _is_code(text: str, opener: Run, closer: Run) -> bool:
    """Say whether two single markers belong to a name, a pattern or a declaration."""
    inside = text[opener.end : closer.start]
    words = inside.split()
    # As in `f(*args) + g(x*)`.
    crosses_brackets = inside.count("(") != inside.count(")") or inside.find(")") < inside.find("(")
    return bool(
        crosses_brackets
        or any(_WORD_OF_CODE[closer.markers[0]].search(word) for word in (words[0], words[-1]))
        or _PATTERN.fullmatch(text, opener.start - 1, closer.end + 1)
        or (len(words) > 1 and _POINTER.search(inside[-30:]))
    )
