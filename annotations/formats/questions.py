"""What the name of a column or a question says: that it is the overall one, a criterion, a person's or a model's."""

import re
from collections.abc import Collection
from functools import lru_cache

from annotations.criteria import NAME, NAME_LENGTH, OVERALL
from tiebreak.files.shapes import join_names

PERSON_NAME = re.compile(r"annotator|rater|worker|judge|labell?er|reviewer|voter|expert|human|user")
CRITERION_NAME = re.compile(
    r"(?<![a-z])(?:overall|accura|fluen|brevity|concis|helpful|harmless|honest|truthful|factual|faithful|relevan|coheren"
    r"|correct|safe(?:ty)?(?![a-z])|style|tone(?![a-z])|clarity|complete|quality|creativ|verbos|grammar|readab|informative|natural|adequa)"
)
# These are criteria beside an overall verdict, but would not tell a sheet of criteria from one of annotators.
MORE_CRITERIA = re.compile(r"\b(?:safer|clearer|complexity|instruction following|consisten|grounded|engag|polite)")
MODEL_NAME = re.compile(
    r"gpt|claude|llama|mi[sx]tral|gemini|gemma|qwen|deepseek|grok|vicuna|falcon|sonnet|haiku|opus|\bphi-?\d|\bo\d\b|\db\b",
    re.IGNORECASE,
)
# A column may name a side, and answer no question.
BOOKKEEPING = re.compile(
    r"\b(?:gold|golden|expected|truth|key|reference|position|order|side|shown|swap\w*|flip\w*|longer|shorter|pred|predict\w+"
    r"|majority|consensus|final|previous|completed|variant|version|group|condition)\b"
    r"|^correct(?: (?:answer|choice|response))?$"
)
VOTE_WORDS = (
    "winner|pref(?:erence|erred)?|verdict|choice|vote|comparison|pairwise|best|better|rank|ranking|score|rating"
)
GENERIC = re.compile(rf"(?:which (?:is )?)?(?:{VOTE_WORDS})(?: (?:response|answer))?")
RESTATING = re.compile(
    rf"{VOTE_WORDS}|winning|loser|losing|worse|worst|chosen|rejected|label|result|outcome|decision|selected|strength"
    "|model|response|answer|text|name|id|raw"
)
AFFIX = re.compile(rf"^(?:answer\.|output:|criteria\.|(?:{VOTE_WORDS})[_.:-])|[_ .:-](?:{VOTE_WORDS})$")


@lru_cache(maxsize=1024)
def words_of(header: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower()))


@lru_cache(maxsize=1024)
def criterion_name(header: str) -> str:
    """Return the name that a question's answers are stored under, or nothing if it cannot be a criterion."""
    plain = re.sub(r"[^\w .&/'-]", " ", AFFIX.sub("", header.strip().lower()))
    name = " ".join(plain.split())[:NAME_LENGTH].strip(" .&/'-")
    return name if NAME.fullmatch(name) and OVERALL not in words_of(header) else ""


def is_overall(header: str) -> bool:
    return OVERALL in words_of(header) and may_be_question(header)


@lru_cache(maxsize=1024)
def may_be_question(header: str) -> bool:
    """Tell whether a column is not known to be one voter's, or a study's own bookkeeping."""
    spaced = " ".join(words_of(header))
    return not (PERSON_NAME.search(spaced) or MODEL_NAME.search(header) or BOOKKEEPING.search(spaced))


@lru_cache(maxsize=1024)
def names_criterion(header: str) -> bool:
    """Tell whether a name is that of a well-known criterion."""
    spaced = " ".join(words_of(header))
    is_known = CRITERION_NAME.search(spaced) or MORE_CRITERIA.search(spaced)
    return bool(is_known and criterion_name(header)) and may_be_question(header)


def restates_vote(header: str) -> bool:
    """Tell whether a name, such as `winner_model`, is that of the overall vote in another form."""
    return all(map(RESTATING.fullmatch, words_of(header)))


def plain_overall(questions: Collection[str]) -> str | None:
    """Return the overall question: the one that is called so, or the only one that is not a well-known criterion."""
    if named := [one for one in questions if is_overall(one)]:
        return None if named[1:] else named[0]
    rest = [one for one in questions if not names_criterion(one)]
    is_plain = len(rest) == 1 < len(questions) and GENERIC.fullmatch(" ".join(words_of(rest[0])))
    return rest[0] if is_plain else None


def note_criteria(overall: str, questions: Collection[str], what: str = "verdicts") -> list[str]:
    """Give the report's note, if any, on the columns or questions that were read as criteria."""
    names = [one if (name := criterion_name(one)) == one else f"{one} as {name}" for one in questions]
    first = f"The overall vote was read from {join_names([overall])}. " if overall else ""
    note = f"{first}These were read as {what} on criteria: {join_names(names)}. Leave them out with --map criteria=."
    return [note] if names else []
