"""A prompt and all its responses to a record, in columns: `response_3` and `score_3`, or one for each model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from shlex import quote
from string import ascii_lowercase
from typing import Any

from annotations.formats import scores
from annotations.formats.columns import find_layout
from annotations.formats.questions import MODEL_NAME
from annotations.formats.ratings import overall_columns, ratings_by_column
from annotations.formats.scores import KINDS, MODELS, RANK, SCORE, TEXTS, direction_question, unwrap_text
from annotations.formats.shapes import table
from annotations.formats.shapes.pools import PER_RESPONSE, Pools
from annotations.formats.verdicts import Winners
from tiebreak import values
from tiebreak.errors import BadInput
from tiebreak.files.shapes import Fields, Hints, Sample, find_column, follow_path, join_names
from tiebreak.text import shorten

# For each of PER_RESPONSE that the file has, its columns by their labels. The kind "" has no known direction.
Series = dict[str, dict[str, str]]

STEMS = {**dict.fromkeys(TEXTS, "response"), **dict.fromkeys(MODELS, "model"), **KINDS}
_STEM, _PLACE, _OWNER = "|".join(STEMS), r"\d{1,3}|[a-h]|left|right", "(?:model|response|answer|output)?"
NUMBERED = (
    re.compile(rf"(?P<stem>{_STEM}){_OWNER}(?P<label>{_PLACE})"),
    re.compile(rf"{_OWNER}(?P<label>{_PLACE})(?P<stem>{_STEM})"),
)
_NAMED_STEM = "|".join(stem for stem in STEMS if stem not in ("text", *MODELS))
NAMED = (
    re.compile(rf"(?P<label>.+?)[_ .:|-]+(?:model_)?(?P<stem>{_NAMED_STEM})", re.IGNORECASE),
    re.compile(rf"(?P<stem>{_NAMED_STEM})[_ .:|(-]+(?P<label>.+?)\)?", re.IGNORECASE),
)
# Beside "response" or "answer", these say what a column is for, and name no model.
ROLE = re.compile(
    r"(ref|reference|gold|golden|expected|correct|incorrect|wrong|ideal|target|true|groundtruth|model|final|raw|"
    r"chosen|rejected|good|bad|better|worse|best|worst|preferred|dispreferred|winning|losing|positive|negative|"
    r"id|time|timems|date|len|length|tokens|type|count|format|key|status|text|overall|total|mean|average|j|k)"
)
SIDE_FIELDS = tuple(f"{field}_{side}" for field in PER_RESPONSE for side in "ab")


class ResponseColumns(Pools):
    name = "response-columns"
    supplied = ("response_a", "response_b", "model_a", "model_b", "responses", "loser")

    def __init__(self, sample: Sample, hints: Hints, series: Series) -> None:
        self.series, self.labels = series, list(_leading(series))
        self.spread = {column for each in series.values() for column in each.values()}
        own = (*PER_RESPONSE, *SIDE_FIELDS, "responses")
        mapping = {name: column for name, column in hints.mapping.items() if name not in own}
        # Scores that the user has named decide, even beside a winner.
        barred = ("responses", "preference", *(("winner",) if _maps_merits(hints.mapping) else ()))
        super().__init__(sample, replace(hints, mapping=mapping | dict.fromkeys(barred, "")))
        self.kind = next((kind for kind in (RANK, SCORE) if kind in series), "")
        self.beside = {self.kind: join_names(list(series[self.kind].values()))} if self.kind else {}
        self.headers_name = "model" not in series and not all(re.fullmatch(_PLACE, one) for one in self.labels)
        # `expand` settles each winner, so the file's own codes must not be applied to it again.
        self.meanings, self.winners = self.winners, Winners()

    @property
    def is_plain(self) -> bool:
        return False

    @property
    def seeks_votes(self) -> bool:
        return {*self.series, *self.columns, *self.hints.mapping}.isdisjoint((SCORE, RANK, "winner"))

    def side_columns(self) -> list[str]:
        return list(_leading(self.series).values())

    def read_criteria(self, row: Fields, flat: Fields) -> Any:
        return self.answers.read(row | {"winner": None}, flat, self.meanings)

    def expand(self, row: Fields, flat: Fields, record: Fields) -> Sequence[Fields]:
        row["prompt"] = unwrap_text(row.get("prompt"), "full_text", "text")
        given = {label: self._cells(label, record) for label in self.labels}
        # In a wide sheet, a prompt with fewer responses leaves cells empty.
        if len(given) > 2 and "response" in self.series:
            given = {
                label: one
                for label, one in given.items()
                if not (values.is_blank(one["response"]) and values.is_blank(one.get(self.kind)))
            }
        members = [{"text": one.get("response"), "model": one.get("model")} for one in given.values()]
        if self.answers.rated and not self.seeks_votes:
            for member, label in zip(members, given, strict=True):
                member["ratings"] = ratings_by_column(self.answers.rated, flat, self.labels.index(label))
        if winner := values.label(row, "winner"):
            return self._won(row, winner, dict(zip(given, members, strict=True)))
        readings = [
            [scores.read_merit(one.get(kind), kind, self.series[kind].get(label, kind)) for label, one in given.items()]
            for kind in (RANK, SCORE)
            if kind in self.series
        ]
        if readings[1:] and scores.disagree(*readings):
            raise BadInput("the ranks and the scores disagree. Leave one of them out with --map score= or --map rank=")
        if not readings and len(members) == 1:
            return [
                row
                | {"response": members[0]["text"], "model": members[0]["model"], "response_a": None, "criteria": None}
            ]
        return self.rows_of(row, members, readings[0] if readings else [])

    def _cells(self, label: str, record: Fields) -> Fields:
        found = {
            field: follow_path(record, each[label]) if label in each else None for field, each in self.series.items()
        }
        if self.cells and "response" in found:
            table.decode_cells(cell := {"response_a": found["response"]})
            found["response"] = cell["response_a"]
        return found | {"model": label} if self.headers_name else found

    def _won(self, row: Fields, winner: str, members: Mapping[str, Fields]) -> list[Fields]:
        """Return a vote for the winner over each of the others, about whose own order the row says nothing."""
        columns = _leading(self.series)
        spelled = {label: (label, columns[label], str(one["model"] or "")) for label, one in members.items()}
        named = [label for label, names in spelled.items() if values.bare(winner) in map(values.bare, names)]
        side = self.meanings.as_side(winner)
        if side and self.hints.winners and winner.isdecimal():
            named = []
        if not named and side in ("a", "b"):
            named = [label for label in self.labels["ab".index(side) :][:1] if label in members]
        if not named and side in ("tie", "both_bad"):
            return [one | {"winner": side} for one in self.rows_of(row, [*members.values()], [0] * len(members))]
        if len(named) != 1:
            raise BadInput(
                f"winner must name one response by its column or its model, or be tie, not {shorten(winner)!r}. "
                f"The columns are: {join_names(list(columns.values()))}"
            )
        best = members[named[0]]
        pairs = (self.rows_of(row, [best, other], [1, 0]) for other in members.values() if other != best)
        return [vote for pair in pairs for vote in pair]

    def unread(self) -> list[str]:
        return [name for name in super().unread() if name not in self.spread]

    def finish(self) -> list[str]:
        columns = join_names(list(_leading(self.series).values()))
        named = f", as the models {join_names(self.labels)}" if self.headers_name else ""
        if self.voters:
            column = quote(shorten(self.voters[0]))
            raise BadInput(
                f"{column} seems to hold votes. Read it with --map winner={column}, or leave it with --map winner="
            )
        return [f"These columns were read as one response each{named}: {columns}.", *super().finish()]


def find_response_columns(sample: Sample, hints: Hints) -> Series:
    """Find the columns of a file that is spread out. It is not if the usual two sides and a winner say all."""
    mapping, names = hints.mapping, sample.names
    layout = {**find_layout(names).columns, **mapping}
    has = {field for field, column in layout.items() if column}
    if listed := _listed(sample, mapping):
        return _decided(_by_header(NAMED, names) | _by_header(NUMBERED, names), listed, mapping)
    if has & {"responses", "loser"} or mapping.get("response"):
        return {}
    if "preference" in has and not (_maps_merits(mapping) or mapping.get("winner")):
        _refuse_grade_of_many(sample, layout["preference"], mapping)
        return {}
    found = {
        field: each
        for field, each in _by_header(NUMBERED, names).items()
        if field in ("response", "model")
        or not scores.are_words(one.get(column) for one in sample.records for column in each.values())
    }
    if "winner" not in has and found.keys().isdisjoint((SCORE, RANK, "")):
        found |= _overall_scores(_leading(found), sample)
    if not has.isdisjoint(SIDE_FIELDS):
        # As a pair is read, so that models turn round with their responses.
        pair = Pools(sample, hints)
        layout |= pair.columns
        sides = {
            field: {side: _column(layout, f"{field}_{side}", sample) for side in "ab"}
            for field in PER_RESPONSE
            if has & {f"{field}_a", f"{field}_b"}
        }
        is_mapped = not has.isdisjoint(set(SIDE_FIELDS) & set(mapping))
        # Two texts beside further names are still a pair, as are names alone with nothing to order them.
        texts, models = list(found.get("response", {}).values()), len(found.get("model", ()))
        is_wider = bool(texts[2:]) or (models > 2 and "response_a" not in has)
        # So is a log of two models, or one whose further columns are empty, if it says who won.
        if texts[2:] and "winner" in has:
            is_wider = models != 2 and not all(
                values.is_blank(one.get(at)) for one in sample.records for at in texts[2:]
            )
        if is_mapped or not is_wider:
            return _two_sides(found, sides, pair, hints)
    elif not _leading(found):
        found = _by_model(sample, layout)
    # Two responses with a winner are a pair, whatever they are called.
    if not _leading(found) or ("winner" in has and len(_leading(found)) == 2 and not _names_models(found)):
        return {}
    found = _decided(found, {}, mapping)
    return found if found.keys() & {"response", SCORE, RANK} else {}


def _overall_scores(sides: Mapping[str, str], sample: Sample) -> Series:
    """Find columns such as overall_a and overall_b, beside others that score each response on criteria."""
    columns = overall_columns(tuple(sides.values()), tuple(sample.names))
    is_scored = columns and not scores.are_words(one.get(column) for one in sample.records for column in columns)
    return {SCORE: dict(zip(sides, columns, strict=True))} if is_scored else {}


def _refuse_grade_of_many(sample: Sample, column: str, mapping: Mapping[str, str]) -> None:
    """Refuse a `preference` beside three or more responses, where it more likely names the best than grades two."""
    further = list(_by_header(NUMBERED, sample.names).get("response", {}).values())[2:]
    is_filled = any(not values.is_blank(one.get(name)) for one in sample.records for name in further)
    if is_filled and mapping.keys().isdisjoint(("preference", *SIDE_FIELDS)):
        name = quote(shorten(column))
        raise BadInput(
            f"the rows have more than two responses. Use --map winner={name} if that column names the best one, "
            f"or --map preference={name} if it grades the first two"
        )


def _maps_merits(mapping: Mapping[str, str]) -> bool:
    return any(column and field.startswith((SCORE, RANK)) for field, column in mapping.items())


def _two_sides(found: Series, sides: Series, pair: Pools, hints: Hints) -> Series:
    """Return a pair's columns if a score for each side is all that says who won."""
    is_open = pair.seeks_votes and not pair.voters and found.keys() & {SCORE, RANK, ""}
    if not is_open and sides.keys().isdisjoint((SCORE, RANK)):
        return {}
    # A score follows the response or the model with its label, also where --map turns the sides round.
    labels = {column: label for each in found.values() for label, column in each.items()}
    ends = [next((labels[each[side]] for each in sides.values() if each[side] in labels), "") for side in "ab"]
    ends = ends if all(ends) else [{"left": "left", "right": "right"}.get(one, "") for one in _leading(sides).values()]
    for kind in found.keys() & {SCORE, RANK, ""} if sides.keys().isdisjoint((SCORE, RANK)) else ():
        # Letters on the texts and numbers on the scores go together in order.
        own = ends if set(ends) == set(found[kind]) else [] if hints.mapping.keys() & SIDE_FIELDS else list(found[kind])
        if len(own) == 2:
            sides[kind] = {side: found[kind][label] for side, label in zip("ab", own, strict=True)}
    if sides.keys().isdisjoint(("response", "model")):
        sides |= {
            field: dict(zip("ab", found[field].values(), strict=False))
            for field in found.keys() & {"response", "model"}
        }
    sides = _decided(sides, {}, hints.mapping)
    return sides if sides.keys() & {SCORE, RANK} else {}


