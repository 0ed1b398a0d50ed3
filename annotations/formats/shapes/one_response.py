"""One response to a record: a table of generations, a model's file of answers, or the questions that they answer."""

from collections.abc import Sequence
from shlex import quote
from typing import Any

from annotations.criteria import OVERALL
from annotations.formats import ratings
from annotations.formats.answers import ANSWER_FIELDS
from annotations.formats.columns import LOG_FIELDS, find_layout
from annotations.formats.questions import is_overall, note_criteria, words_of
from annotations.formats.scores import (
    KINDS,
    MODELS,
    RANK,
    SCORE,
    TEXTS,
    column_question,
    direction_question,
    first_named,
    read_merit,
    unwrap_text,
)
from annotations.formats.shapes import table
from annotations.formats.shapes.criterion_rows import CRITERION, CRITERION_COLUMNS, read_criterion
from annotations.formats.shapes.table import JUDGE_COLUMNS, Table
from tiebreak import values
from tiebreak.errors import BadInput
from tiebreak.files.shapes import Fields, Hints, Sample, follow_path, join_names

KEPT = ("prompt", "prompt_id", "turn", "category", "annotator", "annotator_kind", "tools", "images", "metadata")
# A file is taken for prompts only if it has nothing else, since any other column may be a response.
BESIDE_A_PROMPT = {
    *table.MEDIA,
    "id",
    "uid",
    "turns",
    "reference",
    "cluster",
    "subcategory",
    "dataset",
    "source",
    "tools",
    "metadata",
}
MAX_NAME = 80
WRAPPERS = ("choices", "turns", "messages")
FIRST_TURN = "Only the first turn was read, since each model's later turns follow its own answers"
FAILED = "Left out because the model or its judge gave an error"


