from typing import Any

from tiebreak.projects.models import AuditEntry, Project
from tiebreak.text import storable

COMMAND_LINE = "command line"


def record(
    project: Project, actor: str, action: str, subject: object = "", *, reason: str = "", **details: Any
) -> AuditEntry:
    """Call this in the transaction that makes the change."""
    return AuditEntry.objects.create(
        project=project,
        actor=actor,
        action=action,
        subject=storable(str(subject)),
        reason=storable(reason),
        details=details,
    )
