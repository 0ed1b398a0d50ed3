from importlib import import_module

from django.apps import AppConfig


class SelectionConfig(AppConfig):
    name = "learning.selection"

    def ready(self) -> None:
        from annotations.changes import vote_cast
        from learning.selection.overlap import decide_after_vote

        import_module("learning.selection.options")
        import_module("learning.selection.jobs")
        import_module("learning.selection.outlook")
        vote_cast.connect(decide_after_vote)
