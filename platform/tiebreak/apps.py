from django.apps import AppConfig


class TiebreakConfig(AppConfig):
    name = "tiebreak"
