from annotations.models.annotators import Alias, Annotator, AnnotatorProfile
from annotations.models.comparisons import Comparison, Focus, Gold, PreferencePair, Prompt, Response, Spending
from annotations.models.criteria import CriterionPair
from annotations.models.votes import Answer, Assignment, Judgment, Pairing, Question

__all__ = [
    "Alias",
    "Annotator",
    "AnnotatorProfile",
    "Answer",
    "Assignment",
    "Comparison",
    "CriterionPair",
    "Focus",
    "Gold",
    "Judgment",
    "Pairing",
    "PreferencePair",
    "Prompt",
    "Question",
    "Response",
    "Spending",
]
