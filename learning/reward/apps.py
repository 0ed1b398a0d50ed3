from django.apps import AppConfig


class RewardConfig(AppConfig):
    name = "learning.reward"

    def ready(self) -> None:
        from learning.reward import curve, evaluation, options, serving, training  # noqa: F401
