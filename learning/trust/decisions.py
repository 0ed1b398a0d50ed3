"""What the admin, the API and the command need for a decision: the annotators that it names, and the preview job."""

from collections.abc import Sequence
from typing import Any

from annotations import vocabulary
from annotations.models import Annotator
from learning.stats.trust.rules import FLAGS
from tiebreak.errors import BadInput
from tiebreak.jobs import queue
from tiebreak.jobs.queue import JobContext
from tiebreak.projects.models import Project
from tiebreak.text import shorten, storable

PREVIEW = "preview_exclusion"
# Their keys must fit in an address.
MAX_ANNOTATORS = 400


def find_annotators(project: Project, names: Sequence[str]) -> list[Annotator]:
    if len(names) > MAX_ANNOTATORS:
        raise BadInput(f"Name at most {MAX_ANNOTATORS} annotators at once.", field="annotators")
    names = [storable(name) for name in names]
    found = {one.name: one for one in Annotator.objects.filter(project=project, name__in=names).order_by("pk")}
    if missing := [name for name in names if name not in found]:
        raise BadInput(f"{project.slug} has no annotator called {shorten(missing[0])!r}.", field="annotators")
    return list(found.values())


def run_preview(job: JobContext) -> dict[str, Any]:
    # Imported here, so that other processes start without the mathematics.
    from learning.trust.preview import preview_exclusion

    return preview_exclusion(job.project, job.arguments["annotators"], job.progress)


queue.register(PREVIEW, run_preview, label="Exclusion preview")
vocabulary.FLAGS.sources.append(lambda project: FLAGS)
