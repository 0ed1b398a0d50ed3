"""An imported ranking repeats another only as a whole. Otherwise all its pairs are stored, whichever they share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import groupby
from math import comb
from operator import itemgetter
from typing import NamedTuple

from annotations.formats.identity import winning_key
from annotations.formats.rows import Row
from annotations.formats.scores import FEWEST_RANKED
from annotations.imports.additions import Parts
from annotations.imports.duplicates import SIDE_KEYS
from annotations.keys import content_key
from annotations.models import Annotator, Judgment, Response
from annotations.votes import Purpose
from tiebreak.db import bulk
from tiebreak.files import retraction
from tiebreak.files.kinds import StoredRow
from tiebreak.files.models import Import
from tiebreak.projects.models import Project

# Tells whether the stored vote with this primary key may answer for a row.
Fits = Callable[[int], bool]


class Verdict(NamedTuple):
    # The keys of the two responses, and that of the winner or "" for a tie.
    sides: frozenset[str]
    winner: str


def verdict(preference: int, a: str, b: str) -> Verdict:
    return Verdict(frozenset((a, b)), winning_key(preference, a, b))


def is_complete(order: Collection[Verdict]) -> bool:
    return FEWEST_RANKED <= len(order) == comb(len({key for one in order for key in one.sides}), 2)


def key_in_ranking(key: str, ranking: str) -> str:
    """Return the key for a ranking's vote whose usual key another vote has."""
    return content_key(key, ranking)


class WholeRankings:
    """Holds back a ranking's rows until its last, since a file is stored in chunks."""

    def __init__(self) -> None:
        # How many rows are to come, and those that wait for them, by file and ranking.
        self.missing: Counter[tuple[int, str]] = Counter()
        self.waiting: dict[tuple[int, str], list[Row]] = defaultdict(list)

    def expect(self, row: Row) -> None:
        if row.vote and row.vote.ranking:
            self.missing[row.vote.file, row.vote.ranking] += 1

    def release(self, rows: Sequence[Row]) -> Sequence[Row]:
        """Return the rows that need not wait, after any that have waited for them."""
        if not self.missing:
            return rows
        names = [(row.vote.file, row.vote.ranking) if row.vote else (0, "") for row in rows]
        self.missing.subtract(names)
        ready: list[Row] = []
        for name in dict.fromkeys(names):
            if self.missing[name] <= 0:
                del self.missing[name]
                ready += self.waiting.pop(name, ())
        for name, row in zip(names, rows, strict=True):
            (self.waiting[name] if name in self.missing else ready).append(row)
        return ready


class StoredRankings:
    """A project's rankings, and its imported votes that are in none, read as they are needed."""

    def __init__(self, project: Project, added: Mapping[int, Parts]) -> None:
        self.project, self.added = project, added
        self.read: set[str] = set()
        self.orders: dict[str, set[Verdict]] = defaultdict(set)
        # Each vote's ranking, and its import if it was not cast here.
        self.places: dict[int, tuple[str, int | None]] = {}
        self.loose: set[tuple[Verdict, str]] = set()

    def load(self, prompts: Iterable[str]) -> None:
        """Read the votes on the prompts with these keys."""
        unread = set(prompts) - self.read
        self.read |= unread
        votes = Judgment.objects.filter(comparison__prompt__project=self.project).exclude(purpose=Purpose.CRITERIA)
        columns = ("pk", "ranking", "batch", "superseded", "annotator__name", "preference", *SIDE_KEYS)
        for keys in bulk.chunks(unread):
            stored = votes.filter(comparison__prompt__key__in=keys).values_list(*columns)
            for pk, held, batch, superseded, name, *said in stored:
                ranking = held or self.added.get(pk, {}).get("ranking", "")
                self.places[pk] = ranking, batch
                if ranking and not superseded:
                    self.orders[ranking].add(verdict(*said))
                elif batch and not ranking:
                    self.loose.add((verdict(*said), name or ""))

    def is_another(self, ranking: str, order: set[Verdict]) -> bool:
        """Tell whether the stored ranking with this key can be neither this order nor a part of one with it."""
        if not (held := self.orders.get(ranking)) or held == order:
            return False
        both = held | order
        return (is_complete(held) and is_complete(order)) or len({one.sides for one in both}) < len(both)

    def fitting(self, ranking: str, order: set[Verdict], annotator: str, same_file: Collection[int]) -> Fits:
        """Return the test of which votes may be this ranking's. `same_file` has the imports that may be of its file."""
        # Votes that were stored before rankings had keys.
        is_loose = all((one, annotator) in self.loose or (one, "") in self.loose for one in order)

        def fits(pk: int) -> bool:
            if pk not in self.places:
                return True
            held, batch = self.places[pk]
            if held:
                return held == ranking or self.orders.get(held) == order
            return batch is not None and (is_loose or batch in same_file)

        return fits


class RetractedRankings:
    """The rankings that an undo brings back. Give it the copies of the comparisons, and then those of the votes."""

    def __init__(self, batch: Import) -> None:
        self.batch, self.stored = batch, StoredRankings(batch.project, {})
        self.orders: dict[str, set[Verdict]] = defaultdict(set)
        # The ranking and preference of each copied vote, by the id that its comparison had.
        self.votes: dict[int, list[tuple[str, int]]] = defaultdict(list)
        for page in bulk.pages(retraction.copies_of(batch.project, Judgment).filter(batch=batch), "data"):
            for row in (retraction.decode_copy(Judgment, data) for _, data in page):
                if row["ranking"] and not row["superseded"]:
                    self.votes[row["comparison_id"]].append((row["ranking"], row["preference"]))

    def read_comparisons(self, rows: Sequence[StoredRow]) -> None:
        sides = {row["id"]: (row["response_a_id"], row["response_b_id"]) for row in rows if row["id"] in self.votes}
        responses = Response.with_hidden.filter(pk__in=bulk.listed({pk for both in sides.values() for pk in both}))
        keys = dict(responses.values_list("pk", "key"))
        self.stored.load(responses.values_list("prompt__key", flat=True))
        for comparison, (a, b) in sides.items():
            for ranking, preference in self.votes[comparison]:
                self.orders[ranking].add(verdict(preference, keys[a], keys[b]))

    def keep_whole(self, rows: Sequence[StoredRow]) -> dict[int, Fits]:
        """Change the keys that other rankings have taken since. Returns which votes may answer for each row, by id."""
        rows, tests = [row for row in rows if row["ranking"]], {}
        holders = Judgment.ids_by_identity(self.batch.project, [row["key"] for row in rows])
        voters = Annotator.with_hidden.filter(pk__in=bulk.listed({row["annotator_id"] for row in rows} - {None}))
        names = dict(voters.values_list("pk", "name"))
        for (given, voter), votes in groupby(rows, itemgetter("ranking", "annotator_id")):
            order = self.orders[given]
            ranking = content_key(given, str(self.batch.pk)) if self.stored.is_another(given, order) else given
            fits = self.stored.fitting(ranking, order, names.get(voter, ""), ())
            for row in votes:
                row["ranking"], tests[row["id"]] = ranking, fits
                if (holder := holders.get(row["key"])) and holder != row["id"] and not fits(holder):
                    row["key"] = key_in_ranking(row["key"], ranking)
        return tests
