from django.apps import AppConfig


class TrustConfig(AppConfig):
    name = "learning.trust"

    def ready(self) -> None:
        from learning.trust import conduct, decisions  # noqa: F401
