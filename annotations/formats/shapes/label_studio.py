"""Label Studio's exports: JSON, with a task and its annotations, and CSV or JSON-MIN, with a row for each."""

import re
from collections.abc import Sequence
from dataclasses import replace
from shlex import quote
from typing import Any

from annotations.formats.questions import criterion_name, names_criterion, plain_overall
from annotations.formats.shapes.answer_columns import preference_of
from annotations.formats.shapes.flat import Flat
from annotations.formats.shapes.table import objects
from annotations.formats.shapes.tool_record import ToolRecord
from annotations.formats.verdicts import ANSWER_KEYS, Verdict, as_number, read_degree, unwrap
from annotations.votes import WINNERS
from tiebreak import values
from tiebreak.errors import BadInput
from tiebreak.files.shapes import Fields, Hints, Sample, follow_path, join_names
from tiebreak.text import shorten

SKIPPED = "Skipped or empty annotations are not votes"
# The names of questions that qualify the vote, and are no criteria of their own.
QUALIFIER = re.compile(r"^tie|tie$|strength|margin|degree|howmuch|same|equal|both")
PAIRWISE_CELL = re.compile(r'\s*\[?\s*\{\s*"selected"\s*:')
# Each question, and the words that one annotation gave in answer to it.
WordsByQuestion = dict[str, list[str]]


