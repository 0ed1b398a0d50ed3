from annotations.models.annotators import Alias, Annotator, AnnotatorProfile
from annotations.models.comparisons import Comparison, Gold, Ledger, PreferencePair, Prompt, Response
from annotations.models.votes import Answer, Assignment, Judgment

__all__ = [
    "Alias",
    "Annotator",
    "AnnotatorProfile",
    "Answer",
    "Assignment",
    "Comparison",
    "Gold",
    "Judgment",
    "Ledger",
    "PreferencePair",
    "Prompt",
    "Response",
]
