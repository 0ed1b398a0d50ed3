from django.apps import AppConfig


class CrowdsConfig(AppConfig):
    name = "annotations.crowds"
    label = "crowds"
