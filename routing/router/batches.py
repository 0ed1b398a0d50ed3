"""Keeps track of batches: which one a row is in, what the gate finds of each, and how a curator overrules it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from django.db import transaction
from django.db.models import Q, QuerySet
from django.dispatch import receiver
from numpy.typing import ArrayLike, NDArray

from annotations.models import Annotator, Judgment
from learning.feedback.models import Event
from learning.versions.lineage import Lineage, Rows, Withdrawal, keys_of
from learning.versions.models import ACTIVATION, GateDecision, ModelVersion
from learning.versions.serving import active_version
from learning.versions.swapping import GATE, lock_versions, review, version_swapped
from routing.router.models import KIND, Batch, StoredLine
from tiebreak.errors import Conflict
from tiebreak.projects import audit
from tiebreak.projects.models import Project

State = Batch.State
BY_JUDGE = Q(annotator__kind=Annotator.Kind.MODEL)


class BatchList(list[Batch]):
    """A project's batches. The unsaved ones at its end hold the rows that have arrived since the last retrain."""

    def __init__(self, project: Project) -> None:
        super().__init__(Batch.objects.filter(project=project.pk).select_related("file").order_by("pk"))
        self.project = project

    def add(self, **fields: Any) -> int:
        self.append(Batch(project=self.project, **fields))
        return len(self) - 1

    def indexes_of(self, origin: str, keys: ArrayLike) -> NDArray[np.int64]:
        """Return the batch of each outcome, feedback event or judgment, by primary key. Call it once per origin."""
        keys = np.asarray(keys, np.int64)
        own = [index for index, batch in enumerate(self) if batch.origin == origin]
        last = self[own[-1]].until if own else 0
        if fresh := int((keys > last).sum()):
            own.append(self.add(origin=origin, after=last, until=int(keys.max()), size=fresh))
        return np.array(own, np.int64)[np.searchsorted([self[index].until for index in own], keys)]

    def quarantined(self) -> set[int]:
        return {index for index, batch in enumerate(self) if batch.state == State.QUARANTINED}

    def suspects(self, indexes: Iterable[int]) -> list[int]:
        """Return the batches that the gate may quarantine: production batches that are not yet accepted."""
        return sorted(at for at in set(indexes) if self[at].state != State.ACCEPTED and not self[at].reference)

    def is_new(self, indexes: Iterable[int], source: str) -> bool:
        return any(self[index].state == State.NEW and source not in self[index].judged_sources for index in indexes)

    def settle(
        self,
        used: Iterable[int],
        faults: Mapping[int, str],
        filtered: Collection[int],
        source: str,
        result: Mapping[str, Any] | None,
    ) -> None:
        """Store what a retrain found of the batches that it `used`. Call it in the transaction of the gate's decision.

        `faults` says why each bad batch is bad. Of those in `filtered`, only the rows from `source` were judged, so
        they stay new. `result` is the gate's decision on the others, or None if no candidate was judged.
        """
        version = self.project.versions.filter(kind=KIND, number=result["version"]).first() if result else None
        for index in used:
            batch = self[index]
            if index in faults and index in filtered:
                batch.judged_sources = sorted({*batch.judged_sources, source})
                _mark(batch, State.NEW, f"Its rows from {source} were left out. {faults[index]}")
            elif index in faults:
                _mark(batch, State.QUARANTINED, faults[index])
            elif result and index in filtered and batch.state == State.NEW:
                batch.judged_sources = sorted({*batch.judged_sources, source})
                _mark(batch, State.NEW, f"Only its rows from {', '.join(batch.judged_sources)} have been judged.")
            elif result and batch.state != State.ACCEPTED:
                _mark(batch, State.ACCEPTED if result["swapped"] else State.TRIED, result["reason"], version)
        if faults:
            review(self.project, actor=GATE)


def _mark(batch: Batch, state: str, reason: str, version: ModelVersion | None = None) -> None:
    """Store the gate's finding, unless a curator has quarantined the batch meanwhile."""
    fields = {"state": state, "reason": reason, "version": version, "judged_sources": batch.judged_sources}
    if batch.pk is None:
        batch.save()
    Batch.objects.filter(pk=batch.pk).exclude(state=State.QUARANTINED).update(**fields)


def reference_batches(project: Project) -> QuerySet[Batch]:
    return Batch.objects.filter(project=project.pk, reference=True).exclude(state=State.QUARANTINED)


