from django.apps import AppConfig


class LimitsConfig(AppConfig):
    name = "tiebreak.limits"

    def ready(self) -> None:
        # The counters must exist before the web server forks, or each process would have its own.
        from tiebreak.limits import allowances  # noqa: F401
