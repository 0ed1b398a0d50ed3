from annotations.models.annotators import Alias, Annotator, AnnotatorProfile
from annotations.models.comparisons import Comparison, Focus, Gold, PreferencePair, Prompt, Response, Spending
from annotations.models.criteria import CriterionPair
from annotations.models.votes import Answer, Assignment, Judgment, Question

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
    "PreferencePair",
    "Prompt",
    "Question",
    "Response",
    "Spending",
]
