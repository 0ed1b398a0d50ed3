from importlib import import_module

from django.apps import AppConfig


class ControllerConfig(AppConfig):
    name = "routing.controller"

    def ready(self) -> None:
        for module in ("importing", "options", "jobs", "demo"):
            import_module(f"routing.controller.{module}")
