from django.apps import AppConfig


class WebhooksConfig(AppConfig):
    name = "tiebreak.webhooks"

    def ready(self) -> None:
        from tiebreak.webhooks import jobs  # noqa: F401
