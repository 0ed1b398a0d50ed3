from django.apps import AppConfig


class EncoderConfig(AppConfig):
    name = "learning.encoder"

    def ready(self) -> None:
        from learning.encoder import cache  # noqa: F401
