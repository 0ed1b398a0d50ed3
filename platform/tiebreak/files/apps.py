from django.apps import AppConfig


class FilesConfig(AppConfig):
    name = "tiebreak.files"

    def ready(self) -> None:
        from tiebreak.files import uploads
        from tiebreak.jobs import registry

        registry.register(uploads.JOB, uploads.import_upload, label="Import a file")
