"""The ballot: the answers on offer, the forms that read them, and the HTML of its controls.

On a page, A is the left response, whichever that is. `annotations.voting` decides which fields are required, and the
forms only mirror it.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from django import forms
from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from annotations.models import Judgment
from annotations.options import CollectingOptions
from annotations.votes import FULL_CONFIDENCE, MAX_REASON_LENGTH, STRENGTH_WORDS, direction_of
from annotations.voting import NO_VOTE, Vote

CONFIDENCES = ((0.25, "Low"), (0.6, "Medium"), (FULL_CONFIDENCE, "High"))
SKIP_REASONS = (
    "I do not know the subject well enough",
    "I cannot read the language",
    "The prompt is unclear or broken",
    "I would rather not read this content",
)


@dataclass(frozen=True)
class Button:
    """One button of the ballot, and the `key` on the keyboard that presses it."""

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


SEVEN_POINTS = tuple(Button(str(4 - step), STRENGTH_WORDS.get(abs(step), "Tie"), step) for step in range(3, -4, -1))
BOTH_BAD = Button("x", "Both bad", both_bad=True)
THREE_POINTS = (Button("1", "better", 2), Button("2", "Tie"), Button("3", "better", -2))
SCALES = {"graded": SEVEN_POINTS, "simple": THREE_POINTS}
BY_VALUE = {answer.value: answer for answer in (*SEVEN_POINTS, BOTH_BAD)}


def answer_given(judgment: Judgment) -> Button:
    """Return the button that was pressed for this judgment."""
    if judgment.both_bad:
        return BOTH_BAD
    shown = judgment.shown_preference
    return BY_VALUE[str(shown if judgment.graded else 2 * direction_of(shown))]


class AssignmentForm(forms.Form):
    """Names what was on the screen, which after a break or in a second tab may not be the open assignment."""

    assignment = forms.IntegerField(min_value=1, max_value=2**63 - 1)
    replaces = forms.IntegerField(required=False)

    def clean_replaces(self) -> int:
        return self.cleaned_data["replaces"] or NO_VOTE


class VoteForm(forms.Form):
    answer = forms.ChoiceField(
        choices=[(value, answer.label) for value, answer in BY_VALUE.items()],
        error_messages=dict.fromkeys(("required", "invalid_choice"), "Choose one of the answers."),
    )
    confidence = forms.TypedChoiceField(
        choices=CONFIDENCES,
        coerce=float,
        empty_value=None,
        widget=forms.RadioSelect,
        error_messages=dict.fromkeys(("required", "invalid_choice"), "Say how sure you are."),
    )
    reason = forms.CharField(
        max_length=MAX_REASON_LENGTH,
        widget=forms.Textarea({"rows": 1, "dir": "auto"}),
        error_messages={"required": "Give a reason for your vote."},
    )

    def __init__(self, options: CollectingOptions, data: Any = None, initial: dict[str, Any] | None = None) -> None:
        super().__init__(data, initial=initial)
        self.fields["reason"].widget.attrs["placeholder"] = f"Reason for your vote ({options.reason})"
        for name, setting in (("confidence", options.confidence), ("reason", options.reason)):
            self.fields[name].required = setting == "required"
            if setting == "off":
                del self.fields[name]

    def vote(self, replaces: int) -> Vote:
        values = self.cleaned_data
        answer = BY_VALUE[values["answer"]]
        return Vote(answer.preference, answer.both_bad, values.get("confidence"), values.get("reason", ""), replaces)


def controls(options: CollectingOptions, form: VoteForm, *, skippable: bool) -> SafeString:
    context = {"form": form, "scale": SCALES[options.scale], "both_bad": BOTH_BAD, "skippable": skippable}
    return render_to_string("pages/compare/controls.html", context)


@lru_cache
def blank_controls(options: CollectingOptions, *, skippable: bool) -> SafeString:
    """Render the controls of an unanswered ballot. Few settings shape them, so each variant is cached."""
    return controls(options, VoteForm(options), skippable=skippable)


@lru_cache
def keymap(options: CollectingOptions, *, in_round: bool, has_guidelines: bool) -> SafeString:
    """Render the list of keyboard shortcuts."""
    context = {"options": options, "scale": SCALES[options.scale], "round": in_round, "guidelines": has_guidelines}
    return render_to_string("pages/compare/keymap.html", context)
