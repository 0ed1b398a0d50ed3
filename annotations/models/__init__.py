from annotations.models.annotators import Annotator
from annotations.models.comparisons import Comparison, Prompt, Response
from annotations.models.pairs import PreferencePair
from annotations.models.votes import Assignment, Judgment, Purpose

__all__ = ["Annotator", "Assignment", "Comparison", "Judgment", "PreferencePair", "Prompt", "Purpose", "Response"]
