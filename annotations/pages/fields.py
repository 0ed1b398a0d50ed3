"""What a task asks beside one overall vote, and the form fields for it: criteria, ranks and rewrites."""

import hashlib
from dataclasses import dataclass
from typing import Any

from django import forms

from annotations.blinding import blinded
from annotations.criteria import Criterion
from annotations.formats.answers import is_unchanged
from annotations.models import Assignment
from annotations.options import TaskOptions
from annotations.rewrites import editable_text
from annotations.votes import MAX_REWRITE_LENGTH
from tiebreak.chat import response_text

# The responses of a task, in the order shown.
LETTERS = "ABCDEFGH"


@dataclass(frozen=True)
class Asked:
    """The parts of a ballot that most projects do not have."""

    criteria: tuple[Criterion, ...] = ()
    # The letters of the responses to rank.
    ranked: str = ""
    # The letter and the text of each response that may be rewritten.
    originals: tuple[tuple[str, str], ...] = ()
    # A digest of the responses as shown. After a correction, a letter may name another text than the page's.
    shown: str = ""


def asked_in(assignment: Assignment) -> Asked:
    options = TaskOptions.of(assignment.annotator.project)
    criteria = () if assignment.is_ranking else tuple(options.asked)
    if not (assignment.is_ranking or options.rewrites):
        return Asked(criteria)
    responses = dict(zip(LETTERS, assignment.responses, strict=False))
    editable = {letter: editable_text(response) for letter, response in responses.items() if options.rewrites}
    texts = [response_text(blinded(response.messages, show_reasoning=False)) for response in responses.values()]
    return Asked(
        criteria,
        ranked="".join(responses) if assignment.is_ranking else "",
        originals=tuple(
            (letter, text) for letter, text in editable.items() if text is not None and len(text) <= MAX_REWRITE_LENGTH
        ),
        shown=hashlib.sha256(ascii(texts).encode()).hexdigest()[:16],
    )


def criterion_field(name: str) -> str:
    """Return the name of a criterion's field. It is also an id, which cannot hold a space; no criterion holds a "+"."""
    return "criterion-" + name.replace(" ", "+")


def number_field(label: str, numbers: range) -> forms.Field:
    """Return a choice among numbers. It is not required, so that the form can name all that are missing at once."""
    choices = [(str(number), str(number)) for number in numbers]
    return forms.TypedChoiceField(label=label, choices=choices, coerce=int, empty_value=None, required=False)


class RewriteField(forms.CharField):
    """A box that starts with a response's text. It cleans to nothing until that is changed."""

    def __init__(self, letter: str, original: str) -> None:
        label = f"Your version of response {letter}"
        attrs = {"form": "ballot", "dir": "auto", "aria-label": label, "autocomplete": "off"}
        super().__init__(
            label=label,
            required=False,
            strip=False,
            initial=original,
            widget=forms.Textarea(attrs),
            help_text="Optional, and only for the best response. It is saved with your vote. An empty box is no edit.",
        )
        self.original = original

    def to_python(self, value: Any) -> str:
        text = super().to_python(value) or ""
        return text if text.strip() and not is_unchanged(text, self.original) else ""

    def bound_data(self, data: Any, initial: Any) -> str:
        """Show the original again where the box came back empty, or the script left it out."""
        return self.to_python(data) or self.original
