from importlib import import_module

from django.apps import AppConfig


class RewardConfig(AppConfig):
    name = "learning.reward"

    def ready(self) -> None:
        for module in ("options", "jobs", "prior", "doubts"):
            import_module(f"learning.reward.{module}")