class LabelStudio(ToolRecord):
    name = "label-studio"

    def __init__(self, sample: Sample, hints: Hints) -> None:
        # These name questions, unless the tasks have such a field.
        views = [record | self.view(record) for record in sample.records]
        self.asked = {
            "reason" if field == "reason" else "winner": name
            for field in ("winner", "preference", "reason")
            if (name := hints.mapping.get(field)) and all(follow_path(view, name) is None for view in views)
        }
        fields = {field: name for field, name in hints.mapping.items() if name not in self.asked.values()}
        super().__init__(sample, replace(hints, mapping=fields))
        # All the questions so far, those that name sides, and those that say by how much.
        self.questions: dict[str, None] = {}
        self.sided: dict[str, None] = {}
        self.grading: set[str] = set()
        # Questions whose tie has overruled another's side, and whether two questions have ever differed.
        self.overruling: set[str] = set()
        self.differ = False
        for record in sample.records:
            for annotation in _dicts(record.get("annotations")):
                self._learn(_answers(_dicts(annotation.get("result")), ANSWER_KEYS))
        is_open = self.hints.mapping.keys().isdisjoint(("winner", "preference")) and "winner" not in self.asked
        if is_open and len(self.sided) > 1 and (overall := plain_overall(self.sided)):
            self.asked["winner"] = overall

    @classmethod
    def fits(cls, sample: Sample, hints: Hints) -> bool:
        first = sample.records[0]
        return isinstance(first.get("data"), dict) and ("annotations" in first or first.keys() <= {"id", "data"})

    def view(self, record: Fields) -> Fields:
        data = record.get("data")
        return data if isinstance(data, dict) else {}

    def expand(self, row: Fields, flat: Fields, record: Fields) -> Sequence[Fields]:
        row, votes = {"id": record.get("id")} | row, []
        for annotation in objects(record.get("annotations"), "annotations"):
            results = objects(annotation.get("result"), "an annotation's result")
            verdict = None if annotation.get("was_cancelled") else self._verdict(results, row, annotation)
            answers = {} if annotation.get("was_cancelled") else self._criteria(results, row, verdict is not None)
            if verdict is None and not answers:
                self.notes[SKIPPED] += 1
                continue
            who = annotation.get("completed_by")
            texts = _answers(results, ("text",))
            self.questions |= dict.fromkeys(texts)
            reasons = [texts.get(self.asked["reason"], [])] if "reason" in self.asked else texts.values()
            facts = {
                "annotator": who.get("email") or who.get("id") if isinstance(who, dict) else who,
                "seconds": annotation.get("lead_time"),
                "time": annotation.get("created_at"),
                "reason": "\n".join(text for given in reasons for text in given),
            }
            side, grade = verdict or (None, None)
            vote = {"winner": side, "preference": None, "grade": grade, "criteria": answers}
            votes.append(_with_id(row | facts | vote, annotation.get("id")))
        return votes or [row]

    def _criteria(self, results: list[Fields], row: Fields, has_vote: bool) -> dict[str, int]:
        """Return an annotation's answers to the questions beside the overall one."""
        answers = _answers(results, ANSWER_KEYS)
        found = self.rate_sides({question: words[0] for question, words in answers.items()}) if has_vote else {}
        for question, words in answers.items() if "winner" in self.asked else ():
            if question == self.asked["winner"] or self._qualifies(question) or not self.may_be_criterion(question):
                continue
            verdict = self._answer(words, row, question)
            if verdict and (self._compares(question, words) or names_criterion(question)):
                found[criterion_name(question)] = preference_of(verdict)
                self.criteria[question] = None
        return found

    def _learn(self, answers: WordsByQuestion) -> None:
        for question, words in answers.items():
            self.questions[question] = None
            if any((verdict := self._read(word)) and WINNERS[verdict.side] for word in words):
                self.sided[question] = None
            if any(map(read_degree, words)):
                self.grading.add(question)

    def _verdict(self, results: list[Fields], row: Fields, annotation: Fields) -> Verdict | None:
        """Return an annotation's vote, or None if it passes over the question that holds the votes."""
        if not results:
            return None
        pairwise = _answers(results, ("selected",))
        # A pairwise result comes first, wherever it stands.
        self._learn(answers := pairwise | _answers(results, ANSWER_KEYS))
        if (chosen := self.asked.get("winner")) is not None:
            answers = {name: words for name, words in answers.items() if name == chosen or self._qualifies(name)}
        said = {name: verdict for name, words in answers.items() if (verdict := self._answer(words, row, name))}
        # "Neutral" beside a vote may answer a question about anything.
        said = {name: said[name] for name in said if name == chosen or self._compares(name, answers[name])} or said
        if chosen is not None and chosen not in answers and not said:
            return None
        if not said or (chosen in answers and chosen not in said):
            raise BadInput(
                f"annotation {shorten(annotation.get('id'))} has no pairwise result and no choice that names a side. "
                "Say what its choices mean with --winners CHOICE=a,CHOICE=b, "
                "or read a rating with --map winner=QUESTION --scale a=1,b=5"
            )
        main = next((name for name in said if name == chosen or name in self.sided), next(iter(said)))
        verdict = said[main]
        for name, other in said.items():
            # The pairwise control cannot be unset, so a tie that is chosen beside it has the last word.
            if name not in self.sided and name != main and (main in pairwise or self._qualifies(name)):
                verdict = other
                self.overruling.add(name)
            elif WINNERS[other.side] != WINNERS[said[main].side]:
                self.differ = True
        words = (word for name in answers if name == main or name not in self.sided for word in answers[name])
        return _by_degree(verdict, next(filter(None, map(read_degree, words)), None))

    def _compares(self, question: str, words: list[str]) -> bool:
        return question in self.sided or self._qualifies(question) or any(map(self.winners.as_side, words))

    def _qualifies(self, question: str) -> bool:
        return question not in self.sided and bool(question in self.grading or QUALIFIER.search(values.bare(question)))

    def _answer(self, words: list[str], row: Fields, question: str) -> Verdict | None:
        found = [verdict for word in words if (verdict := self._read(word) or _by_model(word, row))]
        if self.winners.scale and self.asked.get("winner", question) == question:
            found += [self.winners.scale.verdict(number) for word in words if (number := as_number(word)) is not None]
        if any(WINNERS[verdict.side] for verdict in found):
            self.sided[question] = None
        return next((verdict for verdict in found if not WINNERS[verdict.side]), found[0] if found else None)

    def _read(self, word: str) -> Verdict | None:
        named = (side for side in "ab" if values.bare(word) == values.bare(self.columns.get(f"response_{side}", "?")))
        return Verdict(side) if (side := next(named, None)) else self.winners.as_verdict(word)

    def finish(self) -> list[str]:
        listed = f"The questions are: {join_names(list(self.questions))}."
        for field, question in self.asked.items():
            if question not in self.questions:
                raise BadInput(f"there is no question {shorten(question)!r} to read {field} from. {listed}")
        if "winner" in self.asked:
            others = [name for name in self.sided if name != self.asked["winner"] and name not in self.criteria]
            return [*super().finish(), *([f"Ignored questions: {join_names(others)}."] if others else [])]
        if self.differ or not self.overruling.isdisjoint(self.sided):
            raise BadInput(f"say which question holds the vote with --map winner=QUESTION. {listed}")
        return super().finish()


