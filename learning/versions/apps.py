from django.apps import AppConfig


class VersionsConfig(AppConfig):
    name = "learning.versions"

    def ready(self) -> None:
        from learning.versions import serving, swapping, trainer  # noqa: F401
