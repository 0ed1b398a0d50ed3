"""What a leaderboard holds. Pages that only draw one need no numpy."""

import math
from typing import NotRequired, TypedDict

BASE_RATING = 1000
RATING_PER_SCORE = 400 / math.log(10)


class Standing(TypedDict):
    name: str
    score: float
    low: float
    high: float
    rating: float
    rank: int
    votes: int


class Leaderboard(TypedDict):
    votes: int
    models: list[Standing]
    # Why there are no models, if there are none.
    note: NotRequired[str]


def rating(score: float) -> float:
    return BASE_RATING + RATING_PER_SCORE * score
