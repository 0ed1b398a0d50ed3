"""When two rows of votes are the same vote, and what one set of rows may not say twice.

`annotations.imports.duplicates` adds what only a project's stored votes can tell.
"""

from collections import Counter
from collections.abc import Callable
from datetime import datetime, time
from typing import NamedTuple

from annotations import criteria
from annotations.formats.rows import Row
from annotations.formats.vote_rows import CRITERIA, RULING, VOTE_ID, VoteRow
from annotations.keys import content_key
from annotations.votes import direction_of
from tiebreak.errors import BadInput
from tiebreak.text import shorten

# A topic and a subject, such as ("kind", an annotator's name), and what is said of it.
Facts = dict[tuple[str, str], str]
# A response's key and the hash of its text.
Side = tuple[str, int]
KINDS = {"person": "a person", "model": "a judge model"}
OBJECTIONS: dict[str, Callable[[str, str], str]] = {
    "kind": lambda name, kind: (
        f"{name!r} is {KINDS[kind]} in this project or earlier in this import, "
        "and a name cannot be both a person and a model; see --annotator-kind"
    ),
    "gold": lambda *_: (
        "this contradicts the gold answer that the comparison has in this project or earlier in this import; "
        "edit that one in the admin"
    ),
    "ruling": lambda *_: (
        "the comparison, or one with the same texts, has another ruling in this project or earlier in this import"
    ),
}


def short(key: str) -> int:
    """Fold a key into an integer of half its memory. Every digit counts, since a file may number its own keys."""
    number = int(key, 16)
    return (number >> 88) ^ (number & (1 << 88) - 1)


def is_traceable(vote: VoteRow, row: Row) -> bool:
    """Tell whether a vote's content says who or which it is, so that its key needs nothing more."""
    placed = row.prompt.has_text or row.prompt.external_id or row.external_id or vote.time
    return bool((vote.annotator and placed) or (vote.time and row.external_id))


def has_own_ranking(vote: VoteRow) -> bool:
    """Tell whether a vote is known by its ranking's key and its comparison, as those of an exported list are."""
    return bool(vote.ranking) and not vote.ranking_is_made and not VOTE_ID.fullmatch(vote.vote_id)


def has_time_of_day(moment: datetime | None) -> bool:
    """Tell whether a time is more than a date. A prompt has many votes, so a date cannot tell them apart."""
    return moment is not None and moment.time() != time.min


def winning_key(preference: int, a: str, b: str) -> str:
    return a if preference > 0 else b if preference < 0 else ""


def ruling_fact(prompt: str, a: Side, b: Side, preference: int) -> Facts:
    """State a ruling so that its twins, which have the same texts from other models, state it alike."""
    first, second = (a[0], b[0]) if a[1] == b[1] else (str(a[1]), str(b[1]))
    return {("ruling", content_key(prompt, *sorted((first, second)))): winning_key(preference, first, second)}


class Claims:
    """Facts that a project holds only once, so that a row which says otherwise is refused at its own line."""

    def __init__(self, stored: Facts | None = None) -> None:
        self.known = stored or {}
        # What the vote of each id says.
        self.votes: dict[int, int] = {}

    def add(self, row: Row) -> None:
        """Believe the first row to say a thing, and raise `BadInput` for one that says otherwise."""
        claimed = _claimed(row)
        for (topic, subject), said in claimed.items():
            if (held := self.known.get((topic, subject), said)) != said:
                raise BadInput(OBJECTIONS[topic](subject, held))
        if row.vote and row.vote.vote_id and VOTE_ID.fullmatch(row.vote.vote_id):
            gist = short(_gist(row.vote, row))
            if self.votes.setdefault(short(row.vote.vote_id), gist) != gist:
                raise BadInput(f"an earlier row has the vote_id {shorten(row.vote.vote_id)} and is another vote")
        self.known.update(claimed)

    def confirm(self, stored: Facts) -> None:
        """Raise `BadInput` if facts that were stored since the rows were checked contradict them."""
        for (topic, subject), held in stored.items():
            if self.known.setdefault((topic, subject), held) != held:
                raise BadInput(OBJECTIONS[topic](subject, held))


class Repeats:
    """Finds the rows that say again what an earlier row said: by their `vote_id`, or as a second ruling."""

    def __init__(self) -> None:
        self.seen: set[int] = set()

    def is_repeat(self, vote: VoteRow, row: Row) -> bool:
        if vote.purpose == RULING:
            name = content_key("ruling", *row.pairs)
        elif not (vote.vote_id or vote.ranking):
            return False
        elif VOTE_ID.fullmatch(vote.vote_id):
            name = vote.vote_id
        elif has_own_ranking(vote):
            name = content_key(vote.ranking, _gist(vote, row))
        elif vote.vote_id:
            # Other ids may start again on each sheet, so they only count beside the vote itself.
            name = content_key(vote.vote_id, _gist(vote, row))
        else:
            return False
        before = len(self.seen)
        self.seen.add(short(name))
        return len(self.seen) == before


class Keys(NamedTuple):
    # The key to store the vote under, and then any other that it may be stored under already.
    today: list[str]
    # Its key in an import made by release 0.1.0, which knew nothing of particulars.
    first_release: str = ""


class VoteKeys:
    """Gives one file's votes their keys. Identical votes are numbered, so that all count and are found again."""

    def __init__(self, digest: str) -> None:
        self.digest = digest
        self.without_id: Counter[int] = Counter()
        self.with_id: Counter[int] = Counter()
        self.with_particulars: Counter[int] = Counter()

    def of(self, vote: VoteRow, row: Row) -> Keys:
        traceable, ids = (
            is_traceable(vote, row),
            [vote.vote_id] if vote.vote_id and VOTE_ID.fullmatch(vote.vote_id) else [],
        )
        timed = has_time_of_day(vote.time) and (row.prompt.has_text or row.prompt.external_id)
        if ids and not (traceable or (timed and row.prompt.external_id)):
            return Keys(ids)
        number = _next_number(self.with_id if ids else self.without_id, row.content)
        if traceable:
            return Keys([*ids, content_key(row.content, number, "")])
        former = content_key(row.content, number, "" if timed and row.prompt.external_id else self.digest[:32])
        if not timed:
            return Keys([content_key(row.content, number, self.digest)], former)
        # Two people may vote alike in one second, but they seldom also give one reason and take equally long.
        if row.particulars:
            number = _next_number(self.with_particulars, content_key(row.content, row.particulars))
        return Keys([*ids, content_key(row.content, number, row.particulars)], former)


def _next_number(occurrences: Counter[int], key: str) -> str:
    name = short(key)
    occurrences[name] = number = occurrences.get(name, 0) + 1
    return str(number)


def _gist(vote: VoteRow, row: Row) -> str:
    a, b = row.responses
    only_criteria = criteria.decode(vote.criteria) if vote.purpose == CRITERIA else ()
    return content_key(*row.pairs, winning_key(vote.preference, a.key, b.key), vote.annotator, *only_criteria)


def _claimed(row: Row) -> Facts:
    if row.vote is None and row.gold is None:
        return {}
    facts: Facts = {}
    a, b = row.responses
    if row.gold:
        facts["gold", next(iter(row.pairs))] = winning_key(row.gold.direction, a.key, b.key)
    if row.vote and row.vote.annotator:
        facts["kind", row.vote.annotator] = row.vote.annotator_kind
    if row.vote and row.vote.purpose == RULING:
        preference = direction_of(row.vote.preference)
        facts |= ruling_fact(row.prompt.key, (a.key, a.text_hash), (b.key, b.text_hash), preference)
    return facts
