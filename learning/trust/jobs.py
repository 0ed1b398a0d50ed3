"""The mathematics is imported inside the job, so that other processes start without it."""

from typing import Any

from tiebreak.jobs import registry
from tiebreak.jobs.context import JobContext

PREVIEW = "preview_exclusion"


def run_preview(job: JobContext) -> dict[str, Any]:
    from learning.trust.preview import preview_exclusion

    return preview_exclusion(job.project, job.arguments["annotators"], job.progress)


registry.register(PREVIEW, run_preview, label="Exclusion preview")
