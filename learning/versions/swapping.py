"""Acting on the gate's verdict, and curators' rollbacks."""

import io
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from django.db import transaction
from django.db.models import Max
from django.dispatch import Signal
from numpy.typing import NDArray

from learning.versions.models import ActiveVersion, GateDecision, ModelVersion
from tiebreak.errors import Conflict
from tiebreak.jobs.context import JobContext
from tiebreak.projects import audit
from tiebreak.projects.models import Project

if TYPE_CHECKING:
    from learning.stats.gate import Verdict

GATE = "gate"
ROLLBACK, ACTIVATION = "rollback", "activation"

# Sent with `decision`, a GateDecision, in the transaction that swaps.
version_swapped = Signal()


@dataclass(frozen=True)
class Candidate:
    arrays: Mapping[str, NDArray[Any]]
    encoder: str
    revision: str
    settings: dict[str, Any]
    metrics: dict[str, Any]


def submit(
    job: JobContext,
    kind: str,
    verdict: "Verdict",
    candidate: Candidate | None = None,
    *,
    against: ModelVersion | None,
    dry_run: bool = False,
    hold: bool = False,
) -> dict[str, Any]:
    """Record the verdict and, if it says so, swap. `against` is the version that was active when judging began.

    With `hold`, a candidate that passed is stored for a curator to activate. A dry run stores nothing.
    """
    from learning.stats import gate

    if verdict.decision == gate.SWAP and (dry_run or hold):
        verdict = verdict.overruled(gate.WOULD_SWAP, verdict.reason)
    metrics = candidate.metrics if candidate else {}
    if dry_run:
        return {**asdict(verdict), "swapped": False, "version": None, "metrics": metrics}
    passed, artifact = verdict.decision in (gate.SWAP, gate.WOULD_SWAP), io.BytesIO()
    if passed and candidate:
        np.savez(artifact, allow_pickle=False, **candidate.arrays)
    with job.commit():
        slot, version = _locked_slot(job.project, kind), None
        if passed and slot.version_id != (against and against.pk):
            verdict = verdict.overruled(gate.NO_IMPROVEMENT, "Another version became active meanwhile. Train again.")
        elif passed:
            assert candidate is not None
            last = ModelVersion.objects.filter(project=job.project, kind=kind).aggregate(last=Max("number", default=0))
            facts = {name: value for name, value in vars(candidate).items() if name != "arrays"}
            version = ModelVersion.objects.create(
                project=job.project, kind=kind, number=last["last"] + 1, artifact=artifact.getvalue(), **facts
            )
        swapped = verdict.decision == gate.SWAP
        _record(slot, version, swapped=swapped, actor=GATE, metrics=metrics, **asdict(verdict))
    return {**asdict(verdict), "swapped": swapped, "version": version and version.number, "metrics": metrics}


@transaction.atomic
def roll_back(project: Project, kind: str, *, actor: str, reason: str = "") -> dict[str, Any]:
    """Serve the version that the active one replaced. Doing it again goes further back."""
    slot = _locked_slot(project, kind)
    arrivals = GateDecision.objects.filter(project=project, kind=kind, version=slot.version_id, swapped=True)
    arrival = arrivals.exclude(decision=ROLLBACK).order_by("pk").last()
    if arrival is None or arrival.previous is None:
        raise Conflict(f"There is no earlier {kind} version to go back to.")
    return _by_hand(slot, arrival.previous, ROLLBACK, actor, reason or f"Back to version {arrival.previous.number}.")


@transaction.atomic
def activate(version: ModelVersion, *, actor: str, reason: str = "") -> dict[str, Any]:
    """Serve a stored version: approve one that was held, or undo a rollback."""
    slot = _locked_slot(version.project, version.kind)
    if slot.version_id == version.pk:
        raise Conflict(f"{version} is active already.")
    return _by_hand(slot, version, ACTIVATION, actor, reason or f"A curator chose version {version.number}.")


def _by_hand(slot: ActiveVersion, version: ModelVersion, decision: str, actor: str, reason: str) -> dict[str, Any]:
    entry = audit.record(slot.project, actor, f"{decision} of a version", version, reason=reason)
    _record(slot, version, swapped=True, actor=actor, decision=decision, reason=entry.reason)
    return {"decision": decision, "reason": entry.reason, "swapped": True, "version": version.number}


def _locked_slot(project: Project, kind: str) -> ActiveVersion:
    return ActiveVersion.objects.select_for_update().get_or_create(project=project, kind=kind)[0]


def _record(slot: ActiveVersion, version: ModelVersion | None, **facts: Any) -> None:
    decision = GateDecision.objects.create(
        project=slot.project, kind=slot.kind, previous_id=slot.version_id, version=version, **facts
    )
    if decision.swapped:
        slot.version = version
        slot.save()
        version_swapped.send(GateDecision, decision=decision)
