from django.apps import AppConfig
from django.db.models.signals import post_migrate

from tiebreak.planning import describe_indexes


class ProjectsConfig(AppConfig):
    name = "tiebreak.projects"

    def ready(self) -> None:
        post_migrate.connect(describe_indexes, sender=self)
