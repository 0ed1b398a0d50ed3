from django.apps import AppConfig


class ProjectsConfig(AppConfig):
    name = "tiebreak.projects"

    def ready(self) -> None:
        from tiebreak.db import schema  # noqa: F401
