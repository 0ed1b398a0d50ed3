from django.apps import AppConfig


class RankingConfig(AppConfig):
    name = "learning.ranking"
    label = "ranking"
