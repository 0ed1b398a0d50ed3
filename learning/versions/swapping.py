"""Changes which version serves: by the gate's verdict, by a curator's choice, or because data was withdrawn."""

import io
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from django.apps import AppConfig
from django.db import connection, transaction
from django.db.models import Max
from django.db.models.signals import post_migrate
from django.dispatch import Signal, receiver
from numpy.typing import NDArray

from learning.encoder.encoders import Pin
from learning.stats import gate
from learning.versions.lineage import LEARNERS, Lineage, Withdrawals, pack, update_taints
from learning.versions.models import (
    ACTIVATION,
    FALLBACK,
    REINSTATEMENT,
    REJECTION,
    ROLLBACK,
    WITHDRAWN,
    ActiveVersion,
    GateDecision,
    ModelVersion,
    Removal,
    StoredLineage,
)
from learning.versions.serving import clean_version, objection_to, with_states
from tiebreak.db.locks import lock_key
from tiebreak.db.schema import is_behind
from tiebreak.errors import Conflict
from tiebreak.files.retraction import Removed, data_withdrawn
from tiebreak.jobs import queue
from tiebreak.jobs.models import Job, Status, job_key
from tiebreak.jobs.queue import JobContext, enqueue
from tiebreak.projects import audit
from tiebreak.projects.models import Project
from tiebreak.projects.text_places import Place, register
from tiebreak.webhooks.events import emit
from tiebreak.webhooks.models import Event

# The actor of automatic decisions.
GATE = "gate"
REVIEW = "review_versions"

# Sent with `decision`, a GateDecision, in the transaction that swaps.
version_swapped = Signal()

# The records of training may quote users' texts. A version's weights are never changed.
register(
    Place(ModelVersion, "versions' metrics", remarks=["metrics"]),
    Place(GateDecision, "gate decisions", remarks=["reason", "metrics"]),
)


@dataclass(frozen=True)
class Candidate:
    """A newly trained model that is put to the gate."""

    arrays: Mapping[str, NDArray[Any]]
    encoder: Pin
    revision: str
    settings: dict[str, Any]
    metrics: dict[str, Any]
    lineage: Lineage


def submit(
    job: JobContext,
    kind: str,
    verdict: gate.Verdict,
    candidate: Candidate | None = None,
    *,
    against: ModelVersion | None,
    dry_run: bool = False,
    hold: bool = False,
) -> dict[str, Any]:
    """Record the verdict and, if it says so, swap. `against` is the `clean_version` when judging began.

    With `hold`, a candidate that passed is stored for a curator to activate. A dry run stores nothing.
    """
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
        if candidate and (taints := Withdrawals(job.project).taints(kind, candidate.lineage)):
            why = "; ".join(taint.reason for taint in taints)
            verdict = verdict.overruled(WITHDRAWN, f"Data was withdrawn while it trained: {why}. A retrain is queued.")
            # So that the next run inherits nothing from a version that has the same rows.
            review(job.project, actor=GATE)
            slot.refresh_from_db()
            _queue_retrain(slot, candidate.encoder)
        elif passed and clean_version(job.project, kind) != against:
            verdict = verdict.overruled(gate.NO_IMPROVEMENT, "Another version became active meanwhile. Train again.")
        elif passed:
            assert candidate is not None
            last = ModelVersion.objects.filter(project=job.project, kind=kind).aggregate(last=Max("number", default=0))
            facts = {name: getattr(candidate, name) for name in ("revision", "settings", "metrics")}
            facts["encoder"], facts["encoder_revision"] = candidate.encoder
            version = ModelVersion.objects.create(
                project=job.project, kind=kind, number=last["last"] + 1, artifact=artifact.getvalue(), **facts
            )
            lineage = candidate.lineage
            StoredLineage.objects.create(version=version, last_removal=lineage.last_removal, rows=pack(lineage.rows))
        swapped = verdict.decision == gate.SWAP
        _record_decision(slot, version, swapped=swapped, actor=GATE, metrics=metrics, **asdict(verdict))
    return {**asdict(verdict), "swapped": swapped, "version": version and version.number, "metrics": metrics}


