from learning.feedback.admin import records, reliability  # noqa: F401