def _by_model(sample: Sample, layout: Mapping[str, str]) -> Series:
    """Find columns whose headers name models: `alder_response`, or a bare name of a well-known family."""
    if not (layout.get("prompt") or layout.get("prompt_id")):
        return {}
    free = [name for name in sample.names if name not in layout.values()]
    found = _by_header(NAMED, free)
    if "response" in found:
        # RouteLLM and RouterBench keep each model's score under its bare name.
        if found.keys() == {"response"} and set(found["response"]) <= set(free):
            found[SCORE] = {label: label for label in found["response"]}
        return found
    if len(named := {name: name for name in free if MODEL_NAME.search(name) and not _parts(NAMED, name)}) > 1:
        filled = [cell for one in sample.records for name in named if not values.is_blank(cell := one.get(name))]
        if all(values.truth(cell) is not None for cell in filled):
            return {SCORE: named}
        if all(re.fullmatch(r"[-+\d.,e% ]+", str(cell)) for cell in filled):
            return {"": named}
        found["response"] = named
    # A score for each criterion looks the same as one for each model, unless the names are known.
    return found if "response" in found or all(map(MODEL_NAME.search, _leading(found))) else {}


def _listed(sample: Sample, mapping: Mapping[str, str]) -> Series:
    """Return the fields to which --map gives several columns, separated by commas."""
    found = {}
    for field in ("responses", *PER_RESPONSE):
        if "," in (wanted := mapping.get(field, "")) and wanted not in sample.names:
            columns = [find_column(one.strip(), field, sample.names, sample.records) for one in wanted.split(",")]
            parts = [_parts(NUMBERED, one) or _parts(NAMED, one) for one in columns]
            labels = [part[1] if part else column for part, column in zip(parts, columns, strict=True)]
            labels = labels if len(set(labels)) == len(labels) else columns
            found[field.removesuffix("s")] = dict(zip(labels, columns, strict=True))
    return found


