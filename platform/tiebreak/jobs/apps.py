from django.apps import AppConfig


class JobsConfig(AppConfig):
    name = "tiebreak.jobs"
    label = "jobs"
    default_auto_field = "django.db.models.BigAutoField"
