"""Which batch a row belongs to, and what the gate and curators make of batches."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from django.db import transaction
from django.dispatch import receiver
from numpy.typing import ArrayLike, NDArray

from annotations.models import Judgment
from learning.feedback.models import Event
from learning.versions.lineage import Lineage, Rows, Withdrawal, keys_of
from learning.versions.models import GateDecision, ModelVersion
from learning.versions.serving import active_version
from learning.versions.swapping import lock_versions, review, version_swapped
from routing.router.models import KIND, Batch, StoredLine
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

    def on_trial(self, places: Iterable[int]) -> list[int]:
        """Return those that the gate may quarantine: production batches that no version has been swapped in with."""
        return sorted(at for at in set(places) if self[at].state != State.ACCEPTED and not self[at].reference)

    def is_new(self, places: Iterable[int], source: str) -> bool:
        return any(self[place].state == State.NEW and source not in self[place].judged_sources for place in places)


def mark(batch: Batch, state: str, reason: str, version: ModelVersion | None = None) -> None:
    """Record the gate's finding, unless a curator has quarantined the batch meanwhile. Call it in a transaction."""
    facts = {"state": state, "reason": reason, "version": version, "judged_sources": batch.judged_sources}
    if batch.pk is None:
        batch.save()
    Batch.objects.filter(pk=batch.pk).exclude(state=State.QUARANTINED).update(**facts)


@receiver(version_swapped)
def accept_approved(sender: object, decision: GateDecision, **_: Any) -> None:
    if decision.kind == KIND and decision.version:
        Batch.objects.filter(version=decision.version, state=State.TRIED).update(state=State.ACCEPTED)


def withdrawals(project: Project) -> Iterator[Withdrawal]:
    for batch in Batch.objects.filter(project=project, state=State.QUARANTINED).order_by("pk"):
        yield Withdrawal(f"batch {batch.pk}", f"router batch {batch.pk} was quarantined", _rows_of(batch))


def _rows_of(batch: Batch) -> Rows:
    if batch.file_id:
        return {StoredLine: keys_of(StoredLine.objects.filter(batch=batch.file_id))}
    tables: dict[str, Any] = {
        Batch.Origin.OUTCOMES: StoredLine.objects.filter(batch=None),
        Batch.Origin.THUMBS: Event.objects.all(),
        Batch.Origin.VOTES: Judgment.objects.all(),
    }
    rows = tables[batch.origin].filter(project=batch.project_id, pk__gt=batch.after, pk__lte=batch.until)
    return {rows.model: keys_of(rows)}


@transaction.atomic
def release(batch: Batch, *, actor: str, reason: str = "", reference: bool = False) -> dict[str, Any]:
    """Make its rows new again, to face the gate, or with `reference` to be trusted. Returns what `review` does."""
    _lock(batch)
    if not reference and batch.state != State.QUARANTINED:
        raise Conflict(f"{batch} is not quarantined.")
    if reference and batch.reference and batch.state != State.QUARANTINED:
        raise Conflict(f"{batch} holds reference rows already.")
    was_quarantined = batch.state == State.QUARANTINED
    batch.reference, batch.judged_sources = reference or batch.reference, []
    batch.released |= was_quarantined
    _by_hand(batch, State.NEW, "trusted" if reference else "released", actor, reason)
    report = review(batch.project, actor=actor)
    if was_quarantined and (active := active_version(batch.project, KIND)):
        learned = Lineage.of(active)
        # Were it left new, the next bad batch would be put down to it too, and stop this version again.
        if any(np.isin(keys, learned.keys(table)).any() for table, keys in _rows_of(batch).items()):
            batch.state = State.ACCEPTED
            batch.save()
    return report


@transaction.atomic
def quarantine(batch: Batch, *, actor: str, reason: str = "") -> dict[str, Any]:
    """Keep it from every retrain, and stop the versions that learned from it. Returns what `review` does."""
    _lock(batch)
    if batch.state == State.QUARANTINED:
        raise Conflict(f"{batch} is quarantined already.")
    _by_hand(batch, State.QUARANTINED, "quarantined", actor, reason)
    return review(batch.project, actor=actor)


@transaction.atomic
def preview_quarantine(project: Project, chosen: Iterable[Batch]) -> dict[str, Any]:
    """Say which versions a quarantine of these batches would stop, and change nothing."""
    lock_versions(project)
    Batch.objects.filter(pk__in=[batch.pk for batch in chosen]).update(state=State.QUARANTINED)
    report = review(project, actor="", dry_run=True)
    transaction.set_rollback(True)
    return report


def _lock(batch: Batch) -> None:
    lock_versions(batch.project)
    batch.refresh_from_db()


def _by_hand(batch: Batch, state: str, action: str, actor: str, reason: str) -> None:
    entry = audit.record(batch.project, actor, f"{action} a router batch", batch, reason=reason)
    batch.state, batch.reason = state, f"{action.capitalize()} by {actor}. {entry.reason}".strip()
    batch.save()


CHANGES: dict[str, Callable[..., dict[str, Any]]] = {
    "release": release,
    "quarantine": quarantine,
    "trust": partial(release, reference=True),
}