class LabelStudioRows(Flat):
    name = "label-studio"
    has_questions = True

    def __init__(self, sample: Sample, hints: Hints) -> None:
        self.pairwise = _pairwise_columns(sample)
        super().__init__(sample, hints)

    @classmethod
    def fits(cls, sample: Sample, hints: Hints) -> bool:
        return {"annotation_id", "lead_time"} <= set(sample.names) or bool(_pairwise_columns(sample))

    def survey(self) -> None:
        # A field of the task may be called `label`, or a second question `choice`.
        if len(self.pairwise) == 1 and {*self.columns, *self.hints.mapping}.isdisjoint(("winner", "preference")):
            [self.columns["winner"]] = self.pairwise
        super().survey()
        if "strength" not in self.columns and self.columns.get("winner", "").partition(".")[0] in self.pairwise:
            degrees = list(filter(self._holds_degrees, self.unread()))
            self.columns |= {"strength": degrees[0]} if degrees else {}

    def may_hold_votes(self, column: str) -> bool:
        return column != "annotation_id" and not self._holds_degrees(column)

    def _holds_degrees(self, column: str) -> bool:
        words = {shorten(unwrap(one.get(column)), 200) for one in self.examples if not values.is_blank(one.get(column))}
        ties = {word for word in words if (verdict := self.winners.as_verdict(word)) and not WINNERS[verdict.side]}
        return words != ties and all(map(read_degree, words - ties))

    def expand(self, row: Fields, flat: Fields, record: Fields) -> Sequence[Fields]:
        if not values.is_blank(cell := row.get("strength")):
            word, given = shorten(unwrap(cell), 200), shorten(unwrap(row.get("winner")), 200)
            if verdict := self.winners.as_verdict(word) or self.winners.as_verdict(given):
                row["winner"], row["grade"] = _by_degree(verdict, read_degree(word))
        return [_with_id(one, flat.get("annotation_id")) for one in super().expand(row, flat, record)]

    def unread(self) -> list[str]:
        return [name for name in super().unread() if name not in ("annotation_id", "updated_at")]

    def finish(self) -> list[str]:
        notes = super().finish()
        is_pairwise = self.columns.get("winner", "").partition(".")[0] in self.pairwise
        if not is_pairwise or "response_a" not in self.columns or "response_a" in self.hints.mapping:
            return notes
        first, second = (shorten(self.columns[f"response_{side}"]) for side in "ab")
        note = (
            f"The file does not say which field was on the left. By their names, {first} is the left one and {second} "
            f"the right. If not, use --map response_a={quote(second)} --map response_b={quote(first)}."
        )
        return [note, *notes]


def _pairwise_columns(sample: Sample) -> set[str]:
    return {name for record in sample.records for name, cell in record.items() if _is_pairwise(cell)}


def _is_pairwise(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(PAIRWISE_CELL.match(cell)) and unwrap(cell) in ("left", "right")
    return isinstance(cell, list) and len(cell) == 1 and cell[0] in ({"selected": "left"}, {"selected": "right"})


def _with_id(row: Fields, annotation: Any) -> Fields:
    """Let a repeated annotation count once. An anonymous vote is known by its file, which an id would change."""
    if values.is_blank(annotation) or values.is_blank(row.get("annotator")) or row.get("vote_id"):
        return row
    return row | {"vote_id": f"annotation {shorten(annotation)}"}


def _by_model(word: str, row: Fields) -> Verdict | None:
    return next((Verdict(side) for side in "ab" if word == row.get(f"model_{side}")), None)


def _by_degree(verdict: Verdict, size: int | None) -> Verdict:
    sign = WINNERS[verdict.side] // WINNERS["a"]
    return Verdict.graded(sign * size) if sign and size and verdict.preference is None else verdict


def _dicts(value: Any) -> list[Fields]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _answers(results: list[Fields], kinds: Sequence[str]) -> WordsByQuestion:
    answers: WordsByQuestion = {}
    for result in results:
        if not isinstance(value := result.get("value"), dict):
            continue
        for kind in kinds:
            given = value[kind] if isinstance(value.get(kind), list) else [value.get(kind)]
            if words := [str(word) for word in given if word is not None and word != ""]:
                answers.setdefault(str(result.get("from_name") or kind), []).extend(words)
    return answers
