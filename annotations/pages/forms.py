"""The ballot: the answers on offer, the forms that read them, and the HTML of its controls.

On a page, A is the left response, whichever that is. `annotations.voting` decides which fields are required, and the
forms only mirror it.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from django import forms
from django.template.loader import render_to_string
from django.utils.safestring import SafeString
from django.utils.text import get_text_list

from annotations.models import Judgment
from annotations.options import CollectingOptions
from annotations.pages.fields import LETTERS, Asked, RewriteField, criterion_field, number_field
from annotations.votes import FULL_CONFIDENCE, MAX_REASON_LENGTH, STRENGTH_WORDS, STRONGEST, direction_of
from annotations.voting import NO_VOTE, Vote, standing_vote
from tiebreak.errors import BadInput
from tiebreak.text import shorten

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


def _button(preference: int, both_bad: bool = False, *, graded: bool) -> Button:
    return BOTH_BAD if both_bad else BY_VALUE[str(preference if graded else 2 * direction_of(preference))]


def answer_given(judgment: Judgment) -> str:
    """Say in a few words what the standing answer is that starts with this judgment, such as "B > A = C"."""
    if judgment.ranking and judgment.assignment and (vote := standing_vote(judgment.assignment)):
        ranks, rewrite = dict(zip(LETTERS, vote.ranks, strict=False)), vote.rewrite
        words = " > ".join(" = ".join(one for one in ranks if ranks[one] == rank) for rank in sorted({*vote.ranks}))
    else:
        words = _button(judgment.shown_preference, judgment.both_bad, graded=judgment.graded).label
        rewrite = judgment.rewrite
    return f"{words}, with a rewrite" if rewrite else words


class AssignmentForm(forms.Form):
    """Names what was on the screen, which after a break or in a second tab may not be the open assignment."""

    assignment = forms.IntegerField(min_value=1, max_value=2**63 - 1)
    replaces = forms.IntegerField(required=False)

    def clean_replaces(self) -> int:
        return self.cleaned_data["replaces"] or NO_VOTE


class VoteForm(forms.Form):
    """Reads a whole ballot. A criterion's field goes by its name, so a change to the list cannot move an answer."""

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

    def __init__(
        self, options: CollectingOptions, asked: Asked, data: Any = None, initial: dict[str, Any] | None = None
    ) -> None:
        super().__init__(data, initial=initial)
        self.asked = asked
        # The names of the criteria's and ranks' fields that came without an answer.
        self.missing: list[str] = []
        self.fields["reason"].widget.attrs["placeholder"] = f"Reason for your vote ({options.reason})"
        for name, setting in (("confidence", options.confidence), ("reason", options.reason)):
            self.fields[name].required = setting == "required"
            if setting == "off":
                del self.fields[name]
        for one in asked.criteria:
            self.fields[criterion_field(one.name)] = number_field(one.question, range(-STRONGEST, STRONGEST + 1))
        # No rank is chosen at first, so the shuffled order can never be sent as a ranking.
        for letter in asked.ranked:
            self.fields[f"rank-{letter}"] = number_field(letter, range(1, len(asked.ranked) + 1))
        if asked.ranked:
            del self.fields["answer"]
        for letter, text in asked.originals:
            self.fields[f"rewrite-{letter}"] = RewriteField(letter, text)

    @classmethod
    def showing(cls, options: CollectingOptions, asked: Asked, vote: Vote) -> "VoteForm":
        """Return a ballot that is filled in with an earlier vote."""
        graded = options.scale == "graded"
        initial = {
            "answer": _button(vote.preference, vote.both_bad, graded=graded).value,
            "confidence": vote.confidence,
            "reason": vote.reason,
            **{criterion_field(name): _button(one, graded=graded).value for name, one in vote.criteria.items()},
            **{f"rank-{letter}": str(rank) for letter, rank in zip(LETTERS, vote.ranks, strict=False)},
        }
        if vote.rewritten is not None:
            initial[f"rewrite-{LETTERS[vote.rewritten]}"] = vote.rewrite
        return cls(options, asked, initial=initial)

    def criteria(self) -> list[forms.BoundField]:
        return [self[criterion_field(one.name)] for one in self.asked.criteria]

    def controls_of(self, letter: str) -> dict[str, Any]:
        """Return the `rank` and the `editor` that stand with one response, if it has them, and if it is `edited`."""
        names = {"rank": f"rank-{letter}", "editor": f"rewrite-{letter}"}
        found = {part: self[name] for part, name in names.items() if name in self.fields}
        editor = found.get("editor")
        return {**found, "edited": editor is not None and bool(editor.field.to_python(editor.value()))}

    def clean(self) -> None:
        needed = [name for name in self.fields if name.startswith(("criterion-", "rank-"))]
        self.missing = [name for name in needed if self.cleaned_data.get(name) is None]
        labels = [str(self.fields[name].label) for name in self.missing]
        if labels and self.asked.ranked:
            self.add_error(None, f"Give a rank to {get_text_list([*labels], 'and')}.")
        elif labels:
            # On a phone, a dozen questions would cover the page. The rest are marked where they stand.
            named, rest = [f"“{shorten(label, 120)}”" for label in labels[:3]], labels[3:]
            more = [f"{len(rest)} more"] if rest else []
            self.add_error(None, f"Answer {get_text_list([*named, *more], 'and')}.")
        if len(edited := self._edited()) > 1:
            self.add_error(f"rewrite-{edited[0]}", f"You edited {' and '.join(edited)}. Keep only the best one's edit.")

    def _edited(self) -> list[str]:
        return [letter for letter, _ in self.asked.originals if self.cleaned_data.get(f"rewrite-{letter}")]

    def refuse(self, error: BadInput) -> None:
        """Show why `cast_vote` refused this ballot, and lead to the box if the cause is a rewrite."""
        edited = self._edited() if error.field == "rewrite" else []
        if edited:
            self.add_error(f"rewrite-{edited[0]}", f"You edited {edited[0]}. {error}")
        else:
            self.add_error(None, str(error))

    def vote(self, replaces: int) -> Vote:
        values = self.cleaned_data
        answer = BY_VALUE[values.get("answer", "0")]
        vote = Vote(
            answer.preference,
            answer.both_bad,
            values.get("confidence"),
            values.get("reason", ""),
            replaces,
            criteria={one.name: values[criterion_field(one.name)] for one in self.asked.criteria},
            ranks=[values[f"rank-{letter}"] for letter in self.asked.ranked],
        )
        if edited := self._edited():
            return replace(vote, rewrite=values[f"rewrite-{edited[0]}"], rewritten=LETTERS.index(edited[0]))
        return vote


def controls(options: CollectingOptions, form: VoteForm, *, skippable: bool) -> SafeString:
    context = {"form": form, "scale": SCALES[options.scale], "both_bad": BOTH_BAD, "skippable": skippable}
    return render_to_string("pages/compare/controls.html", context)


@lru_cache
def blank_controls(options: CollectingOptions, asked: Asked, *, skippable: bool) -> SafeString:
    """Render the controls of an unanswered ballot. Few settings shape them, so each variant is cached."""
    return controls(options, VoteForm(options, asked), skippable=skippable)


@lru_cache
def keymap(options: CollectingOptions, parts: tuple[str, ...], *, in_round: bool, has_guidelines: bool) -> SafeString:
    """Render the list of keyboard shortcuts."""
    context = {"options": options, "scale": SCALES[options.scale], "round": in_round, "guidelines": has_guidelines}
    return render_to_string("pages/compare/keymap.html", context | {"parts": parts})
