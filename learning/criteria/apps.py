from django.apps import AppConfig


class CriteriaConfig(AppConfig):
    name = "learning.criteria"

    def ready(self) -> None:
        from learning.criteria import reports  # noqa: F401
