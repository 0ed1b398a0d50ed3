"""Loads what a retrain may learn from: files, outcomes, thumbs and votes, less the quarantined batches."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from django.db.models import Model

from learning.feedback.models import Event, Signal
from routing.router.batches import BatchList
from routing.router.examples import Example, join_trajectories, merge_by_task
from routing.router.formats import Line
from routing.router.imports import stored_lines
from routing.router.models import DECISION_PREFIX, Batch, Route, StoredLine
from routing.router.options import RouterOptions
from routing.router.outcomes import line_of
from routing.router.vote_scores import vote_examples
from tiebreak.db import bulk
from tiebreak.progress import Progress
from tiebreak.projects.models import Project


@dataclass(frozen=True)
class GivenFiles:
    """The lines of the files that came with the request. A dry run does not store them, so it has them only here."""

    reference: Sequence[Line] = ()
    production: Sequence[Line] | None = None
    malformed: Sequence[str] = ()


@dataclass(frozen=True)
class TrainingData:
    batches: BatchList
    # A task may have several examples here. `reference` and `production` have one each.
    unmerged: list[Example]
    # The indexes of the batches from which `filter_source` hid rows.
    filtered: set[int]
    # How many lines were paired, malformed and so on.
    read: dict[str, int]
    # The models whose scores were left out for want of a price.
    unpriced: list[str]

    @cached_property
    def reference(self) -> list[Example]:
        return merge_by_task(row for row in self.unmerged if row.reference)

    @cached_property
    def production(self) -> list[Example]:
        return merge_by_task(row for row in self.unmerged if not row.reference)

    @property
    def used(self) -> list[int]:
        """Return the indexes of the batches that the examples came from."""
        return sorted({index for row in self.unmerged for index in row.batches})

    @property
    def untried(self) -> int:
        return sum(row.new for row in self.reference + self.production)

    @property
    def counts(self) -> dict[str, int]:
        sizes = {"reference_rows": len(self.reference), "production_rows": len(self.production)}
        return {**self.read, "untried_rows": self.untried, **sizes}

    def without(self, indexes: Collection[int]) -> "TrainingData":
        if not indexes:
            return self
        return replace(self, unmerged=[row for row in self.unmerged if row.batches.isdisjoint(indexes)])

    def sources(self, *, reference_only: bool) -> dict[type[Model], list[int]]:
        """Return the primary keys behind the rows, by table."""
        found: dict[type[Model], list[int]] = defaultdict(list)
        for row in self.unmerged:
            for table, keys in row.sources if row.reference or not reference_only else ():
                found[table] += keys
        return found


def load_training_data(
    project: Project, given: GivenFiles, source: str, priced: Collection[str], progress: Progress, lenient: bool = False
) -> TrainingData:
    """Load every example. Production rows must have the given `source`, unless it is empty.

    With `lenient`, a model without a price is left out of the reference rows too.
    """
    options = RouterOptions.of(project)
    progress(0, None, "Reading the rows")
    batches = BatchList(project)
    examples = list(_line_examples(batches, given))
    if project.pk is not None:
        # First, so that a reported outcome takes the place of a thumb.
        examples[:0] = thumb_examples(batches)
    quarantined = batches.quarantined()
    rows, unpaired = join_trajectories(example for example in examples if quarantined.isdisjoint(example.batches))
    named = {model for row in rows for model in row.line.scores}
    from_votes = vote_examples(batches, progress) if project.pk is not None and options.router_use_votes else []
    if named:
        # A study may compare many models that are not on offer.
        from_votes = _only_models(from_votes, named | set(priced))
    # In a project without reference rows, trust-weighted votes take their place.
    votes_are_reference = not any(row.reference for row in rows)
    for index in {index for row in from_votes for index in row.batches}:
        batches[index].reference |= votes_are_reference and batches[index].origin == Batch.Origin.VOTES
    rows += [replace(row, reference=all(batches[at].reference for at in row.batches)) for row in from_votes]

    kept, dropped = [], []
    for row in _only_models(rows, options.models):
        if row.reference or source in ("", row.line.source):
            kept.append(replace(row, new=batches.is_new(row.batches, row.line.source)))
        else:
            dropped.append(row)
    kept, unpriced = _without_unpriced(kept, priced, lenient)

    def count(found: Sequence[Example]) -> int:
        return sum(not one.reference if given.production is None else one.given for one in found)

    counts = {
        "paired": count(kept),
        "unpaired": count(unpaired),
        "malformed": len(given.malformed),
        "filtered_out": count(dropped),
        "quarantined_lines": count([example for example in examples if not quarantined.isdisjoint(example.batches)]),
    }
    return TrainingData(batches, kept, {index for row in dropped for index in row.batches}, counts, unpriced)


def _line_examples(batches: BatchList, given: GivenFiles) -> Iterator[Example]:
    """Yield the stored lines, and then the given ones that are not stored, which get unsaved batches."""
    offered = {line.key(): line for line in given.production or ()}
    trusted = {line.key(True) for line in offered.values()}
    stored = list(stored_lines(batches.project)) if batches.project.pk is not None else []
    of_file = {batch.file_id: index for index, batch in enumerate(batches) if batch.file_id}
    reported = [pk for pk, file, _, _ in stored if file is None]
    of_outcome = dict(zip(reported, batches.indexes_of(Batch.Origin.OUTCOMES, reported).tolist(), strict=True))
    for pk, file, key, line in stored:
        # An import that was published after the batches were read waits for the next retrain.
        if (index := of_outcome[pk] if file is None else of_file.get(file)) is not None:
            is_given, sources = key in offered or key in trusted, ((StoredLine, [pk]),)
            yield Example(line, batches[index].reference, frozenset([index]), is_given, sources=sources)
    known = {key for _, _, key, _ in stored}
    for reference, lines in ((True, given.reference), (False, offered.values())):
        keyed = {line.key(reference): line for line in lines}
        if fresh := {key: line for key, line in keyed.items() if key not in known and line.key(True) not in known}:
            in_batches = frozenset([batches.add(origin=Batch.Origin.FILE, reference=reference, size=len(fresh))])
            yield from (Example(line, reference, in_batches, not reference) for line in fresh.values())
            known.update(fresh)


def _without_unpriced(rows: list[Example], priced: Collection[str], lenient: bool) -> tuple[list[Example], list[str]]:
    """Drop the scores of models without a price. Returns the rows that are left, and those models.

    Any service may name a model in an outcome, and that must not stop every retrain. Reference rows and a file that
    came with the request stay whole, so that a missing price there is an error.
    """
    kept, unpriced, known = [], set[str](), set(priced)
    for row in rows:
        if not known or (row.reference and not lenient) or row.given or row.line.scores.keys() <= known:
            kept.append(row)
        else:
            kept += _only_models([row], known)
            unpriced |= row.line.scores.keys() - known
    return kept, sorted(unpriced)


def _only_models(rows: list[Example], models: set[str]) -> list[Example]:
    """Keep only the scores of `models`, or all scores if `models` is empty."""
    if not models:
        return rows
    scored = ((row, {name: score for name, score in row.line.scores.items() if name in models}) for row in rows)
    return [replace(row, line=replace(row.line, scores=scores)) for row, scores in scored if scores]


def thumb_examples(batches: BatchList) -> list[Example]:
    """Return a score of 1 or 0 for each thumb on a decision, oldest first, so that the latest one counts."""
    events = Event.objects.filter(project=batches.project, decision_id__startswith=DECISION_PREFIX)
    thumbs = []
    for page in bulk.pages(events.exclude(signal=Signal.NEUTRAL), "time", "decision_id", "model", "signal", "prompt"):
        named = Route.objects.filter(project=batches.project, decision_id__in=[event[2] for event in page])
        routes = {route.decision_id: (route.pk, line_of(route)) for route in named.defer("predictions", "reason")}
        for pk, time, decision_id, model, signal, prompt in page:
            route, line = routes.get(decision_id, (0, None))
            if line and not (line.task or line.embedding):
                # The decision's prompt had expired, so only a thumb that brought its own has one.
                line = replace(line, task=prompt) if prompt.strip() else None
            if line:
                scores = {model or line.model: float(signal == Signal.UP)}
                sources = ((Event, [pk]), (Route, [route]))
                thumbs.append((time, pk, Example(replace(line, scores=scores, source="thumbs"), sources=sources)))
    thumbs.sort(key=lambda thumb: thumb[:2])
    indexes = batches.indexes_of(Batch.Origin.THUMBS, [pk for _, pk, _ in thumbs]).tolist()
    return [replace(example, batches=frozenset([index])) for (*_, example), index in zip(thumbs, indexes, strict=True)]
