"""Keeps annotators' names out of a report that is passed on."""

import re
from collections.abc import Callable, Mapping

import numpy as np

from annotations.slices import METADATA
from learning.compare.engine.direct_votes import DirectVotes
from learning.stats.votes import sum_by

# From a field and a value to the value as the report may show it.
Masking = Callable[[str, str], str]
SOMEONE = "[annotator]"


def masking(direct: DirectVotes) -> Masking:
    """Return a function that gives annotators numbers: from 1, by their direct votes, and then the study's others."""
    names = direct.votes.annotators
    busiest = np.argsort(-sum_by(direct.votes.annotator + 1, direct.votes.count, len(names) + 1)[1:], kind="stable")
    ordered = dict.fromkeys([*(names[who] for who in busiest.tolist()), *direct.everyone()])
    numbers = {name: f"Annotator {number}" for number, name in enumerate(ordered, 1)}

    def mask(field: str, value: str) -> str:
        if field == "annotator":
            return numbers.get(value, value)
        # A column of metadata may hold a name again.
        if field.startswith(METADATA) and not value.isdigit():
            return numbers.get(value) or without_names(value, numbers)
        return value

    return mask


def without_names(text: str, instead: Mapping[str, str]) -> str:
    """Replace each name that stands as a word. One of two letters must match in case, and shorter ones stay."""
    lower = text.lower()
    present = [name for name in instead if name.lower() in lower and (len(name) > 2 or name[1:].isalpha())]
    if not present:
        return text
    present.sort(key=len, reverse=True)
    names = "|".join(f"((?i:{re.escape(name)}))" if len(name) > 2 else f"({re.escape(name)})" for name in present)
    pattern = rf"(?<![A-Za-z0-9])(?:{names})(?![A-Za-z0-9])"
    return re.sub(pattern, lambda found: instead[present[(found.lastindex or 1) - 1]], text)
