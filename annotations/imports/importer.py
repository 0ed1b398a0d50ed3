"""What both kinds of import share: checking a row, finding whether it is new, and storing it."""

from collections.abc import Container, Mapping, Sequence
from functools import cached_property
from typing import Any

from annotations import demand
from annotations.blinding import names_itself
from annotations.formats.answers import ANSWER_FIELDS
from annotations.formats.identity import Claims, Repeats, short
from annotations.formats.metadata import for_comparison
from annotations.formats.rows import FIELDS, Row
from annotations.formats.shapes import detect
from annotations.formats.vote_rows import RULING
from annotations.imports import duplicates
from annotations.imports.corrections import Corrections
from annotations.imports.joined_pools import POOL
from annotations.imports.legacy_rows import AbridgedRows
from annotations.imports.new_votes import NewVotes
from annotations.imports.rankings import WholeRankings
from annotations.imports.retraction import ComparisonRetractor, publish
from annotations.models import Annotator, Comparison, Gold, Judgment, Prompt, Response
from annotations.models.comparisons import default_priority
from annotations.options import CollectingOptions
from annotations.votes import Purpose, Review
from tiebreak.db import bulk
from tiebreak.errors import BadInput, Conflict
from tiebreak.files import provenance
from tiebreak.files.kinds import Importer
from tiebreak.files.models import Import, Imported
from tiebreak.files.shapes import CAUSE_COLUMN, Hints, Sample, Shape
from tiebreak.projects.models import VOTING_ROLES, Project
from tiebreak.values import bare


