from learning.feedback.admin import dashboard, events, results

__all__ = ["dashboard", "events", "results"]
