from django.apps import AppConfig


class RouterConfig(AppConfig):
    name = "routing.router"

    def ready(self) -> None:
        from routing.router import batches, demo, diagnostics, imports, jobs, options, outcomes, retention  # noqa: F401
