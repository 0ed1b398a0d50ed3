from django.apps import AppConfig


class AnnotationsConfig(AppConfig):
    name = "annotations"

    def ready(self) -> None:
        from annotations import demand
        from annotations.formats.importing import ComparisonImporter
        from tiebreak.files import kinds
        from tiebreak.projects.configuring import settings_changed

        kinds.register(ComparisonImporter)
        settings_changed.connect(demand.follow_settings)
