from django.apps import AppConfig


class AnnotationsConfig(AppConfig):
    name = "annotations"

    def ready(self) -> None:
        from annotations import (  # noqa: F401
            adjudication,
            corrections,
            demand,
            erasure,
            leasing,
            metrics,
            options,
            questions,
            text_places,
            totals,
        )
        from annotations.imports import kinds  # noqa: F401
