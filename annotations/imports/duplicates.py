"""Finds the stored vote that a row repeats, where their keys differ.

A key is lost when a name changes, when a vote travels in a format without ids, and when a file of anonymous votes is
mended. So a row whose key is new is also compared with the votes on its comparison. Each stored vote answers for
one vote of a file at most, since identical votes in one file all count.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import repeat, takewhile
from typing import Any, NamedTuple

import orjson
from django.db.models import Q, QuerySet

from annotations import criteria, ledger
from annotations.exports.messages import exported_prompt_keys, exported_text_hashes
from annotations.formats.identity import Facts, has_time_of_day, ruling_fact, winning_key
from annotations.formats.rows import PromptRow, ResponseRow, Row, parse_prompt, parse_response
from annotations.formats.vote_rows import VoteRow
from annotations.models import Annotator, Gold, Judgment, Prompt
from annotations.models.comparisons import RESPONSE_PARTS, response_messages
from annotations.votes import Purpose
from tiebreak import chat
from tiebreak.db import bulk
from tiebreak.errors import Conflict
from tiebreak.projects.models import VOTING_ROLES, Project

SIDES = ("comparison__response_a", "comparison__response_b")
SIDE_KEYS = tuple(f"{side}__key" for side in SIDES)
OWN = (
    *("preference", "graded", "both_bad", "purpose", "count", "time", "external_id", "reason", "seconds", "batch"),
    "criteria",
)


class Ballot(NamedTuple):
    """What every format says of a vote."""

    comparison: str
    # The key of the response that won, or "tie" or "both_bad".
    winner: str
    annotator: str
    purpose: str
    time: datetime | None


class Detail(NamedTuple):
    """What only some formats say of a vote. A 0 or an empty text is not said."""

    strength: int
    external_id: str
    # Hashes of its reason, its seconds and an id that is not kept. A mended file may change these.
    particulars: tuple[int, ...]
    # For a vote on criteria alone, the key of the response that won on each.
    winners: Mapping[str, str] | None

    def fits(self, other: "Detail") -> bool:
        if self.winners and other.winners:
            shared = self.winners.keys() & other.winners.keys()
            if not shared or any(self.winners[name] != other.winners[name] for name in shared):
                return False
        return all(ours == theirs or not ours or not theirs for ours, theirs in zip(self[:2], other[:2], strict=True))

    def adds_to(self, stored: "Detail") -> bool:
        return any(ours and ours != theirs for ours, theirs in zip(self.particulars, stored.particulars, strict=True))


@dataclass(slots=True)
class _Stored:
    pk: int
    detail: Detail
    # How many of the votes that it stands for answer for no row yet.
    left: int
    is_imported: bool


class Match(NamedTuple):
    """The stored votes that answer for a row, and how many of the row's votes are beyond them."""

    stored: list[int]
    rest: int
    # Whether they must be the same votes, and not others like them.
    is_certain: bool


def describe(comparison: str, a: str, b: str, vote: Mapping[str, Any]) -> tuple[Ballot, Detail]:
    """Describe a vote that is given as the fields of a `Judgment`, with its annotator's name."""
    winner = winning_key(vote["preference"], a, b) or ("both_bad" if vote["both_bad"] else "tie")
    ballot = Ballot(comparison, winner, vote["annotator"] or "", vote["purpose"], vote["time"])
    particulars = (hash(vote["reason"]), hash(vote["seconds"] or 0), hash(vote.get("vote_id", "")))
    winners = None
    if vote["purpose"] == Purpose.CRITERIA:
        winners = {name: winning_key(answer, a, b) for name, answer in criteria.decode(vote["criteria"]).items()}
    return ballot, Detail(abs(vote["preference"]) * vote["graded"], vote["external_id"], particulars, winners)


def is_certain(ballot: Ballot, detail: Detail, *, has_prompt: bool) -> bool:
    """Tell whether a vote says enough that an identical one must be the same vote, and not a second."""
    if ballot.annotator:
        return bool(has_prompt or detail.external_id or ballot.time)
    return bool(ballot.time and (detail.external_id or (has_prompt and has_time_of_day(ballot.time))))


