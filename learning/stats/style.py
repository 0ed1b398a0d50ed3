"""How a response looks, apart from what it says."""

import re
from collections.abc import Sequence

import numpy as np

from learning.stats.votes import Floats, Ints

FEATURES = ("length", "lists", "headers", "bold")
# Each starts with a literal, which the engine scans for quickly, and none can match the same stretch twice.
LIST_ITEM = re.compile(r"\n[ \t]*+(?:[-*+•]|\d{1,9}[.)])[ \t]")
HEADER = re.compile(r"\n {0,3}#{1,6}[ \t]")
BOLD = (re.compile(r"\*\*[^*\s][^*\n]*+\*\*"), re.compile(r"__[^_\s][^_\n]*+__"))


def style_features(texts: Sequence[str]) -> Floats:
    """(texts, 4): characters, list items, headers and bold spans. Fenced code adds only to the length."""
    return np.array([_counts(text) for text in texts], np.float64).reshape(len(texts), len(FEATURES))


def _counts(text: str) -> tuple[int, int, int, int]:
    prose = "\n" + "".join(text.split("```")[::2])
    bold = sum(len(pattern.findall(prose)) for pattern in BOLD)
    return len(text), len(LIST_ITEM.findall(prose)), len(HEADER.findall(prose)), bold


def style_leads(style: Floats, a: Ints, b: Ints, weight: Floats) -> Floats:
    """(4, votes): (A - B)/(A + B) for each feature, scaled to a weighted root mean square of 1.

    They are not centred, so that swapping A and B changes nothing. A response with a NaN has no known style.
    """
    first, second = style[a].T, style[b].T
    lead = np.nan_to_num((first - second) / np.maximum(first + second, 1))
    spread = np.sqrt(np.square(lead) @ weight / weight.sum())
    return np.asarray(lead / np.where(spread > 0, spread, 1)[:, None])
