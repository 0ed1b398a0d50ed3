"""The `comparisons` and `gold` kinds of import: which rows are new, and how they are stored."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import time
from typing import Any, ClassVar

from django.db import connection
from django.db.models.expressions import RawSQL

from annotations import demand
from annotations.changes import REFIT
from annotations.formats.claims import Claims
from annotations.formats.rows import FIELDS, GOLD_FIELDS, Row, content_key, parse_gold_row, parse_row
from annotations.formats.shapes import SHAPE_FIELDS, detect
from annotations.models import Annotator, Comparison, Gold, Judgment, Prompt, Purpose, Response
from annotations.models.comparisons import resting_priority
from annotations.options import CollectingOptions
from tiebreak import bulk
from tiebreak.errors import Conflict
from tiebreak.files.kinds import Importer
from tiebreak.files.models import Import
from tiebreak.files.shapes import Hints, Sample, Shape
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.models import Project

Table = type[Annotator | Comparison | Judgment | Prompt | Response]


class ComparisonImporter(Importer[Row]):
    kind = "comparisons"
    fields: ClassVar[Sequence[str]] = (*FIELDS, *SHAPE_FIELDS)
    essential = ("prompt", "response_a", "response_b", "model_a", "model_b", "winner", "annotator")
    previewed = tuple(name for name in FIELDS if name not in ("shown_left", "vote_id", "metadata"))
    spools = True
    untraceable = "anonymous votes"
    tables = (Gold, Judgment, Comparison, Response, Prompt, Annotator)

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        self.digest = ""
        self.occurrences: Counter[int] = Counter()
        self.seen: set[int] = set()
        self.claims = Claims(project)

    def detect(self, sample: Sample, hints: Hints) -> Shape:
        return detect(sample, hints)

    def parse(self, record: dict[str, Any]) -> Sequence[Row]:
        row = parse_row(record)
        row.content = row.vote_content() if row.vote else ""
        self.claims.add(row)
        if row.responses[0].key == row.responses[1].key:
            self.notes["Both sides are the same response, which teaches nothing"] += 1
        return [row]

    def fingerprint(self, row: Row) -> bytes:
        return (row.content or "".join(row.pairs)).encode()

    def start_file(self, digest: str) -> None:
        self.digest = digest
        self.occurrences.clear()
        self.claims.confirm(self.project)

    def unseen(self, rows: Sequence[Row]) -> Sequence[Row]:
        for row in rows:
            row.vote_key = self._vote_key(row)
        self._note_categories(rows)
        stored = {
            *self._ids(Judgment, [row.vote_key for row in rows if row.vote]),
            *self._ids(Comparison, [key for row in rows if not row.vote for key in row.pairs]),
        }
        fresh = []
        for row in rows:
            keys = {_short(key) for key in ([row.vote_key] if row.vote else row.pairs) if key not in stored}
            if not keys <= self.seen:
                fresh.append(row)
                self.seen |= keys
                self.untraced += row.vote is not None and not _is_traceable(row)
        return fresh

    def write(self, rows: Sequence[Row], batch: Import) -> None:
        comparisons, responses = self._write_comparisons(rows, batch)
        voted = [(row, row.vote) for row in rows if row.vote]
        self._write_gold([row for row in rows if row.gold], comparisons, responses, batch)
        if not voted:
            return
        self._refuse_second_rulings(
            [comparisons[k] for row, vote in voted if vote.purpose == Purpose.RULING for k in row.pairs]
        )
        names = {vote.annotator: (vote.annotator, vote.annotator_kind) for _, vote in voted if vote.annotator}
        annotators = self._store(Annotator, ["name", "kind"], names, batch)
        touched = Comparison.with_hidden.filter(
            pk__in=_listed(comparisons[key] for row, _ in voted for key in row.pairs)
        )
        first_sides = dict(touched.values_list("pk", "response_a"))
        judgments = []
        for row, vote in voted:
            comparison = comparisons[next(iter(row.pairs))]
            swapped = first_sides[comparison] != responses[row.responses[0].key]
            preference = -vote.preference if swapped else vote.preference
            flipped = None if vote.flipped is None else vote.flipped != swapped
            judgments.append(
                (
                    *(row.vote_key, comparison, annotators.get(vote.annotator), preference, flipped, vote.graded),
                    *(vote.both_bad, vote.count, vote.confidence, vote.seconds, vote.time, vote.reason),
                    *(row.prompt.category, row.external_id, row.metadata, vote.purpose),
                )
            )
        columns = (
            *("key", "comparison", "annotator", "preference", "flipped", "graded"),
            *("both_bad", "count", "confidence", "seconds", "time", "reason"),
            *("category", "external_id", "metadata", "purpose"),
        )
        bulk.insert(Judgment, columns, judgments, project=self.project, batch=batch)
        demand.recount(self.project, touched.filter(batch=batch), hidden_too=True)

    def publish(self, batch: Import) -> None:
        # Comparisons that were there before could not show the new votes until now.
        voted_on = Judgment.with_hidden.filter(batch=batch).values("comparison")
        demand.recount(self.project, Comparison.with_hidden.filter(pk__in=voted_on).exclude(batch=batch))
        rulings = Judgment.with_hidden.filter(batch=batch, purpose=Purpose.RULING)
        for settled in (Gold.with_hidden.filter(batch=batch), rulings):
            demand.reset_wanted(self.project, Comparison.with_hidden.filter(pk__in=settled.values("comparison")))
        enqueue(REFIT, self.project)

    def _write_gold(
        self, rows: Sequence[Row], comparisons: Mapping[str, int], responses: Mapping[str, int], batch: Import
    ) -> None:
        if not rows:
            return
        bare = Comparison.with_hidden.filter(pk__in=[comparisons[key] for row in rows for key in row.pairs], gold=None)
        first_sides, new = dict(bare.values_list("pk", "response_a")), []
        for row in rows:
            comparison = comparisons[next(iter(row.pairs))]
            if (gold := row.gold) and comparison in first_sides:
                side = 1 if first_sides.pop(comparison) == responses[row.responses[0].key] else -1
                new.append((comparison, side * gold.direction, gold.explanation, gold.source, gold.is_active))
        columns = ("comparison", "direction", "explanation", "source", "is_active")
        bulk.insert(Gold, columns, new, project=self.project, batch=batch)

    def _refuse_second_rulings(self, comparisons: Sequence[int]) -> None:
        standing = Judgment.with_hidden.filter(comparison__in=comparisons, purpose=Purpose.RULING, superseded=False)
        if len(set(comparisons)) < len(comparisons) or standing.exists():
            raise Conflict("Nothing was imported: a comparison would have two rulings.")

    def _note_categories(self, rows: Sequence[Row]) -> None:
        prompts = [row.prompt for row in rows if row.prompt.has_text or row.prompt.external_id]
        keys, first = {prompt.key for prompt in prompts if prompt.category}, {}
        if keys and self.project.pk is not None:
            first = dict(Prompt.with_hidden.filter(project=self.project, key__in=keys).values_list("key", "category"))
        if others := sum(first.setdefault(one.key, one.category) != one.category != "" for one in prompts):
            self.notes["A prompt came with another category. It keeps its first; votes keep their own"] += others

    def _vote_key(self, row: Row) -> str:
        """Identical votes in one file are numbered, so that they all count and a second import finds them all."""
        if row.vote is None or row.vote.vote_id:
            return row.vote.vote_id if row.vote else ""
        short = _short(row.content)
        self.occurrences[short] = number = self.occurrences.get(short, 0) + 1
        return content_key(row.content, str(number), "" if _is_traceable(row) else self.digest)

    def _write_comparisons(self, rows: Sequence[Row], batch: Import) -> tuple[dict[str, int], dict[str, int]]:
        """The ids of the rows' comparisons and responses, by key. The first row to name a thing describes it."""
        new: dict[str, tuple[Any, ...]] = {}
        for prompt in (row.prompt for row in rows):
            new.setdefault(
                prompt.key, (prompt.key, prompt.text, prompt.chat, prompt.has_text, prompt.external_id, prompt.category)
            )
        prompts = self._store(Prompt, ["key", "text", "chat", "has_text", "external_id", "category"], new, batch)
        pools = {prompts[row.prompt.key] for row in rows if len(row.responses) > 2}
        Prompt.with_hidden.filter(pk__in=pools).update(is_pool=True)
        new = {
            one.key: (
                one.key,
                prompts[row.prompt.key],
                one.model,
                one.text,
                one.tool_calls,
                one.has_text,
                one.text_hash,
                len(one.text) + len(one.tool_calls),
            )
            for row in rows
            for one in row.responses
        }
        columns = ["key", "prompt", "model", "text", "tool_calls", "has_text", "text_hash", "length"]
        responses = self._store(Response, columns, new, batch)
        overlap, new = CollectingOptions.of(self.project).overlap, {}
        for row in rows:
            labels = ("", "") if row.vote else (row.external_id, row.metadata)
            for key, (a, b) in row.pairs.items():
                askable = row.prompt.has_text and a.has_text and a.key != b.key
                ids = (prompts[row.prompt.key], responses[a.key], responses[b.key])
                new.setdefault(key, (key, *ids, askable, overlap * askable, resting_priority(key), *labels))
        columns = ["key", "prompt", "response_a", "response_b", "askable", "wanted", "priority"]
        return self._store(Comparison, [*columns, "external_id", "metadata"], new, batch), responses

    def _store(
        self, model: Table, columns: Sequence[str], rows: Mapping[str, tuple[Any, ...]], batch: Import
    ) -> dict[str, int]:
        """Insert those of `rows` that are new, going by the first column, and return the ids of them all."""
        ids = self._ids(model, rows, columns[0])
        missing = [key for key in rows if key not in ids]
        bulk.insert(model, columns, [rows[key] for key in missing], project=self.project, batch=batch)
        return ids | self._ids(model, missing, columns[0])

    def _ids(self, model: Table, keys: Collection[str], column: str = "key") -> dict[str, int]:
        if self.project.pk is None:
            return {}
        ids: dict[str, int] = {}
        # Plain SQL, since the ORM takes longer to prepare a key than the database takes to find it.
        table, name = map(connection.ops.quote_name, (model._meta.db_table, column))
        with connection.cursor() as cursor:
            for chunk in bulk.chunks(keys):
                wanted = f"project_id = %s AND {name} IN ({_marks(chunk)})"
                cursor.execute(f"SELECT {name}, id FROM {table} WHERE {wanted}", [self.project.pk, *chunk])
                ids.update(cursor.fetchall())
        return ids


