from django.apps import AppConfig


class JudgesConfig(AppConfig):
    name = "learning.judges"

    def ready(self) -> None:
        from learning.judges import reports  # noqa: F401
