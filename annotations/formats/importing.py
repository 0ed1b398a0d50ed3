"""The `comparisons` kind of import: which rows are new, and how they are stored."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from annotations import demand
from annotations.changes import REFIT
from annotations.formats.rows import FIELDS, Row, content_key, parse_row
from annotations.models import Annotator, Comparison, Judgment, Prompt, Response
from annotations.options import CollectingOptions
from tiebreak import bulk
from tiebreak.files.kinds import Importer
from tiebreak.files.models import Import
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.models import Project

Table = type[Annotator | Comparison | Judgment | Prompt | Response]


class ComparisonImporter(Importer[Row]):
    kind = "comparisons"
    fields = FIELDS
    tables = (Judgment, Comparison, Response, Prompt, Annotator)

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        self.digest = ""
        self.occurrences: Counter[int] = Counter()
        self.seen: set[int] = set()

    def parse(self, record: dict[str, Any]) -> Sequence[Row]:
        row = parse_row(record)
        if row.responses[0].key == row.responses[1].key:
            self.notes["Both sides are the same response, which teaches nothing"] += 1
        return [row]

    def fingerprint(self, row: Row) -> bytes:
        return (row.vote_content() if row.vote else "".join(row.pairs)).encode()

    def start_file(self, digest: str) -> None:
        self.digest = digest
        self.occurrences.clear()

    def unseen(self, rows: Sequence[Row]) -> Sequence[Row]:
        for row in rows:
            row.vote_key = self._vote_key(row)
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
        return fresh

    def write(self, rows: Sequence[Row], batch: Import) -> None:
        comparisons, responses = self._write_comparisons(rows, batch)
        voted = [(row, row.vote) for row in rows if row.vote]
        if not voted:
            return
        names = {vote.annotator: (vote.annotator,) for _, vote in voted if vote.annotator}
        annotators = self._store(Annotator, ["name"], names, batch)
        touched = Comparison.with_hidden.filter(pk__in=[comparisons[key] for row, _ in voted for key in row.pairs])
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
                    *(row.prompt.category, row.external_id, row.metadata),
                )
            )
        columns = (
            *("key", "comparison", "annotator", "preference", "flipped", "graded"),
            *("both_bad", "count", "confidence", "seconds", "time", "reason"),
            *("category", "external_id", "metadata"),
        )
        bulk.insert(Judgment, columns, judgments, project=self.project, batch=batch)
        demand.recount(self.project, touched.filter(batch=batch), hidden_too=True)

    def publish(self, batch: Import) -> None:
        # Comparisons that were there before could not show the new votes until now.
        voted_on = Judgment.with_hidden.filter(batch=batch).values("comparison")
        demand.recount(self.project, Comparison.with_hidden.filter(pk__in=voted_on).exclude(batch=batch))
        enqueue(REFIT, self.project)

    def _vote_key(self, row: Row) -> str:
        """Identical votes in one file are numbered, so that they all count and a second import finds them all.

        A vote is known again in another file only if it says who cast it, and on what or when.
        """
        if row.vote is None or row.vote.vote_id:
            return row.vote.vote_id if row.vote else ""
        content = row.vote_content()
        self.occurrences[_short(content)] += 1
        placed = row.prompt.has_text or row.prompt.external_id or row.external_id or row.vote.time
        scope = "" if row.vote.annotator and placed else self.digest
        return content_key(content, str(self.occurrences[_short(content)]), scope)

    def _write_comparisons(self, rows: Sequence[Row], batch: Import) -> tuple[dict[str, int], dict[str, int]]:
        """The ids of the rows' comparisons and responses, by key. The first row to name a thing describes it."""
        new: dict[str, tuple[Any, ...]] = {}
        for prompt in (row.prompt for row in rows):
            new.setdefault(
                prompt.key, (prompt.key, prompt.text, prompt.chat, prompt.has_text, prompt.external_id, prompt.category)
            )
        prompts = self._store(Prompt, ["key", "text", "chat", "has_text", "external_id", "category"], new, batch)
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
                # A shuffle of the file's order. Below zero, so that rows still hidden queue last.
                priority = -int(key[:8], 16) / 16**8
                ids = (prompts[row.prompt.key], responses[a.key], responses[b.key])
                new.setdefault(key, (key, *ids, askable, overlap * askable, priority, *labels))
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
        for chunk in bulk.chunks(keys):
            rows = model.with_hidden.filter(project=self.project, **{f"{column}__in": chunk})
            ids.update(rows.values_list(column, "pk"))
        return ids


def _short(key: str) -> int:
    """Less than half the memory of the key itself, and as good as unique within one import."""
    return int(key[:22], 16)
