"""The names under which files give a response, its model, and its score or rank, as `values.bare` spells them."""

from collections.abc import Iterable, Sequence
from shlex import quote
from typing import Any

from annotations.formats.merits import RANK, SCORE
from tiebreak.errors import BadInput
from tiebreak.files.values import bare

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


def first_of(spellings: Sequence[str], names: Iterable[str]) -> str | None:
    spelled = {bare(name): name for name in reversed(list(names))}
    return next((spelled[one] for one in spellings if one in spelled), None)


def inner(value: Any, *keys: str) -> Any:
    """Take a text or a name out of the object in which a tool such as promptfoo wraps it."""
    if isinstance(value, dict) and "role" not in value:
        return next((value[key] for key in keys if value.get(key) is not None), value)
    return value


def which_way(column: str) -> BadInput:
    return BadInput(
        f"{column!r} does not say which end is best. Use --map rank={quote(column)} if each number is its response's "
        f"place and the lowest is best, --map score={quote(column)} if the highest is best, or --map rank= to leave it"
    )


def which_one(found: Iterable[tuple[str, str]], trouble: str) -> BadInput:
    """Ask which of several columns, each given with its kind, decides."""
    kinds = dict(found)
    options = " or ".join(f"--map {kind or RANK}={quote(column)}" for column, kind in kinds.items())
    return BadInput(f"{' and '.join(map(repr, kinds))} {trouble}. Say which decides with {options}")
