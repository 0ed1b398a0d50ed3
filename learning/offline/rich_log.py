"""A rich log's parsed rows as arrays, numbered and oriented as importing them into a project would leave them."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from annotations import criteria
from annotations.formats.identity import ruling_fact
from annotations.formats.rows import GoldRow, PromptRow, ResponseRow, Row
from annotations.slices import METADATA, Slicer
from annotations.votes import PURPOSES, REACHES, Purpose, is_marked
from learning.stats.criteria import Answers
from learning.stats.votes import RULING, UNKNOWN, VOTE, Bools, Votes, join_turns
from tiebreak.errors import unknown_name

# What is gathered of each vote, in this order.
COLUMNS = (
    *("comparison", "annotator", "preference", "graded", "both_bad", "flipped"),
    *("count", "confidence", "seconds", "purpose", "reached_by", "cluster"),
)


class Remarks(NamedTuple):
    """What a row says beside its vote."""

    category: str
    metadata: str
    reason: str


@dataclass(frozen=True, eq=False)
class Study:
    votes: Votes
    # For each annotator, whether they are a judge model.
    judges: Bools = field(default_factory=lambda: np.zeros(0, np.bool_))
    # By their numbers in `votes`. A bare log has none.
    responses: list[ResponseRow] = field(default_factory=list)
    prompts: list[PromptRow] = field(default_factory=list)
    # For each vote, and for each comparison the metadata of a row that brought it without a vote.
    remarks: Sequence[Remarks] = ()
    waiting_metadata: Sequence[str] = ()
    # The fields that could have sliced a bare log, and were not asked for.
    unread_fields: Sequence[str] = ()
    answers: Answers = field(default_factory=Answers)

    def find_criterion(self, name: str) -> str:
        """Return the name as the votes have it, or "" for the overall vote. An unknown one raises `BadInput`."""
        if (found := criteria.asked_for(name)) and found not in self.answers.preferences:
            raise unknown_name("criterion", found, [criteria.OVERALL, *self.answers.preferences], field="criterion")
        return found

    @property
    def has_only_judges(self) -> bool:
        return bool(len(self.votes) and np.append(self.judges, False)[self.votes.annotator].all())

    @property
    def needs_trust(self) -> bool:
        """Tell whether the checks of trust have anything to go on."""
        votes = self.votes
        if not self.responses or not len(votes):
            return False
        measured = ~np.isnan(votes.confidence) | ~np.isnan(votes.seconds)
        return bool(votes.annotators or (measured | (votes.purpose != VOTE) | (votes.truth != UNKNOWN)).any())


class LogSlicer(Slicer):
    """Slices a log's votes, by their positions."""

    def __init__(self, study: Study) -> None:
        super().__init__()
        self.study = study

    def facts(self, field: str) -> Iterable[tuple[Any, ...]]:
        study, votes = self.study, self.study.votes
        if not study.remarks or field == "import":
            return ()
        if field == "category":
            return enumerate(said.category for said in study.remarks)
        if field == "annotator":
            return enumerate(map((*votes.annotators, "").__getitem__, votes.annotator.tolist()))
        if field == "metadata":
            return self._metadata()
        prompts = [*((len(one.text) if one.has_text else None, one.chat) for one in study.prompts), (None, "")]
        asked = [prompts[one] for one in votes.prompt.tolist()]
        if field == "length":
            return ((at, *prompt) for at, prompt in enumerate(asked))
        return ((at, *asked[at], *metadata) for at, *metadata in self._metadata())

    def fields(self) -> list[str]:
        unread = (f"{METADATA}KEY" if name == "metadata" else name for name in self.study.unread_fields)
        return [*super().fields(), *unread]

    def _metadata(self) -> Iterator[tuple[int, str, str, str]]:
        study, votes, first = self.study, self.study.votes, dict[int, str]()
        own, comparisons = [said.metadata for said in study.remarks], votes.comparison.tolist()
        may_borrow, is_ruling = (~np.isnan(votes.length_a)).tolist(), (votes.purpose == RULING).tolist()
        for at in np.flatnonzero(votes.purpose == VOTE).tolist() if study.responses else ():
            first.setdefault(comparisons[at], own[at])
        for at, comparison in enumerate(comparisons):
            borrowed = first.get(comparison, "") if is_ruling[at] or (may_borrow[at] and not own[at]) else ""
            yield at, study.waiting_metadata[comparison] if study.waiting_metadata else "", own[at], borrowed


class _Comparison(NamedTuple):
    number: int
    prompt: str
    a: int
    b: int


