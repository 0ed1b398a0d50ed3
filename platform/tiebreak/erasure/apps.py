from django.apps import AppConfig


class ErasureConfig(AppConfig):
    name = "tiebreak.erasure"

    def ready(self) -> None:
        from tiebreak.erasure import texts  # noqa: F401