@receiver(version_swapped)
def accept_approved(sender: object, decision: GateDecision, **_: Any) -> None:
    if decision.kind == KIND and decision.version:
        Batch.objects.filter(version=decision.version, state=State.TRIED).update(state=State.ACCEPTED)


@receiver(version_swapped)
def trust_approved_duels(sender: object, decision: GateDecision, **_: Any) -> None:
    """Take the verdicts that a held version learned from as reference rows, once a curator has vouched for it."""
    version = decision.version
    if decision.kind != KIND or decision.decision != ACTIVATION or version is None or version.withdrawn:
        return
    if not GateDecision.objects.filter(version=version, swapped=True).exclude(pk=decision.pk).exists():
        judged = Batch.objects.filter(
            project=version.project_id, origin=Batch.Origin.DUELS, created__lte=version.created
        )
        judged.filter(state__in=(State.TRIED, State.ACCEPTED)).update(reference=True, state=State.ACCEPTED)


def withdrawals(project: Project) -> Iterator[Withdrawal]:
    for batch in Batch.objects.filter(project=project, state=State.QUARANTINED).order_by("pk"):
        yield Withdrawal(f"batch {batch.pk}", f"router batch {batch.pk} was quarantined", _rows_of(batch))


def _rows_of(batch: Batch) -> Rows:
    if batch.file_id:
        return {StoredLine: keys_of(StoredLine.objects.filter(batch=batch.file_id))}
    tables: dict[str, Any] = {
        Batch.Origin.OUTCOMES: StoredLine.objects.filter(batch=None),
        Batch.Origin.THUMBS: Event.objects.all(),
        Batch.Origin.VOTES: Judgment.objects.exclude(BY_JUDGE),
        Batch.Origin.DUELS: Judgment.objects.filter(BY_JUDGE),
    }
    rows = tables[batch.origin].filter(project=batch.project_id, pk__gt=batch.after, pk__lte=batch.until)
    return {rows.model: keys_of(rows)}


@transaction.atomic
def release(batch: Batch, *, actor: str, reason: str = "", reference: bool = False) -> dict[str, Any]:
    """Let a batch face the gate again, or with `reference` trust its rows. Returns the report of `review`."""
    _lock(batch)
    if not reference and batch.state != State.QUARANTINED:
        raise Conflict(f"{batch} is not quarantined.")
    if reference and batch.reference and batch.state != State.QUARANTINED:
        raise Conflict(f"{batch} holds reference rows already.")
    was_quarantined = batch.state == State.QUARANTINED
    batch.reference, batch.judged_sources = reference or batch.reference, []
    batch.released |= was_quarantined
    _record_change(batch, State.NEW, "trusted" if reference else "released", actor, reason)
    report = review(batch.project, actor=actor)
    if was_quarantined and (active := active_version(batch.project, KIND)):
        learned = Lineage.of(active)
        # If it stayed new, it would share the blame for the next bad batch, and stop this version again.
        if any(np.isin(keys, learned.keys(table)).any() for table, keys in _rows_of(batch).items()):
            batch.state = State.ACCEPTED
            batch.save()
    return report


@transaction.atomic
def quarantine(batch: Batch, *, actor: str, reason: str = "") -> dict[str, Any]:
    """Keep a batch from every retrain, and stop the versions that learned from it. Returns the report of `review`."""
    _lock(batch)
    if batch.state == State.QUARANTINED:
        raise Conflict(f"{batch} is quarantined already.")
    _record_change(batch, State.QUARANTINED, "quarantined", actor, reason)
    return review(batch.project, actor=actor)


@transaction.atomic
def preview_quarantine(project: Project, chosen: Iterable[Batch]) -> dict[str, Any]:
    """Report which versions a quarantine of these batches would stop, and change nothing."""
    lock_versions(project)
    Batch.objects.filter(pk__in=[batch.pk for batch in chosen]).update(state=State.QUARANTINED)
    report = review(project, actor="", dry_run=True)
    transaction.set_rollback(True)
    return report


def _lock(batch: Batch) -> None:
    lock_versions(batch.project)
    batch.refresh_from_db()


def _record_change(batch: Batch, state: str, action: str, actor: str, reason: str) -> None:
    entry = audit.record(batch.project, actor, f"{action} a router batch", batch, reason=reason)
    batch.state, batch.reason = state, f"{action.capitalize()} by {actor}. {entry.reason}".strip()
    batch.save()


CHANGES: dict[str, Callable[..., dict[str, Any]]] = {
    "release": release,
    "quarantine": quarantine,
    "trust": partial(release, reference=True),
}