class PairImporter(Importer[Row]):
    essential = ("prompt", "response_a", "response_b", "model_a", "model_b", "winner", "annotator")
    previewed = (
        *(
            name
            for name in FIELDS
            if name not in ("shown_left", "vote_id", "revises", "reached_by", "metadata", "ranking")
        ),
        *("response", "model", "score", "rank"),
    )
    tables = (Gold, Judgment, Comparison, Response, Prompt, Annotator)
    retractor = ComparisonRetractor

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        self.holds_rejects = False
        self.abridged = AbridgedRows(project, self.notes)
        self.repeats, self.votes = Repeats(), NewVotes(self)
        self.rankings, self.files = WholeRankings(), 0
        # The comparisons that earlier rows have brought.
        self.handled: set[int] = set()
        # The keys of the responses that name their own model.
        self.self_naming: set[str] = set()

    @cached_property
    def claims(self) -> Claims:
        return Claims(duplicates.stored_facts(self.project))

    @cached_property
    def corrections(self) -> Corrections:
        return Corrections(self.project, self.erasures, self.notes)

    @cached_property
    def voters(self) -> set[str]:
        """Give the names of those who vote on this project's own pages and routes."""
        members = self.project.members.filter(role__in=VOTING_ROLES)
        annotators = Annotator.objects.filter(project=self.project).exclude(member=None)
        return {*members.values_list("name", flat=True), *annotators.values_list("name", flat=True)}

    def detect(self, sample: Sample, hints: Hints) -> Shape:
        self.files += 1
        self.holds_rejects = any(CAUSE_COLUMN in record for record in sample.records)
        shape = detect(sample, hints)
        named_by = bare(shape.columns.get("model_a", ""))
        self.abridged.names_are_new = "responses" in shape.columns or named_by.startswith("generator")
        self.abridged.grades_are_new = "chosen_score" in shape.columns
        return shape

    def totals(self) -> tuple[dict[str, int], list[str]]:
        count, notes = len(self.self_naming), self.corrections.near_names()
        if count:
            where = "The admin lists them under Responses, with the filter “Names its own model”."
            notes.append(
                f"Responses that name their own model, so that votes on them are not blind: {count:,}. {where}"
            )
        return {"self_naming": count}, notes

    def fingerprint(self, row: Row) -> bytes:
        # Only the rows that passed the check come here, each once.
        self.rankings.expect(row)
        return row.content.encode()

    def particulars(self, row: Row) -> bytes:
        return row.particulars.encode()

    def start_file(self, digest: str) -> None:
        self.repeats = Repeats()
        self.votes.start_file(digest)
        if self.project.pk is None:
            return
        try:
            # The file was checked before its turn came, and another import may have got in between.
            self.claims.confirm(duplicates.stored_facts(self.project))
        except BadInput as error:
            raise Conflict(f"Nothing was imported: {error}.") from None
        self.corrections.confirm(self.project)

    def unseen(self, rows: Sequence[Row]) -> Sequence[Row]:
        rows = self._usable(self.rankings.release(rows))
        self._note_categories(rows)
        self.self_naming.update(
            one.key for row in rows for one in row.responses if names_itself(one.model, one.text, row.prompt.text)
        )
        voted = [(row, row.vote) for row in rows if row.vote and not self.repeats.is_repeat(row.vote, row)]
        fresh = {*map(id, self.votes.among(voted)), *map(id, self._new_pairs([row for row in rows if not row.vote]))}
        self._stored_gold([row for row in rows if row.gold])
        return [row for row in rows if id(row) in fresh]

    def write(self, rows: Sequence[Row], batch: Import) -> None:
        comparisons, responses = self._write_comparisons(rows, batch)
        voted = [(row, row.vote) for row in rows if row.vote]
        self._write_gold([row for row in rows if row.gold], comparisons, responses, batch)
        if not voted:
            return
        self._refuse_second_rulings([comparisons[row.pair] for row, vote in voted if vote.purpose == RULING])
        names = {vote.annotator: (vote.annotator, vote.annotator_kind) for _, vote in voted if vote.annotator}
        annotators = Annotator.ids_by_identity(self.project, names)
        annotators |= _insert(Annotator, ["name", "kind"], names, annotators, batch)
        touched = Comparison.with_hidden.filter(pk__in=bulk.listed({comparisons[row.pair] for row, _ in voted}))
        first_sides = dict(touched.values_list("pk", "response_a"))
        judgments = []
        for row, given in voted:
            comparison = comparisons[row.pair]
            vote = given if first_sides[comparison] == responses[row.responses[0].key] else given.mirrored()
            judgments.append(
                (
                    *(row.vote_key, comparison, annotators.get(vote.annotator), vote.preference, vote.flipped),
                    *(vote.graded, vote.both_bad, vote.count, vote.confidence, vote.seconds, vote.time, vote.reason),
                    *(row.prompt.category, row.external_id, row.metadata, vote.purpose, vote.revises or None),
                    *(vote.reached_by, vote.criteria, vote.ranking, vote.rewrite, vote.rewritten, vote.review),
                )
            )
        columns = (
            *("key", "comparison", "annotator", "preference", "flipped", "graded"),
            *("both_bad", "count", "confidence", "seconds", "time", "reason"),
            *("category", "external_id", "metadata", "purpose", "revises", "reached_by"),
            *ANSWER_FIELDS,
        )
        bulk.insert(Judgment, columns, judgments, project=self.project, batch=batch)
        demand.recount(self.project, touched.filter(batch=batch), hidden_too=True)

    def publish(self, batch: Import) -> None:
        self.votes.additions.apply(batch)
        publish(batch)

    def checked(self, row: Row) -> Row:
        """Correct a parsed row, and raise `BadInput` if the project or the sender's role forbids it."""
        row = self.abridged.as_stored(row)
        # Before any correction, so that a vote keeps its key whatever happens to names and texts.
        row.content = row.vote_content() if row.vote else "".join(row.pairs)
        row.particulars = row.vote_particulars() if row.vote else ""
        row.was_rejected = self.holds_rejects
        if row.vote:
            row.vote.file = self.files
        self.corrections.apply(row)
        if self.from_service:
            # After the corrections, so that a member's former name is no way round.
            self._refuse_curators_work(row)
        if row.pairs:
            self.claims.add(row)
        return row

    def _refuse_curators_work(self, row: Row) -> None:
        """Refuse a row that would settle a comparison, or change what others have answered or are trusted for."""
        if row.gold:
            raise BadInput("only a curator may import gold")
        if (vote := row.vote) is None:
            return
        if vote.review not in ("", Review.PENDING):
            raise BadInput(f"only a curator may import a rewrite that is {vote.review}")
        if vote.purpose not in (Purpose.VOTE, Purpose.CRITERIA):
            raise BadInput(f"only a curator may import an answer whose purpose is {vote.purpose}")
        if vote.revises:
            raise BadInput("only a curator may import a vote that revises another")
        if vote.annotator in self.voters:
            raise BadInput("only a curator may import a vote in the name of one of the project's members")

    def _usable(self, rows: Sequence[Row]) -> list[Row]:
        """Leave out the rows that an erasure would have deleted."""
        usable = [row for row in rows if row.pairs]
        self.erased += len(rows) - len(usable)
        self.corrections.join_prompts(usable)
        self.corrections.follow_reused_names(usable)
        return usable

    def _new_pairs(self, rows: Sequence[Row]) -> list[Row]:
        """Return the rows without votes that bring a comparison which the project lacks."""
        ids = Comparison.ids_by_identity(self.project, [key for row in rows for key in row.pairs])
        self.brought_again[Comparison] += [pk for key, pk in ids.items() if short(key) not in self.handled]
        return [row for row in rows if sum(self._is_first(key) and key not in ids for key in row.pairs)]

    def _stored_gold(self, rows: Sequence[Row]) -> set[str]:
        """Return the keys of the rows' comparisons that are gold already."""
        stored = Gold.objects.filter(project=self.project.pk, comparison__key__in=[row.pair for row in rows])
        found = dict(stored.values_list("comparison__key", "pk"))
        self.brought_again[Gold] += found.values()
        return set(found)

    def _is_first(self, key: str) -> bool:
        before = len(self.handled)
        self.handled.add(short(key))
        return len(self.handled) > before

    def _write_gold(
        self, rows: Sequence[Row], comparisons: Mapping[str, int], responses: Mapping[str, int], batch: Import
    ) -> None:
        if not rows:
            return
        bare = Comparison.with_hidden.filter(pk__in=[comparisons[row.pair] for row in rows], gold=None)
        first_sides, new = dict(bare.values_list("pk", "response_a")), []
        for row in rows:
            comparison = comparisons[row.pair]
            if (gold := row.gold) and comparison in first_sides:
                side = 1 if first_sides.pop(comparison) == responses[row.responses[0].key] else -1
                new.append((comparison, side * gold.direction, gold.explanation, gold.source, gold.is_active))
        columns = ("comparison", "direction", "explanation", "source", "is_active")
        bulk.insert(Gold, columns, new, project=self.project, batch=batch)

    def _refuse_second_rulings(self, comparisons: Sequence[int]) -> None:
        standing = Judgment.with_hidden.filter(comparison__in=comparisons, purpose=Purpose.RULING, superseded=False)
        if comparisons and standing.exists():
            raise Conflict("Nothing was imported: a comparison would have two rulings.")

    def _note_categories(self, rows: Sequence[Row]) -> None:
        prompts = [row.prompt for row in rows if row.prompt.has_text or row.prompt.external_id]
        keys, first = {prompt.key for prompt in prompts if prompt.category}, {}
        if keys and self.project.pk is not None:
            first = dict(Prompt.with_hidden.filter(project=self.project, key__in=keys).values_list("key", "category"))
        if others := sum(first.setdefault(one.key, one.category) != one.category != "" for one in prompts):
            self.notes["A prompt came with another category. It keeps its first; votes keep their own"] += others

    def _write_comparisons(self, rows: Sequence[Row], batch: Import) -> tuple[dict[str, int], dict[str, int]]:
        """Return the ids of the rows' comparisons and responses, by key. The first row to name a thing describes it."""
        new: dict[str, tuple[Any, ...]] = {}
        for prompt in (row.prompt for row in rows):
            said = (prompt.text, prompt.chat, prompt.tools, prompt.has_text)
            new.setdefault(prompt.key, (prompt.key, *said, prompt.external_id, prompt.category, prompt.metadata))
        columns = ["key", "text", "chat", "tools", "has_text", "external_id", "category", "metadata"]
        stored = Prompt.ids_by_identity(self.project, new)
        prompts = stored | _insert(Prompt, columns, new, stored, batch)
        # A new prompt has no responses or comparisons to look for.
        again = [row for row in rows if row.prompt.key in stored]
        provenance.record(batch, POOL, {prompts[row.prompt.key] for row in rows if len(row.responses) > 2})
        new = {}
        for row in rows:
            for one in row.responses:
                if one.key not in new:
                    texts = (one.text, one.tool_calls, one.steps, one.has_text, one.text_hash)
                    length = len(one.text) + len(one.tool_calls)
                    new[one.key] = (one.key, prompts[row.prompt.key], one.model, *texts, length, one.metadata)
        columns = [
            "key",
            "prompt",
            "model",
            "text",
            "tool_calls",
            "steps",
            "has_text",
            "text_hash",
            "length",
            "metadata",
        ]
        responses = Response.ids_by_identity(self.project, {one.key for row in again for one in row.responses})
        responses |= _insert(Response, columns, new, responses, batch)
        overlap, new = CollectingOptions.of(self.project).overlap, {}
        for row in rows:
            for key, (a, b) in row.pairs.items():
                labels = (
                    ("", for_comparison(row.prompt.metadata, a.metadata, b.metadata))
                    if row.vote
                    else (row.external_id, row.metadata)
                )
                askable = row.prompt.has_text and a.has_text and a.key != b.key
                ids = (prompts[row.prompt.key], responses[a.key], responses[b.key])
                new.setdefault(key, (key, *ids, askable, overlap * askable, default_priority(key), *labels))
        columns = ["key", "prompt", "response_a", "response_b", "askable", "wanted", "priority"]
        stored = Comparison.ids_by_identity(self.project, {key for row in again for key in row.pairs})
        return stored | _insert(Comparison, [*columns, "external_id", "metadata"], new, stored, batch), responses


def _insert(
    model: type[Imported], columns: Sequence[str], rows: Mapping[str, Any], stored: Container[str], batch: Import
) -> dict[str, int]:
    """Insert the rows whose keys are not among `stored`, and return their ids by key."""
    missing = [key for key in rows if key not in stored]
    bulk.insert(model, columns, [rows[key] for key in missing], project=batch.project, batch=batch)
    # Only this import adds to its batch, so they are the last rows there.
    latest = model.with_hidden.filter(batch=batch).order_by("-pk").values_list("pk", flat=True)[: len(missing)]
    return dict(zip(reversed(missing), latest, strict=True))
