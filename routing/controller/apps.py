from django.apps import AppConfig


class ControllerConfig(AppConfig):
    name = "routing.controller"

    def ready(self) -> None:
        from routing.controller import checkpoints, demo, imports, jobs, options, replay, serving  # noqa: F401
