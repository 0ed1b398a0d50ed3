from django.apps import AppConfig


class AnnotationsConfig(AppConfig):
    name = "annotations"

    def ready(self) -> None:
        from annotations import corrections, demand, erasure, leasing, totals
        from annotations.formats.importing import ComparisonImporter, GoldImporter
        from tiebreak.files import kinds
        from tiebreak.jobs import registry
        from tiebreak.projects.configuring import settings_changed
        from tiebreak.projects.invites import name_claimed

        kinds.register(ComparisonImporter)
        kinds.register(GoldImporter)
        registry.register(totals.JOB, totals.sum_up, label="Totals")
        registry.register(corrections.JOB, corrections.run_rename, label="Rename or merge")
        registry.register(erasure.JOB, erasure.run_erasure, label="Erase a text")
        settings_changed.connect(demand.follow_settings)
        name_claimed.connect(leasing.guard_imported_name)
