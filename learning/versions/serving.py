"""Which version serves, the state of the others, loading the active one, and the doctor's checks that it loads.

Every call asks the database which version is active, so a swap reaches all processes at once.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar, cast

from django.db.models import Exists, OuterRef, Q, QuerySet

from learning.encoder.encoders import Pin, load_encoder, needs_download, requested_pin
from learning.versions.lineage import LEARNERS
from learning.versions.models import FALLBACK, REINSTATEMENT, REJECTION, ActiveVersion, GateDecision, ModelVersion
from tiebreak.errors import BadInput, Conflict
from tiebreak.monitoring.checks import OK, Finding, check, fault, fine, warning
from tiebreak.projects.models import Project
from tiebreak.text import shorten

T = TypeVar("T")
VERSIONS_IN_MEMORY = 8


def active_version(project: Project, kind: str) -> ModelVersion | None:
    return ModelVersion.objects.filter(serving__project=project, serving__kind=kind).first()


def find_version(project: Project, name: str) -> ModelVersion:
    """Return the version that a name such as `router:2` stands for."""
    parts = re.fullmatch(r"([a-z_-]+):([0-9]{1,9})", name)
    if parts and (version := project.versions.filter(kind=parts[1], number=parts[2]).first()):
        return version
    raise BadInput(f"{project.slug} has no version {shorten(name)!r}. `tiebreak versions {project.slug}` lists them.")


def clean_version(project: Project, kind: str) -> ModelVersion | None:
    """Return the version that a candidate must beat and may inherit from: the active one, unless it is tainted."""
    return ModelVersion.objects.filter(serving__project=project, serving__kind=kind, taints=None).first()


def last_served(project: Project, kind: str) -> ModelVersion | None:
    """Return the active version, or the last that was active if a withdrawal has left none."""
    swap = _last_swap(project, kind)
    return active_version(project, kind) or (swap.previous if swap else None)


def fallback_in_force(project: Project, kind: str) -> GateDecision | None:
    """Return the decision that took a tainted version out of service, unless another swap has followed."""
    swap = _last_swap(project, kind)
    return swap if swap and swap.decision == FALLBACK else None


def active_model(project: Project, kind: str, build: Callable[[ModelVersion], T]) -> T:
    """Return `build(version)` for the active version. Each process builds a version once."""
    active = ActiveVersion.objects.filter(project=project, kind=kind).exclude(version=None)
    for pk, created in active.values_list("version", "version__created"):
        return cast(T, _cached_model(build, pk, created))
    if fallback := fallback_in_force(project, kind):
        advice = "If the retrain brings none, train one, or have a curator force a version under Model versions."
        raise Conflict(f"No {kind} model serves in the project {project.slug!r}. {fallback.reason} {advice}")
    raise Conflict(f"The project {project.slug!r} has no {kind} model yet. Train one first.")


def with_states(versions: QuerySet[ModelVersion] | None = None) -> QuerySet[Any]:
    """Return the versions, each with whether it is `active`, has ever `served`, and was ever `rejected`."""
    decisions = GateDecision.objects.filter(version=OuterRef("pk"))
    versions = ModelVersion.objects.all() if versions is None else versions
    return versions.prefetch_related("taints").annotate(
        active=Q(serving__isnull=False),
        served=Exists(decisions.filter(swapped=True)),
        rejected=Exists(decisions.filter(decision=REJECTION)),
    )


def state_of(version: Any) -> str:
    """Return the state of a version that comes from `with_states`."""
    if version.active:
        return "active"
    if version.rejected and not version.served:
        return "rejected"
    return "tainted" if version.withdrawn else "replaced" if version.served else "held"


def objection_to(version: Any) -> str:
    """Return, as a clause, why a version from `with_states` serves only if forced. It is empty if nothing objects."""
    if version.withdrawn:
        return f"learned from data that was withdrawn: {'; '.join(version.withdrawn)}"
    return "was rejected" if state_of(version) == "rejected" else ""


def awaiting_approval(project: Project, kind: str) -> ModelVersion | None:
    """Return the latest version, if it is held, may be approved, and nothing has been swapped in since."""
    latest = with_states().filter(project=project, kind=kind).order_by("number").last()
    if latest is None or state_of(latest) != "held":
        return None
    swaps = project.gate_decisions.filter(kind=kind, swapped=True, created__gt=latest.created)
    return None if swaps.exclude(decision__in=(FALLBACK, REINSTATEMENT)).exists() else latest


def list_versions(project: Project) -> list[dict[str, Any]]:
    facts = ("kind", "number", "created", "withdrawn")
    versions = with_states(project.versions.order_by("kind", "number"))
    return [{name: getattr(one, name) for name in facts} | {"state": state_of(one)} for one in versions]


def _last_swap(project: Project, kind: str) -> GateDecision | None:
    return GateDecision.objects.filter(project=project, kind=kind, swapped=True).order_by("pk").last()


@lru_cache(VERSIONS_IN_MEMORY)
def _cached_model(build: Callable[[ModelVersion], object], pk: int, created: object) -> object:
    """Build a version's model. `created` is in the cache's key because a restored database may reuse a primary key."""
    return build(ModelVersion.objects.get(pk=pk))


@check("encoder", seconds=120)
def check_encoder() -> Iterator[Finding]:
    yield _try_encoder(requested_pin(), "Set TIEBREAK_ENCODER to a model, a folder or lexical.")


@check("models", needs="migrations", seconds=300)
def check_active_versions() -> Iterator[Finding]:
    active = list(ModelVersion.objects.filter(serving__isnull=False).values_list("pk", flat=True))
    # One at a time, since each keeps its artifact in memory.
    found = [finding for pk in active for finding in _try_version(ModelVersion.objects.get(pk=pk))]
    yield from found or [fine(f"Every active version loads ({len(active)})." if active else "None is active yet.")]


def _try_version(version: ModelVersion) -> Iterator[Finding]:
    name = f"{version} of {version.project.slug}"
    load = LEARNERS[version.kind].load if version.kind in LEARNERS else ModelVersion.arrays
    try:
        load(version)
    except Exception as error:  # A damaged archive fails in many ways.
        yield fault(f"{name} does not load: {shorten(error, 200)}", "Roll it back, or train it again.")
    if version.encoder:
        finding = _try_encoder(version.pin, "Bring that encoder back, or train again.")
        if finding.status != OK:
            yield replace(finding, message=f"{name}: {finding.message}")


def _try_encoder(pinned: Pin, remedy: str) -> Finding:
    """Report whether an encoder loads, without downloading it."""
    try:
        if needs_download(pinned):
            advice = "Its first use fetches it. Without a network, copy the Hugging Face cache here."
            return warning(f"The encoder {pinned.name} is not on this machine yet.", advice)
        load_encoder(pinned)
    except BadInput as error:
        return fault(str(error), remedy)
    except ValueError:
        return fault(f"The encoder {pinned.name} is neither a folder nor a model's name.", remedy)
    return fine(f"The encoder {pinned.name} loads.")