def identical_question(nothing_done: str, earlier: str) -> Conflict:
    return Conflict(
        f"{nothing_done}: some votes are identical to votes of {earlier}, or differ only as a mended row may, so they "
        "may be the same votes. If they are, as in a mended or overlapping file, use --identical same. If they were "
        "cast separately, use --identical new. To replace an import, retract it first.",
        field="identical",
    )


class StoredVotes:
    """A project's votes by their content, read as they are needed. Make one for each file."""

    def __init__(self, project: Project, among: Q | None = None) -> None:
        self.project = project
        self.votes = ledger.standing(project).filter(among or Q())
        self.by_ballot: dict[Ballot, list[_Stored]] = defaultdict(list)
        # By the key of a prompt and the hashes of the text that won and the text that lost.
        self.by_result: dict[tuple[str, int, int], list[int]] = defaultdict(list)
        self.read: set[str] = set()
        # Those that answer for a row already.
        self.taken: set[int] = set()

    def load(self, comparisons: Iterable[str]) -> None:
        """Read the votes on the comparisons with these keys."""
        for keys in bulk.chunks(self._unread(comparisons)):
            stored = self.votes.filter(comparison__project=self.project, comparison__key__in=keys).order_by("-pk")
            for pk, key, a, b, name, *rest in stored.values_list(
                "pk", "comparison__key", *SIDE_KEYS, "annotator__name", *OWN
            ):
                vote = dict(zip(OWN, rest, strict=True), annotator=name)
                ballot, detail = describe(key, a, b, vote)
                self.by_ballot[_ruling(ballot)].append(_Stored(pk, detail, vote["count"], vote["batch"] is not None))

    def take(
        self,
        ballot: Ballot,
        detail: Detail,
        count: int,
        *,
        has_prompt: bool,
        is_judge: bool,
        if_certain: bool,
        fits: Callable[[int], bool] | None,
    ) -> Match | None:
        """Take the oldest stored votes that may be these `count` votes. With `if_certain`, only if they must be."""
        found, rest, first = [], count, None
        for spelling, one in self._alike(ballot, detail, is_judge):
            if fits and not fits(one.pk):
                continue
            first = first or spelling
            found.append(one)
            if (rest := rest - one.left) <= 0:
                break
        if not found:
            return None
        if ballot.purpose == Purpose.RULING:
            rest, certain = 0, True
        else:
            told_apart = not (ballot.annotator or detail.external_id) and detail.adds_to(found[0].detail)
            is_equal = first == ballot and found[0].left == count and not told_apart
            certain = is_equal and is_certain(ballot, detail, has_prompt=has_prompt)
        if if_certain and not certain:
            return None
        for one in found:
            one.left = 0
        found[-1].left = max(-rest, 0)
        self.taken.update(one.pk for one in found if not one.left)
        return Match([one.pk for one in found], max(rest, 0), certain)

    def _alike(self, ballot: Ballot, detail: Detail, is_judge: bool) -> Iterator[tuple[Ballot, _Stored]]:
        """Yield the identical votes, and then the imported ones that lack only this one's time or person."""
        # A judge model often agrees with an anonymous crowd, and was never one of it.
        names = [ballot.annotator] if is_judge else [ballot.annotator, ""]
        plainer = (ballot._replace(annotator=name, time=time) for name in names for time in (ballot.time, None))
        for spelling in dict.fromkeys(map(_ruling, plainer)):
            alike = self.by_ballot.get(spelling, [])
            for place in reversed(range(len(alike))):
                one = alike[place]
                if one.pk in self.taken:
                    del alike[place]
                elif ballot.purpose == Purpose.RULING or (
                    one.detail.fits(detail) and (spelling == ballot or one.is_imported)
                ):
                    yield spelling, one

    def load_results(self, rows: Sequence[Row]) -> None:
        """Read which texts have beaten which on these rows' prompts."""
        heard = self.votes.filter(ledger.is_counted(self.project) | ledger.IS_RULING).exclude(preference=0)
        columns = ("pk", "comparison__prompt__key", "preference", *(f"{side}__text_hash" for side in SIDES))
        for keys in bulk.chunks(self._unread(key for row in rows for key, _, _ in self._results(row))):
            stored = heard.filter(comparison__prompt__project=self.project, comparison__prompt__key__in=keys)
            exported = _as_exported(stored)
            for pk, prompt, preference, a, b in stored.order_by("-pk").values_list(*columns):
                for first, second in {
                    (a, b),
                    *zip(exported.get(a, repeat(a, 3)), exported.get(b, repeat(b, 3)), strict=True),
                }:
                    self.by_result[(prompt, first, second) if preference > 0 else (prompt, second, first)].append(pk)

    def take_result(self, row: Row) -> int | None:
        """Return a vote, not yet taken, for the same text over the same other text, whoever wrote or judged them."""
        for result in self._results(row):
            alike = self.by_result.get(result, [])
            while alike:
                if (pk := alike.pop()) not in self.taken:
                    self.taken.add(pk)
                    return pk
        return None

    def _unread(self, keys: Iterable[str]) -> set[str]:
        unread = set(keys) - self.read
        self.read |= unread
        return unread

    def _results(self, row: Row) -> Iterator[tuple[str, int, int]]:
        """Yield the row's result, and those of which it may be the export."""
        for prompt, (chosen, rejected) in ((row.prompt, row.responses), *_with_shared_steps(row)):
            is_chat = prompt.chat or prompt.text.endswith(chat.transcript([]))
            for key in (prompt.key, *(self._chats.get(prompt.key, ()) if is_chat else ())):
                yield key, chosen.text_hash, rejected.text_hash

    @cached_property
    def _chats(self) -> dict[str, list[str]]:
        """Map the key that a training format gives a chat to the keys of the stored ones."""
        found, chats = defaultdict(list), Prompt.objects.filter(project=self.project).exclude(chat="")
        for page in bulk.pages(chats, "key", "chat", "tools", size=500):
            for _, key, turns, tools in page:
                for exported in exported_prompt_keys(orjson.loads(turns), tools):
                    found[exported].append(key)
        return found


