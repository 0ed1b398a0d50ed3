"""What an import adds to imported votes that the project has already: criteria, a ranking or a rewrite that they lack.

Nothing that is stored is replaced. Each addition is linked to the imports that brought it, and goes with the last.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from django.db.models import Exists, OuterRef

from annotations import criteria
from annotations.formats.answers import ANSWER_FIELDS
from annotations.formats.rows import Row
from annotations.models import Judgment
from annotations.votes import Review
from tiebreak.db import bulk
from tiebreak.files import provenance
from tiebreak.files.models import HIDDEN, Import, Provenance

# In `Provenance`, the table of an addition is this and then the name of a part.
ADDED = "added "
CRITERION, REWRITE = "on ", ("rewrite", "rewritten", "review")
FILLED = "The project has the vote already, and it gains the criteria, ranking or rewrite that it lacked"
DIFFERS = "The project has the vote with another answer on a criterion, or another rewrite, and that stays"
REVIEW_STAYS = (
    "The project has the rewrite with another review, and that stays. "
    "Change it under Rewrites in the admin, or with tiebreak rewrites"
)
# What a vote says beside its winner, in pieces that can each be added or taken away.
Parts = dict[str, Any]


class Additions:
    """Gathers additions, which wait until their import is published."""

    def __init__(self, notes: Counter[str]) -> None:
        self.notes = notes
        self.waiting: dict[int, Parts] = defaultdict(dict)

    def offer_rows(self, rows: Mapping[int, Row]) -> None:
        """Take what each row adds to the stored vote whose primary key it is under."""
        stored = Judgment.with_hidden.filter(pk__in=bulk.listed(rows))
        offers = {}
        for pk, comparison, first in stored.values_list("pk", "comparison__key", "comparison__response_a__key"):
            if (row := rows[pk]).vote and comparison in row.pairs:
                offers[pk] = vars(row.vote if row.responses[0].key == first else row.vote.mirrored())
        self.offer(offers)

    def offer(self, votes: Mapping[int, Mapping[str, Any]]) -> None:
        """Do the same for votes that are given as a judgment's columns."""
        links = Provenance.objects.filter(row__in=bulk.listed(votes), table__startswith=ADDED)
        added = set(links.values_list("row", "table"))
        for pk, held in _stored_parts(votes).items():
            given = _parts(votes[pk])
            lacking = {name: given[name] for name in given if name not in held and name not in self.waiting.get(pk, ())}
            again = {name: held[name] for name in given if (pk, ADDED + name) in added and _same(name, given, held)}
            if lacking or again:
                self.waiting[pk] |= lacking | again
            self.notes[FILLED] += bool(lacking)
            self.notes[DIFFERS] += any(not _same(name, given, held) for name in (given.keys() & held) - {"ranking"})
            if "rewrite" in given and _same("rewrite", given, held):
                self.notes[REVIEW_STAYS] += given["rewrite"][-1] not in (Review.PENDING, held["rewrite"][-1])

    def apply(self, batch: Import) -> None:
        """Store the additions, in the transaction that makes their import visible."""
        for some in bulk.chunks(self.waiting):
            _store({pk: self.waiting[pk] | held for pk, held in _stored_parts(some).items()})
            for name in {name for pk in some for name in self.waiting[pk]}:
                provenance.record(batch, ADDED + name, [pk for pk in some if name in self.waiting[pk]])


def take_back(batch: Import) -> None:
    """Remove what only this import added, in the transaction that retracts it."""
    others = Provenance.objects.filter(table=OuterRef("table"), row=OuterRef("row"))
    others = others.exclude(batch__in=Import.objects.filter(HIDDEN))
    alone = Provenance.objects.filter(batch=batch, table__startswith=ADDED).exclude(Exists(others))
    for page in bulk.pages(alone, "row", "table"):
        held = _stored_parts({row for _, row, _ in page})
        for _, row, table in page:
            held.get(row, {}).pop(table.removeprefix(ADDED), None)
        _store(held)


def has_parts(vote: Mapping[str, Any]) -> bool:
    return bool(vote["criteria"] or vote["ranking"] or vote["rewrite"])


def _same(name: str, given: Parts, held: Parts) -> bool:
    # A curator may have reviewed a rewrite since.
    return name in held and (given[name][0] == held[name][0] if name == "rewrite" else given[name] == held[name])


def _parts(vote: Mapping[str, Any]) -> Parts:
    parts: Parts = {CRITERION + name: answer for name, answer in criteria.decode(vote["criteria"]).items()}
    if vote["ranking"]:
        parts["ranking"] = vote["ranking"]
    if vote["rewrite"]:
        parts["rewrite"] = tuple(vote[name] for name in REWRITE)
    return parts


def _stored_parts(keys: Iterable[int]) -> dict[int, Parts]:
    """Read the imported ones among these votes. What someone answered here is theirs alone to revise."""
    stored = Judgment.with_hidden.filter(pk__in=bulk.listed(keys), answer=None).exclude(batch=None)
    return {vote["pk"]: _parts(vote) for vote in stored.values("pk", *ANSWER_FIELDS)}


def _store(votes: Mapping[int, Parts]) -> None:
    rows = []
    for pk, parts in votes.items():
        answers = {name.removeprefix(CRITERION): parts[name] for name in parts if name.startswith(CRITERION)}
        rows.append((criteria.encode(answers), parts.get("ranking", ""), *parts.get("rewrite", ("", "", "")), pk))
    bulk.update(Judgment, ("criteria", "ranking", *REWRITE), rows)
