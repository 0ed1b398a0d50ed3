"""A prompt and all its responses to a record, in a list. Their scores or ranks become votes."""

import json
from ast import literal_eval
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from operator import itemgetter
from typing import Any

from annotations.criteria import OVERALL
from annotations.formats import ratings, scores
from annotations.formats.answers import NOT_CRITERIA
from annotations.formats.columns import IMAGES, find_layout
from annotations.formats.pictures import has_media
from annotations.formats.questions import is_overall, note_criteria
from annotations.formats.rows import FROM_POOL
from annotations.formats.scores import (
    KINDS,
    MODELS,
    RANK,
    SCORE,
    TEXTS,
    column_question,
    direction_question,
    first_named,
    unwrap_text,
)
from annotations.formats.shapes import conversations
from annotations.formats.shapes.flat import Flat
from tiebreak import values
from tiebreak.errors import BadInput
from tiebreak.files.shapes import Fields, Hints, Sample, decode_cell, follow_path
from tiebreak.text import shorten

LISTS = ("responses", "generations", "completions", "answers", "outputs", "candidates", "allgeneratedresponses")
MODEL_LISTS = ("models", "generationmodels", "generationmodel", "modelnames", "responsemodels", "generators")
MERIT_LISTS = {**KINDS, **{f"{name}s": kind for name, kind in KINDS.items()}, "allrmscores": SCORE}
# With a list of responses, --map gives each of these a key of its objects, or a list that runs beside it.
PER_RESPONSE = ("response", "model", SCORE, RANK)
MAX_LITERAL = 2**20
UNSCORED = "Some responses have no score or rank, so they are in no vote"
NO_TEXT = "Some responses are null, and were left out"


