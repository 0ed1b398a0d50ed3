from django.apps import AppConfig


class JudgingConfig(AppConfig):
    name = "annotations.judging"

    def ready(self) -> None:
        from annotations.judging import jobs  # noqa: F401
