from collections.abc import Callable, Iterator
from dataclasses import replace

from learning.encoder.diagnostics import try_encoder
from learning.versions.models import ModelVersion
from tiebreak.monitoring.doctor.findings import OK, Finding, check, fault, fine
from tiebreak.text import shorten

# For each kind that needs more than its arrays, what makes a model of a version. Its own `diagnostics` adds it.
BUILDERS: dict[str, Callable[[ModelVersion], object]] = {}


@check("models", needs="migrations", seconds=300)
def active_versions() -> Iterator[Finding]:
    active = list(ModelVersion.objects.filter(serving__isnull=False).values_list("pk", flat=True))
    # One at a time, since each keeps its artifact.
    found = [finding for pk in active for finding in _try_version(ModelVersion.objects.get(pk=pk))]
    yield from found or [fine(f"Every active version loads ({len(active)})." if active else "None is active yet.")]


def _try_version(version: ModelVersion) -> Iterator[Finding]:
    name = f"{version} of {version.project.slug}"
    try:
        BUILDERS.get(version.kind, ModelVersion.arrays)(version)
    except Exception as error:  # A damaged archive fails in many ways.
        yield fault(f"{name} does not load: {shorten(error, 200)}", "Roll it back, or train it again.")
    if version.encoder:
        finding = try_encoder(version.pin, "Bring that encoder back, or train again.")
        if finding.status != OK:
            yield replace(finding, message=f"{name}: {finding.message}")