class Pools(Flat):
    """Reads any other record as `Flat` does, so that one file may hold both pairs and pools."""

    def __init__(self, sample: Sample, hints: Hints) -> None:
        self.asked = {name: hints.mapping[name] for name in PER_RESPONSE if name in hints.mapping}
        mapping = {name: column for name, column in hints.mapping.items() if name not in self.asked}
        if "responses" not in mapping and (found := find_list(sample, hints)):
            mapping["responses"] = found
        # The lists beside the responses that have been read, and the keys of responses that have not.
        self.beside: dict[str, str] = {}
        self.unused: dict[str, None] = {}
        # The keys of responses that have held scores on criteria, and those criteria.
        self.rated: dict[str, ratings.Ratings] = defaultdict(dict)
        super().__init__(sample, replace(hints, mapping=mapping))
        if "responses" in self.columns:
            self._check_asked()

    @property
    def is_plain(self) -> bool:
        return super().is_plain and "responses" not in self.columns

    def _check_asked(self) -> None:
        lists = [as_list(self.pick(one).get("responses")) or [] for one in self.examples]
        items = [item for each in lists for item in each if isinstance(item, dict)]
        for field, wanted in self.asked.items():
            if wanted and all(follow_path(one, wanted) is None for one in (*self.examples, *items)):
                raise BadInput(
                    f"there is no column, and no key of a response, {shorten(wanted)!r} to read {field} from"
                )

    def expand(self, row: Fields, flat: Fields, record: Fields) -> Sequence[Fields]:
        if row.get("responses") is None:
            if "response" in flat and all(row.get(name) is None for name in ("response_a", "model_a", "winner")):
                self.beside |= {name: name for name in PER_RESPONSE if name in flat}
                return [row | {name: flat.get(name) for name in PER_RESPONSE} | {"response_a": None, "criteria": None}]
            return super().expand(row, flat, record)
        items = as_list(row["responses"])
        if items is None or not values.is_blank(row.get("winner")) or not values.is_blank(row.get("preference")):
            return super().expand(row, flat, record)
        members = self._members(items, flat)
        found = self._add_ratings(items, members, self._merits(items, flat))
        if found or values.bare(self.columns["responses"]) != "responses":
            row["prompt"] = _prompt(row.get("prompt"))
        if not found and len(members) < 2:
            return [row | {"responses": members}]
        return self.rows_of(row, members, found)

    def _add_ratings(self, items: list[Any], members: Sequence[Fields], found: list[float | None]) -> list[Any]:
        """Give the members their scores on criteria. Where nothing else orders them, an overall score does."""
        objects = [item if isinstance(item, dict) and "role" not in item else {} for item in items]
        keys = ratings.rating_keys(names := tuple(dict.fromkeys(key for one in objects for key in one)))
        if not self.guesses_criteria or not (keys := [key for key in keys if key not in self.asked.values()]):
            return found
        if not found and self.asked.keys().isdisjoint((SCORE, RANK)):
            named = list(filter(is_overall, names))
            overall = [ratings.ratings_in(one, [*keys, *named]) for one in objects]
            sources = {key for each in overall for key in each if OVERALL in each[key]}
            if len(sources) == 1:
                self.beside[SCORE] = source = sources.pop()
                found = [each.get(source, {}).get(OVERALL) for each in overall]
        keys = keys if found else list(filter(ratings.is_stated, keys))
        for member, item in zip(members, objects, strict=True):
            given = ratings.ratings_in(item, keys)
            member["ratings"] = ratings.joined(given)
            for key in given:
                self.rated[key] |= given[key]
        return found

    def rows_of(self, row: Fields, members: Sequence[Fields], found: Sequence[float | None]) -> list[Fields]:
        """Return a vote for every two members that have a merit, and the pool itself if any lacks one."""
        row = {name: value for name, value in row.items() if name != "responses"}
        texts = [one for one in members if one["text"] is not None]
        if texts and len(texts) < len(members):
            self.notes[NO_TEXT] += 1
        distinct, scored, rated = {}, [], []
        for member, merit in zip(members, found or [None] * len(members), strict=True):
            if member["text"] is not None or not texts:
                distinct[name := _name(member)] = member
                scored += [] if merit is None else [(name, merit)]
                rated += [(name, member["ratings"])] if member.get("ratings") else []
        verdicts, answers = list(scores.pairwise_verdicts(scored)), ratings.implied_answers(rated)
        if len(members) > 2 and any(answer is not None for answer in (row.get("criteria") or {}).values()):
            raise BadInput(f"criteria compares two responses; give each of more its own scores. {NOT_CRITERIA}")
        voter = {"shown_left": row.get("shown_left") or "unknown", "preference": None, FROM_POOL: True}
        ranking, rows = self.name_ranking(row, verdicts), []
        for a, b, winner in (*verdicts, *ratings.without_verdict(answers, verdicts)):
            vote = {"winner": winner, "ranking": winner and ranking}
            vote |= {"criteria": answers[a, b] | (row.get("criteria") or {})} if (a, b) in answers else {}
            rows.append(row | voter | _side("a", distinct[a]) | _side("b", distinct[b]) | vote)
        if verdicts and row.get("rewrite") is not None:
            _place_rewrite(rows, verdicts, _rewritten(row, members, scored))
        if rows:
            row |= {"criteria": None, "rewrite": None}
        if rows and len(dict(scored)) == len(distinct):
            return rows
        if found and len(dict(scored)) < len(distinct):
            self.notes[UNSCORED] += 1
        if found and not texts:
            return rows
        if found and len(distinct) == 1:
            return [
                row | {"response": texts[0]["text"], "model": texts[0]["model"], "response_a": None, "criteria": None}
            ]
        return [*rows, row | {"responses": list(distinct.values()), "winner": None}]

    def _members(self, items: list[Any], flat: Fields) -> list[Fields]:
        listed = self.asked.get("model", _spelled(MODEL_LISTS, tuple(flat)))
        members = []
        for item in items:
            if not isinstance(item, dict) or "role" in item:
                members.append({"text": item, "model": item.get("model") if isinstance(item, dict) else None})
                continue
            text = self.asked.get("response", _spelled(("text", *TEXTS, "content"), tuple(item)))
            model = self.asked.get("model", _spelled(MODELS, tuple(item)))
            said, shown = follow_path(item, text) if text else None, _spelled(IMAGES, tuple(item))
            if shown and has_media(item[shown]) and not isinstance(said, list | dict):
                said = {"role": "assistant", "content": said or "", "images": item[shown]}
            members.append({"text": said, "model": model and follow_path(item, model)})
            self.unused |= dict.fromkeys(key for key in item if key not in (text, model, shown))
        if listed and as_list(flat.get(listed)):
            if any(one["model"] for one in members):
                self.beside.setdefault("model", listed)
            else:
                for member, name in zip(members, self._beside("model", listed, flat, len(items)), strict=True):
                    member["model"] = name
        return members

    def _merits(self, items: list[Any], flat: Fields) -> list[float | None]:
        """Return each item's merit, or nothing if none has one."""
        objects = [item if isinstance(item, dict) else {} for item in items]
        if self.asked.keys() & {SCORE, RANK}:
            sources = {self.asked[kind]: kind for kind in (SCORE, RANK) if self.asked.get(kind)}
        else:
            sources = {name: kind for one in (*objects, flat) for name, kind in _merit_names(tuple(one))}
        readings: dict[tuple[str, str], list[float | None]] = {}
        for name, kind in sources.items():
            given = [follow_path(one, name) for one in objects]
            if all(one is None for one in given):
                if not as_list(follow_path(flat, name)):
                    continue
                given = self._beside(kind, name, flat, len(items))
            if name not in self.asked.values() and scores.are_words(given):
                continue
            if not kind:
                raise direction_question(name)
            self.beside.setdefault(kind, name)
            readings[name, kind] = [scores.read_merit(one, kind, shorten(name)) for one in given]
        first, *others = [one for one in readings.values() if one.count(None) < len(one)] or [[]]
        if any(scores.disagree(first, other) for other in others):
            raise column_question(list(readings), "put the responses in different orders")
        return first

    def _beside(self, field: str, column: str, flat: Fields, size: int) -> list[Any]:
        found = as_list(follow_path(flat, column)) or []
        if len(found) != size:
            raise BadInput(f"{shorten(column)} has {len(found):,} entries for {size:,} responses")
        self.beside[field] = column
        return found

    def read_by_rows(self) -> Collection[str]:
        return self.beside.values()

    def unread(self) -> list[str]:
        unused = (key for key in self.unused if key not in self.rated)
        names = (*super().unread(), *(f"{self.columns['responses']}[].{key}" for key in unused))
        return [name for name in names if name.rpartition("[].")[2] not in self.beside.values()]

    def finish(self) -> list[str]:
        notes = [
            f"Votes were made from {shorten(self.beside[kind])}: the {end} wins, and equal ones tie."
            for kind, end in ((SCORE, "highest"), (RANK, "lowest"))
            if kind in self.beside
        ]
        return [*notes, *note_criteria("", ratings.joined(self.rated), ratings.SCORES), *super().finish()]


