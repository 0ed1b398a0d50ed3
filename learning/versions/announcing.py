"""Tells webhooks of each swap. A curator's reason is their own text, so it stays out."""

from typing import Any

from django.dispatch import receiver

from learning.versions.models import GateDecision
from learning.versions.swapping import version_swapped
from tiebreak.webhooks.events import emit
from tiebreak.webhooks.models import Event

FACTS = ("kind", "decision", "baseline", "candidate", "improvement")


@receiver(version_swapped)
def announce_swap(decision: GateDecision, **_: Any) -> None:
    versions = {
        "version": decision.version and decision.version.number,
        "previous": decision.previous and decision.previous.number,
        "withdrawn": decision.previous.withdrawn if decision.previous else [],
    }
    emit(decision.project, Event.VERSION_SWAPPED, {**versions, **{name: getattr(decision, name) for name in FACTS}})
