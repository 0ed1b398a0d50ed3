"""Joins an import's rows of one response by prompt, and stores them once all its files are read."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import fields

from annotations.formats.rows import PromptRow, ResponseRow, Row, starting_pairs
from annotations.formats.single_responses import ResponseSpool, SingleResponse, votes_among
from annotations.imports import joined_pools
from annotations.imports.importer import PairImporter
from annotations.imports.joined_pools import POOL
from annotations.keys import comparison_key, content_key
from annotations.models import Comparison, Prompt, Response
from tiebreak.db import bulk
from tiebreak.errors import BadInput, Conflict
from tiebreak.files import provenance
from tiebreak.files.models import Import
from tiebreak.files.pipeline import ROWS_PER_WRITE, store
from tiebreak.progress import Progress
from tiebreak.text import shorten

UNOPPOSED = "No other response to the prompt is known yet. One in a later import will be compared with it"
UNMATCHED = (
    "A score makes no vote without another for the same prompt, from the same annotator and in the same import. "
    "Import the files together"
)


class PoolJoiner:
    def __init__(self, importer: PairImporter) -> None:
        self.importer, self.singles = importer, ResponseSpool(importer.notes)
        # Those of the files that brought rows of one response.
        self.digests: set[str] = set()
        self.counts: Counter[str] = Counter(responses=0, comparisons=0, votes=0)

    def add(self, singles: Sequence[SingleResponse], digest: str) -> None:
        self.digests.add(digest)
        for single in singles:
            self.singles.add(single)

    def totals(self) -> tuple[dict[str, int], list[str]]:
        said = ", ".join(f"{name} {count:,}" for name, count in self.counts.items())
        notes = [f"Rows of one response were joined by prompt. New: {said}."] if any(self.counts.values()) else []
        return dict(self.counts), notes

    def finish(self, batch: Import | None, progress: Progress) -> int:
        """Store the responses, their comparisons and the votes from their scores. Returns how many rows were new."""
        added = done = 0
        # The votes are one more file, which is known again when the same files come together.
        self.importer.start_file(content_key(*sorted(self.digests)))
        with closing(self.singles):
            try:
                self._name_stored_prompts()
                for pools in self._chunks():
                    progress(done, None, f"Joining responses: {done:,} prompts")
                    added += self._store(pools, batch)
                    done += len(pools)
            except Conflict:
                raise
            except BadInput as error:
                raise BadInput(f"Nothing was imported: {error}.") from None
        return added

    def _name_stored_prompts(self) -> None:
        if self.importer.project.pk is None:
            return
        stored = Prompt.with_hidden.filter(project=self.importer.project, has_text=True)
        for ids in bulk.chunks(self.singles.unknown_ids()):
            for prompt in stored.filter(external_id__in=ids).values(*(one.name for one in fields(PromptRow))):
                self.singles.name(PromptRow(**prompt))

    def _chunks(self) -> Iterator[list[list[SingleResponse]]]:
        pools, size = [], 0
        for pool in self.singles.by_prompt():
            pools.append(pool)
            if (size := size + len(pool)) >= ROWS_PER_WRITE:
                yield pools
                pools, size = [], 0
        if pools:
            yield pools

    def _store(self, pools: list[list[SingleResponse]], batch: Import | None) -> int:
        importer = self.importer
        self._recall_metadata(pools)
        # Before the rows are corrected, since a vote's key comes from the file's own names and texts.
        votes = [importer.checked(row) for pool in pools for row in self._votes(pool)]
        singles = [single for pool in pools for single in pool if self._survives_corrections(single)]
        importer.corrections.join_prompts(singles)
        importer.corrections.follow_reused_names(singles)
        new = self._new(singles)
        members = self._members(singles)
        if alone := sum(len(pool) == 1 for pool in members.values()):
            importer.notes[UNOPPOSED] += alone
        pairs = {comparison_key(a.key, b.key) for pool in members.values() for a, b in starting_pairs(pool)}
        pairs.update(key for row in votes for key in row.pairs)
        self.counts["comparisons"] += len(pairs) - len(Comparison.ids_by_identity(importer.project, pairs))
        if batch:
            store(importer, new, batch)
        # An erased response has been counted once, and is not counted again for each of its votes.
        votes = [row for row in votes if row.pairs]
        for row in votes:
            importer.rankings.expect(row)
        for chunk in bulk.chunks(votes, ROWS_PER_WRITE):
            fresh = importer.unseen(chunk)
            self.counts["votes"] += len(fresh)
            if batch:
                store(importer, fresh, batch)
        if batch:
            with bulk.short_write():
                prompts = Prompt.ids_by_identity(importer.project, members).values()
                provenance.record(batch, POOL, prompts)
                joined_pools.join_hidden(batch, prompts)
        return len(new)

    def _recall_metadata(self, pools: list[list[SingleResponse]]) -> None:
        """Give the prompts the metadata that an earlier import's file of questions had for them."""
        keys = [pool[0].prompt.key for pool in pools]
        stored = Prompt.objects.filter(project=self.importer.project.pk, key__in=keys).exclude(metadata="")
        if found := dict(stored.values_list("key", "metadata")):
            for prompt in (single.prompt for pool in pools for single in pool):
                prompt.metadata = found.get(prompt.key, prompt.metadata)

    def _votes(self, pool: list[SingleResponse]) -> Iterator[Row]:
        if unplaced := next((one for one in pool if one.lacks_prompt and one.ballot is None), None):
            raise BadInput(
                f"no prompt has the prompt_id {shorten(unplaced.prompt.external_id)!r}, which a response gives in "
                "place of its prompt. Import the file of questions with the answers, or before them"
            )
        voters = Counter(one.ballot.annotator for one in pool if one.ballot)
        if unmatched := sum(count == 1 for count in voters.values()):
            self.importer.notes[UNMATCHED] += unmatched
        return votes_among(pool)

    def _survives_corrections(self, single: SingleResponse) -> bool:
        # Corrections take a row that is left without pairs as erased, so the response meets itself meanwhile.
        one = single.responses[0] if single.responses else ResponseRow("", "", "", "", has_text=False, text_hash=0)
        row = Row(single.prompt, [one], {"": (one, one)}, None, "", "")
        self.importer.corrections.apply(row)
        self.importer.erased += not row.pairs
        return bool(row.pairs)

    def _new(self, singles: Sequence[SingleResponse]) -> list[SingleResponse]:
        """Return the rows that bring a response, or else a prompt, which the project lacks."""
        importer, new = self.importer, []
        for model, keyed in (
            (Prompt, {one.prompt.key: one for one in reversed(singles) if not one.responses}),
            (Response, {one.responses[0].key: one for one in reversed(singles) if one.responses}),
        ):
            stored = model.ids_by_identity(importer.project, keyed)
            importer.brought_again[model] += stored.values()
            new += [one for key, one in reversed(keyed.items()) if key not in stored]
        self.counts["responses"] += sum(len(one.responses) for one in new)
        return new

    def _members(self, singles: Sequence[SingleResponse]) -> dict[str, list[joined_pools.Member]]:
        """Give the responses that each of these pools will have, by its prompt's key."""
        keys: dict[str, set[str]] = defaultdict(set)
        for single in singles:
            if single.prompt.has_text and any(one.has_text for one in single.responses):
                keys[single.prompt.key].add(single.responses[0].key)
        prompts = Prompt.ids_by_identity(self.importer.project, keys).values()
        stored = Response.with_hidden.filter(prompt__in=bulk.listed(prompts), has_text=True).exclude(batch=None)
        for prompt, key in stored.values_list("prompt__key", "key"):
            keys[prompt].add(key)
        return {prompt: [joined_pools.Member(key, 0) for key in pool] for prompt, pool in keys.items()}
