"""Decides which of an import's votes are new: by their keys first, and then by their content."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property

from annotations.formats.answers import is_a_response
from annotations.formats.identity import Keys, VoteKeys, has_own_ranking, is_traceable, short
from annotations.formats.rows import Row
from annotations.formats.vote_rows import VOTE_ID, VoteRow
from annotations.imports import duplicates
from annotations.imports.additions import Additions, has_parts
from annotations.imports.rankings import Fits, StoredRankings, Verdict, is_complete, key_in_ranking, verdict
from annotations.keys import content_key
from annotations.models import Annotator, Judgment
from annotations.votes import Purpose
from tiebreak.db import bulk
from tiebreak.files.kinds import Importer
from tiebreak.files.models import HIDDEN, Import
from tiebreak.files.options import NEW, SAME
from tiebreak.text import shorten

Keyed = tuple[Row, VoteRow, Keys]


class NewVotes:
    def __init__(self, importer: Importer[Row]) -> None:
        self.importer, self.keys = importer, VoteKeys("")
        self.stored: duplicates.StoredVotes | None = None
        # The most votes of each content that an earlier file of this import had.
        self.earlier: Counter[int] = Counter()
        # The keys that this import has met.
        self.handled: set[int] = set()
        self.additions = Additions(importer.notes)
        # The rows in hand that may add to a stored vote, by its primary key.
        self.repeating: dict[int, Row] = {}
        self.rankings = RankingKeys(self.handled, self._is_earlier)

    def start_file(self, digest: str) -> None:
        self.earlier |= self.keys.without_id
        self.keys, project = VoteKeys(digest), self.importer.project
        has_votes = project.pk is not None and Judgment.objects.filter(project=project).exists()
        self.stored = duplicates.StoredVotes(project) if has_votes else None
        self.rankings.start_file(StoredRankings(project, self.additions.waiting) if has_votes else None)

    def among(self, voted: Sequence[tuple[Row, VoteRow]]) -> list[Row]:
        """Return the rows to add, each with its key, and with the count of those of its votes that are new.

        A ranking's rows must come in one call.
        """
        fresh = self._not_held(self._with_unknown_keys(voted))
        if self.repeating and not self.importer.from_service:
            self.additions.offer_rows(self.repeating)
        self.repeating, self.rankings.fits = {}, {}
        return fresh

    def _not_held(self, unknown: Sequence[tuple[Row, VoteRow]]) -> list[Row]:
        """Leave out the votes that the project, or an earlier file, has under another key."""
        if self.stored:
            compared = [(row, vote) for row, vote in unknown if self._is_compared(row, vote)]
            self.stored.load(row.pair for row, _ in compared)
            self.stored.load_results([row for row, vote in compared if duplicates.states_a_result(vote, row)])
        elif not self.earlier:
            return [row for row, _ in unknown]
        return [row for row, vote in unknown if not (self._is_compared(row, vote) and self._is_held(row, vote))]

    def _with_unknown_keys(self, voted: Sequence[tuple[Row, VoteRow]]) -> list[tuple[Row, VoteRow]]:
        """Leave out the votes that are stored under any of their keys, and note that they were brought again."""
        project, keyed = self.importer.project, self._first_of_each_key(self._keyed(voted))
        ids = Judgment.ids_by_identity(project, [key for *_, keys in keyed for key in keys.today])
        former = self._from_first_release([keys for *_, keys in keyed])
        ranked = duplicates.in_stored_rankings(
            project, [row for row, vote, _ in keyed if vote.ranking and has_own_ranking(vote)]
        )
        unknown, known, by_id = [], [], {}
        for row, vote, keys in keyed:
            pk = next((ids[key] for key in keys.today if key in ids), None) if ids else None
            pk = pk or former.get(keys.first_release)
            if pk and (fits := self.rankings.fits.get(id(row))) and vote.vote_id not in ids and not fits(pk):
                # The stored vote is part of another ranking.
                pk = None
                if row.vote_key in ids:
                    row.vote_key = keys.today[0]
                    self.handled.add(short(row.vote_key))
            if pk := pk or ranked.get(id(row)):
                known.append(pk)
                self._note_repeat(row, vote, [pk])
                if vote.vote_id in ids:
                    by_id[pk] = row
            else:
                unknown.append((row, vote))
        if by_id:
            duplicates.check_ids(by_id)
        self.importer.brought_again[Judgment] += known
        if self.stored:
            self.stored.taken.update(known)
        return unknown

    def _first_of_each_key(self, keyed: Sequence[Keyed]) -> list[Keyed]:
        """Leave out the votes whose key this import has met. They may still add criteria or a rewrite to the first."""
        first, again = [], {}
        for row, vote, keys in keyed:
            if (name := short(row.vote_key)) not in self.handled:
                self.handled.add(name)
                first.append((row, vote, keys))
            elif has_parts(vars(vote)):
                again[row.vote_key] = row
        if again:
            stored = Judgment.ids_by_identity(self.importer.project, again)
            self.repeating |= {pk: again[key] for key, pk in stored.items()}
        return first

    def _keyed(self, voted: Sequence[tuple[Row, VoteRow]]) -> list[Keyed]:
        """Give each row its key, and return it with all the keys that it may be stored under."""
        keyed, rankings = [], defaultdict(list)
        for row, vote in voted:
            keys = self.keys.of(vote, row)
            row.vote_key, row.number = keys.today[0], self.keys.without_id.get(short(row.content), 0)
            keyed.append((row, vote, keys))
            if vote.ranking:
                if vote.ranking_is_made and not is_traceable(vote, row):
                    # Like its votes, it is known by its file.
                    vote.ranking = content_key(vote.ranking, self.keys.digest)
                rankings[vote.ranking].append(keyed[-1])
        if self.rankings.stored:
            self.rankings.stored.load(row.prompt.key for row, vote in voted if vote.ranking)
        # Release 0.1.0 recorded no digests.
        earlier = self._digests.items() if rankings and self.stored else ()
        same_file = {pk for pk, digests in earlier if not digests or self.keys.digest in digests}
        for ranking in rankings.values():
            self.rankings.keep_whole(ranking, same_file)
            _drop_copied_rewrites([row for row, *_ in ranking])
        return keyed

    def _is_earlier(self, row: Row) -> bool:
        """Tell whether an earlier file of this import had as many votes of this content."""
        return 0 < row.number <= self.earlier[short(row.content)]

    def _note_repeat(self, row: Row, vote: VoteRow, stored: Sequence[int]) -> None:
        if has_parts(vars(vote)):
            self.repeating |= dict.fromkeys(stored, row)

    def _from_first_release(self, keys: Sequence[Keys]) -> dict[str, int]:
        # That release recorded no digests.
        if not (imports := [pk for pk, digests in self._digests.items() if not digests]):
            return {}
        ids = Judgment.ids_by_identity(self.importer.project, {one.first_release for one in keys} - {""})
        stored = Judgment.objects.filter(pk__in=bulk.listed(ids.values())).values_list("key", "pk", "batch")
        return {key: pk for key, pk, batch in stored if batch in imports}

    def _is_compared(self, row: Row, vote: VoteRow) -> bool:
        """Tell whether a vote with a new key may yet be one that the project has."""
        if vote.purpose == Purpose.RULING:
            return True
        if VOTE_ID.fullmatch(vote.vote_id):
            return False
        return not self._is_said_new(row) or duplicates.is_certain(*_describe(row, vote), has_prompt=_has_prompt(row))

    def _is_said_new(self, row: Row) -> bool:
        # A row that an import rejected has not been stored by that import.
        return self.importer.identical == NEW or row.was_rejected

    def _is_held(self, row: Row, vote: VoteRow) -> bool:
        """Tell whether the project, or an earlier file, has this vote. Raises a question where that cannot be known."""
        is_earlier = self._is_earlier(row)
        if duplicates.states_a_result(vote, row):
            pk = self.stored and self.stored.take_result(row)
            self.importer.brought_again[Judgment] += [pk] if pk else []
            if pk or is_earlier:
                note = "The project has votes for this chosen text over this rejected one, so the row adds none"
                self.importer.notes[note] += 1
            return bool(pk or is_earlier)
        facts = {"has_prompt": _has_prompt(row), "is_judge": vote.annotator_kind == Annotator.Kind.MODEL}
        said_new = self._is_said_new(row)
        ballot, detail = _describe(row, vote)
        fits = self.rankings.fits.get(id(row))
        if self.stored and (
            match := self.stored.take(ballot, detail, vote.count, **facts, if_certain=said_new, fits=fits)
        ):
            if not match.is_certain:
                self._ask_if_same(match.stored[0])
            self.importer.brought_again[Judgment] += match.stored
            self._note_repeat(row, vote, match.stored)
            vote.count = match.rest or vote.count
            return not match.rest
        if not is_earlier or vote.purpose == Purpose.RULING or is_traceable(vote, row):
            return is_earlier
        if not said_new:
            self._ask_if_same(None)
        return not said_new

    def _ask_if_same(self, stored: int | None) -> None:
        if self.importer.identical == SAME or any(self.keys.digest in one for one in self._digests.values()):
            return
        batch = Import.objects.filter(pk__in=Judgment.objects.filter(pk=stored or 0).values("batch")).first()
        earlier = f"import {batch.pk} ({shorten(batch.files, 200)})" if batch else "an earlier file"
        raise duplicates.identical_question("Nothing was imported", earlier)

    @cached_property
    def _digests(self) -> dict[int, list[str]]:
        """Give the digests of each standing import of this kind."""
        standing = Import.objects.filter(project=self.importer.project.pk, kind=self.importer.kind).exclude(HIDDEN)
        return dict(standing.values_list("pk", "digests"))


class RankingKeys:
    """Keeps a ranking's votes from being taken for those of another, which shares only some of them."""

    def __init__(self, handled: set[int], is_earlier: Callable[[Row], bool]) -> None:
        self.handled, self.is_earlier = handled, is_earlier
        self.stored: StoredRankings | None = None
        # The rankings of each content in this file, the most in an earlier one, and the contents of their votes.
        self.in_file: Counter[int] = Counter()
        self.earlier: Counter[int] = Counter()
        self.ranked: set[int] = set()
        # The hash of the order that this import first gave each ranking's key.
        self.named: dict[int, int] = {}
        # For the ranked rows in hand, by `id`: the stored votes that may answer for each.
        self.fits: dict[int, Fits] = {}

    def start_file(self, stored: StoredRankings | None) -> None:
        self.stored, self.earlier, self.in_file = stored, self.earlier | self.in_file, Counter()

    def keep_whole(self, ranking: Sequence[Keyed], same_file: set[int]) -> None:
        """Give the rows of one ranking its key, and keys of their own where another has taken theirs."""
        first = ranking[0][1]
        order = {verdict(vote.preference, *(one.key for one in row.responses)) for row, vote, _ in ranking}
        key, content = first.ranking, content_key(*sorted(row.content for row, *_ in ranking))
        if first.ranking_is_made and self._is_reused(key, order):
            key = content_key(key, content)
        self.in_file[short(content)] += 1
        is_earlier = self.in_file[short(content)] <= self.earlier[short(content)] or all(
            self.is_earlier(row) and short(row.content) not in self.ranked for row, *_ in ranking
        )
        fits = self.stored and self.stored.fitting(key, order, first.annotator, same_file)
        for row, vote, keys in ranking:
            vote.ranking, row.number = key, int(is_earlier)
            self.ranked.add(short(row.content))
            if fits:
                self.fits[id(row)] = fits
            if not VOTE_ID.fullmatch(vote.vote_id):
                keys.today.insert(0, own := key_in_ranking(row.vote_key, key))
                if short(own) in self.handled or (short(row.vote_key) in self.handled and not is_earlier):
                    row.vote_key, keys.today[1:] = own, []

    def _is_reused(self, key: str, order: set[Verdict]) -> bool:
        """Tell whether the key stands for another order already. A file's names may start again in the next."""
        said = hash(frozenset(order))
        if is_complete(order) and self.named.setdefault(short(key), said) != said:
            return True
        return bool(self.stored and self.stored.is_another(key, order))


def _describe(row: Row, vote: VoteRow) -> tuple[duplicates.Ballot, duplicates.Detail]:
    a, b = row.responses
    return duplicates.describe(row.pair, a.key, b.key, {**vars(vote), "external_id": row.external_id})


def _drop_copied_rewrites(ranking: Sequence[Row]) -> None:
    """Drop a rewrite that is any of a ranking's responses. Its own row could tell that of only two."""
    for vote in (row.vote for row in ranking if row.vote and row.vote.rewrite):
        if is_a_response(vote.rewrite, {one.text for row in ranking for one in row.responses}):
            vote.rewrite = vote.rewritten = vote.review = ""


def _has_prompt(row: Row) -> bool:
    return bool(row.prompt.has_text or row.prompt.external_id)
