"""Retrains a router from a command's files, which are checked before anything is stored."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from learning.versions.serving import active_version, last_served
from routing.router.batches import reference_batches
from routing.router.engine.policies import unit_prices
from routing.router.examples import Example, check_encoder, join_trajectories
from routing.router.formats import OUTCOME, Line, read_file
from routing.router.imports import EmbeddingSize, store_file
from routing.router.models import KIND, RETRAIN, StoredLine
from routing.router.options import RouterOptions
from routing.router.training import GIVEN_FILES, Plan, Retraining
from routing.router.training_data import GivenFiles
from tiebreak.endpoints.prices import prices_of, set_prices
from tiebreak.errors import BadInput
from tiebreak.files.readers import Source
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import JobContext
from tiebreak.jobs.worker import run_now
from tiebreak.progress import Progress
from tiebreak.projects.configuration import find_or_create_project
from tiebreak.projects.models import Project

MALFORMED_LISTED = 20


def retrain_from_files(
    project: Project, plan: Plan, seed: Source | None, production: Source | None, *, actor: str, progress: Progress
) -> dict[str, Any]:
    """Check and store the files and prices, and retrain in this process. A dry run stores no project and no job."""
    sizes, malformed = EmbeddingSize(project), list[str]()
    reference, offered = (_read(one, sizes, malformed, progress) if one else [] for one in (seed, production))
    if sizes.size and _has_reference_without_embedding(project, reference):
        active = active_version(project, KIND) if project.pk else None
        if active is None or any(line.size for line in (*reference, *offered)):
            check_encoder(plan.encoder_after(last_served(project, KIND) if project.pk else None), sizes.size)
    given = GivenFiles(reference, offered if production else None, malformed)
    listed = {"malformed_lines": malformed[:MALFORMED_LISTED]}
    if plan.dry_run:
        return Retraining(_DryRunContext(project, progress), plan, given).run() | listed
    if production and project.pk and active_version(project, KIND):
        _check_priced(project, plan, production.name, offered)
    project = find_or_create_project(project.slug)
    set_prices(project, plan.prices, actor=actor)
    for source, lines, trusted in ((seed, reference, True), (production, offered, False)):
        if source:
            store_file(project, source.name, lines, reference=trusted, actor=actor, progress=progress)
    token = GIVEN_FILES.set(replace(given, reference=()))
    try:
        return run_now(RETRAIN, project, {"plan": asdict(replace(plan, prices={}))}, progress=progress) | listed
    finally:
        GIVEN_FILES.reset(token)


class _DryRunContext(JobContext):
    """Stands in for a job, since a dry run stores no row for one."""

    def __init__(self, project: Project, progress: Progress) -> None:
        super().__init__(Job(project=project))
        self.report = progress

    def progress(self, done: int, total: int | None, message: str) -> None:
        self.report(done, total, message)


def _read(source: Source, sizes: EmbeddingSize, malformed: list[str], progress: Progress) -> list[Line]:
    """Parse a file, and add its errors to `malformed`. A wrong embedding size raises, since the rest will share it."""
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
    """Refuse a file that scores a model without a price, which is most often misspelt, before it is stored."""
    options, (examples, _) = RouterOptions.of(project), join_trajectories(map(Example, lines))
    rows = [one.line for one in examples if plan.source(options) in ("", one.line.source)]
    models = {model for row in rows for model in row.scores}
    try:
        unit_prices(prices_of(project) | plan.prices, sorted(models & (options.models or models)))
    except BadInput as error:
        raise BadInput(f"{name}: {error} Nothing was stored.") from None


def _has_reference_without_embedding(project: Project, reference: Sequence[Line]) -> bool:
    if any(not line.size and line.type != OUTCOME for line in reference):
        return True
    files = reference_batches(project).values("file")
    return StoredLine.objects.filter(batch__in=files, embedding=None).exclude(type=OUTCOME).exists()
