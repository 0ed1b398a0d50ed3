"""Annotators' rewrites of the better response: what makes one valid, and their review by curators.

A review is of one text. A revision that changes the text, or the response that it improves on, is pending again.
"""

from collections.abc import Sequence

from rapidfuzz import fuzz

from annotations.blinding import blinded
from annotations.models import Judgment, Response
from annotations.options import TaskOptions
from annotations.votes import MAX_REWRITE_LENGTH
from tiebreak.chat import response_text
from tiebreak.errors import BadInput
from tiebreak.projects.models import Project
from tiebreak.text import storable


def editable_text(response: Response) -> str | None:
    """Return the text that a rewrite starts from, or None if the response is more than a plain text."""
    if response.tool_calls or response.steps:
        return None
    return response_text(blinded(response.messages, show_reasoning=False))


def is_unchanged(text: str, original: str) -> bool:
    """Tell whether two texts differ only in their line ends and outer white space."""
    return _tidied(text).strip() == _tidied(original).strip()


def original_id(judgment: Judgment) -> int:
    """Return the id of the response that a judgment's rewrite improves on."""
    return judgment.comparison.response_a_id if judgment.rewritten == "a" else judgment.comparison.response_b_id


def check(
    project: Project, text: str, shown: Sequence[Response], ranks: Sequence[int], place: int | None
) -> tuple[str, int] | None:
    """Return a rewrite as it is stored and the place of the response that it improves on, or None if it is none.

    Without a `place`, that is the best response, and of several that tie the one most like the text.
    """
    if len(text) - text.count("\r\n") > MAX_REWRITE_LENGTH:
        raise BadInput(f"Keep the rewrite under {MAX_REWRITE_LENGTH:,} characters.", field="rewrite")
    text, originals = _tidied(text), [editable_text(response) for response in shown]
    # What any of the models wrote must not be credited to a person.
    theirs = [*filter(None, originals), *(response.text for response in shown)]
    if not text or any(is_unchanged(text, one) for one in theirs):
        return None
    if not TaskOptions.of(project).rewrites:
        raise BadInput("This project does not collect rewrites.", field="rewrite")
    if place is not None and place not in range(len(shown)):
        raise BadInput(f"The rewritten response is at a place from 0 to {len(shown) - 1}.", field="rewritten")
    best = [at for at, rank in enumerate(ranks) if rank == min(ranks) and place in (None, at)]
    if not best:
        raise BadInput("Rewrite the better response, not one that lost.", field="rewrite")
    if not (plain := [at for at in best if originals[at] is not None]):
        raise BadInput("Only a response that is plain text can be rewritten.", field="rewrite")
    return text, plain[0] if len(plain) == 1 else max(plain, key=lambda at: fuzz.ratio(text, originals[at]))


def _tidied(text: str) -> str:
    """Undo what a browser does to line ends. The first line keeps its indent."""
    return storable(text.replace("\r\n", "\n").replace("\r", "\n")).rstrip().lstrip("\n")
