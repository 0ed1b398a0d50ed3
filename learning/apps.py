from django.apps import AppConfig


class LearningConfig(AppConfig):
    name = "learning"

    def ready(self) -> None:
        from annotations.changes import REFIT, vote_cast
        from learning import jobs
        from tiebreak.jobs import registry

        registry.register(REFIT, jobs.run_refit, label="Refit")
        vote_cast.connect(jobs.refit_after_vote)
