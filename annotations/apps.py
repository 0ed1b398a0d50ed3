from django.apps import AppConfig


class AnnotationsConfig(AppConfig):
    name = "annotations"

    def ready(self) -> None:
        from annotations import adjudication, corrections, demand, erasure, leasing, metrics, options, places, totals  # noqa: F401
        from annotations.imports import kinds  # noqa: F401
