from importlib import import_module

from django.apps import AppConfig
from django.db.models.signals import post_save


class FeedbackConfig(AppConfig):
    name = "learning.feedback"

    def ready(self) -> None:
        from annotations.formats.exporting import FORMATS
        from learning.feedback import categories, choosing, decisions, exporting, importing
        from tiebreak.files import kinds

        for module in ("options", "retention"):
            import_module(f"learning.feedback.{module}")
        kinds.register(importing.FeedbackImporter)
        decisions.register(choosing.PREFIX, choosing.origin_of)
        post_save.connect(categories.add_starter_set, sender="projects.Project")
        if exporting.kto_rows not in FORMATS["kto"].sources:
            FORMATS["kto"].sources.append(exporting.kto_rows)
            FORMATS["kto"].categories.extend(categories.CATEGORIES.sources)
