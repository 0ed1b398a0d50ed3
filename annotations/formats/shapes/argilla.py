"""Argilla's exports: a record's fields, and each person's answers to its questions."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from annotations.formats.questions import criterion_name, names_criterion, plain_overall
from annotations.formats.scores import pairwise_verdicts
from annotations.formats.shapes.answer_columns import read_answer
from annotations.formats.shapes.table import objects
from annotations.formats.shapes.tool_record import ToolRecord
from annotations.formats.verdicts import Verdict, Winners, as_number
from tiebreak import values
from tiebreak.errors import BadInput
from tiebreak.files.shapes import Fields, Hints, Sample, join_names
from tiebreak.text import shorten

# As a data set, each question is a column of values, beside columns of their users and statuses.
ANSWERS = ".responses"
BOOKKEEPING = {"id", "status", "_server_id", "inserted_at", "updated_at"}
# What --map gives for these is a question, not a field.
ASKED = {"preference": "winner", "winner": "winner", "reason": "reason"}
MAX_RANKED = 50
# The fields that hold response A and response B.
Pair = tuple[str, str]
UNSUBMITTED = "Drafts and discarded answers are not votes"
NO_STATUS = (
    "this export does not say which answers were submitted, so drafts and discarded answers would become votes. "
    "Import the flat export, from dataset.records.to_datasets() or to_list(flatten=True), which does. "
    "If every answer here was submitted, use --vouch {}"
)
NO_RANKS = (
    "the ranks are missing: every ranking lists {} in this order, as Argilla's SDK does whatever was answered. "
    "Export the records with their ranks from Argilla's API, at /api/v1/datasets/ID/records?include=responses. "
    "If that order is what everyone answered, use --vouch {}"
)
UNKNOWN_STATUS = "An answer has no status, so it is taken as submitted"


class Argilla(ToolRecord):
    name = "argilla"

    def __init__(self, sample: Sample, hints: Hints) -> None:
        fields = dict(hints.mapping)
        asked = {to: fields.pop(name) for name, to in ASKED.items() if name in fields}
        super().__init__(sample, replace(hints, mapping=fields))
        self.asked = asked
        self.questions = list(dict.fromkeys(name for record in sample.records for name in _questions(record)))
        for name, question in asked.items():
            if question and question not in self.questions:
                raise BadInput(f"there is no question {shorten(question)!r} to read {name} from. {self._listed()}")
        self.unused: dict[str, None] = {}
        self.ranked: set[str] = set()
        self.lacks_status = False
        # The rankings that give no ranks, by their order.
        self.orders: Counter[tuple[str, ...]] = Counter()
        fitting = {
            name
            for record, example in zip(sample.records, self.examples, strict=True)
            for name, given in _questions(record).items()
            if isinstance(given, list)
            if any(isinstance(one, dict) and self._is_verdict(one.get("value"), self.pick(example)) for one in given)
        }
        if "winner" not in asked and len(fitting) > 1 and (overall := plain_overall(fitting)):
            asked["winner"] = overall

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
        metadata = record.get("metadata") if self.keeps_metadata else None
        row = {"id": record.get("id"), "metadata": metadata or None} | row
        answers = {name: list(self._submitted(given, name)) for name, given in _questions(record).items()}
        question = self._deciding(answers, row)
        said = self._criteria(answers, question, row) if self.asked.get("winner") else {}
        used = [name for name in answers if name == question or name in self.criteria]
        if unknown := sum(not one.get("status") for name in used for one in answers[name]):
            self.lacks_status |= isinstance(record.get("fields"), dict)
            self.notes[UNKNOWN_STATUS] += unknown
        others = [name for name in answers if name not in used and answers[name]]
        texts = (name for name in others if all(" " in str(one.get("value")).strip() for one in answers[name]))
        why = self.asked.get("reason", next((name for name in texts if isinstance(answers[name][0]["value"], str)), ""))
        self.unused |= dict.fromkeys(name for name in others if name != why)
        reasons = {one["who"]: one["value"] for one in answers.get(why, [])}
        votes = []
        for one in answers.get(question, []):
            who = one["who"]
            scores = {name: each["value"] for name in others for each in answers[name] if each["who"] == who}
            for pair, vote in self._votes(one["value"], row | {"annotator": one.get("user_id")}).items():
                rated = self.rate_sides(scores) if pair == self._sides else {}
                votes.append((who, pair, vote | {"criteria": rated | said.pop((who, pair), {})}))
        votes += [(who, pair, {"criteria": given}) for (who, pair), given in said.items()]
        return [
            row
            | self._texts(pair, row, flat)
            | vote
            | {"annotator": who if isinstance(who, str) else None, "reason": reasons.get(who)}
            for who, pair, vote in votes
        ] or [row]

    @property
    def _sides(self) -> Pair:
        return self.columns.get("response_a", "a"), self.columns.get("response_b", "b")

    def _texts(self, pair: Pair, row: Fields, flat: Fields) -> Fields:
        """Return the sides of a comparison between any two of a record's fields."""
        if pair == self._sides:
            return {}
        models = dict(zip(self._sides, (row.get("model_a"), row.get("model_b")), strict=True))
        a, b = pair
        return {
            "response_a": flat.get(a),
            "response_b": flat.get(b),
            "model_a": models.get(a),
            "model_b": models.get(b),
        }

    def _criteria(self, answers: dict[str, list[Fields]], overall: str, row: Fields) -> dict[tuple[Any, Pair], Fields]:
        """Return each person's answers to the other questions, for each pair of fields."""
        # An order with no ranks is only believed where `finish` will have checked the overall one's.
        is_checked = any(_lacks_ranks(one["value"]) for one in answers.get(overall, []))
        trusts_order, scored = is_checked or self.hints.vouch in ("order", "all"), self.side_ratings(answers)
        said: dict[tuple[Any, Pair], Fields] = defaultdict(dict)
        for question in (name for name in answers if name not in (overall, self.asked.get("reason"))):
            for one in answers[question] if self.may_be_criterion(question) else ():
                value, name = one["value"], criterion_name(question)
                is_read = question not in scored and self._compares(question, value, row)
                if not is_read or (_lacks_ranks(value) and not trusts_order):
                    continue
                with suppress(BadInput):
                    for pair, vote in self._verdicts_in(value, row).items():
                        cell = vote.get("winner", vote.get("preference"))
                        winners = Winners() if "grade" in vote else self.winners
                        said[one["who"], pair][name] = read_answer(name, cell, row, winners)
                    self.criteria[question] = None
        return said

    def _compares(self, question: str, value: Any, row: Fields) -> bool:
        """Tell whether an answer beside the vote is a verdict. A number or "Neutral" may answer anything."""
        is_vague = as_number(value) is not None or self.winners.as_verdict(str(value)) == Verdict.graded(0)
        is_known = names_criterion(question) or question in self.criteria or self.winners.as_side(str(value))
        return self._is_verdict(value, row) and bool(is_known or not is_vague)

    def _submitted(self, answers: Any, question: str) -> Iterator[Fields]:
        for place, answer in enumerate(objects(answers, f"the responses to {shorten(question)}")):
            if answer.get("status") in ("draft", "discarded"):
                self.notes[UNSUBMITTED] += 1
            elif answer.get("value") is not None:
                # Answers that name nobody go together by their places.
                yield answer | {"who": values.label(answer, "user_id") or place}

    def _deciding(self, answers: dict[str, list[Fields]], row: Fields) -> str:
        """Return the question that says which response is better."""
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
        is_number = as_number(value) is not None
        return bool(
            self._column(value, row) or self.winners.as_verdict(str(value)) or (self.winners.scale and is_number)
        )

    def _votes(self, value: Any, row: Fields) -> dict[Pair, Fields]:
        """Return the votes in an answer to the overall question."""
        votes = self._verdicts_in(value, row)
        if not isinstance(value, list):
            return votes
        if _lacks_ranks(value):
            self.orders[tuple(self._ranks(value, row))] += 1
        ranking = self.name_ranking(row, [(*pair, vote["winner"]) for pair, vote in votes.items()])
        return {pair: {"winner": vote["winner"], "ranking": ranking} for pair, vote in votes.items()}

    def _verdicts_in(self, value: Any, row: Fields) -> dict[Pair, Fields]:
        """Return the verdict on each pair of fields that a label, a rating or a ranking gives."""
        if isinstance(value, list):
            ranks = self._ranks(value, row)
            self.ranked.update(ranks)
            ordered = (name for name in dict.fromkeys([*self._sides, *self.names]) if name in ranks)
            verdicts = pairwise_verdicts((name, -ranks[name]) for name in ordered)
            return {(a, b): {"winner": winner, "grade": None} for a, b, winner in verdicts}
        verdict = self.winners.as_verdict(str(value))
        column = "" if verdict and verdict.preference else self._column(value, row)
        is_side = column in self._sides and "response_a" in self.columns
        return {
            self._sides: {"winner": "ab"[self._sides.index(column)], "grade": None} if is_side else self.cast(value)
        }

    def _ranks(self, value: list[Any], row: Fields) -> dict[str, float]:
        if not 1 < len(value) <= MAX_RANKED:
            raise BadInput(f"a ranking must have 2 to {MAX_RANKED} entries, not {len(value)}")
        ranks = {}
        for place, entry in enumerate(value):
            entry = entry if isinstance(entry, dict) else {"value": entry}
            if not (column := self._column(entry.get("value"), row)):
                raise BadInput(f"the ranking names {shorten(entry.get('value'))!r}, which is no field of the record")
            ranks[column] = place if (rank := values.number(entry, "rank", 0, 10**6)) is None else rank
        return ranks

    def _column(self, word: Any, row: Fields) -> str:
        """Return the field that an answer names: by its own name, its side or its model."""
        spelled = values.bare(str(word))
        if found := next((name for name in self.names if values.bare(name) == spelled), None):
            return found
        named = (side for side in "ab" if word == row.get(f"model_{side}"))
        return self.columns.get(f"response_{self.winners.as_side(str(word)) or next(named, '')}", "")

    def _listed(self) -> str:
        return f"The questions are: {join_names(self.questions)}."

    def read_by_rows(self) -> Collection[str]:
        return self.ranked

    def unread(self) -> list[str]:
        unused = (name for name in self.unused if name not in self.criteria and name not in self.rated)
        return [*(name for name in super().unread() if name not in self.ranked), *unused]

    def finish(self) -> list[str]:
        vouch, notes = self.hints.vouch, super().finish()
        lacks_status = self.lacks_status and vouch not in ("submitted", "all")
        # Where the order never changes, it is the question's and not the annotators'.
        is_fixed = bool(self.orders) and len(self.orders) == len(set(map(frozenset, self.orders)))
        if is_fixed and vouch not in ("order", "all"):
            first = next(iter(self.orders))
            if self.orders.total() > len(self.orders) or first == tuple(sorted(first, key=self.names.index)):
                raise BadInput(NO_RANKS.format(join_names(first), "all" if self.lacks_status else "order"))
            notes.append(f"The ranks are missing, so the order {join_names(first)} is taken as best first.")
        if lacks_status:
            raise BadInput(NO_STATUS.format("all" if vouch else "submitted"))
        return notes


def _lacks_ranks(value: Any) -> bool:
    return isinstance(value, list) and not any(isinstance(one, dict) and one.get("rank") is not None for one in value)


def _questions(record: Fields) -> Fields:
    if isinstance(nested := record.get("responses"), dict):
        return nested
    questions: dict[str, list[Fields]] = {}
    # The API gives a response from each person, with all their answers.
    for response in objects(nested, "responses") if isinstance(record.get("fields"), dict) else ():
        for name, answer in response["values"].items() if isinstance(response.get("values"), dict) else ():
            questions.setdefault(name, []).append(response | answer if isinstance(answer, dict) else response)
    for name, given in record.items():
        if name.endswith(ANSWERS) and isinstance(given, list):
            users, statuses = (_by_place(record.get(f"{name}.{part}")) for part in ("users", "status"))
            questions[name.removesuffix(ANSWERS)] = [
                {"value": value, "user_id": users.get(at), "status": statuses.get(at)} for at, value in enumerate(given)
            ]
    return questions


def _by_place(value: Any) -> dict[int, Any]:
    return dict(enumerate(value)) if isinstance(value, list) else {}
