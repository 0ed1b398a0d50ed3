"""Writing a project's audit log."""

from typing import Any

from tiebreak.projects.models import AuditEntry, Project
from tiebreak.text import storable

COMMAND_LINE = "command line"


def record(
    project: Project, actor: str, action: str, subject: object = "", *, reason: str = "", **details: Any
) -> AuditEntry:
    """Add an entry. Call this in the transaction that makes the change."""
    return AuditEntry.objects.create(
        project=project,
        actor=actor,
        action=action,
        subject=storable(str(subject)),
        reason=storable(reason),
        details=details,
    )


def record_correction(
    project: Project, actor: str, action: str, subject: object = "", *, reason: str = "", **details: Any
) -> AuditEntry:
    """Record a change that moves or removes stored rows, in the transaction that makes it."""
    return record(project, actor, action, subject, reason=reason, correction=True, **details)


def count_corrections(project: Project) -> int:
    """Count the project's corrections. A reader who holds no lock can tell by this whether rows have moved."""
    return project.audit_entries.filter(details__has_key="correction").count()
