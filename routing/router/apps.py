from importlib import import_module

from django.apps import AppConfig


class RouterConfig(AppConfig):
    name = "routing.router"

    def ready(self) -> None:
        for module in ("options", "jobs", "importing", "batches", "thumbs", "retention", "demo"):
            import_module(f"routing.router.{module}")
