from annotations.admin import annotators, comparisons, export, overview, texts, votes

__all__ = ["annotators", "comparisons", "export", "overview", "texts", "votes"]
