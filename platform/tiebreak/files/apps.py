from django.apps import AppConfig


class FilesConfig(AppConfig):
    name = "tiebreak.files"

    def ready(self) -> None:
        from tiebreak.files import retraction, uploads  # noqa: F401
