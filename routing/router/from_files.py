"""A retrain that is given files, in the caller's own process."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from learning.versions.serving import active_version, last_served
from routing.router.engine import unit_prices
from routing.router.gathering import Given
from routing.router.importing import store_file
from routing.router.jobs import GIVEN, RETRAIN
from routing.router.joining import Entry, join
from routing.router.lines import OUTCOME, Line, read_file
from routing.router.models import KIND, Batch, StoredLine
from routing.router.options import RouterOptions
from routing.router.prices import prices_of, set_prices
from routing.router.retraining import Plan, Retraining, encoder_for
from routing.router.storing import Sizes
from routing.router.vectors import check_encoder
from tiebreak.errors import BadInput
from tiebreak.files.reading import Source
from tiebreak.jobs.context import JobContext
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import run_now
from tiebreak.progress import Progress
from tiebreak.projects.configuring import find_or_create_project
from tiebreak.projects.models import Project

MALFORMED_LISTED = 20


def retrain_from_files(
    project: Project, plan: Plan, seed: Source | None, production: Source | None, *, actor: str, progress: Progress
) -> dict[str, Any]:
    """The files and prices are checked, then stored. A dry run stores nothing: not an unsaved project, nor a job."""
    sizes, malformed = Sizes(project), list[str]()
    reference, offered = (_read(one, sizes, malformed, progress) if one else [] for one in (seed, production))
    if sizes.size and _has_bare_reference(project, reference):
        active = active_version(project, KIND) if project.pk else None
        if active is None or any(line.size for line in (*reference, *offered)):
            check_encoder(encoder_for(plan.encoder, last_served(project, KIND) if project.pk else None), sizes.size)
    given = Given(reference, offered if production else None, malformed)
    listed = {"malformed_lines": malformed[:MALFORMED_LISTED]}
    if plan.dry_run:
        return Retraining(_Unrecorded(project, progress), plan, given).run() | listed
    if production and project.pk and active_version(project, KIND):
        _check_priced(project, plan, production.name, offered)
    project = find_or_create_project(project.slug)
    set_prices(project, plan.prices, actor=actor)
    for source, lines, trusted in ((seed, reference, True), (production, offered, False)):
        if source:
            store_file(project, source.name, lines, reference=trusted, actor=actor, progress=progress)
    token = GIVEN.set(replace(given, reference=()))
    try:
        return run_now(RETRAIN, project, {"plan": asdict(replace(plan, prices={}))}, progress=progress) | listed
    finally:
        GIVEN.reset(token)


class _Unrecorded(JobContext):
    """Stands in for a job that has no row."""

    def __init__(self, project: Project, progress: Progress) -> None:
        super().__init__(Job(project=project))
        self.report = progress

    def progress(self, done: int, total: int | None, message: str) -> None:
        self.report(done, total, message)


def _read(source: Source, sizes: Sizes, malformed: list[str], progress: Progress) -> list[Line]:
    """A line that cannot be read is noted. An embedding of another size is an error, since all the rest will be too."""
    lines: list[Line] = []
    for place, line in read_file(source):
        if isinstance(line, BadInput):
            malformed.append(str(line))
            continue
        if len(lines) % 1000 == 0:
            progress(len(lines), None, f"Reading {source.name}")
        try:
            lines.append(sizes.check(line))
        except BadInput as error:
            raise BadInput(f"{place}: {error}. Nothing was stored.") from None
    return lines


def _check_priced(project: Project, plan: Plan, name: str, lines: Sequence[Line]) -> None:
    """A model with no price is most often misspelt, so the file is refused before it is stored."""
    options = RouterOptions.of(project)
    source = options.router_filter_source if plan.filter_source is None else plan.filter_source
    rows = [row.line for row in join(map(Entry, lines))[0] if source in ("", row.line.source)]
    models = {model for row in rows for model in row.scores}
    try:
        unit_prices(prices_of(project) | plan.prices, sorted(models & (options.models or models)))
    except BadInput as error:
        raise BadInput(f"{name}: {error} Nothing was stored.") from None


def _has_bare_reference(project: Project, reference: Sequence[Line]) -> bool:
    if any(not line.size and line.type != OUTCOME for line in reference):
        return True
    batches = Batch.objects.filter(project=project.pk, reference=True).exclude(state=Batch.State.QUARANTINED)
    return StoredLine.objects.filter(batch__in=batches.values("file"), embedding=None).exclude(type=OUTCOME).exists()
