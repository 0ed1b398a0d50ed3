from django.apps import AppConfig


class MonitoringConfig(AppConfig):
    name = "tiebreak.monitoring"

    def ready(self) -> None:
        from tiebreak.monitoring import doctor_checks, sso_checks  # noqa: F401
