from learning.trust.admin import adjudication, annotators, decisions, overview

__all__ = ["adjudication", "annotators", "decisions", "overview"]
