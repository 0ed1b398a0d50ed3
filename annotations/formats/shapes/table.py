"""The base of every shape: finding columns, building the prompt, and keeping what is left unread."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

import orjson

from annotations.formats.columns import LOG_FIELDS, complete, find_layout, names_for, restate
from annotations.formats.pictures import PICTURE_FIELDS, has_media
from annotations.formats.questions import criterion_name
from annotations.formats.scores import FEWEST_RANKED, name_order
from annotations.formats.shapes import conversations
from annotations.formats.shapes.answer_columns import AnswerColumns, is_empty, listed_columns
from annotations.formats.shapes.criterion_rows import CRITERION, CriterionRows
from annotations.formats.shapes.extras import PERSONAL, Extras, merged
from annotations.formats.verdicts import Winners
from annotations.keys import content_key
from tiebreak import chat, values
from tiebreak.errors import BadInput
from tiebreak.files.shapes import CAUSE_COLUMN, Fields, Hints, Sample, Shape, find_column, follow_path, join_names

MAX_COLUMNS = 10_000
# Our exports add these, and an import works them out afresh.
DERIVED = {"quality", "weight", "comparison_id", "written_by", CAUSE_COLUMN}
SIDES = (("response_a", "response_b"), ("model_a", "model_b"))
JUDGE_COLUMNS = ("judgemodel", "judgemodelname")
MEDIA = ("videos", "audios")
UNPLACED = (
    "Pictures were not read, since there is no prompt. If they are the prompt, name them with --map images=COLUMN"
)
NO_PROMPT = "There is no prompt text, so annotators cannot be asked and training exports leave them out"


class Table(Shape):
    # Fields beside a flat log's, each with its names as `values.bare` spells them.
    parts: ClassVar[Mapping[str, Sequence[str]]] = {
        "input": ("input", "context"),
        "system": ("system", "systemprompt"),
        "history": ("history",),
        "gold_source": ("goldsource",),
        **{name: (name,) for name in MEDIA},
    }
    # Fields that the shape itself supplies, so that no column is taken for them unasked.
    supplied: ClassVar[Sequence[str]] = ()

    def __init__(self, sample: Sample, hints: Hints) -> None:
        super().__init__(sample, Hints())
        if "tools" not in hints.mapping and _misnames_tools(sample):
            hints = replace(hints, mapping={**hints.mapping, "tools": ""})
        self.hints, self.cells = hints, sample.cells
        self.extras, self.keeps_metadata = Extras(self.notes), hints.mapping.get("metadata") != ""
        # Grows by each later record that brings something new.
        self.examples = [self.view(record) for record in sample.records]
        self.names = Sample(self.examples).names
        listed = listed_columns(hints.mapping.get("criteria", ""), self.examples)
        given = {
            name: find_column(wanted, name, self.names, [*self.examples, *sample.records])
            for name, wanted in hints.mapping.items()
            if wanted and not (listed and name == "criteria")
        }
        self.answers = AnswerColumns(self.notes)
        self.answers.stated = {find_column(one, "criteria", self.names, ()): criterion_name(one) for one in listed}
        # Set for a sheet with a row for each criterion.
        self.sheet: CriterionRows | None = None
        self.paths = [column for column in given.values() if column not in self.names]
        self.examples = [self._flat(record, strict=False) for record in sample.records]
        self.winners, self.dates = Winners.parse(hints.winners, hints.scale), hints.dates
        self.rankings: Counter[int] = Counter()
        self.columns = self.sides_of(given)
        self.survey()
        self._settle()

    @classmethod
    def fits(cls, sample: Sample, hints: Hints) -> bool:
        return True

    @property
    def is_plain(self) -> bool:
        """Tell whether each field is just a column, so that the file can be read by columns."""
        return False

    def view(self, record: Fields) -> Fields:
        """Return the part of a record that holds its columns."""
        return record

    def expand(self, row: Fields, flat: Fields, record: Fields) -> Sequence[Fields]:
        """Return a record's rows, given the fields that its columns hold."""
        raise NotImplementedError

    def sides_of(self, given: dict[str, str]) -> dict[str, str]:
        """Complete the columns that --map gives. Where it swaps the responses, their models are swapped too."""
        usual = find_layout(self.names).columns
        (a, b), models = SIDES
        if a in usual and b in usual and (given.get(a) == usual[b] or given.get(b) == usual[a]):
            turned = {a: usual[b], b: usual[a]}
            if all(name in usual and name not in given for name in models):
                turned |= {models[0]: usual[models[1]], models[1]: usual[models[0]]}
            return turned | given
        return given

    def survey(self) -> None:
        """Find the columns of the fields that have none yet."""
        free = {values.bare(name): name for name in self.names if name not in self.columns.values()}
        for part, spellings in self.parts.items():
            found = next((free[one] for one in spellings if one in free), None)
            if found and part not in self.columns and part not in self.hints.mapping:
                self.columns[part] = found
        parts = {name: column for name, column in self.columns.items() if name not in LOG_FIELDS}
        known = {name: column for name, column in self.columns.items() if name in LOG_FIELDS}
        names = [name for name in (*self.names, *self.paths) if name not in parts.values() or name in known.values()]
        barred = {name for name, column in self.hints.mapping.items() if not column} | set(self.supplied) - set(known)
        columns = {name: column for name, column in find_layout(names, known).columns.items() if name not in barred}
        self.columns, self.known = columns | parts, set(self.names)
        more = {name: column for name, column in self.more_columns().items() if name not in barred}
        self.columns = restate(more | self.columns, self.winners, self.hints.mapping)
        self.winners = self.winners.beside(self.columns)
        self._keys: dict[str, str] | None = None
        self.shows_media = not self.columns.keys().isdisjoint((*PICTURE_FIELDS, *MEDIA))
        self.answers.confirm(self.columns, self.hints.mapping, self.examples, self.winners)
        if self.guesses_criteria:
            self.answers.find(Table.unread(self), self.side_columns(), self.examples)

    @property
    def guesses_criteria(self) -> bool:
        return "criteria" not in (*self.hints.mapping, *self.supplied) and self.hints.mapping.get("winner") != ""

    def side_columns(self) -> list[str]:
        """Return the columns by which the responses are told apart, in their order."""
        pairs = (pair for pair in (*SIDES, ("chosen", "rejected")) if self.columns.keys() >= set(pair))
        return [self.columns[field] for field in next(pairs, ())]

    def read_criteria(self, row: Fields, flat: Fields) -> Any:
        return self.answers.read(row, flat, self.winners)

    def more_columns(self) -> dict[str, str]:
        """Return the columns of fields that only this shape knows how to find."""
        return {}

    def refuse_unread_votes(self) -> None:
        """Raise `BadInput` if a column that is not read seems to hold the votes."""

    def _settle(self) -> None:
        """Learn from the unambiguous rows how to read the rest, as from 31/01/2024 or a winner that names a model."""
        rows = [self.pick(example) for example in self.examples]
        self.winners = self.winners.settled(self._verdicts(rows))
        # As a number, a spreadsheet's serial date looks like a time on the first day of 1970.
        times = [row["time"] for row in rows if row.get("time") is not None]
        self.serial = bool(times) and all(map(values.serial_date, times))
        if not self.dates:
            dates = (values.SHORT_DATE.match(str(row.get("time")).strip()) for row in rows)
            orders = {"dmy" if int(one[1]) > 12 else "mdy" for one in dates if one and max(map(int, one.groups())) > 12}
            self.dates = orders.pop() if len(orders) == 1 else ""

    def _verdicts(self, rows: Iterable[Fields]) -> Iterable[tuple[str, bool]]:
        for row in rows:
            if isinstance(row.get("winner"), str | int | float):
                word, *models = (str(row.get(name)).strip() for name in ("winner", "model_a", "model_b"))
                yield word, word.casefold() in map(str.casefold, models)

    def _flat(self, record: Fields, *, strict: bool = True) -> Fields:
        flat = self.view(record)
        if not self.paths:
            return flat
        return flat | {path: follow_path({**record, **flat}, path, strict=strict) for path in self.paths}

    def pick(self, flat: Fields) -> Fields:
        return {name: flat.get(column) for name, column in self.columns.items()}

    def rows(self, record: Fields) -> Sequence[Fields]:
        flat = self._flat(record)
        if not flat.keys() <= self.known and (new := flat.keys() - self.known - set(self.paths)):
            if len(self.names) + len(new) > MAX_COLUMNS:
                raise BadInput(f"the file has over {MAX_COLUMNS:,} different columns")
            self.names += [name for name in flat if name in new]
            self.examples.append(flat)
            self.survey()
        elif self.answers.undecided and not all(is_empty(flat.get(name)) for name in self.answers.undecided):
            self.examples.append(flat)
            self.survey()
        row = self.pick(flat)
        if "criteria" in row or self.answers:
            row["criteria"] = self.read_criteria(row, flat)
        if self.cells:
            decode_cells(row)
        if "input" in row or "system" in row or "history" in row:
            row["prompt"] = conversations.whole_prompt(row)
        expanded = self.expand(row, flat, record)
        if self.shows_media:
            for one in expanded:
                self._check_media(one)
        rows = [self._complete(one) for one in expanded]
        if rows and self.keeps_metadata and (self.metadata_keys or "turn" in row):
            self._add_metadata(rows, flat)
        return self.sheet.merge(rows) if self.sheet else rows

    def _check_media(self, row: Fields) -> None:
        """Refuse audio and video, and let pictures stand for the texts that a row lacks."""
        for side in "ab":
            if self.hints.mapping.get("images") == "" and not self.hints.mapping.get(f"images_{side}"):
                row.pop(f"images_{side}", None)
            elif has_media(row.get(f"images_{side}")):
                row[f"response_{side}"] = row.get(f"response_{side}") or ""
        if row.get("prompt") is None and any(has_media(row.get(name)) for name in PICTURE_FIELDS):
            if self.hints.mapping.get("images"):
                row["prompt"] = ""
            else:
                self.notes[UNPLACED] += 1
        for name in MEDIA if row.get("prompt") and self.hints.mapping.get("images") != "" else ():
            if has_media(row.get(name)):
                raise BadInput(
                    f"the prompt has {name}, which cannot be read. Without them, different prompts would be taken for "
                    f"one. If the texts stand alone, leave the column out with --map {name}="
                )

    def name_ranking(self, row: Fields, verdicts: Sequence[tuple[str, str, str]]) -> Any:
        """Return the `ranking` of the votes that one judgment of several responses implies. Repeats are numbered."""
        if len(verdicts) < FEWEST_RANKED or not values.is_blank(row.get("ranking")):
            return row.get("ranking")
        name = content_key(name_order(verdicts), *(str(row.get(field) or "") for field in ("id", "time")))
        alike = hash(repr([name, *map(row.get, ("prompt", "prompt_id", "images", "annotator"))]))
        self.rankings[alike] += 1
        return f"{name} {self.rankings[alike]}"

    def _add_metadata(self, rows: Sequence[Fields], flat: Fields) -> None:
        extras = self.extras.gather(flat, self.metadata_keys, self.read_by_rows())
        # Without a prompt's messages to count, this is how slices know its turns.
        if not rows[0].get("prompt") and (turn := values.label(rows[0], "turn")):
            extras["turn"] = turn
        if extras:
            metadata = merged(rows[0].get("metadata"), extras)
            for row in rows:
                row["metadata"] = metadata

    @property
    def metadata_keys(self) -> dict[str, str]:
        """Give the key in a row's metadata of each unread column that is kept there."""
        if self._keys is None:
            # The controller would take a key `tools` for definitions.
            barred = names_for({"tools", *(name for name, column in self.hints.mapping.items() if not column)})
            keys = {name: self.key_of(name) for name in filter(self.known.__contains__, self.unread())}
            self._keys = {
                name: key
                for name, key in keys.items()
                if self.keeps_metadata and key and (bare := values.bare(key)) not in barred
                if not PERSONAL.fullmatch(bare)
            }
        return self._keys

    def key_of(self, column: str) -> str:
        """Return an unread column's key in the metadata, or nothing if it is only a tool's housekeeping."""
        # The numbers of the rows, as pandas saves them.
        return "" if column.startswith(("Unnamed: ", "__index_level_")) else column.strip()

    def read_by_rows(self) -> Collection[str]:
        """Return the columns that no survey finds, but that `expand` has read so far."""
        return ()

    def _complete(self, row: Fields) -> Fields:
        row = complete(row, self.winners)
        if self.serial and "time" in row:
            row["time"] = str(values.serial_date(row["time"]) or "") or row["time"]
        elif self.dates and "time" in row:
            row["time"] = values.moment(row, "time", self.dates)
        if not row.get("prompt") and row.get("response_a") is not None and not self._is_pictured(row):
            self.notes[NO_PROMPT] += 1
        return row

    def _is_pictured(self, row: Fields) -> bool:
        return row.get("prompt") is not None and has_media(row.get("images"))

    def cast(self, cell: Any) -> Fields:
        """Return the field for a verdict that no one column holds."""
        return {"preference" if self.winners.scale else "winner": cell}

    def unread(self) -> list[str]:
        starts = (path[:at] for path in self.paths for at, character in enumerate(path) if character == ".")
        read = {*self.columns.values(), *DERIVED, *starts, *self.answers.columns}
        return [name for name in self.names if name not in read]

    def finish(self) -> list[str]:
        unread = [name for name in self.unread() if name not in self.answers.undecided]
        notes, ignored = self.extras.report(self.metadata_keys, unread)
        joined = self.sheet.notes(self.columns[CRITERION]) if self.sheet else []
        return [*joined, *self.note_criteria(), *notes, *note_ignored(ignored)]

    def note_criteria(self) -> list[str]:
        return self.answers.report(self.columns.get("winner") or self.columns.get("preference", ""))


