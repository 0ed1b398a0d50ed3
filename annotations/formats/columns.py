"""What the columns of a flat vote log mean, whatever it calls them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from annotations.formats.pictures import has_media
from annotations.formats.rows import FIELDS
from annotations.formats.verdicts import CODE, GRADES, Verdict, Winners, as_number, is_tie, read_word
from annotations.votes import WINNERS
from tiebreak import values
from tiebreak.errors import BadInput
from tiebreak.files.shapes import list_columns
from tiebreak.text import shorten

# Beside the fields of a row: the part of a conversation, the model that `winner` beat, and whether it only drew.
LOG_FIELDS = (*FIELDS, "turn", "loser", "tie")
MAX_ID_LENGTH = 200
SCALAR = (str, int, float)
# Cells that `parse_row` takes as they are, unless a scale is stated.
PLAIN_GRADES = frozenset(("", *GRADES, *map(str, GRADES)))


IMAGES = ("images", "image", "img", "imgs", "imagepaths", "imagepath", "imageurls", "imageurl")


def _sides(*patterns: str) -> list[tuple[str, str]]:
    endings = (("a", "b"), ("1", "2"), ("left", "right"))
    return [(pattern.format(first), pattern.format(second)) for pattern in patterns for first, second in endings]


# Other names, as `values.bare` spells them, the likeliest first. The two sides only count together.
PAIRED_NAMES = {
    ("model_a", "model_b"): [
        *_sides("model{}", "{}model", "model{}name", "modelname{}", "model{}id"),
        ("left", "right"),
        *_sides("system{}", "player{}", "item{}", "{}item", "team{}", "candidate{}"),
        *(("a", "b"), ("first", "second"), ("modelx", "modely"), ("x", "y")),
        *_sides("generator{}"),
    ],
    ("response_a", "response_b"): [
        *_sides("response{}", "{}response", "answer{}", "output{}", "completion{}", "text{}"),
        ("response0", "response1"),
    ],
    ("images_a", "images_b"): _sides(*(form for name in IMAGES for form in (name + "{}", "{}" + name))),
}
NAMES = {
    "winner": (
        *("winnermodel", "winningmodel", "choice", "verdict", "preferred", "vote", "outcome", "result", "label"),
        *("preferredtext", "preferredresponse", "preferredanswer", "preferredmodel"),
    ),
    "loser": ("losermodel", "losingmodel"),
    "tie": ("istie", "tied", "draw", "isdraw", "drawn"),
    "prompt": ("question", "instruction", "query"),
    "prompt_id": ("questionid", "queryid", "instructionid"),
    "annotator": tuple(
        name + ending
        for name in (
            *("annotator", "worker", "judge", "rater", "evaluator", "voter", "labeler", "labeller", "reviewer", "user"),
        )
        for ending in ("", "id", "name")
    ),
    "images": IMAGES[1:],
    "seconds": ("durationseconds", "timespent", "leadtime", "worktimeinseconds"),
    "time": ("timestamp", "tstamp", "createdat", "datetime", "date"),
}


@dataclass(frozen=True)
class Layout:
    # Each field that the log has, and its column.
    columns: Mapping[str, str]
    winners: Winners

    def canonical(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Return the record as `rows.parse_row` takes it."""
        return complete({field: record.get(column) for field, column in self.columns.items()}, self.winners)


def complete(row: dict[str, Any], winners: Winners) -> dict[str, Any]:
    """Turn a log's fields into a row's, in place. A shape that has read the verdict itself gives a `grade` too."""
    tied, grade = "tie" in row and is_tie(row, "tie"), row.get("grade")
    if "loser" in row:
        row |= {"model_a": row.get("winner"), "model_b": row["loser"], "shown_left": "unknown"}
        row["winner"] = "tie" if tied else "a"
    elif tied:
        row["winner"], grade = "tie", None
    elif "grade" not in row and (winner := row.get("winner")) is not None and not _is_plain_winner(winner, winners):
        row["winner"], grade = read_winner(row, winners)
    if (cell := row.get("preference")) is not None and not _is_plain_grade(cell, winners):
        side, row["preference"] = winners.grade(row, "preference")
        row["winner"] = row.get("winner") or side
    if grade is not None and values.is_blank(row.get("preference")):
        row["preference"] = grade
    if not (row.get("response_a") or row.get("response_b") or row.get("responses")):
        if not row.get("prompt") and row.get("model_a"):
            # A table cannot tell a missing text from an empty one.
            row |= dict.fromkeys(("prompt", "response_a", "response_b"))
        elif "response_a" not in row and "prompt_id" not in row and _has_only_an_id(row):
            row["prompt_id"] = row.pop("prompt")
    if "turn" in row and (turn := values.label(row, "turn")) and (prompt := values.label(row, "prompt_id")):
        row["prompt_id"] = f"{prompt}/{turn}"
    return row


