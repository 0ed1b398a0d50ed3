from importlib import import_module

from django.apps import AppConfig


class LimitsConfig(AppConfig):
    name = "tiebreak.limits"

    def ready(self) -> None:
        # The counters must exist before the web server forks, or each process would have its own.
        import_module("tiebreak.limits.allowances")
