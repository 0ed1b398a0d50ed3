"""Starting a project for someone who is known only by a token."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction

from tiebreak.errors import Conflict
from tiebreak.projects import audit
from tiebreak.projects.configuring import check_slug, configure
from tiebreak.projects.models import Project, Role
from tiebreak.projects.tokens import issue_token


@transaction.atomic
def start_project(slug: str, settings: Mapping[str, Any], *, curator: str) -> tuple[Project, str]:
    """The new project, and a token for its first curator. An existing project is never handed over."""
    project, created = Project.objects.get_or_create(slug=check_slug(slug), defaults={"name": slug})
    if not created:
        raise Conflict(f"There is already a project {slug!r}.", field="slug")
    audit.record(project, curator, "created project", slug)
    configure(project, settings, actor=curator)
    return project, issue_token(project, curator, Role.CURATOR, actor=curator)[1]