def _is_plain_winner(cell: object, winners: Winners) -> bool:
    return isinstance(cell, str) and cell in WINNERS and not winners.codes and winners.reading != "names"


def _is_plain_grade(cell: object, winners: Winners) -> bool:
    return isinstance(cell, SCALAR) and cell in PLAIN_GRADES and not winners.scale


def read_winner(row: dict[str, Any], winners: Winners) -> Verdict:
    """Read a row's `winner`, which as a last resort may be the winning text itself."""
    try:
        return winners.verdict(read_word(row, "winner"), values.label(row, "model_a"), values.label(row, "model_b"))
    except BadInput:
        cell = row["winner"]
        sides = [side for side in "ab" if cell == row.get(f"response_{side}")]
        if len(sides) != 1 or not isinstance(cell, str) or CODE.fullmatch(cell) or as_number(cell) is not None:
            raise
        return Verdict(sides[0])


def restate(columns: Mapping[str, str], winners: Winners, mapped: Collection[str]) -> dict[str, str]:
    """Point --scale, or the numbers of --winners, at a log's only verdict, whichever field its name suggests."""
    if "loser" in columns or ("winner" in columns) == ("preference" in columns):
        return dict(columns)
    moved = {}
    if winners.scale:
        moved = {"winner": "preference"}
    elif "preference" not in mapped and any(as_number(code) is not None for code in winners.codes):
        moved = {"preference": "winner"}
    return {moved.get(field, field): column for field, column in columns.items()}


def _has_only_an_id(row: dict[str, Any]) -> bool:
    return _could_be_id(row.get("prompt")) and not has_media(row.get("images"))


def _could_be_id(prompt: object) -> bool:
    return (
        isinstance(prompt, str | int | float) and len(str(prompt)) <= MAX_ID_LENGTH and " " not in str(prompt).strip()
    )


def find_layout(names: Iterable[str], mapping: Mapping[str, str] | None = None, winners: str = "") -> Layout:
    """Find each field's column: by `mapping`, then by our own names, and then by common ones."""
    names = list(names)
    free: dict[str, str] = {}
    # Of "Winner" and "winner", the one that is spelled as we spell it.
    for name in sorted(names, key=lambda name: name not in LOG_FIELDS):
        free.setdefault(values.bare(name), name)
    columns = {}
    for field, wanted in (mapping or {}).items():
        if field not in LOG_FIELDS:
            raise BadInput(f"cannot map {shorten(field)!r}. The fields are: {', '.join(LOG_FIELDS)}.")
        if wanted not in names and values.bare(wanted) not in free:
            raise BadInput(f"there is no column {shorten(wanted)!r} to read {field} from. {list_columns(names)}")
        columns[field] = wanted if wanted in names else free[values.bare(wanted)]
    free = {key: name for key, name in free.items() if name not in columns.values()}

    for field in LOG_FIELDS:
        if field not in columns and values.bare(field) in free:
            columns[field] = free.pop(values.bare(field))
    for fields, spellings in PAIRED_NAMES.items():
        pair = next((pair for pair in spellings if pair[0] in free and pair[1] in free), None)
        if pair and columns.keys().isdisjoint(fields):
            columns.update(zip(fields, map(free.pop, pair), strict=True))
    for field, others in NAMES.items():
        key = next((key for key in others if key in free), None)
        if key and field not in columns and not (field == "winner" and "preference" in columns):
            columns[field] = free.pop(key)
    # Beside a winner that can say "tie" itself, such a column may be a count or a chance.
    if "loser" not in columns and "tie" not in (mapping or {}):
        columns.pop("tie", None)
    if "model_a" in columns:
        columns.pop("loser", None)
    return Layout(columns, Winners.parse(winners).beside(columns))


def names_for(fields: Collection[str]) -> set[str]:
    """Return every bare name under which `find_layout` may find one of the fields."""
    paired = (name for sides, pairs in PAIRED_NAMES.items() if sides[0] in fields for pair in pairs for name in pair)
    return {*map(values.bare, fields), *paired, *(name for field in fields for name in NAMES.get(field, ()))}
