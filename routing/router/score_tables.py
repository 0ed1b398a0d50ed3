"""Tables of scores with a column for each model, or a row for each. It imports no Django."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.files.shapes import CAUSE, Fields, Hints, Sample, Shape, find_column, follow, spell_names

FIELDS = ("task", "messages", "scores", "costs", "embedding", "tier", "category", "source")
TASKS = ("task", "prompt", "text", "question", "instruction", "query")
# Numbers that describe the task, and are no model's score.
NO_MODEL = re.compile(
    r"|unnamed\d*|id|idx|index|row|n|no|number|(task|prompt|question|sample|row)(id|idx|index)|complexity|difficulty|"
    r"weight|split|fold|turn|label|answer|temperature|score|quality|cost|is(test|train|valid).*"
)
SUFFIX = re.compile(r"(.+?)[_ .:|-]+(?:total_)?(score|correct|cost|price|latency|tokens|response)", re.IGNORECASE)


class ScoreTable(Shape):
    """Gives each row its `scores`. A file that has that column is read as it stands."""

    def __init__(self, sample: Sample, hints: Hints) -> None:
        listed = hints.mapping.get("scores", "")
        is_list = "," in listed and listed not in sample.names
        mapping = {name: column for name, column in hints.mapping.items() if name != "scores" or not is_list}
        super().__init__(sample, replace(hints, mapping=mapping), FIELDS)
        # The column of each model's score and cost; or those of a row's one model, score and cost.
        self.scores: dict[str, str] = {}
        self.costs: dict[str, str] = {}
        self.single: dict[str, str] = {}
        spelled = {values.bare(name): name for name in self.names}
        if not is_list and ("scores" in self.columns or ("type" in spelled and "taskhash" in spelled)):
            return
        if "task" not in self.columns and (task := next((spelled[one] for one in TASKS if one in spelled), None)):
            self.columns["task"] = task
        if is_list:
            columns = [find_column(one.strip(), "scores", self.names, sample.records) for one in listed.split(",")]
            self.scores = {_split(column)[0]: column for column in columns}
        elif spelled.keys() >= {"model", "score"}:
            self.single = {name: spelled[name] for name in ("model", "score", "cost") if name in spelled}
        else:
            self._find_scores(sample)
        parts = {name: _split(name) for name in self.names}
        self.costs = {model: name for name, (model, kind) in parts.items() if kind == "cost" and model in self.scores}
        if self.scores or self.single:
            self.name = "model-columns" if self.scores else "one-score"

    def _find_scores(self, sample: Sample) -> None:
        fitting, beyond = {}, []
        for name in self.names:
            model, kind = _split(name)
            cells = [one[name] for one in sample.records if not values.is_blank(one.get(name))]
            if name in self.columns.values() or NO_MODEL.fullmatch(values.bare(name)) or kind not in ("", "score"):
                continue
            # By most of its cells, so that a stray one is a bad row and does not cost the model its column.
            if 2 * sum(_is_number(cell, 1) for cell in cells) > len(cells):
                fitting[model] = name
            elif 2 * sum(_is_number(cell, 10**9) for cell in cells) > len(cells):
                beyond.append(name)
        if beyond and len(fitting) < 2:
            raise BadInput(
                f"scores must run from 0 to 1, or be true or false, and those in {spell_names(beyond)} do not"
            )
        self.scores = fitting if len(fitting) > 1 else {}

    def rows(self, record: Fields) -> Sequence[Fields]:
        [row] = super().rows(record)
        if self.single:
            model = values.label(record, self.single["model"])
            scores, costs = {model: self.single["score"]}, {model: self.single.get("cost", "")}
        elif self.scores:
            scores, costs = self.scores, self.costs
        else:
            return [row]
        row["scores"] = {model: _score(follow(record, column)) for model, column in scores.items()}
        if row.get("costs") is None:
            row["costs"] = {model: record.get(column) for model, column in costs.items() if column}
        return [row]

    def finish(self) -> list[str]:
        if not self.scores:
            return []
        notes = [
            f"These columns were read as models: {spell_names(list(self.scores))}. To choose, use --map scores=A,B."
        ]
        read = {*self.columns.values(), *self.scores.values(), *self.costs.values(), "complexity", CAUSE}
        unread = [name for name in self.names if name not in read]
        return [*notes, f"Ignored columns: {spell_names(unread)}."] if unread else notes


def _split(header: str) -> tuple[str, str]:
    """Split a header into a model's name and what the column holds of that model, if it says."""
    if not (found := SUFFIX.fullmatch(header)):
        return header, ""
    return found[1], found[2].lower().replace("correct", "score")


def _score(cell: Any) -> Any:
    return cell if (truth := values.truth(cell)) is None else int(truth)


def _is_number(cell: Any, high: float) -> bool:
    try:
        values.number({"score": _score(cell)}, "score", 0, high)
    except BadInput:
        return False
    return True
