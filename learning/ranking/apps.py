from django.apps import AppConfig


class RankingConfig(AppConfig):
    name = "learning.ranking"

    def ready(self) -> None:
        from learning.ranking import reports  # noqa: F401
