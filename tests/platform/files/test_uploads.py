import json
import os
from datetime import UTC, datetime

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage, default_storage

from annotations.models import Judgment
from support.rows import row
from tiebreak.files.models import StoredFile
from tiebreak.files.options import ImportOptions
from tiebreak.files.uploads import import_upload, start_import
from tiebreak.jobs.queue import JobContext
from tiebreak.jobs.worker import claim, put_back, run


@pytest.fixture
def upload(project):
    content = json.dumps(row(winner="a")).encode()
    return lambda: start_import(project, ContentFile(content, "rows"), ImportOptions(), actor="test")


def test_files_that_no_job_used_are_dropped_after_a_week(upload):
    old, recent = upload().arguments["stored"], upload().arguments["stored"]
    if isinstance(default_storage, FileSystemStorage):
        os.utime(default_storage.path(old), (0, 0))
    else:
        StoredFile.objects.filter(name=old).update(created=datetime(2000, 1, 1, tzinfo=UTC))
    upload()
    assert (default_storage.exists(old), default_storage.exists(recent)) == (False, True)


def test_an_import_whose_worker_dies_at_the_last_moment_still_succeeds_once(upload):
    job = claim(upload().pk)
    import_upload(JobContext(job))
    put_back(job, "The worker stopped before it recorded the result.")
    run(job.pk)
    job.refresh_from_db()
    assert (job.status, Judgment.objects.count()) == ("succeeded", 1)
    assert not default_storage.exists(job.arguments["stored"])
