import os

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from tiebreak.files.pipeline import ImportOptions
from tiebreak.files.uploads import start_import


def test_files_that_no_job_used_are_dropped_after_a_week(project):
    def upload():
        return start_import(project, ContentFile(b"{}", "rows"), ImportOptions(), actor="test").arguments["stored"]

    old, recent = upload(), upload()
    os.utime(default_storage.path(old), (0, 0))
    upload()
    assert (default_storage.exists(old), default_storage.exists(recent)) == (False, True)