def _misnames_tools(sample: Sample) -> bool:
    """Tell whether a column named `tools` holds something else than definitions, such as flags."""
    given = [record["tools"] for record in sample.records if record.get("tools")]
    for cell in given:
        with suppress(BadInput):
            chat.read_tool_definitions(cell)
            return False
    return bool(given)


def note_ignored(unread: Iterable[str]) -> list[str]:
    names = [name for name in unread if name not in DERIVED]
    return [f"Ignored columns: {join_names(names)}. Read one with --map FIELD=COLUMN."] if names else []


def objects(value: Any, place: str) -> list[Fields]:
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise BadInput(f"{place} must be a list of objects")
    return value


MESSAGES = (
    *("prompt", "response_a", "response_b", "chosen", "rejected", "input"),
    *("conversation_a", "conversation_b"),
)
STRUCTURES = ("responses", "metadata", "gold", "history")


def decode_cells(row: Fields) -> None:
    """Decode in place the cells that hold JSON. A text stays a text unless it is unmistakably a chat or a response."""
    for name, cell in row.items():
        if isinstance(cell, str) and cell.startswith(("[", "{")) and (name in MESSAGES or name in STRUCTURES):
            # What the library refuses to read or to write again, such as half an emoji or deep nesting, stays text.
            with suppress(ValueError, TypeError):
                value = orjson.loads(cell)
                if b"\\u0000" not in orjson.dumps(value) and (name in STRUCTURES or _is_chat(value)):
                    row[name] = value


def _is_chat(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(map(_is_message, value))
    return _is_message(value) or value.keys() == {"id", "text", "model_id"} or _is_chat_holder(value)


def _is_chat_holder(value: Fields) -> bool:
    return value.keys() <= {"messages", "tools"} and isinstance(value.get("messages"), list)


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and (value.keys() >= {"role", "content"} or value.keys() == {"from", "value"})