@transaction.atomic
def roll_back(project: Project, kind: str, *, actor: str, reason: str = "") -> dict[str, Any]:
    """Serve the latest clean version from before the active one. Doing it again goes further back."""
    review(project, actor=actor)
    slot = _locked_slot(project, kind)
    history, active = _service_history(slot), slot.version
    earlier = [one for one in history[history.index(active) :] if one != active] if active in history else []
    if not earlier:
        raise Conflict(f"There is no earlier {kind} version to go back to.")
    if (version := next((one for one in earlier if not one.withdrawn), None)) is None:
        raise Conflict(f"Every earlier {kind} version learned from data that was withdrawn. Train a new one.")
    return _record_choice(slot, version, ROLLBACK, actor, reason or f"Back to version {version.number}.")


@transaction.atomic
def activate(version: ModelVersion, *, actor: str, reason: str = "", force: bool = False) -> dict[str, Any]:
    """Serve a stored version: approve one that was held, or undo a rollback.

    A tainted or rejected one needs `force`. It then serves until a clean one is trained, or more of its data goes.
    """
    review(version.project, actor=actor)
    slot = _locked_slot(version.project, version.kind)
    if slot.version_id == version.pk:
        raise Conflict(f"{version} is active already.")
    version, reason = with_states().get(pk=version.pk), reason or f"A curator chose version {version.number}."
    if not (objection := objection_to(version)):
        return _record_choice(slot, version, ACTIVATION, actor, reason)
    if not force:
        raise Conflict(f"{version} {objection}. It serves only if you force it to.")
    return _record_choice(slot, version, ACTIVATION, actor, f"{reason} Forced, though it {objection}.", forced=True)


@transaction.atomic
def reject(version: ModelVersion, *, actor: str, reason: str = "") -> dict[str, Any]:
    """Turn down a version that was held for approval. It stays stored."""
    slot = _locked_slot(version.project, version.kind)
    if not with_states().filter(pk=version.pk, served=False, rejected=False).exists():
        raise Conflict(f"{version} is not held for approval, so it cannot be rejected.")
    return _record_choice(slot, version, REJECTION, actor, reason or f"A curator rejected version {version.number}.")


@receiver(data_withdrawn)
def review(
    project: Project, *, actor: str, removed: Iterable[Removed] = (), dry_run: bool = False, **_: Any
) -> dict[str, Any]:
    """Bring taints and active versions in line with what is withdrawn. Call it in the transaction that changes that.

    Returns the `versions` that gained a taint, and `notes` on what serves. With `dry_run`, the caller rolls back.
    """
    lock_versions(project)
    for one in removed:
        if any(one.rows.values()):
            rows = pack(Lineage().plus(one.rows).rows)
            Removal.objects.create(project=project, kind=one.kind, reason=one.reason, rows=rows)
    tainted = update_taints(project)
    slots = list(project.active_versions.order_by("kind"))
    serving = {slot.version_id for slot in slots}
    notes = [note for slot in slots if (note := _serve_clean_version(slot, tainted, actor, dry_run))]
    if idle := [str(one).lower() for one in tainted if one.pk not in serving]:
        notes.append(f"Not active, and from {'then' if dry_run else 'now'} on only if forced: {', '.join(idle)}.")
    versions = [{"kind": one.kind, "version": one.number, "active": one.pk in serving} for one in tainted]
    return {"versions": versions, "notes": notes}


def _run_review(job: JobContext) -> dict[str, Any]:
    with job.commit():
        return review(job.project, actor=GATE)


queue.register(REVIEW, _run_review, label="Review of versions")


@receiver(post_migrate)
def review_after_upgrade(app_config: AppConfig, **_: Any) -> None:
    """Run the reviews that a migration queued, since a tainted version must not serve until a worker gets to them."""
    if app_config.name != __package__ or Job._meta.db_table not in connection.introspection.table_names():
        return
    waiting = list(Job.objects.filter(kind=REVIEW, status=Status.WAITING).values_list("project", flat=True))
    for project in Project.objects.filter(pk__in=waiting) if waiting and not is_behind() else ():
        with transaction.atomic():
            review(project, actor=GATE)


