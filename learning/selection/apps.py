from django.apps import AppConfig


class SelectionConfig(AppConfig):
    name = "learning.selection"

    def ready(self) -> None:
        from learning.selection import overlap, spending  # noqa: F401
