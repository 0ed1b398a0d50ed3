"""What a vote is, what makes one valid, and the rule by which it counts.

It imports no Django, so that `rank` applies the same rules to a file.
"""

from collections.abc import Iterable
from enum import StrEnum
from typing import Any, Protocol, Self, TypedDict, TypeVar

from tiebreak.errors import BadInput
from tiebreak.text import storable

# A preference runs from -STRONGEST to STRONGEST, and a positive one favours A.
STRONGEST = 3
# Each word for a winner, and the preference that it stands for.
WINNERS = {"a": STRONGEST, "b": -STRONGEST, "tie": 0, "both_bad": 0}
# The word for each size of preference, from 1 to STRONGEST.
STRENGTH_WORDS = {1: "slightly better", 2: "better", 3: "much better"}
# The form's "High". A vote's weight is multiplied by min(confidence / FULL_CONFIDENCE, 1), or by 1 if it gives none.
FULL_CONFIDENCE = 0.9
MAX_REASON_LENGTH = 5000
MAX_REWRITE_LENGTH = 100_000


class Purpose(StrEnum):
    """Why a comparison was shown to someone. Gold, qualification and repeats are checks on the annotator."""

    VOTE = "vote"
    GOLD = "gold"
    QUALIFICATION = "qualification"
    REPEAT = "repeat"
    # A curator's answer, which takes the place of the comparison's votes.
    RULING = "ruling"
    # It answers criteria and not the overall question, as a judge's vote on one does. Its own preference is 0.
    CRITERIA = "criteria"


class Quality(StrEnum):
    """A vote's quality class, best first. The first three have no signal against the vote, one, and two or more."""

    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"
    SPAM = "spam"
    FAILED_GOLD = "failed_gold"


class Reach(StrEnum):
    """How a comparison came to the person who voted on it. An imported vote that does not say is taken for random."""

    # It is in the uniform random sample, the only votes that can correct a judge.
    RANDOM = "random"
    # Active selection chose it.
    SELECTION = "selection"
    # Judges' verdicts decided whether people were asked. Such votes are no fair sample, so they rank no models.
    ESCALATION = "escalation"


class Review(StrEnum):
    """What a curator has made of a rewrite."""

    PENDING = "pending"
    ACCEPTED = "accepted"
    REJECTED = "rejected"


REACHES = tuple(reach.value for reach in Reach)
PURPOSES = tuple(purpose.value for purpose in Purpose)
CLASSES = tuple(quality.value for quality in Quality)


def training_classes(worst: str) -> tuple[str, ...]:
    """Return the classes that count when the setting `train_on` is `worst`."""
    return CLASSES[: CLASSES.index(worst) + 1]


def choices(words: type[StrEnum]) -> list[tuple[str, str]]:
    """Return each word with its label, for a form or a model field."""
    return [(word.value, word.replace("_", " ").title()) for word in words]


def direction_of(preference: int) -> int:
    """Return 1 if the preference favours A, -1 if it favours B, and 0 for a tie."""
    return (preference > 0) - (preference < 0)


def winner_name(preference: int, both_bad: bool) -> str:
    if preference:
        return "a" if preference > 0 else "b"
    return "both_bad" if both_bad else "tie"


def check_answer(preference: int, both_bad: bool, confidence: float | None) -> None:
    """Raise `BadInput` unless these make a valid vote."""
    if preference not in range(-STRONGEST, STRONGEST + 1):
        raise BadInput(f"A preference is a whole number from -{STRONGEST} to {STRONGEST}.", field="preference")
    if both_bad and preference:
        raise BadInput("A vote that both are bad cannot favour a side.", field="preference")
    if confidence is not None and not 0 <= confidence <= 1:
        raise BadInput("Confidence runs from 0 to 1.", field="confidence")


def clean_reason(reason: str) -> str:
    """Return a reason as it is stored, or raise `BadInput` if it is too long."""
    if len(reason) > MAX_REASON_LENGTH:
        raise BadInput(f"Keep the reason under {MAX_REASON_LENGTH:,} characters.", field="reason")
    return storable(reason.replace("\r\n", "\n").strip())


class _Logical(Protocol):
    def __and__(self, other: Any, /) -> Self: ...
    def __or__(self, other: Any, /) -> Self: ...
    def __invert__(self) -> Self: ...


# A fact about each of many votes: a numpy array of booleans, or a Django `Q`. The rules below serve both.
Fact = TypeVar("Fact", bound=_Logical)


def is_marked(*, is_vote: Fact, on_active_gold: Fact, on_promoted_gold: Fact) -> Fact:
    """Tell which answers are scored against gold. The votes that promoted a comparison to gold are not."""
    return on_active_gold & ~(is_vote & on_promoted_gold)


def is_counted(*, is_vote: Fact, is_heard: Fact) -> Fact:
    """Tell which answers count towards the votes wanted: votes, not checks, by annotators who are not left out."""
    return is_vote & is_heard


def is_evidence(*, counted: Fact, marked: Fact) -> Fact:
    """Tell which votes say something about the models. Answers to gold would only repeat our own view."""
    return counted & ~marked


def carries_weight(*, evidence: Fact, trains: Fact, ruled: Fact) -> Fact:
    """Tell which votes go into results at their annotator's weight. A ruling goes in too, at a weight of 1.

    `trains` is whether the vote's class is good enough, and `ruled` whether its comparison has a ruling.
    """
    return evidence & trains & ~ruled


class Omission(TypedDict):
    """Votes that a result leaves out, for one reason."""

    reason: str
    votes: int
    why: str
    remedy: str


def list_omissions(left_out: Iterable[Omission]) -> str:
    return "; ".join(f"{one['votes']:,} {one['why']}" for one in left_out)
