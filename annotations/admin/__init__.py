from annotations.admin import comparisons, export, gold, overview, texts, votes

__all__ = ["comparisons", "export", "gold", "overview", "texts", "votes"]
