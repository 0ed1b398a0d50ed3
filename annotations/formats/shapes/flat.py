"""One comparison a record: our own rows, logs with other column names, `pairs` files and arena battles."""

import re
from collections.abc import Sequence
from dataclasses import replace
from shlex import quote
from typing import Any

from annotations.formats.answers import ANSWER_FIELDS
from annotations.formats.columns import SCALAR
from annotations.formats.pictures import read_chat
from annotations.formats.questions import (
    CRITERION_NAME,
    PERSON_NAME,
    criterion_name,
    is_overall,
    may_be_question,
    names_criterion,
    plain_overall,
    restates_vote,
)
from annotations.formats.scores import first_named
from annotations.formats.shapes import conversations
from annotations.formats.shapes.answer_columns import holds_answers
from annotations.formats.shapes.conversations import read_turn_lists
from annotations.formats.shapes.criterion_rows import CRITERION_COLUMNS
from annotations.formats.shapes.table import JUDGE_COLUMNS, Table
from annotations.formats.verdicts import (
    CODE,
    SIDE_FIELDS,
    Scale,
    Verdict,
    as_number,
    list_readings,
    numbers_in,
    read_word,
    review_grades,
    unwrap,
)
from tiebreak import values
from tiebreak.chat import Message
from tiebreak.errors import BadInput
from tiebreak.files.shapes import Fields, Hints, Sample, join_names
from tiebreak.text import shorten

# One column for each outcome, of which one is set.
MARKS = {"winner_a": "a", "winner_b": "b", "winner_tie": "tie"}
VOTE_NAME = re.compile(r"winn|^won|better|best$|prefer|vote$|verdict|choice|chosen|decision|judge?ment")
VOTER_NAME = re.compile(r"annotator|rater|worker|judge|label|reviewer|voter|expert|human|user|vote|pick|select|result")
RATER_COLUMN = re.compile(rf"(?:{PERSON_NAME.pattern}|participant|respondent|email)(?:id|name|email|address)?")
COUNTER_NAME = re.compile(r"(?:|unnamed\d*|idx|index|row|n|no|number|round|batch|version|.*id)")
VOTE_IDENTITY = ("prompt", "prompt_id", "turn", "id", "annotator", "images", *SIDE_FIELDS)
CHATS = ("conversation_a", "conversation_b")
MAX_GRADES = 1000
# AlpacaEval's annotations, whose `preference` runs from 1 to 2. In its older files 0 is a tie.
ALPACA_EVAL = {"generator_1", "generator_2", "output_1", "output_2", "preference"}
ALPACA_SCALE = Scale(a=1, b=2, tie=0)