def as_list(cell: Any) -> list[Any] | None:
    """Return a list, which a table's cell holds as JSON, or as Python writes it if pandas saved the table."""
    if isinstance(cell, str) and cell.startswith("["):
        try:
            cell = decode_cell(cell)
        except ValueError:
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                cell = decode_cell(json.dumps(literal_eval(cell))) if len(cell) <= MAX_LITERAL else None
    return cell if isinstance(cell, list) else None


def find_list(sample: Sample, hints: Hints) -> str | None:
    """Return the column that lists the responses under another name than ours, in a file that has no pairs."""
    has = {*find_layout(sample.names).columns, *(name for name, column in hints.mapping.items() if column)}
    if has & {"response_a", "response_b", "model_a", "model_b", "responses", "loser"}:
        return None
    several = (name for name in sample.names if any((as_list(one.get(name)) or [])[1:] for one in sample.records))
    found = first_named(LISTS, several)
    # In a set of questions, `answers` lists the accepted answers, as bare texts with no models or scores.
    if found and values.bare(found) == "answers" and not first_named((*MODEL_LISTS, *MERIT_LISTS), sample.names):
        items = (item for one in sample.records for item in as_list(one.get(found)) or [])
        return found if any(isinstance(item, dict) for item in items) else None
    return found


@lru_cache(maxsize=256)
def _spelled(spellings: tuple[str, ...], names: tuple[str, ...]) -> str | None:
    return first_named(spellings, names)


@lru_cache(maxsize=256)
def _merit_names(names: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(name, MERIT_LISTS[values.bare(name)]) for name in names if values.bare(name) in MERIT_LISTS]


def _name(member: Fields) -> str:
    return repr((member["text"], member["model"]))


def _rewritten(row: Fields, members: Sequence[Fields], scored: Sequence[tuple[str, float]]) -> str:
    """Name the response that a pool's rewrite improves on: the one at the index `rewritten`, or else the best."""
    given = {"rewritten": {"a": 0, "b": 1}.get(str(row.get("rewritten")).lower(), row.get("rewritten"))}
    if (place := values.whole_number(given, "rewritten", 0, len(members) - 1)) is not None:
        return _name(members[place])
    return max(scored, key=itemgetter(1))[0]


def _place_rewrite(rows: Sequence[Fields], verdicts: Sequence[tuple[str, str, str]], rewritten: str) -> None:
    """Leave the rewrite on the first of a ranking's votes that has its response."""
    holder = next((at for at, (*sides, _) in enumerate(verdicts) if rewritten in sides), None)
    if holder is None:
        raise BadInput("the rewritten response has no score or rank")
    for at, row in enumerate(rows):
        row |= {"rewritten": "ab"[verdicts[at].index(rewritten)]} if at == holder else {"rewrite": None}


def _side(side: str, member: Mapping[str, Any]) -> Fields:
    text = {} if member["text"] is None else {f"response_{side}": member["text"]}
    return text | {f"model_{side}": member["model"]}


def _prompt(prompt: Any) -> Any:
    """Read Nectar's prompt, which is a transcript that ends where the assistant is to speak."""
    if conversations.is_transcript(prompt) and prompt.rstrip().endswith(conversations.ASSISTANT):
        return conversations.split_transcripts(prompt, prompt)[0]
    return unwrap_text(prompt, "full_text", "text")
