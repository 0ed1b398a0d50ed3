"""Stops work as a kill does, with no chance to tidy up."""

import json
from itertools import count
from unittest.mock import patch

import pytest

from tiebreak.files import pipeline
from tiebreak.files.options import ImportOptions
from tiebreak.files.readers import Source


def dying(doing, after):
    """A progress report that stops the work the `after`-th time that it is said to be `doing` something."""
    reports = count(1)

    def progress(done, total, message):
        if message.startswith(doing) and next(reports) >= after:
            raise KeyboardInterrupt

    return progress


def kill_import(project, folder, rows, **options):
    """The first two rows are written, and stay hidden."""
    (path := folder / "killed.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    given = ImportOptions(**options)
    with patch.object(pipeline, "ROWS_PER_WRITE", 2), pytest.raises(KeyboardInterrupt):
        pipeline.import_files(project, [Source(path, "killed")], given, actor="test", progress=dying("Importing", 2))
