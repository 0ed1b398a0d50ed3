from django.apps import AppConfig


class GenerationConfig(AppConfig):
    name = "annotations.generation"

    def ready(self) -> None:
        from annotations.generation import jobs  # noqa: F401
