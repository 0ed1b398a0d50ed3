from django.apps import AppConfig


class JobsConfig(AppConfig):
    name = "tiebreak.jobs"

    def ready(self) -> None:
        from tiebreak.jobs import monitoring  # noqa: F401
