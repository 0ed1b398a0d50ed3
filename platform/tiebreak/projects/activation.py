"""Ending a member's access, and giving it back."""

from django.db import transaction

from tiebreak.errors import Conflict
from tiebreak.projects import audit
from tiebreak.projects.models import Member


@transaction.atomic
def set_active(member: Member, active: bool, *, by: Member) -> None:
    """Their votes stay either way."""
    if member == by and not active:
        raise Conflict("You cannot end your own access. Ask another curator.", field="is_active")
    if member.is_active != active:
        member.is_active = active
        member.save(update_fields=["is_active"])
        audit.record(member.project, by.name, "reactivated member" if active else "deactivated member", member)