class OneResponse(Table):
    name = "one-response"
    parts = {**Table.parts, "annotator": JUDGE_COLUMNS}
    supplied = tuple(name for name in LOG_FIELDS if name not in KEPT)

    def __init__(self, sample: Sample, hints: Hints) -> None:
        super().__init__(sample, hints)
        # In a sheet with a row for each criterion and no overall one: the column, and what it has said.
        self.criterion = None if CRITERION in hints.mapping else first_named(CRITERION_COLUMNS, self.names)
        self.criteria: set[str] = set()
        # The criteria on which responses have had scores, and those whose scores wait for an overall one.
        self.rated: ratings.Ratings = {}
        self.unrated: ratings.Ratings = {}
        self.wrappers = WRAPPERS if self.known.difference(sample.names) else ()
        # MT-Bench's grades have these two columns, and -1 where the judge's reply held no grade.
        self.is_mt_bench = {"judgment", "user_prompt"} <= self.known
        if self.columns.keys().isdisjoint(("response", "model")):
            self.name = "prompts"

    @classmethod
    def fits(cls, sample: Sample, hints: Hints) -> bool:
        if hints.mapping.get("response") or hints.mapping.get("model"):
            return True
        names = Sample([_unwrapped(record) for record in sample.records]).names
        layout = {**find_layout(names).columns, **hints.mapping}
        has = {field for field, column in layout.items() if column}
        if has & {"winner", "preference"} or (has.isdisjoint(("prompt", "prompt_id")) and "input" not in names):
            return False
        # Thumbs, which are another kind of import.
        if first_named(("signal", "ktotag"), names):
            return False
        scored = has & {SCORE, RANK} or first_named(tuple(KINDS), names)
        if sum(map(bool, (first_named(TEXTS, names), first_named(MODELS, names), scored))) > 1:
            return True
        read = [column for field, column in layout.items() if field not in ANSWER_FIELDS]
        others = {values.bare(name) for name in names if name not in read}
        return "prompt" in has and others <= BESIDE_A_PROMPT | {"system", "input"}

    def view(self, record: Fields) -> Fields:
        return _unwrapped(record)

    def survey(self) -> None:
        mapping = self.hints.mapping
        free = [name for name in self.names if name not in self.columns.values()]
        for field, spellings in (("response", TEXTS), ("model", MODELS)):
            if field not in self.columns and field not in mapping and (found := first_named(spellings, free)):
                self.columns[field] = found
        if {*self.columns, *mapping}.isdisjoint(("model", "system")) and (column := first_named(("system",), free)):
            # Evaluations call a model a system. A system prompt has several words.
            said = {str(one.get(column)).strip() for one in self.examples}
            if len(said) > 1 and all(0 < len(name) <= MAX_NAME and " " not in name for name in said):
                self.columns["model"] = column
        if {*self.columns, *mapping}.isdisjoint((SCORE, RANK)):
            self.columns |= _merit_column(free) or self._overall_column(free)
        super().survey()
        keys = ["criteria"] if "criteria" in self.columns else self.answers.columns
        free = [name for name in self.names if name not in self.columns.values()]
        self.rating_keys = keys if "criteria" in mapping else ratings.rating_keys(tuple(free))

    def _overall_column(self, free: Sequence[str]) -> dict[str, str]:
        """Find the overall score in a row that has one for each of several criteria."""
        keys = [*ratings.rating_keys(tuple(free)), *filter(is_overall, free)]
        found = {key: given for one in self.examples for key, given in ratings.ratings_in(one, keys).items()}
        named = [key for key in found if is_overall(key)]
        if len(named) != 1 or not ratings.joined(found):
            return {}
        return {RANK if RANK in words_of(named[0]) else SCORE: named[0]}

    def read_criteria(self, row: Fields, flat: Fields) -> Any:
        return row.get("criteria")

    def _add_ratings(self, row: Fields, flat: Fields) -> None:
        """Give a row `criteria`, with a merit for each."""
        given = ratings.ratings_in(
            flat | {"criteria": row["criteria"]} if "criteria" in self.columns else flat, self.rating_keys
        )
        kind = RANK if RANK in self.columns else SCORE
        if kind not in self.columns and self.hints.mapping.keys().isdisjoint((SCORE, RANK)):
            row[SCORE] = next((each[OVERALL] for each in given.values() if OVERALL in each), None)
        if kind not in self.columns and row.get(SCORE) is None and not self.hints.mapping.get("criteria"):
            self.unrated |= ratings.joined({key: given.pop(key) for key in list(given) if not ratings.is_stated(key)})
        row["criteria"] = ratings.joined(given)
        if CRITERION in row and (name := read_criterion(row)):
            merit = read_merit(row.pop(kind, None), kind, kind)
            row["criteria"] |= {} if merit is None else {name: merit}
        self.rated |= row["criteria"]

    def note_criteria(self) -> list[str]:
        notes = note_criteria("", self.rated, ratings.SCORES)
        if self.unrated and self.hints.mapping.keys().isdisjoint((SCORE, RANK)):
            notes.append(
                f"These seem to be scores on criteria, and make no votes: {join_names(list(self.unrated))}. Say which "
                "is the overall one with --map score=COLUMN. If none is, list them with --map criteria=COLUMN,COLUMN."
            )
        return notes

    def expand(self, row: Fields, flat: Fields, record: Fields) -> Sequence[Fields]:
        if any(
            isinstance(turns, list) and turns[1:] for turns in (flat.get("turns"), follow_path(flat, "choices.0.turns"))
        ):
            self.notes[FIRST_TURN] += 1
        if self.criterion and len(self.criteria) < 2 and self.columns.keys() & {SCORE, RANK}:
            named = flat.get(self.criterion)
            self.criteria.add("" if ratings.ratings_in(flat, [self.criterion]) and str(named)[0] == "{" else str(named))
        response = row.get("response")
        if self.cells:
            table.decode_cells(cell := {"response_a": response})
            response = cell["response_a"]
        failed = (isinstance(response, dict) and response.get("error")) or (response is None and flat.get("error"))
        if failed or (self.is_mt_bench and row.get(SCORE) == -1):
            self.notes[FAILED] += 1
            return []
        if self.rating_keys or CRITERION in row:
            self._add_ratings(row, flat)
        if isinstance(judge := row.get("annotator"), list) and judge:
            # MT-Bench names the judge model and then its rubric.
            row["annotator"] = judge[0]
        if values.bare(self.columns.get("annotator", "")) in JUDGE_COLUMNS and row["annotator"]:
            row["annotator_kind"] = row.get("annotator_kind") or "model"
        row["prompt"] = unwrap_text(row.get("prompt"), "raw", "full_text", "text")
        row |= {"response": unwrap_text(response, "output", "answer", "text"), "model": _model(row.get("model"))}
        # With this key, a prompt of one word is a text and not an id.
        return [row | {"response_a": None} if "response" in self.columns or self.name == "prompts" else row]

    def finish(self) -> list[str]:
        if len(self.criteria) > 1:
            raise BadInput(
                f"the column {self.criterion!r} says that its scores are for several criteria, such as "
                f"{join_names(sorted(self.criteria))}. A mean could mislead, and none is known to be the overall "
                f"one. Read them as criteria with --map criterion={quote(self.criterion or '')}"
            )
        return super().finish()

    def unread(self) -> list[str]:
        return [name for name in super().unread() if name not in self.wrappers]


def _merit_column(names: Sequence[str]) -> dict[str, str]:
    found = [(name, KINDS[values.bare(name)]) for name in names if values.bare(name) in KINDS]
    if len(found) > 1:
        raise column_question(found, "may put the responses in different orders")
    for name, kind in found:
        if not kind:
            raise direction_question(name)
    return {kind: name for name, kind in found}


def _model(value: Any) -> Any:
    return value.get("label") or value.get("id") or value if isinstance(value, dict) else value


def _unwrapped(record: Fields) -> Fields:
    """Give as columns the texts that MT-Bench and Arena-Hard keep in lists."""
    found = {}
    if (answer := follow_path(record, "choices.0.turns.0")) is not None:
        found["response"] = unwrap_text(answer, "content")
    elif isinstance(turns := record.get("turns"), list) and turns:
        found["prompt"] = unwrap_text(turns[0], "content")
    elif _ends_in_answer(chat := record.get("messages")):
        *prompt, last = chat or []
        found = {"prompt": prompt, "response": last | {"content": unwrap_text(last.get("content"), "answer")}}
    return found | record if found else record


def _ends_in_answer(chat: Any) -> bool:
    return (
        isinstance(chat, list) and len(chat) > 1 and isinstance(chat[-1], dict) and chat[-1].get("role") == "assistant"
    )
