"""The contents of a leaderboard, as stored and served in JSON. It imports no numpy, so that pages can use it."""

import math
from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

from annotations.votes import Omission

BASE_RATING = 1000
RATING_PER_SCORE = 400 / math.log(10)
# What judges' votes did for a result: cut the noise in people's, stand in for them, or nothing.
COMBINED, ALONE, UNUSED = JUDGE_MODES = ("combined", "alone", "unused")
# With fewer random labels, the judges' weights would add more noise than they take out.
LEAST_LABELS = 50
WITH_JUDGES_HELP = (
    "Let judge models' votes narrow the intervals of people's. If no person has voted, use the judges alone."
)


class JudgeUse(TypedDict):
    mode: str
    # The comparisons that judges voted on, and those of them that people labelled at random.
    judged: int
    labels: int
    # The variance of people alone over that of the result.
    gain: float
    note: str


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
    # How many groups the models fall into, where no chain of votes links two groups.
    groups: int
    # Empty without style control.
    style: list[StyleEffect]
    left_out: NotRequired[list[Omission]]
    judges: NotRequired[JudgeUse]
    # Why there are no models, if there are none.
    note: NotRequired[str]


class Matchup(TypedDict):
    """A against B. The estimates are None if the two are not comparable."""

    a: str
    b: str
    comparable: bool
    # The votes cast between these two.
    votes: int
    # A's expected share of a vote, a tie counting as a half.
    win_probability: float | None
    tie_probability: float | None
    # The probability that A's true score is the higher.
    better_probability: float | None
    # A's score minus B's, and its interval.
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


def by_judges_alone(verdict: str) -> str:
    return f"By judge models alone: {verdict}"


def is_judges_alone(result: Mapping[str, Any]) -> bool:
    return bool(result.get("judges", {}).get("mode") == ALONE)


def empty_board(note: str) -> Leaderboard:
    return Leaderboard(
        votes=0, models=[], method="", warnings=[], verdict="", tie_probability=0.0, groups=0, style=[], note=note
    )


def compare_boards(before: Leaderboard, after: Leaderboard) -> list[dict[str, Any]]:
    """List every model's rank and rating before and after, in the later order. They are None where it is absent."""
    old, new = ({one["name"]: one for one in board["models"]} for board in (before, after))
    return [
        {"name": name, **_place("before", old.get(name)), **_place("after", new.get(name))} for name in {**new, **old}
    ]


def moved(models: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [one for one in models if one["rank_before"] != one["rank_after"]]


def _place(when: str, standing: Standing | None) -> dict[str, Any]:
    return {f"rank_{when}": standing and standing["rank"], f"rating_{when}": standing and standing["rating"]}
