"""Argilla's exports: a record's fields, and each person's answers to its questions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

from annotations.formats.shapes.table import Task, objects
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.files.shapes import Fields, Hints, Sample, spell_names
from tiebreak.text import shorten

# As a data set, each question is a column of values, beside columns of their users and statuses.
ANSWERS = ".responses"
BOOKKEEPING = {"id", "status", "_server_id", "inserted_at", "updated_at"}
MAX_RANKED = 50
UNSUBMITTED = "Drafts and discarded answers are not votes"


class Argilla(Task):
    name = "argilla"

    def __init__(self, sample: Sample, hints: Hints) -> None:
        # These two name questions, not fields.
        asked = {name: hints.mapping[name] for name in ("winner", "reason") if name in hints.mapping}
        super().__init__(sample, replace(hints, mapping={k: v for k, v in hints.mapping.items() if k not in asked}))
        self.asked = asked
        self.questions = list(dict.fromkeys(name for record in sample.records for name in _questions(record)))
        for name, question in asked.items():
            if question and question not in self.questions:
                raise BadInput(f"there is no question {shorten(question)!r} to read {name} from. {self._listed()}")
        self.unused: dict[str, None] = {}
        self.ranked: set[str] = set()

    @classmethod
    def fits(cls, sample: Sample, hints: Hints) -> bool:
        nested = isinstance(sample.records[0].get("fields"), dict)
        return nested or any(name.endswith(f"{ANSWERS}.users") for name in sample.names)

    def view(self, record: Fields) -> Fields:
        fields, metadata = record.get("fields"), record.get("metadata")
        if isinstance(fields, dict):
            return fields | metadata | fields if isinstance(metadata, dict) else fields
        return {name: value for name, value in record.items() if "." not in name and name not in BOOKKEEPING}

    def expand(self, row: Fields, flat: Fields, record: Fields) -> Sequence[Fields]:
        row = {"id": record.get("id"), "metadata": record.get("metadata") or None} | row
        answers = {name: list(self._submitted(given, name)) for name, given in _questions(record).items()}
        question = self._deciding(answers, row)
        others = [name for name in answers if name != question and answers[name]]
        texts = (name for name in others if all(" " in str(one.get("value")).strip() for one in answers[name]))
        why = self.asked.get("reason", next((name for name in texts if isinstance(answers[name][0]["value"], str)), ""))
        self.unused |= dict.fromkeys(name for name in others if name != why)
        reasons = {str(one.get("user_id")): one["value"] for one in answers.get(why, [])}
        votes = [
            row | vote | {"annotator": one.get("user_id"), "reason": reasons.get(str(one.get("user_id")))}
            for one in answers.get(question, [])
            for vote in self._votes(one["value"], row, flat)
        ]
        return votes or [row]

    def _submitted(self, answers: Any, question: str) -> Iterator[Fields]:
        for answer in objects(answers, f"the responses to {shorten(question)}"):
            if answer.get("status") in ("draft", "discarded"):
                self.notes[UNSUBMITTED] += 1
            elif answer.get("value") is not None:
                yield answer

    def _deciding(self, answers: dict[str, list[Fields]], row: Fields) -> str:
        """The question that says which response is better."""
        if "winner" in self.asked:
            return self.asked["winner"]
        answered = {name: given[0]["value"] for name, given in answers.items() if given}
        fitting = [name for name, value in answered.items() if self._is_verdict(value, row)]
        if answered and len(fitting) != 1:
            raise BadInput(f"say which question holds the vote with --map winner=QUESTION. {self._listed()}")
        return fitting[0] if fitting else ""

    def _is_verdict(self, value: Any, row: Fields) -> bool:
        if isinstance(value, list):
            return len(value) > 1 and all(isinstance(one, dict) or self._column(one, row) for one in value)
        return bool(self._column(value, row) or self.winners.as_side(str(value)))

    def _votes(self, value: Any, row: Fields, flat: Fields) -> list[Fields]:
        sides = {self.columns.get("response_a"): "a", self.columns.get("response_b"): "b"}
        if not isinstance(value, list):
            column = self._column(value, row)
            return [{"winner": sides.get(column, value) if column else value}]
        if not 1 < len(value) <= MAX_RANKED:
            raise BadInput(f"a ranking must have 2 to {MAX_RANKED} entries, not {len(value)}")
        ranks = {}
        for place, entry in enumerate(value):
            entry = entry if isinstance(entry, dict) else {"value": entry}
            if not (column := self._column(entry.get("value"), row)):
                raise BadInput(f"the ranking names {shorten(entry.get('value'))!r}, which is no field of the record")
            ranks[column] = place if (rank := values.number(entry, "rank", 0, 10**6)) is None else rank
        votes = []
        for a, b in combinations([name for name in dict.fromkeys([*sides, *self.names]) if name in ranks], 2):
            models = {f"model_{side}": row.get(f"model_{sides.get(name)}") for side, name in (("a", a), ("b", b))}
            winner = "a" if ranks[a] < ranks[b] else "b" if ranks[a] > ranks[b] else "tie"
            votes.append({"response_a": flat.get(a), "response_b": flat.get(b), "winner": winner, **models})
        self.ranked.update(ranks)
        return votes

    def _column(self, word: Any, row: Fields) -> str:
        """The field that an answer names: by its own name, its side or its model."""
        spelled = values.bare(str(word))
        if found := next((name for name in self.names if values.bare(name) == spelled), None):
            return found
        named = (side for side in "ab" if word == row.get(f"model_{side}"))
        return self.columns.get(f"response_{self.winners.as_side(str(word)) or next(named, '')}", "")

    def _listed(self) -> str:
        return f"The questions are: {spell_names(self.questions)}."

    def unread(self) -> list[str]:
        return [*(name for name in super().unread() if name not in self.ranked), *self.unused]


def _questions(record: Fields) -> Fields:
    if isinstance(nested := record.get("responses"), dict):
        return nested
    questions = {}
    for name, given in record.items():
        if name.endswith(ANSWERS) and isinstance(given, list):
            users, statuses = (_by_place(record.get(f"{name}.{part}")) for part in ("users", "status"))
            questions[name.removesuffix(ANSWERS)] = [
                {"value": value, "user_id": users.get(at), "status": statuses.get(at)} for at, value in enumerate(given)
            ]
    return questions


def _by_place(value: Any) -> dict[int, Any]:
    return dict(enumerate(value)) if isinstance(value, list) else {}
