"""Everything that a retrain may learn from: files, outcomes, thumbs and votes, less what is quarantined."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from django.db.models import Model

from routing.router.batches import Batches
from routing.router.joining import Entry, by_task, join
from routing.router.judged import judged_rows
from routing.router.lines import Line
from routing.router.models import Batch, StoredLine
from routing.router.options import RouterOptions
from routing.router.storing import stored_lines
from routing.router.thumbs import thumb_rows
from tiebreak.progress import Progress
from tiebreak.projects.models import Project


@dataclass(frozen=True)
class Given:
    """The files that came with the request. A dry run has them only here."""

    reference: Sequence[Line] = ()
    production: Sequence[Line] | None = None
    malformed: Sequence[str] = ()


@dataclass(frozen=True)
class Gathered:
    batches: Batches
    # The rows as they are before those of one task are merged.
    unmerged: list[Entry]
    # The places of the batches that the filter cut into.
    cut: set[int]
    # Of what was read; `counts` adds the rest.
    read: dict[str, int]
    # The models whose scores were left out for want of a price.
    unpriced: list[str]

    @cached_property
    def reference(self) -> list[Entry]:
        """One row per task, as in `production`."""
        return by_task(row for row in self.unmerged if row.reference)

    @cached_property
    def production(self) -> list[Entry]:
        return by_task(row for row in self.unmerged if not row.reference)

    @property
    def used(self) -> list[int]:
        """The places of the batches that the rows came from."""
        return sorted({place for row in self.unmerged for place in row.batches})

    @property
    def untried(self) -> int:
        return sum(row.new for row in self.reference + self.production)

    @property
    def counts(self) -> dict[str, int]:
        sizes = {"reference_rows": len(self.reference), "production_rows": len(self.production)}
        return {**self.read, "untried_rows": self.untried, **sizes}

    def without(self, places: Collection[int]) -> "Gathered":
        if not places:
            return self
        return replace(self, unmerged=[row for row in self.unmerged if row.batches.isdisjoint(places)])

    def sources(self, *, reference_only: bool) -> dict[type[Model], list[int]]:
        """Return the primary keys behind the rows, by table."""
        found: dict[type[Model], list[int]] = defaultdict(list)
        for row in self.unmerged:
            for table, keys in row.sources if row.reference or not reference_only else ():
                found[table] += keys
        return found


def gather(
    project: Project, given: Given, source: str, priced: Collection[str], progress: Progress, *, lenient: bool = False
) -> Gathered:
    """`source` is the only one that production rows may have, unless it is empty.

    With `lenient`, a model without a price is left out of the reference rows too.
    """
    options = RouterOptions.of(project)
    progress(0, None, "Reading the rows")
    batches = Batches(project)
    entries = list(_entries(batches, given))
    if project.pk is not None:
        # First, so that a reported outcome takes the place of a thumb.
        entries[:0] = thumb_rows(batches)
    held = batches.quarantined()
    rows, unpaired = join(entry for entry in entries if held.isdisjoint(entry.batches))
    named = {model for row in rows for model in row.line.scores}
    judged = judged_rows(batches, progress) if project.pk is not None and options.router_use_votes else []
    if named:
        # A study may compare many models that are not on offer.
        judged = _among(judged, named | set(priced))
    # Vetted votes are the best that a project without reference rows has.
    stand_in = not any(row.reference for row in rows)
    for place in {place for row in judged for place in row.batches}:
        batches[place].reference |= stand_in
    rows += [replace(row, reference=stand_in or all(batches[at].reference for at in row.batches)) for row in judged]

    kept, dropped = [], []
    for row in _among(rows, options.models):
        if row.reference or source in ("", row.line.source):
            kept.append(replace(row, new=batches.is_new(row.batches, row.line.source)))
        else:
            dropped.append(row)
    kept, unpriced = _without_unpriced(kept, priced, lenient)

    def count(found: Sequence[Entry]) -> int:
        return sum(not one.reference if given.production is None else one.given for one in found)

    counts = {
        "paired": count(kept),
        "unpaired": count(unpaired),
        "malformed": len(given.malformed),
        "filtered_out": count(dropped),
        "quarantined_lines": count([entry for entry in entries if not held.isdisjoint(entry.batches)]),
    }
    return Gathered(batches, kept, {place for row in dropped for place in row.batches}, counts, unpriced)


def _entries(batches: Batches, given: Given) -> Iterator[Entry]:
    offered = {line.key(): line for line in given.production or ()}
    trusted = {line.key(True) for line in offered.values()}
    stored = list(stored_lines(batches.project)) if batches.project.pk is not None else []
    of_file = {batch.file_id: place for place, batch in enumerate(batches) if batch.file_id}
    loose = [pk for pk, file, _, _ in stored if file is None]
    of_outcome = dict(zip(loose, batches.places(Batch.Origin.OUTCOMES, loose).tolist(), strict=True))
    for pk, file, key, line in stored:
        # An import that was published after the batches were read waits for the next retrain.
        if (place := of_outcome[pk] if file is None else of_file.get(file)) is not None:
            is_given, sources = key in offered or key in trusted, ((StoredLine, [pk]),)
            yield Entry(line, batches[place].reference, frozenset([place]), is_given, sources=sources)
    known = {key for _, _, key, _ in stored}
    for reference, lines in ((True, given.reference), (False, offered.values())):
        keyed = {line.key(reference): line for line in lines}
        if fresh := {key: line for key, line in keyed.items() if key not in known and line.key(True) not in known}:
            within = frozenset([batches.add(origin=Batch.Origin.FILE, reference=reference, size=len(fresh))])
            yield from (Entry(line, reference, within, not reference) for line in fresh.values())
            known.update(fresh)


def _without_unpriced(rows: list[Entry], priced: Collection[str], lenient: bool) -> tuple[list[Entry], list[str]]:
    """Any service may name a model in an outcome, and that must not stop every retrain. Also gives those models.

    Reference rows and a file that came with the request stay whole, so that a missing price there is an error.
    """
    kept, unpriced, known = [], set[str](), set(priced)
    for row in rows:
        if not known or (row.reference and not lenient) or row.given or row.line.scores.keys() <= known:
            kept.append(row)
        else:
            kept += _among([row], known)
            unpriced |= row.line.scores.keys() - known
    return kept, sorted(unpriced)


def _among(rows: list[Entry], models: set[str]) -> list[Entry]:
    """Only the scores of `models`, or all if there are none."""
    if not models:
        return rows
    scored = ((row, {name: score for name, score in row.line.scores.items() if name in models}) for row in rows)
    return [replace(row, line=replace(row.line, scores=scores)) for row, scores in scored if scores]
