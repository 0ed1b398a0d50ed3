from django.apps import AppConfig


class EndpointsConfig(AppConfig):
    name = "tiebreak.endpoints"

    def ready(self) -> None:
        from tiebreak.endpoints import configuration  # noqa: F401