def _decided(found: Series, listed: Series, mapping: Mapping[str, str]) -> Series:
    """Apply what --map says, and keep the columns that belong to the same responses."""
    if listed.keys() & {SCORE, RANK} or mapping.keys() & {SCORE, RANK} or mapping.get("winner") == "":
        found = {
            field: each
            for field, each in found.items()
            if field in ("response", "model") or _is_left(field, listed, mapping)
        }
    series = {field: each for field, each in (found | listed).items() if mapping.get(field) != ""}
    labels = list(_leading(listed if "response" in listed else series))
    for field, each in listed.items():
        if each.keys() != set(labels):
            if len(each) != len(labels):
                raise BadInput(f"--map {field} names {len(each)} columns for {len(labels)} responses")
            series[field] = dict(zip(labels, each.values(), strict=True))
    series = {field: each for field, each in series.items() if each.keys() >= set(labels)}
    if (doubtful := series.pop("", None)) and series.keys().isdisjoint((SCORE, RANK)):
        raise direction_question(",".join(doubtful.values()))
    return {field: {label: each[label] for label in labels} for field, each in series.items()}


def _is_left(kind: str, listed: Series, mapping: Mapping[str, str]) -> bool:
    """Tell whether a detected kind of merit still counts, where --map has spoken of scores, ranks or winners."""
    return bool(kind) and listed.keys().isdisjoint((SCORE, RANK)) and mapping.get("winner") != ""


