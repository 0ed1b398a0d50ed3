"""Scores and ranks of single responses: the names of their columns, and the votes that they imply.

A merit is a score, or a rank with its sign turned, so that the better response always has the higher one.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from shlex import quote
from statistics import fmean
from typing import Any

from annotations.keys import content_key
from tiebreak import values
from tiebreak.errors import BadInput
from tiebreak.values import bare

# Every two make a vote, so 100 responses make 4,950.
MAX_RANKED = 100
# The verdict on two responses is a vote like any other.
FEWEST_RANKED = 3
MAX_SCORE = 10**12
SCORE, RANK = "score", "rank"


def read_merit(value: Any, kind: str, place: str) -> float | None:
    """Read a score or a rank as a merit, which is higher for the better response. A missing one is None."""
    if kind == SCORE and (truth := values.truth(value)) is not None:
        return float(truth)
    if isinstance(value, str):
        value = value.strip().removesuffix("%")
    number = values.number({place: value}, place, 0 if kind == RANK else -MAX_SCORE, MAX_SCORE)
    return -number if number is not None and kind == RANK else number


def pairwise_verdicts(merits: Iterable[tuple[Hashable, float]]) -> Iterator[tuple[Any, Any, str]]:
    """Yield every two responses and the winner: a, b or tie. A response that comes twice has its mean merit."""
    given = defaultdict(list)
    for response, merit in merits:
        given[response].append(merit)
    if len(given) > MAX_RANKED:
        raise BadInput(
            f"{len(given):,} responses to one prompt have a score or a rank, and at most {MAX_RANKED} may. "
            "Read them without votes with --map score= --map rank="
        )
    # Rounding in a mean must not break a tie.
    means = {response: float(f"{fmean(each):.12g}") for response, each in given.items()}
    for (a, first), (b, second) in combinations(means.items(), 2):
        yield a, b, "a" if first > second else "b" if first < second else "tie"


def name_order(verdicts: Iterable[tuple[str, str, str]]) -> str:
    """Return a name for the order that `pairwise_verdicts` gives, the same however the responses were listed."""
    wins: Counter[str] = Counter()
    for a, b, winner in verdicts:
        wins.update({a: winner == "a", b: winner == "b"})
    return content_key(*(f"{count:d} {response}" for response, count in sorted(wins.items())))


def disagree(first: Sequence[float | None], second: Sequence[float | None]) -> bool:
    """Tell whether two sets of merits put any two responses in opposite orders."""
    both = sorted((one, other) for one, other in zip(first, second, strict=True) if None not in (one, other))
    others: list[Any] = [other for _, other in both]
    return others != sorted(others)


def are_words(cells: Iterable[Any]) -> bool:
    """Tell whether cells under a name such as `rating` hold only words, which put nothing in order."""
    filled = [cell for cell in cells if not values.is_blank(cell)]
    for cell in filled:
        with suppress(BadInput):
            read_merit(cell, SCORE, SCORE)
            return False
    return bool(filled)


# The likeliest first.
TEXTS = (
    *("response", "answer", "output", "completion", "generation", "text", "modelresponse", "modeloutput"),
    *("modelanswer", "generatedtext", "prediction", "reply", "candidate"),
)
MODELS = ("model", "modelname", "modelid", "generator", "generationmodel", "provider")
SCORES = ("score", "overallscore", "rating", "reward", "grade", "rewardscore", "judgescore", "rmscore")
RANKS = ("rank",)
# These may be each response's place, a list of the responses in order, or marks of which the highest is best.
DOUBTFUL = ("ranking",)
KINDS = {**dict.fromkeys(RANKS, RANK), **dict.fromkeys(SCORES, SCORE), **dict.fromkeys(DOUBTFUL, "")}


def first_named(spellings: Sequence[str], names: Iterable[str]) -> str | None:
    spelled = {bare(name): name for name in reversed(list(names))}
    return next((spelled[one] for one in spellings if one in spelled), None)


def unwrap_text(value: Any, *keys: str) -> Any:
    """Take a text or a name out of the object in which a tool such as promptfoo wraps it."""
    if isinstance(value, dict) and "role" not in value:
        return next((value[key] for key in keys if value.get(key) is not None), value)
    return value


def direction_question(column: str) -> BadInput:
    return BadInput(
        f"{column!r} does not say which end is best. Use --map rank={quote(column)} if each number is its response's "
        f"place and the lowest is best, --map score={quote(column)} if the highest is best, or --map rank= to leave it"
    )


def column_question(found: Iterable[tuple[str, str]], trouble: str) -> BadInput:
    """Ask which of several columns, each given with its kind, decides."""
    kinds = dict(found)
    options = " or ".join(f"--map {kind or RANK}={quote(column)}" for column, kind in kinds.items())
    return BadInput(f"{' and '.join(map(repr, kinds))} {trouble}. Say which decides with {options}")