class Flat(Table):
    parts = {
        **Table.parts,
        "winner_a": ("winnermodela",),
        "winner_b": ("winnermodelb",),
        "winner_tie": ("winnertie",),
        "both_bad": ("bothbad",),
    }
    # Whether each column of verdicts answers a question of its own, so that no name gives one the lead.
    has_questions = False

    def __init__(self, sample: Sample, hints: Hints) -> None:
        # Columns that each hold one annotator's votes, and those that may yet, since they have been blank so far.
        self.voters: list[str] = []
        self.blank: list[str] = []
        self.grades: set[object] = set()
        self.has_begun = False
        self.is_alpaca_eval = _is_alpaca_eval(sample, hints)
        super().__init__(sample, replace(hints, scale=str(ALPACA_SCALE)) if self.is_alpaca_eval else hints)
        self.has_begun = True
        # In a sheet with a row for each criterion and no overall one: the column, and what each vote first came under.
        is_open = not self.seeks_votes and "criterion" not in hints.mapping
        self.criterion = first_named(CRITERION_COLUMNS, self.unread()) if is_open else None
        self.criteria: dict[int, str] = {}
        self.rival_criteria: tuple[str, ...] = ()
        if self.name != "rows":
            return
        first = self.pick(self.examples[0])
        if len(self.voters) > 1:
            self.name = "annotator-columns"
        elif "loser" in self.columns:
            self.name = "winner-loser"
        elif "model_id" in str(first.get("response_a")) and str(first["response_a"]).startswith("{"):
            self.name = "pairs"

    @property
    def is_plain(self) -> bool:
        graded = (str(one.get(self.columns.get("preference", ""), 0)) for one in self.examples)
        named = any(word[:1].isalpha() and word != "None" for word in graded)
        simple = not (self.paths or named or self.criterion or self.columns.keys() & {"winner_a", "input", "both_bad"})
        simple &= not (self.answers or self.answers.undecided or self.sheet or self.columns.keys() & ANSWER_FIELDS)
        return simple and self.name in ("rows", "winner-loser")

    @property
    def seeks_votes(self) -> bool:
        return {*self.columns, *self.hints.mapping}.isdisjoint(("winner", "preference", "responses", *MARKS))

    def survey(self) -> None:
        super().survey()
        self.doubts_grades = "preference" in self.columns and "winner" not in self.columns and not self.winners.scale
        unread = list(filter(self.may_hold_votes, self.unread())) if self.seeks_votes else []
        self.blank = [name for name in unread if all(values.is_blank(one.get(name)) for one in self.examples)]
        self.voters += [name for name in unread if name not in self.blank and self._holds_votes(name)]
        has = self.columns.keys()
        is_pair = has & {*SIDE_FIELDS, *CHATS} and has.isdisjoint(("loser", "responses"))
        if is_pair and self.hints.mapping.get("annotator") != "" and "criteria" not in self.supplied:
            if not self.has_begun and (overall := plain_overall(self.voters)):
                self.columns |= dict.fromkeys(self.cast(None), overall)
                self.voters, self.blank = [], []
            if self.guesses_criteria:
                self._survey_questions()
        if self.voters[1:]:
            # They would be said to be each annotator's.
            self.columns = {field: column for field, column in self.columns.items() if field not in ANSWER_FIELDS}
            self.answers.rated = {}

    def _survey_questions(self) -> None:
        """Take other columns of verdicts for criteria, if the overall one is plain or was chosen."""
        if not (overall := self.columns.get("winner") or self.columns.get("preference")):
            return
        is_chosen = not self.hints.mapping.keys().isdisjoint(("winner", "preference"))
        # Our exports' own `quality` holds no verdicts.
        free = [*self.unread(), *({"quality"} & self.known - {*self.columns.values(), *self.answers.columns})]
        free = [name for name in free if self.may_hold_votes(name) and may_be_question(name)]
        is_rivalled = overall != "winner" and any(is_overall(name) and self._holds_votes(name) for name in free)
        if not is_chosen and (is_rivalled or names_criterion(overall)):
            return
        rows = [self.pick(example) for example in self.examples]

        def holds(column: str) -> bool:
            cells = [example.get(column) for example in self.examples]
            return holds_answers(cells, rows, self.winners, is_overall=is_overall(overall))

        free = [name for name in free if criterion_name(name) and not restates_vote(name)]
        # Beside such marks of a sheet of questions, a column need not have a well-known criterion's name.
        is_sheet = is_overall(overall) or (is_chosen and (self.has_questions or self._names_rater()))
        is_sheet |= bool(self.answers.guessed) or any(names_criterion(name) and holds(name) for name in free)
        for name in (name for name in free if is_sheet or names_criterion(name)):
            is_taken = criterion_name(name) in (*self.answers.guessed.values(), *self.answers.stated.values())
            if holds(name) and not is_taken and (names_criterion(name) or self._holds_votes(name)):
                self.answers.guessed[name] = criterion_name(name)
            else:
                self.answers.watch(name, self.examples)

    def _names_rater(self) -> bool:
        return "annotator" in self.columns or any(RATER_COLUMN.fullmatch(values.bare(name)) for name in self.unread())

    def unread(self) -> list[str]:
        return [name for name in super().unread() if name not in self.voters]

    def may_hold_votes(self, column: str) -> bool:
        return True

    def _holds_votes(self, column: str) -> bool:
        name, sides = values.bare(column), []
        for example in self.examples:
            if not values.is_blank(cell := unwrap(example.get(column))):
                word, row = shorten(cell, 200), self.pick(example)
                if CODE.fullmatch(word) or (self.winners.scale and as_number(word) is not None):
                    explained = self.winners.as_side(word) and not COUNTER_NAME.fullmatch(name)
                    sides.append("code" if explained or VOTER_NAME.search(name) else "")
                else:
                    named = (f"model_{side}" for side in "ab" if word == row.get(f"model_{side}"))
                    verdict = self.winners.as_verdict(word)
                    sides.append(self.winners.as_side(word) or next(named, "") or _phrase_kind(verdict))
        # A column of "neutral" that never favours a side is about something else.
        if set(sides) <= {"even", ""}:
            return False
        # A column that always names the same side's model is a copy of that side.
        copy = len(sides) > 2 and set(sides) in ({"model_a"}, {"model_b"})
        return not copy and 2 * sum(map(bool, sides)) > len(sides)

    def expand(self, row: Fields, flat: Fields, record: Fields) -> Sequence[Fields]:
        read_turn_lists(row, self.notes)
        for side in "ab":
            if isinstance(response := row.get(f"response_{side}"), dict) and "text" in response:
                model = response.get("model_id", response.get("model"))
                row |= {f"response_{side}": response["text"], f"model_{side}": row.get(f"model_{side}") or model}
                row |= {f"images_{side}": response["images"]} if response.get("images") else {}
        if self.criterion and not self.rival_criteria:
            criterion, vote = shorten(flat.get(self.criterion)), hash(repr([row.get(name) for name in VOTE_IDENTITY]))
            if (first := self.criteria.setdefault(vote, criterion)) != criterion:
                self.rival_criteria = (first, criterion)
        if self.doubts_grades and isinstance(grade := row.get("preference"), SCALAR):
            self.grades.add(grade if len(self.grades) < MAX_GRADES else "")
        if "winner_a" in row and values.is_blank(row.get("winner")):
            row["winner"] = _marked(row)
        if self.blank and not all(values.is_blank(flat.get(name)) for name in self.blank):
            self.examples.append(flat)
            self.survey()
        cast = [name for name in self.voters if not values.is_blank(flat.get(name))]
        rows = [row | self.cast(flat[name]) | {"annotator": name} for name in cast] or [row]
        # A column `both_bad` qualifies a tie.
        if "both_bad" in row and _is_set(row["both_bad"]):
            return [one | {"winner": "both_bad"} if self._is_undecided(one) else one for one in rows]
        return rows

    def _is_undecided(self, row: Fields) -> bool:
        if word := read_word(row, "winner"):
            return (verdict := self.winners.as_verdict(word)) is not None and verdict.side == "tie"
        return self.winners.grade(row, "preference").side not in ("a", "b")

    def _rivals(self) -> list[str]:
        """Return the unread columns whose verdicts contradict those of the column that was taken for the winner."""
        if "winner" not in self.columns or "winner" in self.hints.mapping or "loser" in self.columns:
            return []

        def side(example: Fields, column: str) -> str:
            verdict = self.winners.as_verdict(shorten(unwrap(example.get(column)), 200))
            return verdict.side if verdict else ""

        return [
            name
            for name in filter(self.may_hold_votes, self.unread())
            if any({side(one, name), side(one, self.columns["winner"])} == {"a", "b"} for one in self.examples)
            and self._holds_votes(name)
        ]

    def _refuse_rivals(self) -> None:
        if self.rival_criteria:
            raise BadInput(
                f"the column {self.criterion!r} says that one comparison has a verdict for each of several criteria, "
                f"such as {join_names(self.rival_criteria)}, and none is known to be the overall one. Read them as "
                f"criteria with --map criterion={quote(shorten(self.criterion))}, or count them all as overall votes "
                f"with --map category={quote(shorten(self.criterion))}"
            )
        rivals = self._rivals()
        has_overall = self.columns.get("winner") != "winner" and any("overall" in name.lower() for name in rivals)
        if rivals and (self.has_questions or has_overall):
            options = " or ".join(f"--map winner={quote(shorten(name))}" for name in (self.columns["winner"], *rivals))
            raise BadInput(f"several columns hold verdicts, and they differ. Say which holds the vote with {options}")

    def refuse_unread_votes(self) -> None:
        self._refuse_rivals()
        if not self.seeks_votes or len(self.voters) > 1:
            return
        unread = (name for name in self.unread() if name not in self.blank and self.may_hold_votes(name))
        suspects = self.voters or [name for name in unread if VOTE_NAME.search(values.bare(name))]
        if not suspects:
            return
        numbers = {name: numbers_in(unwrap(one.get(name)) for one in self.examples) for name in suspects}
        column = next((name for name in suspects if numbers[name]), suspects[0])
        advice = f"Read it with --map winner={quote(shorten(column))}"
        others = [name for name in suspects if name != column]
        raise BadInput(
            f"the column {shorten(column)!r} seems to hold votes, which would be lost. "
            + (f"So may: {join_names(others)}. " if others else "")
            + f"{list_readings(column, numbers[column]) + ',' if numbers[column] else advice} "
            "or import the rows without votes with --map winner="
        )

    def _review_voters(self) -> list[str]:
        """Say which columns were taken for annotators, or refuse those that are more likely to be criteria."""
        if len(self.voters) < 2:
            return []
        spaced = [re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower() for name in self.voters]
        has_rater = self._names_rater() and not all(map(PERSON_NAME.search, spaced))
        is_criterion = any(CRITERION_NAME.search(name) and not PERSON_NAME.search(name) for name in spaced)
        # Such as rater1_accuracy beside rater1_fluency.
        is_criterion |= len({found[0] for name in spaced if (found := CRITERION_NAME.search(name))}) > 1
        if (has_rater or is_criterion) and self.hints.mapping.get("annotator") != "":
            likeliest = next((name for name in self.voters if "overall" in name.lower()), self.voters[0])
            raise BadInput(
                f"several columns hold verdicts, and seem to be questions or criteria: {join_names(self.voters)}. "
                f"Say which is the overall one, as in --map winner={quote(shorten(likeliest))}. "
                "If none is, list them with --map criteria=COLUMN,COLUMN. "
                "If each column is one annotator's, use --map annotator="
            )
        return [
            f"Each of these columns is read as one annotator's votes: {join_names(self.voters)}. "
            "If they are questions or criteria, choose one with --map winner=COLUMN."
        ]

    def note_criteria(self) -> list[str]:
        # Scores on criteria are only read beside an overall verdict.
        return [] if self.seeks_votes and not self.answers.columns else super().note_criteria()

    def finish(self) -> list[str]:
        notes = review_grades(self.columns, self.hints.mapping, self.grades) if self.doubts_grades else []
        self.refuse_unread_votes()
        if rivals := self._rivals():
            taken = shorten(self.columns["winner"])
            notes.append(f"The votes were read from {taken}. Other verdicts were not: {join_names(rivals)}.")
        if not self.seeks_votes and (judge := first_named(JUDGE_COLUMNS, self.unread())):
            advice = f"--map annotator={quote(shorten(judge))} --annotator-kind model"
            notes.append(f"If a judge model cast these votes, they count as people's unless you give {advice}.")
        if self.is_alpaca_eval:
            notes.append(f"The columns are AlpacaEval's, so preference is read with --scale {ALPACA_SCALE}.")
        return [*notes, *self._review_voters(), *super().finish()]