class GoldImporter(ComparisonImporter):
    kind = "gold"
    untraceable = ""
    fields = (*GOLD_FIELDS, *SHAPE_FIELDS)

    def parse(self, record: dict[str, Any]) -> Sequence[Row]:
        row = parse_gold_row(record)
        self.claims.add(row)
        return [row]

    def unseen(self, rows: Sequence[Row]) -> Sequence[Row]:
        keys = [next(iter(row.pairs)) for row in rows]
        if self.project.pk is not None:
            stored = Gold.objects.filter(project=self.project, comparison__key__in=keys)
            self.seen.update(map(_short, stored.values_list("comparison__key", flat=True)))
        fresh = []
        for row, key in zip(rows, map(_short, keys), strict=True):
            if key not in self.seen:
                fresh.append(row)
                self.seen.add(key)
        return fresh


def _marks(items: Collection[object]) -> str:
    return ", ".join(["%s"] * len(items))


def _listed(ids: Iterable[int]) -> RawSQL:
    distinct = list(set(ids))
    return RawSQL(_marks(distinct), distinct)


def _is_traceable(row: Row) -> bool:
    """A vote is known again in another file only if it says who cast it, and on what or when; or has an id and time."""
    assert row.vote is not None
    placed = row.prompt.has_text or row.prompt.external_id or row.external_id or row.vote.time
    return bool(row.vote.vote_id or (row.vote.annotator and placed)) or _is_logged(row)


def _is_logged(row: Row) -> bool:
    """A prompt's id is shared by many votes, so beside it a bare date is too little to know one by."""
    when = row.vote.time if row.vote else None
    return bool(when and (row.external_id or (row.prompt.external_id and when.time() != time.min)))


def _short(key: str) -> int:
    """Less than half the memory of the key itself, and as good as unique within one import."""
    return int(key[:22], 16)