class _Gatherer:
    """Numbers things as they first come. A comparison keeps the order of A and B that its first row gave it."""

    def __init__(self) -> None:
        self.prompts: dict[str, int] = {}
        self.prompt_rows: list[PromptRow] = []
        self.remarks: list[Remarks] = []
        self.waiting_metadata: list[str] = []
        self.places: dict[str, int] = {}
        self.responses: list[ResponseRow] = []
        self.comparisons: dict[str, _Comparison] = {}
        self.annotators: dict[str, int] = {}
        self.judges: set[str] = set()
        self.gold: dict[int, tuple[int, GoldRow]] = {}
        self.rulings: dict[_Comparison, tuple[Row, int]] = {}
        self.rankings: dict[str, int] = {}
        # The answers to criteria, under their votes' positions.
        self.answers: dict[int, str] = {}
        self.votes = array("d")

    def add(self, row: Row) -> None:
        if (row.prompt.has_text or row.prompt.external_id) and row.prompt.key not in self.prompts:
            self.prompts[row.prompt.key] = len(self.prompts)
            self.prompt_rows.append(row.prompt)
        for key, (a, b) in row.pairs.items():
            if key not in self.comparisons:
                self.comparisons[key] = _Comparison(len(self.comparisons), row.prompt.key, *map(self._place, (a, b)))
                self.waiting_metadata.append("" if row.vote else row.metadata)
        if row.vote is None:
            return
        comparison = self.comparisons[row.pair]
        side = 1 if comparison.a == self.places[row.responses[0].key] else -1
        self._add_vote(comparison, row, side)
        if row.gold:
            self.gold.setdefault(comparison.number, (side * row.gold.direction, row.gold))
        if row.vote.purpose == Purpose.RULING:
            self.rulings[comparison] = row, side

    def settle_twins(self) -> None:
        """Give the last ruling on two texts to the other comparisons of those texts, as a project does."""
        last = {self._texts(ruled): ruled for ruled in self.rulings}
        for twin in self.comparisons.values() if last else ():
            if twin not in self.rulings and (ruled := last.get(self._texts(twin))):
                row, side = self.rulings[ruled]
                facing = self.responses[twin.a].text_hash == self.responses[ruled.a].text_hash
                self._add_vote(twin, row, side if facing else -side)

    def study(self) -> Study:
        table = np.frombuffer(self.votes).reshape(-1, len(COLUMNS))
        columns: dict[str, Any] = dict(zip(COLUMNS, table.T, strict=True))
        comparison, columns["reached_by"] = (columns[name].astype(np.int64) for name in ("comparison", "reached_by"))
        about = [(self.prompts.get(one.prompt, UNKNOWN), one.a, one.b) for one in self.comparisons.values()]
        prompt, a, b = np.array(about, np.int64).reshape(-1, 3)[comparison].T
        models, model = number_names([one.model for one in self.responses])
        annotators, annotator = number_names([*self.annotators, ""])
        columns["annotator"] = annotator[columns["annotator"].astype(np.int64)]
        sides = {"response_a": a, "response_b": b, "model_a": model[a], "model_b": model[b]}
        lengths = np.array([len(one.text) + len(one.tool_calls) if one.has_text else np.nan for one in self.responses])
        sides |= {"length_a": lengths[a], "length_b": lengths[b]}
        truth = self._truths(comparison, columns["purpose"] == VOTE)
        categories, category = number_names([said.category for said in self.remarks])
        names = {"models": models, "annotators": annotators, "categories": categories}
        votes = Votes.of(**columns, **sides, **names, prompt=prompt, truth=truth, category=category)
        judges = np.array([name in self.judges for name in annotators], np.bool_)
        answers = Answers.of(len(votes), np.fromiter(self.answers, np.int64), list(self.answers.values()))
        study = Study(
            votes, judges, self.responses, self.prompt_rows, self.remarks, self.waiting_metadata, answers=answers
        )
        given_ids = {number: one.external_id for number, one in enumerate(self.prompt_rows)}
        joined = join_turns(votes, np.arange(len(votes)), given_ids, lambda _: LogSlicer(study).groups("turns"))
        return replace(study, votes=joined)

    def _place(self, response: ResponseRow) -> int:
        if response.key not in self.places:
            self.places[response.key] = len(self.responses)
            self.responses.append(response)
        return self.places[response.key]

    def _add_vote(self, comparison: _Comparison, row: Row, side: int) -> None:
        vote = row.vote
        assert vote is not None
        if vote.criteria:
            self.answers[len(self.remarks)] = vote.criteria if side > 0 else criteria.mirrored(vote.criteria)
        self.remarks.append(Remarks(row.prompt.category, row.metadata, vote.reason))
        annotator = self.annotators.setdefault(vote.annotator, len(self.annotators)) if vote.annotator else UNKNOWN
        if vote.annotator_kind == "model":
            self.judges.add(vote.annotator)
        flipped = UNKNOWN if vote.flipped is None else vote.flipped != (side < 0)
        measures = (np.nan if value is None else value for value in (vote.confidence, vote.seconds))
        answer = (side * vote.preference, vote.graded, vote.both_bad, flipped, vote.count, *measures)
        reached_by = REACHES.index(vote.reached_by) if vote.reached_by else UNKNOWN
        cluster = self.rankings.setdefault(vote.ranking, len(self.rankings)) if vote.ranking else UNKNOWN
        self.votes.extend((comparison.number, annotator, *answer, PURPOSES.index(vote.purpose), reached_by, cluster))

    def _texts(self, comparison: _Comparison) -> object:
        a, b = (self.responses[side] for side in (comparison.a, comparison.b))
        return next(iter(ruling_fact(comparison.prompt, (a.key, a.text_hash), (b.key, b.text_hash), 0)))

    def _truths(self, comparison: Any, is_vote: Bools) -> Any:
        """Return the answer that each vote is marked against, or UNKNOWN."""
        known = np.zeros((len(self.comparisons), 3), np.int64)
        for number, (direction, gold) in self.gold.items():
            known[number] = direction, gold.is_active, gold.source == "promoted"
        direction, active, promoted = known[comparison].T
        marked = is_marked(is_vote=is_vote, on_active_gold=active > 0, on_promoted_gold=promoted > 0)
        return np.where(marked, 1 - direction, UNKNOWN)


def read_study(rows: Iterable[Row]) -> Study:
    gatherer = _Gatherer()
    for row in rows:
        gatherer.add(row)
    gatherer.settle_twins()
    return gatherer.study()


def number_names(labels: list[str]) -> tuple[tuple[str, ...], Any]:
    """Return the distinct names, sorted as a project's are, and each label's index among them, or UNKNOWN if blank."""
    names = tuple(sorted(set(labels) - {""}))
    places = {"": UNKNOWN} | {name: place for place, name in enumerate(names)}
    return names, np.array([places[label] for label in labels], np.int64)
