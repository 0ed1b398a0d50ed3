from django.apps import AppConfig


class AnnotationsConfig(AppConfig):
    name = "annotations"

    def ready(self) -> None:
        from annotations import demand, leasing
        from annotations.formats.importing import ComparisonImporter, GoldImporter
        from tiebreak.files import kinds
        from tiebreak.projects.configuring import settings_changed
        from tiebreak.projects.invites import name_claimed

        kinds.register(ComparisonImporter)
        kinds.register(GoldImporter)
        settings_changed.connect(demand.follow_settings)
        name_claimed.connect(leasing.guard_imported_name)