def lock_versions(project: Project) -> None:
    """Make swaps and withdrawals take turns until the transaction ends. Take it before locking a batch or sample."""
    lock_key(job_key(REVIEW, project.pk, {"lock": True}))


def _serve_clean_version(slot: ActiveVersion, tainted: list[ModelVersion], actor: str, dry_run: bool) -> str:
    """Put the latest clean version of the history in service, and return a note on what changed."""
    active = slot.version
    if active and active.withdrawn and active not in tainted:
        # A curator forced it, knowing of all these taints.
        return ""
    clean = next((one for one in _service_history(slot) if not one.withdrawn), None)
    if active and active in tainted:
        instead = f"Version {clean.number} serves instead" if clean else "No clean version can take its place"
        reason = f"{active} {objection_to(active)}. {instead}, and a retrain was queued."
        _record_decision(slot, clean, swapped=True, actor=actor, decision=FALLBACK, reason=reason)
        _queue_retrain(slot, active.pin)
        stops, serves, queued = (
            ("would stop", "would serve", "would be") if dry_run else ("has stopped", "serves", "is")
        )
        instead = f"Version {clean.number} {serves} instead" if clean else f"No version {serves} until one is trained"
        return f"{active} learned from this data, and {stops} serving. {instead}, and a retrain {queued} queued."
    if clean and clean != active:
        reason = f"{clean} {'would serve' if dry_run else 'serves'} again, since its data is back."
        _record_decision(slot, clean, swapped=True, actor=actor, decision=REINSTATEMENT, reason=reason)
        return reason
    return ""


def _service_history(slot: ActiveVersion) -> list[ModelVersion]:
    """Return the versions that the gate or a curator has put in service, latest first, without those rolled back."""
    swaps = GateDecision.objects.filter(project=slot.project_id, kind=slot.kind, swapped=True).order_by("pk")
    history: list[int] = []
    for decision, pk in swaps.exclude(decision__in=(FALLBACK, REINSTATEMENT)).values_list("decision", "version"):
        while decision == ROLLBACK and history and history.pop() != pk:
            pass
        history.append(pk)
    versions = ModelVersion.objects.defer("settings", "metrics").prefetch_related("taints").in_bulk(history)
    return [versions[pk] for pk in reversed(history)]


def _queue_retrain(slot: ActiveVersion, encoder: Pin) -> None:
    if learner := LEARNERS.get(slot.kind):
        enqueue(learner.job, slot.project, learner.arguments(str(encoder)))


def _record_choice(
    slot: ActiveVersion, version: ModelVersion, decision: str, actor: str, reason: str, *, forced: bool = False
) -> dict[str, Any]:
    """Record a curator's decision, also in the audit log, and return it."""
    entry = audit.record(slot.project, actor, f"{'forced ' * forced}{decision} of a version", version, reason=reason)
    swapped = decision != REJECTION
    _record_decision(slot, version, swapped=swapped, actor=actor, decision=decision, reason=entry.reason)
    return {"decision": decision, "reason": entry.reason, "swapped": swapped, "version": version.number}


def _locked_slot(project: Project, kind: str) -> ActiveVersion:
    """Take `lock_versions`, and return the row that names the active version of a kind."""
    lock_versions(project)
    return ActiveVersion.objects.get_or_create(project=project, kind=kind)[0]


def _record_decision(slot: ActiveVersion, version: ModelVersion | None, **facts: Any) -> None:
    """Store a decision and, if it swaps, make `version` the active one."""
    decision = GateDecision.objects.create(
        project=slot.project, kind=slot.kind, previous_id=slot.version_id, version=version, **facts
    )
    if decision.swapped:
        slot.version = version
        slot.save()
        _announce_swap(decision)
        version_swapped.send(GateDecision, decision=decision)


def _announce_swap(decision: GateDecision) -> None:
    """Send the webhook event. A curator's reason is their own text, so it is left out."""
    versions = {
        "version": decision.version and decision.version.number,
        "previous": decision.previous and decision.previous.number,
        "withdrawn": decision.previous.withdrawn if decision.previous else [],
    }
    facts = {name: getattr(decision, name) for name in ("kind", "decision", "baseline", "candidate", "improvement")}
    emit(decision.project, Event.VERSION_SWAPPED, versions | facts)
