from django.apps import AppConfig


class CompareConfig(AppConfig):
    name = "learning.compare"

    def ready(self) -> None:
        from learning.compare import links, reports  # noqa: F401
