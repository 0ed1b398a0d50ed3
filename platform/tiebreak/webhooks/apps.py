from importlib import import_module

from django.apps import AppConfig


class WebhooksConfig(AppConfig):
    name = "tiebreak.webhooks"

    def ready(self) -> None:
        import_module("tiebreak.webhooks.delivering")
