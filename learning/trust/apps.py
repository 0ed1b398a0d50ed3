from importlib import import_module

from django.apps import AppConfig


class TrustConfig(AppConfig):
    name = "learning.trust"

    def ready(self) -> None:
        import_module("learning.trust.options")
        import_module("learning.trust.disputes")
        import_module("learning.trust.jobs")
