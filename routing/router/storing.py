"""Lines into and out of the database."""

import json
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from learning.versions.serving import active_version
from routing.router.lines import Line
from routing.router.models import KIND, Batch, StoredLine
from tiebreak import bulk
from tiebreak.errors import BadInput
from tiebreak.projects.models import Project

COLUMNS = tuple(field.name for field in fields(Line) if field.name != "stored_key")
AS_JSON = ("scores", "costs")


def columns_of(line: Line) -> dict[str, Any]:
    return {name: json.dumps(getattr(line, name)) if name in AS_JSON else getattr(line, name) for name in COLUMNS}


def stored_lines(project: Project) -> Iterator[tuple[int, int | None, str, Line]]:
    """Each line after its primary key, import and key, in order of arrival."""
    for page in bulk.pages(StoredLine.objects.filter(project=project), "batch", "key", *COLUMNS):
        for pk, batch, key, *plain, scores, costs, task, embedding in page:
            parts: list[Any] = [*plain, json.loads(scores), json.loads(costs), task, embedding and bytes(embedding)]
            yield pk, batch, key, Line(*parts)


class Sizes:
    """Refuses an embedding whose size is not that of the project's others."""

    def __init__(self, project: Project) -> None:
        self.size = 0
        if project.pk is not None:
            set_aside = Batch.objects.filter(project=project, state=Batch.State.QUARANTINED).exclude(file=None)
            embedded = StoredLine.objects.filter(project=project, embedding__isnull=False)
            for vector in embedded.exclude(batch__in=set_aside.values("file")).values_list("embedding", flat=True)[:1]:
                self.size = len(vector or b"") // 4
            if not self.size and (active := active_version(project, KIND)):
                self.size = active.settings["embedding_size"]

    def check(self, line: Line) -> Line:
        self.size = self.size or line.size
        if line.size not in (0, self.size):
            raise BadInput(f"the embedding has size {line.size}, but the project's other rows have size {self.size}")
        return line