def states_a_result(vote: VoteRow, row: Row) -> bool:
    """Tell whether a row says only that one text is better, as a training set does. It is no further witness."""
    named = vote.annotator or vote.time or vote.vote_id or row.external_id or any(one.model for one in row.responses)
    named = named or vote.criteria or vote.rewrite or vote.ranking
    return not named and vote.flipped is None and vote.preference > 0 and vote.purpose == Purpose.VOTE


def check_ids(rows: Mapping[int, Row]) -> None:
    """Refuse rows that have the `vote_id` of the stored vote whose primary key they are under, but are other votes."""
    columns = ("comparison__key", *SIDE_KEYS, "preference", "comparison__prompt__key", *(f"{s}__model" for s in SIDES))
    stored = Judgment.with_hidden.filter(pk__in=bulk.listed(rows)).values_list("pk", "purpose", *columns)
    for pk, purpose, comparison, a, b, preference, prompt, *models in stored:
        row = rows[pk]
        assert row.vote is not None
        if comparison in row.pairs:
            said = winning_key(row.vote.preference, *(one.key for one in row.responses))
            is_overall = purpose != Purpose.CRITERIA
            # An export of one criterion leaves out the vote's overall verdict.
            same = row.vote.purpose == Purpose.CRITERIA or (is_overall and said == winning_key(preference, a, b))
        else:
            # Some formats cannot hold tool calls, or a prompt that has no responses.
            readings = (row.prompt, *(shorter for shorter, _ in _with_shared_steps(row)))
            same_prompt = any(one.key == prompt for one in readings) or not row.prompt.has_text
            same = same_prompt and sorted(models) == sorted(one.model for one in row.responses)
        if not same:
            raise Conflict(
                f"Nothing was imported: the project has another vote with the vote_id {row.vote.vote_id}. "
                "Retract the import that brought it, or leave the ids out with --map vote_id=. "
                "An export of one criterion has the same ids as the full export, which holds its answers too: "
                "keep only the full one, or give each a project of its own."
            )


