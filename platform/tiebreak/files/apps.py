from django.apps import AppConfig


class FilesConfig(AppConfig):
    name = "tiebreak.files"

    def ready(self) -> None:
        from tiebreak.files import retraction, uploads
        from tiebreak.jobs import registry

        registry.register(uploads.JOB, uploads.import_upload, label="Import a file")
        registry.register(retraction.JOB, retraction.run_retraction, label="Retract or restore an import")
