"""The votes of a study as arrays: the input of every model that learns from them."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annotations.votes import FULL_CONFIDENCE, PURPOSES, STRONGEST

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

UNKNOWN = -1
VOTE, GOLD, QUALIFICATION, REPEAT, RULING = range(len(PURPOSES))


@dataclass(frozen=True, eq=False)
class Votes:
    """Each array has one entry per vote, in its comparison's own order of A and B.

    Things are numbered from 0, so that their numbers can index arrays. A number need not occur.
    """

    comparison: Ints
    prompt: Ints  # UNKNOWN in a log that does not say
    response_a: Ints
    response_b: Ints
    model_a: Ints  # into `models`; UNKNOWN if unnamed
    model_b: Ints
    annotator: Ints  # into `annotators`; UNKNOWN if anonymous
    category: Ints  # into `categories`; UNKNOWN if there is none
    preference: NDArray[np.int8]  # -3 to 3, positive for A; a bare winner is 3 or -3
    graded: Bools  # the voter chose a strength
    both_bad: Bools
    flipped: NDArray[np.int8]  # 1 if B was on the left, 0 if A was, or UNKNOWN
    count: Ints  # how many identical votes the entry stands for
    confidence: Floats  # NaN if missing, like the next four
    length_a: Floats  # in characters
    length_b: Floats
    seconds: Floats
    time: Floats  # seconds since 1970
    purpose: NDArray[np.int8]  # into PURPOSES
    truth: NDArray[np.int8]  # the right one of `answers`, on gold; else UNKNOWN
    unexplained: Bools  # a required reason is missing

    models: tuple[str, ...] = ()
    annotators: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()

    @classmethod
    def of(cls, preference: ArrayLike, **given: Any) -> Self:
        """From the columns and names at hand. The rest is unknown, and each vote is on a comparison of its own."""
        size = np.size(preference)
        own = np.arange(size)
        columns: dict[str, tuple[type, Any]] = {
            "preference": (np.int8, preference),
            "comparison": (np.int64, own),
            "response_a": (np.int64, 2 * own),
            "response_b": (np.int64, 2 * own + 1),
            "purpose": (np.int8, VOTE),
            **dict.fromkeys(("flipped", "truth"), (np.int8, UNKNOWN)),
            "count": (np.int64, 1),
            **dict.fromkeys(("prompt", "model_a", "model_b", "annotator", "category"), (np.int64, UNKNOWN)),
            **dict.fromkeys(("graded", "both_bad", "unexplained"), (np.bool_, False)),
            **dict.fromkeys(("confidence", "length_a", "length_b", "seconds", "time"), (np.float64, np.nan)),
        }
        for name, (dtype, default) in columns.items():
            given[name] = np.broadcast_to(np.asarray(given.get(name, default), dtype), size)
        return cls(**given)

    def __len__(self) -> int:
        return len(self.preference)

    def take(self, mask: Bools | Ints) -> Self:
        """Some of the votes, by mask or by position. Numbers and names stay as they are."""
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        chosen: dict[str, Any] = {name: value[mask] for name, value in values if isinstance(value, np.ndarray)}
        return replace(self, **chosen)

    def answers(self) -> Ints:
        """0 for A, 1 for neither and 2 for B."""
        return 1 - np.sign(self.preference).astype(np.int64)

    def in_category(self, name: str) -> Bools:
        if name not in self.categories:
            return np.zeros(len(self), np.bool_)
        return np.equal(self.category, self.categories.index(name))

    def soft_labels(self) -> Floats:
        """A's share of each vote: (preference/3 + 1)/2."""
        return (self.preference.astype(np.float64) / STRONGEST + 1) / 2

    def hard_labels(self) -> Floats:
        """1 if A won, 0 if B did, and a half if neither."""
        return (np.sign(self.preference).astype(np.float64) + 1) / 2

    def weighted_counts(self, weights: Floats | None) -> Floats:
        counts = self.count.astype(np.float64)
        return counts if weights is None else counts * weights

    def trusted_counts(self, trust: Floats | None) -> Floats:
        """What each entry weighs: count, times trust, times confidence. A high or missing one counts in full."""
        return self.weighted_counts(trust) * np.fmin(self.confidence / FULL_CONFIDENCE, 1)


def sum_by(group: Ints, values: ArrayLike, size: int) -> Floats:
    """The total of `values` in each of `size` groups."""
    return np.bincount(group, np.asarray(values, np.float64), size).astype(np.float64, copy=False)


def are_rivals(model_a: Ints, model_b: Ints) -> Bools:
    """Where the two are different named models. No other vote can rank them."""
    return np.asarray((model_a != UNKNOWN) & (model_b != UNKNOWN) & (model_a != model_b))
