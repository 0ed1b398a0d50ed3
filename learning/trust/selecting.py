"""Finding the annotators whom a decision is about."""

from collections.abc import Sequence

from annotations.models import Annotator
from tiebreak.errors import BadInput
from tiebreak.projects.models import Project
from tiebreak.text import shorten, storable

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
