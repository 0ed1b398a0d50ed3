"""What a row's vote may say beside its winner: answers on criteria, the ranking that it is part of, and a rewrite."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rapidfuzz.distance import Indel

from annotations import criteria
from annotations.votes import MAX_REWRITE_LENGTH, STRONGEST, WINNERS, Review
from tiebreak import chat, values
from tiebreak.errors import BadInput
from tiebreak.text import PICTURE, shorten, storable

ANSWER_FIELDS = ("criteria", "ranking", "rewrite", "rewritten", "review")
# The form of the keys that Tiebreak gives votes and rankings.
KEY = re.compile("[0-9a-f]{32}")
OTHER_SIDE = {"a": "b", "b": "a", "": ""}
MOST_ANSWERS = 100
REVIEWS = tuple(review.value for review in Review)
NOT_CRITERIA = "If they are no verdicts, leave them out with --map criteria="


def parse_criteria(given: Any) -> str:
    """Return `{NAME: preference or winner}` as it is stored. A criterion that is null or blank was not answered."""
    if values.is_blank(given):
        return ""
    if not isinstance(given, Mapping):
        raise not_an_object(given)
    answers: dict[str, int] = {}
    for spelling, cell in given.items():
        if (preference := _preference(spelling, cell)) is None:
            continue
        try:
            name = criteria.clean_name(spelling)
        except BadInput as error:
            raise BadInput(str(error).rstrip(".")) from None
        if answers.setdefault(name, preference) != preference:
            raise BadInput(f"criteria has two different answers for {name!r}")
    if len(answers) > MOST_ANSWERS:
        raise BadInput(f"criteria has {len(answers):,} answers, and a vote may have {MOST_ANSWERS}")
    return criteria.encode(answers)


def not_an_object(given: Any) -> BadInput:
    return BadInput(f'criteria must be an object such as {{"safety": "a"}}, not {shorten(given)!r}. {NOT_CRITERIA}')


def _preference(name: str, cell: Any) -> int | None:
    if isinstance(cell, str) and (word := cell.strip().lower()) in WINNERS:
        return WINNERS[word]
    place = f"criteria.{shorten(name)}"
    return values.whole_number({place: cell}, place, -STRONGEST, STRONGEST)


def parse_rewrite(record: dict[str, Any], preference: int, texts: Sequence[str | None]) -> tuple[str, str, str]:
    """Return a row's `rewrite`, `rewritten` and `review`, given the texts of A and B. All are empty if it has none."""
    text = values.text(record, "rewrite") or ""
    is_placed = not values.is_blank(record.get("rewritten"))
    if not text.strip() or (text.strip().lower() in values.MISSING and not is_placed):
        return "", "", ""
    if len(text) > MAX_REWRITE_LENGTH:
        raise BadInput(f"rewrite is longer than {MAX_REWRITE_LENGTH:,} characters")
    a, b = texts
    if a is None or b is None:
        raise BadInput("a rewrite needs the prompt and the texts of both responses")
    # A tool that fills the box with a response exports it even where nobody edited it.
    if is_a_response(text, (a, b)):
        return "", "", ""
    if is_placed:
        side = values.choice(record, "rewritten", ("a", "b"))
    elif preference:
        side = "a" if preference > 0 else "b"
    else:
        # With no winner, it is an edit of the response that it resembles more.
        _, _, side = max((Indel.normalized_similarity(text, one), one, side) for one, side in ((a, "a"), (b, "b")))
    return text, side, values.choice(record, "review", REVIEWS)


def is_a_response(text: str, responses: Iterable[str]) -> bool:
    """Tell whether a text is what a model wrote, with or without its reasoning, and so is no person's work."""
    said = (chat.Message(role="assistant", content=one) for one in responses)
    return any(is_unchanged(text, one["content"]) for whole in said for one in (whole, chat.separate_reasoning(whole)))


def is_unchanged(text: str, original: str) -> bool:
    """Tell whether two texts differ only in their line ends and outer white space."""
    return tidied(text).strip() == tidied(original).strip()


def tidied(text: str) -> str:
    """Undo what a browser does to line ends, and drop the marks of pasted pictures. The first line keeps its indent."""
    return storable(text.replace("\r\n", "\n").replace("\r", "\n").replace(PICTURE, "")).rstrip().lstrip("\n")
