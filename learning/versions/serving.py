"""The active version, ready to use. Every call checks which one that is, so a swap reaches all processes at once."""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar, cast

from learning.versions.models import ActiveVersion, ModelVersion
from tiebreak.errors import Conflict
from tiebreak.projects.models import Project

T = TypeVar("T")
VERSIONS_IN_MEMORY = 8


def active_version(project: Project, kind: str) -> ModelVersion | None:
    return ModelVersion.objects.filter(serving__project=project, serving__kind=kind).first()


def active_model(project: Project, kind: str, build: Callable[[ModelVersion], T]) -> T:
    """`build(version)` runs once per process and version."""
    active = ActiveVersion.objects.filter(project=project, kind=kind).exclude(version=None)
    for pk, created in active.values_list("version", "version__created"):
        return cast(T, _built(build, pk, created))
    raise Conflict(f"The project {project.slug!r} has no {kind} model yet. Train one first.")


@lru_cache(VERSIONS_IN_MEMORY)
def _built(build: Callable[[ModelVersion], object], pk: int, created: object) -> object:
    """`created` is in the key because a restored database may use a primary key again."""
    return build(ModelVersion.objects.get(pk=pk))
