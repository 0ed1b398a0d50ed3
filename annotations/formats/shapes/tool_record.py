"""What Label Studio's and Argilla's records have in common."""

from collections.abc import Iterable
from dataclasses import replace
from shlex import quote

from annotations.formats import ratings
from annotations.formats.answers import ANSWER_FIELDS
from annotations.formats.columns import LOG_FIELDS, find_layout
from annotations.formats.questions import criterion_name, note_criteria
from annotations.formats.shapes.table import SIDES, Table
from tiebreak.errors import BadInput
from tiebreak.files.shapes import Fields, Hints, Sample, join_names


class ToolRecord(Table):
    """An annotation tool's record: the fields that were shown, and several people's answers."""

    supplied = ("winner", "preference", "loser", "annotator", *ANSWER_FIELDS)

    # The question that each of `winner` and `reason` is read from, where that is settled.
    asked: dict[str, str]

    def __init__(self, sample: Sample, hints: Hints) -> None:
        # The questions that have been read as verdicts on criteria, and as one response's score on one.
        self.criteria: dict[str, None] = {}
        self.rated: dict[str, str] = {}
        # Here --map criteria= lists questions.
        mapping = dict(hints.mapping)
        self.listed = [one.strip() for one in mapping.pop("criteria").split(",")] if "criteria" in mapping else None
        super().__init__(sample, replace(hints, mapping=mapping))

    def may_be_criterion(self, question: str) -> bool:
        return bool(criterion_name(question)) and (self.listed is None or question in self.listed)

    def side_ratings(self, questions: Iterable[str]) -> dict[str, str]:
        """Return the criterion of each question that asks for one response's score."""
        found = ratings.rating_columns(tuple(self.side_columns()), tuple(questions))
        return {question: name for name, each in found.items() for question in each}

    def rate_sides(self, answers: Fields) -> dict[str, int]:
        """Return the `criteria` that one person's scores of the two responses imply."""
        columns = ratings.rating_columns(tuple(self.side_columns()), tuple(filter(self.may_be_criterion, answers)))
        found = ratings.pair_answers(columns, answers)
        self.rated |= {question: name for name in found for question in columns[name]}
        return found

    def note_criteria(self) -> list[str]:
        rated = note_criteria("", dict.fromkeys(self.rated.values()), ratings.SCORES)
        return [*note_criteria(self.asked.get("winner", ""), self.criteria), *rated]

    def sides_of(self, given: dict[str, str]) -> dict[str, str]:
        """Take the first field for the left one, since such a file does not say which was."""
        given = super().sides_of(given)
        (a, b), _ = SIDES
        self.by_order = a not in given and b not in given
        if not self.by_order:
            return given
        usual = find_layout(self.names, {name: given[name] for name in given if name in LOG_FIELDS}).columns
        if a in usual and b in usual:
            first, second = sorted((usual[a], usual[b]), key=self.names.index)
            return super().sides_of(given | {a: first, b: second})
        taken = {*(usual[field] for field in usual if field not in ANSWER_FIELDS), *given.values()}
        texts = [name for name in self.names if name not in taken and self._holds_text(name)]
        if "prompt" not in usual and len(texts) > 2:
            given = given | {"prompt": texts.pop(0)}
        if len(texts) < 2 and "model_a" not in usual:
            raise BadInput(
                "no two fields are known to hold the responses. Say which with --map response_a=FIELD "
                f"--map response_b=FIELD. The fields are: {join_names(self.names)}."
            )
        return given | dict(zip((a, b), texts, strict=False)) if len(texts) > 1 else given

    def _holds_text(self, name: str) -> bool:
        return any(isinstance(example.get(name), str | list) for example in self.examples)

    def finish(self) -> list[str]:
        if not self.by_order or "response_a" not in self.columns:
            return super().finish()
        first, second = (join_names([self.columns[name]]) for name in SIDES[0])
        note = (
            f"The file does not say which field was on the left. By field order, {first} is the left one and {second} "
            f"the right. If not, use --map response_a={quote(second)} --map response_b={quote(first)}."
        )
        return [note, *super().finish()]
