"""A response's scores on criteria, and the answers that they imply: on each, the higher score wins."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from annotations.criteria import OVERALL
from annotations.formats.answers import MOST_ANSWERS
from annotations.formats.questions import criterion_name, is_overall, names_criterion, words_of
from annotations.formats.scores import RANK, SCORE, pairwise_verdicts, read_merit
from annotations.votes import WINNERS
from tiebreak import values
from tiebreak.errors import BadInput
from tiebreak.files.shapes import decode_cell

# A merit by each criterion's name.
Ratings = dict[str, float]
# These hold an object with a score for each criterion. UltraFeedback's is `annotations`.
HOLDERS = ("criteria", "scores", "ratings", "annotations")
SIDE_NOUNS = {"model", "response", "answer", "output", "score", "rating"}
SCORES = "scores, of which the highest wins,"


def read_rating(cell: Any, header: str) -> float | None:
    """Read a cell as a merit. One that holds anything else, such as a reason, has none."""
    if isinstance(cell, dict):
        cell = next((cell[key] for key in cell if values.bare(key) in ("rating", "score")), None)
    with suppress(BadInput):
        return read_merit(cell, RANK if RANK in words_of(header) else SCORE, header)
    return None


@lru_cache(maxsize=256)
def rating_keys(keys: tuple[str, ...]) -> list[str]:
    """Return the keys of a response, or the columns of its row, that may hold its scores on criteria."""
    return [key for key in keys if values.bare(key) in HOLDERS or is_stated(key) or names_criterion(key)]


def is_stated(key: str) -> bool:
    """Tell whether a key says itself that it holds criteria, so that they count with no overall score."""
    return key.lower().partition(".")[0] == "criteria"


def ratings_in(fields: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Ratings]:
    """Return the ratings under each of these keys that has any. The overall one is among them, if it is there."""
    found = {}
    for key in keys:
        cell = fields.get(key)
        if isinstance(cell, str) and cell.startswith("{"):
            with suppress(ValueError):
                cell = decode_cell(cell)
        if isinstance(cell, dict) and values.bare(key) in HOLDERS:
            cells = cell if len(cell) <= MOST_ANSWERS else {}
        else:
            # A flag such as is_correct is seldom a rater's.
            cells = {key: cell} if is_stated(key) or values.truth(cell) is None else {}
        merits = ((OVERALL if is_overall(one) else criterion_name(one), read_rating(cells[one], one)) for one in cells)
        if ratings := {name: merit for name, merit in merits if name and merit is not None}:
            found[key] = ratings
    return found


def joined(found: Mapping[str, Ratings]) -> Ratings:
    return {name: merit for ratings in found.values() for name, merit in ratings.items() if name != OVERALL}


def rating_columns(sides: tuple[str, ...], names: tuple[str, ...]) -> dict[str, list[str]]:
    """Find each criterion's columns, such as accuracy_a and accuracy_b, in the order of the responses' columns."""
    return {name: each for name, each in _columns_by_side(sides, names).items() if name != OVERALL}


def overall_columns(sides: tuple[str, ...], names: tuple[str, ...]) -> list[str]:
    """Find the same for the overall score, where there are criteria beside it."""
    return _columns_by_side(sides, names).get(OVERALL, []) if rating_columns(sides, names) else []


@lru_cache(maxsize=64)
def _columns_by_side(sides: tuple[str, ...], names: tuple[str, ...]) -> dict[str, list[str]]:
    if len(sides) < 2:
        return {}
    shared = set.intersection(*(set(words_of(side)) for side in sides))
    found: dict[str, dict[int, str]] = defaultdict(dict)
    for place, side in enumerate(sides):
        label = set(words_of(side)) - shared - SIDE_NOUNS
        for name in (name for name in names if label and label <= set(words_of(name)) and name not in sides):
            rest = "_".join(word for word in words_of(name) if word not in label | SIDE_NOUNS)
            if names_criterion(rest) or is_overall(rest):
                found[criterion_name(rest) or OVERALL].setdefault(place, name)
    return {name: list(each.values()) for name, each in found.items() if len(set(each.values())) == len(sides)}


def ratings_by_column(columns: Mapping[str, Sequence[str]], cells: Mapping[str, Any], place: int) -> Ratings:
    """Return the ratings of the response in this place, from `rating_columns`."""
    merits = {name: read_rating(cells.get(each[place]), each[place]) for name, each in columns.items()}
    return {name: merit for name, merit in merits.items() if merit is not None}


def pair_answers(columns: Mapping[str, Sequence[str]], cells: Mapping[str, Any]) -> dict[str, int]:
    """Return the `criteria` of a comparison that has `rating_columns`."""
    return implied_answers((place, ratings_by_column(columns, cells, place)) for place in (0, 1)).get((0, 1), {})


def implied_answers(rated: Iterable[tuple[Hashable, Ratings]]) -> dict[tuple[Any, Any], dict[str, int]]:
    """Return the `criteria` of every two responses that have a criterion in common, each way round."""
    merits = defaultdict(list)
    for response, ratings in rated:
        for name, merit in ratings.items():
            merits[name].append((response, merit))
    answers: dict[tuple[Any, Any], dict[str, int]] = defaultdict(dict)
    for name, each in merits.items():
        for a, b, winner in pairwise_verdicts(each):
            answers[a, b][name], answers[b, a][name] = WINNERS[winner], -WINNERS[winner]
    return dict(answers)


def without_verdict(
    answered: Iterable[tuple[Any, Any]], verdicts: Collection[tuple[Any, Any, str]]
) -> list[tuple[Any, Any, None]]:
    """Return the pairs that have answers on criteria and no overall verdict, each once."""
    pairs: dict[frozenset[Any], tuple[Any, Any, None]] = {}
    for a, b in answered:
        pairs.setdefault(frozenset((a, b)), (a, b, None))
    for a, b, _ in verdicts if pairs else ():
        pairs.pop(frozenset((a, b)), None)
    return list(pairs.values())