def in_stored_rankings(project: Project, rows: Sequence[Row]) -> dict[int, int]:
    """Find the votes that these rows repeat in the rankings whose keys they give. The result is by each row's `id`."""
    if not rows or project.pk is None:
        return {}
    keys = {row.vote.ranking for row in rows if row.vote}
    stored = Judgment.with_hidden.filter(project=project, ranking__in=keys).exclude(ranking="")
    verdicts: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for pk, ranking, comparison, *said in stored.values_list(
        "pk", "ranking", "comparison__key", "preference", *SIDE_KEYS
    ):
        verdicts[ranking, comparison][winning_key(*said)] = pk
    found = {}
    for row in rows:
        if row.vote and (held := verdicts.get((row.vote.ranking, row.pair))):
            if (winner := winning_key(row.vote.preference, *(one.key for one in row.responses))) not in held:
                raise Conflict(
                    f"Nothing was imported: the project has the ranking {row.vote.ranking} in another order. "
                    "Retract the import that brought it, or leave the keys out with --map ranking=."
                )
            found[id(row)] = held[winner]
    return found


def stored_facts(project: Project) -> Facts:
    """Return what a new row may not contradict: annotators' kinds, gold answers and rulings."""
    if project.pk is None:
        return {}
    members = project.members.filter(role__in=VOTING_ROLES).values_list("name", flat=True)
    facts: Facts = {("kind", name): Annotator.Kind.PERSON.value for name in members}
    kinds = Annotator.objects.filter(project=project).values_list("name", "kind")
    facts |= {("kind", name): kind for name, kind in kinds}
    gold = Gold.objects.filter(project=project).values_list("comparison__key", "direction", *SIDE_KEYS)
    facts |= {("gold", key): winning_key(direction, a, b) for key, direction, a, b in gold}
    # Found through their own small index, not among all the project's votes.
    rulings = ledger.standing(project).filter(pk__in=Judgment.objects.rulings().values("pk")).order_by("pk")
    columns = ("comparison__prompt__key", "preference", *SIDE_KEYS, *(f"{side}__text_hash" for side in SIDES))
    for prompt, preference, a, b, a_text, b_text in rulings.values_list(*columns):
        facts |= ruling_fact(prompt, (a, a_text), (b, b_text), preference)
    return facts


def _ruling(ballot: Ballot) -> Ballot:
    """Make all rulings on a comparison equal, since it has only one. `Claims` has seen that they agree."""
    is_ruling = ballot.purpose == Purpose.RULING
    return Ballot(ballot.comparison, "", "", ballot.purpose, None) if is_ruling else ballot


def _as_exported(votes: QuerySet[Judgment]) -> dict[int, list[int]]:
    """Map the hash of each response that is more than a plain text to its hashes in the training formats."""
    found = {}
    for side in SIDES:
        plain = Q(**{f"{side}__tool_calls": "", f"{side}__steps": ""}) & ~Q(**{f"{side}__text__contains": "<think>"})
        for hashed, *parts in votes.exclude(plain).values_list(
            *(f"{side}__{n}" for n in ("text_hash", *RESPONSE_PARTS))
        ):
            found[hashed] = exported_text_hashes(response_messages(*parts))
    return found


def _with_shared_steps(row: Row) -> Iterator[tuple[PromptRow, list[ResponseRow]]]:
    """Yield the row with the calls that end its prompt put back in both responses, where an export had them."""
    messages = orjson.loads(row.prompt.chat) if '"tool_calls":' in row.prompt.chat else []
    steps = list(takewhile(lambda one: one["role"] in ("assistant", "tool"), reversed(messages)))[::-1]
    if 0 < len(steps) < len(messages) and steps[0]["role"] == "assistant":
        prompt = parse_prompt({"prompt": messages[: -len(steps)], "tools": row.prompt.tools})
        sides = ([*steps, *response_messages(one.text, one.tool_calls, one.steps)] for one in row.responses)
        yield prompt, [parse_response({"text": side}, "text", "model", prompt) for side in sides]
