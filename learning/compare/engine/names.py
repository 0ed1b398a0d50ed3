"""Keeps annotators' names out of a report that is passed on."""

from collections.abc import Callable
from functools import partial

import numpy as np

from annotations.slices import masked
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
    return partial(masked, numbers)
