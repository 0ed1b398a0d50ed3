from annotations.models.aliases import Alias
from annotations.models.annotators import Annotator, AnnotatorProfile
from annotations.models.comparisons import Comparison, Ledger, Prompt, Response
from annotations.models.gold import Gold
from annotations.models.pairs import PreferencePair
from annotations.models.votes import Assignment, Judgment

__all__ = [
    "Alias",
    "Annotator",
    "AnnotatorProfile",
    "Assignment",
    "Comparison",
    "Gold",
    "Judgment",
    "Ledger",
    "PreferencePair",
    "Prompt",
    "Response",
]