def _is_alpaca_eval(sample: Sample, hints: Hints) -> bool:
    if hints.scale or hints.winners or {"winner", "preference"} & hints.mapping.keys():
        return False
    if not ALPACA_EVAL.issubset(sample.names) or "winner" in sample.names:
        return False
    # A failed annotation is -1, which is then a bad row.
    numbers = numbers_in(record.get("preference") for record in sample.records)
    return all(1 <= round(one, 4) <= 2 or one in (0, -1) for one in numbers)


def _phrase_kind(verdict: Verdict | None) -> str:
    return "" if verdict is None else verdict.side if verdict.side in ("a", "b") else "even"


def _marked(row: Fields) -> str | None:
    marked = [side for name, side in MARKS.items() if _is_set(row.get(name))]
    if len(marked) > 1:
        raise BadInput("more than one of winner_model_a, winner_model_b and winner_tie is set")
    return marked[0] if marked else None


def _is_set(cell: Any) -> bool:
    return str(cell).strip().lower() in ("1", "1.0", "1,0", "true", "yes")


class Battles(Flat):
    """Reads arena battles: two models' whole conversations, and a verdict on them."""

    parts = {**Flat.parts, **{name: (values.bare(name),) for name in CHATS}}

    def __init__(self, sample: Sample, hints: Hints) -> None:
        super().__init__(sample, hints)
        self.name = "arena"

    @classmethod
    def fits(cls, sample: Sample, hints: Hints) -> bool:
        names = set(map(values.bare, sample.names))
        return names.issuperset(map(values.bare, CHATS)) and not hints.mapping.get("response_a")

    def expand(self, row: Fields, flat: Fields, record: Fields) -> Sequence[Fields]:
        if row.get(CHATS[0]) or row.get(CHATS[1]):
            turns = values.whole_number(row, "turn", 0, 10**6)
            chats = [_judged_turns(read_chat(row.get(name), name), turns) for name in CHATS]
            prompt, a, b = conversations.split_chats(*chats)
            if len(prompt) + len(a) < len(chats[0]) or len(prompt) + len(b) < len(chats[1]):
                self.notes[conversations.SEVERAL_TURNS] += 1
            row |= {"prompt": prompt or row.get("prompt"), "response_a": a, "response_b": b}
        return super().expand(row, flat, record)


def _judged_turns(messages: list[Message], turns: int | None) -> list[Message]:
    """Return the turns that the vote is on. MT-Bench gives both even where that is the first."""
    asked = [at for at, message in enumerate(messages) if message["role"] == "user"]
    return messages[: asked[turns]] if turns and turns < len(asked) else messages
