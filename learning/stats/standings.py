"""What a leaderboard holds. Pages that only draw one need no numpy."""

import math
from typing import NotRequired, TypedDict

from annotations.votes import Omission

BASE_RATING = 1000
RATING_PER_SCORE = 400 / math.log(10)


class Standing(TypedDict):
    name: str
    score: float
    low: float
    high: float
    rating: float
    rank: int
    # The best and the worst rank that the votes allow.
    rank_low: int
    rank_high: int
    # From 1, the largest first. Scores compare only within a group.
    group: int
    votes: int


class StyleEffect(TypedDict):
    """The log-odds gained by a lead of one standard deviation in a feature."""

    name: str
    coefficient: float
    low: float
    high: float


class Leaderboard(TypedDict):
    votes: int
    models: list[Standing]
    # How the intervals were made, in a sentence.
    method: str
    warnings: list[str]
    verdict: str
    # The weighted share of votes that favour neither side.
    tie_probability: float
    # How many groups of models there are that never met.
    groups: int
    # Empty without style control.
    style: list[StyleEffect]
    left_out: NotRequired[list[Omission]]
    # Why there are no models, if there are none.
    note: NotRequired[str]


class Matchup(TypedDict):
    """A against B. The estimates are None if the two are not comparable."""

    a: str
    b: str
    comparable: bool
    # Cast between these two.
    votes: int
    # A's expected share of a vote, a tie counting as a half.
    win_probability: float | None
    tie_probability: float | None
    # That A's true score is the higher.
    better_probability: float | None
    # A's score less B's, and its interval.
    difference: float | None
    low: float | None
    high: float | None
    verdict: str


class WinRates(TypedDict):
    """Square tables, best model first: the row's share of its votes against the column."""

    models: list[str]
    # None where the two never met.
    observed: list[list[float | None]]
    # None on the diagonal and across groups.
    predicted: list[list[float | None]]
    votes: list[list[int]]


def rating(score: float) -> float:
    return BASE_RATING + RATING_PER_SCORE * score


def empty_board(note: str) -> Leaderboard:
    return Leaderboard(
        votes=0, models=[], method="", warnings=[], verdict="", tie_probability=0.0, groups=0, style=[], note=note
    )
