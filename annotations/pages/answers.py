"""The answers on offer, as an annotator sees them: A is the left response, whichever that is."""

from dataclasses import dataclass

from annotations.models import Judgment
from annotations.votes import direction_of


@dataclass(frozen=True)
class Answer:
    key: str
    words: str
    preference: int = 0
    both_bad: bool = False

    @property
    def value(self) -> str:
        return "both_bad" if self.both_bad else str(self.preference)

    @property
    def side(self) -> str:
        return "A" if self.preference > 0 else "B" if self.preference < 0 else ""

    @property
    def strength(self) -> int:
        return abs(self.preference)

    @property
    def label(self) -> str:
        return f"{self.side} {self.words}".strip()


_WORDS = ("Tie", "slightly better", "better", "much better")
SEVEN_POINTS = tuple(Answer(str(4 - step), _WORDS[abs(step)], step) for step in range(3, -4, -1))
BOTH_BAD = Answer("x", "Both bad", both_bad=True)
THREE_POINTS = (Answer("1", "better", 2), Answer("2", "Tie"), Answer("3", "better", -2))
SCALES = {"graded": SEVEN_POINTS, "simple": THREE_POINTS}
BY_VALUE = {answer.value: answer for answer in (*SEVEN_POINTS, BOTH_BAD)}


def answer_given(judgment: Judgment) -> Answer:
    """The button that was pressed."""
    if judgment.both_bad:
        return BOTH_BAD
    shown = judgment.shown_preference
    return BY_VALUE[str(shown if judgment.graded else 2 * direction_of(shown))]
