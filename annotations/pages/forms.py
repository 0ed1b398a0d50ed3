"""The vote and skip forms. Which fields are required is `annotations.voting`'s rule; they only mirror it."""

from typing import Any

from django import forms

from annotations.options import CollectingOptions
from annotations.pages.answers import BY_VALUE
from annotations.votes import FULL_CONFIDENCE
from annotations.voting import MAX_REASON_LENGTH, NO_VOTE, Vote

CONFIDENCES = ((0.25, "Low"), (0.6, "Medium"), (FULL_CONFIDENCE, "High"))
SKIP_REASONS = (
    "I do not know the subject well enough",
    "I cannot read the language",
    "The prompt is unclear or broken",
    "I would rather not read this content",
)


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
