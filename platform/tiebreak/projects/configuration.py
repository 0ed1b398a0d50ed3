"""Finding and creating projects, and changing their settings."""

import re
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.dispatch import Signal

from tiebreak.errors import BadInput, Conflict
from tiebreak.projects import audit, options
from tiebreak.projects.credentials import issue_token
from tiebreak.projects.members import clean_name, join_as_curator
from tiebreak.projects.models import Project, Role
from tiebreak.text import shorten, storable

SLUG = re.compile(r"[A-Za-z0-9_-]{1,64}")

# Sent with `project` when its new settings are about to be saved. A receiver may refuse them with `BadInput`.
settings_changing = Signal()
# Sent with `project` and `changed` (the keys), once the change is stored.
settings_changed = Signal()


def check_slug(slug: str) -> str:
    if not SLUG.fullmatch(slug):
        raise BadInput(
            f"{shorten(slug)!r} cannot name a project: use up to 64 letters, digits, hyphens and underscores.",
            field="slug",
        )
    return slug


def find_project(slug: str) -> Project:
    project = Project.objects.filter(slug=check_slug(slug)).first()
    if project is None:
        known = ", ".join(Project.objects.order_by("slug").values_list("slug", flat=True)[:20]) or "none yet"
        raise BadInput(f"There is no project {slug!r} (projects: {known}).")
    return project


def find_or_create_project(slug: str) -> Project:
    return Project.objects.get_or_create(slug=check_slug(slug), defaults={"name": slug})[0]


def describe(project: Project) -> dict[str, Any]:
    return {"slug": project.slug, "name": project.name, "guidelines": project.guidelines, **options.current(project)}


def create_or_configure(slug: str, changes: Mapping[str, Any], *, actor: str) -> Project:
    """Apply `changes` to the project, creating it if need be. A refused change creates no project."""
    # Receivers of `settings_changed` may rewrite every comparison, and voters must get in between the chunks.
    in_use = Project.objects.filter(slug=check_slug(slug)).exists()
    with nullcontext() if in_use else transaction.atomic():
        project = find_or_create_project(slug)
        configure(project, changes, actor=actor)
    return project


def configure(project: Project, changes: Mapping[str, Any], *, actor: str) -> None:
    """Change settings, `name` or `guidelines`: all of them or, if one is refused, none."""
    changes = dict(changes)
    with transaction.atomic():
        project.refresh_from_db(from_queryset=Project.objects.select_for_update(no_key=True))
        before = describe(project)
        name = clean_name(changes.pop("name", project.name))
        guidelines = changes.pop("guidelines", project.guidelines)
        if not isinstance(guidelines, str):
            raise BadInput("The guidelines must be text.", field="guidelines")
        project.settings = options.clean(project.settings, changes)
        project.name, project.guidelines = name, storable(guidelines)
        settings_changing.send(Project, project=project)
        changed = {key: [before[key], value] for key, value in describe(project).items() if value != before[key]}
        project.save()
        if changed:
            audit.record(project, actor, "changed settings", ", ".join(changed), changes=changed)
    if changed:
        settings_changed.send(Project, project=project, changed=set(changed))


@transaction.atomic
def start_project(slug: str, settings: Mapping[str, Any], *, curator: str) -> tuple[Project, str]:
    """Create a project through the API. Return it, and a token for its first curator."""
    project, created = Project.objects.get_or_create(slug=check_slug(slug), defaults={"name": slug})
    if not created:
        raise Conflict(f"There is already a project {slug!r}.", field="slug")
    audit.record(project, curator, "created project", slug)
    configure(project, settings, actor=curator)
    return project, issue_token(project, curator, Role.CURATOR, actor=curator)[1]


@transaction.atomic
def create_project(creator: User, *, name: str, slug: str, guidelines: str) -> Project:
    """Create a project through the admin, with `creator` as its curator."""
    project, created = Project.objects.get_or_create(
        slug=check_slug(slug), defaults={"name": clean_name(name), "guidelines": guidelines}
    )
    if not created:
        raise Conflict(f"Another project has the short name {slug!r}.", field="slug")
    audit.record(project, creator.username, "created project", project)
    join_as_curator(project, creator)
    return project
