from annotations.admin import comparisons, corrections, export, gold, overview, texts, votes

__all__ = ["comparisons", "corrections", "export", "gold", "overview", "texts", "votes"]
