"""Which batch a row belongs to, and what the gate and curators make of batches."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from django.db import transaction
from django.dispatch import receiver
from numpy.typing import ArrayLike, NDArray

from learning.versions.models import GateDecision, ModelVersion
from learning.versions.swapping import version_swapped
from routing.router.models import KIND, Batch
from tiebreak.errors import Conflict
from tiebreak.projects import audit
from tiebreak.projects.models import Project

State = Batch.State


class Batches(list[Batch]):
    """A project's batches. The unsaved ones hold what has come in since the last retrain."""

    def __init__(self, project: Project) -> None:
        super().__init__(Batch.objects.filter(project=project.pk).select_related("file").order_by("pk"))
        self.project = project

    def add(self, **facts: Any) -> int:
        self.append(Batch(project=self.project, **facts))
        return len(self) - 1

    def places(self, origin: str, keys: ArrayLike) -> NDArray[np.int64]:
        """The batch of each outcome, feedback event or judgment, from its primary key. Call it once per origin."""
        keys = np.asarray(keys, np.int64)
        own = [place for place, batch in enumerate(self) if batch.origin == origin]
        last = self[own[-1]].until if own else 0
        if fresh := int((keys > last).sum()):
            own.append(self.add(origin=origin, after=last, until=int(keys.max()), size=fresh))
        return np.array(own, np.int64)[np.searchsorted([self[place].until for place in own], keys)]

    def quarantined(self) -> set[int]:
        return {place for place, batch in enumerate(self) if batch.state == State.QUARANTINED}

    def is_new(self, places: Iterable[int], source: str) -> bool:
        return any(self[place].state == State.NEW and source not in self[place].judged_sources for place in places)


def suspects(used: Sequence[Batch]) -> list[Batch]:
    """What a regression is put down to: new batches before those that were tried, and production before reference."""
    for state, reference in product((State.NEW, State.TRIED), (False, True)):
        if found := [batch for batch in used if (batch.state, batch.reference) == (state, reference)]:
            return found
    return []


def mark(batch: Batch, state: str, reason: str, version: ModelVersion | None = None) -> None:
    """Record the gate's finding, unless a curator has quarantined the batch meanwhile. Call it in a transaction."""
    facts = {"state": state, "reason": reason, "version": version, "judged_sources": batch.judged_sources}
    if batch.pk is None:
        batch.save()
    Batch.objects.filter(pk=batch.pk).exclude(state=State.QUARANTINED).update(**facts)


@receiver(version_swapped)
def accept_approved(sender: object, decision: GateDecision, **_: Any) -> None:
    if decision.kind == KIND:
        Batch.objects.filter(version=decision.version, state=State.TRIED).update(state=State.ACCEPTED)


def release(batch: Batch, *, actor: str, reason: str = "", reference: bool = False) -> None:
    """Its rows are new again, and must pass the gate again. With `reference`, they are trusted instead."""
    if not reference and batch.state != State.QUARANTINED:
        raise Conflict(f"{batch} is not quarantined.")
    if reference and batch.reference and batch.state != State.QUARANTINED:
        raise Conflict(f"{batch} holds reference rows already.")
    batch.reference, batch.judged_sources = reference or batch.reference, []
    _by_hand(batch, State.NEW, "trusted" if reference else "released", actor, reason)


def quarantine(batch: Batch, *, actor: str, reason: str = "") -> None:
    """No later retrain learns from it. A version that already has goes on serving."""
    if batch.state == State.QUARANTINED:
        raise Conflict(f"{batch} is quarantined already.")
    _by_hand(batch, State.QUARANTINED, "quarantined", actor, reason)


@transaction.atomic
def _by_hand(batch: Batch, state: str, action: str, actor: str, reason: str) -> None:
    entry = audit.record(batch.project, actor, f"{action} a router batch", batch, reason=reason)
    batch.state, batch.reason = state, f"{action.capitalize()} by {actor}. {entry.reason}".strip()
    batch.save()


CHANGES: dict[str, Callable[..., None]] = {
    "release": release,
    "quarantine": quarantine,
    "trust": partial(release, reference=True),
}
