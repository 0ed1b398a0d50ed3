from importlib import import_module

from django.apps import AppConfig


class LearningConfig(AppConfig):
    name = "learning"

    def ready(self) -> None:
        from annotations.changes import REFIT, vote_cast
        from learning import jobs
        from learning.versions.swapping import REVIEW, run_review
        from tiebreak.jobs import registry

        registry.register(REFIT, jobs.run_refit, label="Refit")
        registry.register(jobs.UPDATE, jobs.run_update, label="Ranking update")
        registry.register(jobs.REPORT, jobs.run_report, label="Leaderboard", shared=True)
        registry.register(REVIEW, run_review, label="Review of versions")
        vote_cast.connect(jobs.update_after_vote)
        import_module("learning.versions.announcing")
