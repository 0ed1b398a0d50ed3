from django.apps import AppConfig


class FeedbackConfig(AppConfig):
    name = "learning.feedback"

    def ready(self) -> None:
        from learning.feedback import categories, decisions, events, formats, jobs, options  # noqa: F401