def _leading(series: Series) -> dict[str, str]:
    """Return the columns that say how many responses there are."""
    if "response" in series or "model" in series:
        return series.get("response") or series["model"]
    return next(iter(series.values())) if series and _names_models(series) else {}


def _names_models(series: Series) -> bool:
    return not any(re.fullmatch(_PLACE, label) for each in series.values() for label in each)


def _column(layout: Mapping[str, str], field: str, sample: Sample) -> str:
    wanted = layout.get(field, "")
    return wanted and find_column(wanted, field, sample.names, sample.records)


def _parts(patterns: Sequence[re.Pattern[str]], name: str) -> tuple[str, str] | None:
    """Split a header into its stem and its label."""
    spelled = values.bare(name) if patterns is NUMBERED else name.strip()
    found = next(filter(None, (pattern.fullmatch(spelled) for pattern in patterns)), None)
    if not found or ROLE.fullmatch(values.bare(found["label"])):
        return None
    return values.bare(found["stem"]), found["label"]


def _by_header(patterns: Sequence[re.Pattern[str]], names: Sequence[str]) -> Series:
    """For each field, take the likeliest stem that has several labels."""
    stems: Series = {stem: {} for stem in STEMS}
    for name in names:
        if parts := _parts(patterns, name):
            stems[parts[0]].setdefault(parts[1], name)
    found: Series = {}
    for stem, columns in stems.items():
        if patterns is NUMBERED:
            columns = {label: columns[label] for label in _in_order(list(columns))}
        if len(columns) > 1:
            found.setdefault(STEMS[stem], columns)
    return found


def _in_order(labels: Sequence[str]) -> list[str]:
    """Return the labels that count from the start in one way: by letters, by numbers or by sides."""
    letters = [letter for at, letter in enumerate(ascii_lowercase) if set(ascii_lowercase[: at + 1]) <= set(labels)]
    numbers = sorted(filter(str.isdecimal, labels), key=int)
    return max(letters, numbers, [side for side in ("left", "right") if side in labels], key=len)
