"""Rows that each hold one response, and their gathering by prompt. It imports no Django."""

import pickle
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from annotations.formats import merits
from annotations.formats.rows import (
    PromptRow,
    ResponseRow,
    Row,
    VoteRow,
    comparison_key,
    content_key,
    parse_prompt,
    parse_response,
    parse_vote,
)
from annotations.formats.spellings import RESPELLED_PROMPT, plain_prompt
from annotations.votes import WINNERS
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.text import shorten


@dataclass
class Answer(Row):
    """A prompt with one response, or with none yet. It has no pairs until it is joined to others."""

    merit: float | None = None
    # What each vote that the merit leads to has beside its winner, such as who gave the score.
    ballot: VoteRow | None = None

    @property
    def lacks_prompt(self) -> bool:
        """Tell whether this is a text that answers a prompt which it knows only by an id."""
        return not self.prompt.has_text and any(one.has_text for one in self.responses)


def is_answer(record: dict[str, Any]) -> bool:
    return "response" in record


def parse_answer(record: dict[str, Any]) -> Answer:
    prompt = parse_prompt(record)
    if not (prompt.has_text or prompt.external_id):
        raise BadInput("prompt is missing, and a row with one response is joined to others by its prompt or prompt_id")
    kind = merits.SCORE if record.get(merits.RANK) is None else merits.RANK
    merit = merits.read_merit(record.get(kind), kind, kind)
    if record["response"] is None and merit is None:
        if values.label(record, "model") or not prompt.has_text:
            raise BadInput('the row has neither a response nor a score; an empty response is ""')
        return Answer(prompt, [], {}, None, "", "", content=content_key(prompt.key, prompt.external_id))
    response = parse_response(record, "response", "model", prompt)
    answer = Answer(prompt, [response], {}, None, "", "", content=response.key, merit=merit)
    if merit is not None:
        voter = {name: record.get(name) for name in ("annotator", "annotator_kind")}
        answer.ballot = ballot = parse_vote({**voter, "winner": "tie", "shown_left": "unknown"})
        assert ballot is not None
        answer.content = content_key(response.key, repr(merit), ballot.annotator)
    return answer


class Answers:
    """Keeps answers in a nameless file until all are read, so that memory holds only one prompt's at a time."""

    def __init__(self, notes: Counter[str]) -> None:
        self.notes = notes
        self.database = sqlite3.connect("")
        self.database.executescript(
            "CREATE TABLE answer (prompt TEXT, wanted_id TEXT, data BLOB);"
            "CREATE TABLE named (id TEXT, prompt TEXT, data BLOB, PRIMARY KEY (id, prompt));"
        )

    def close(self) -> None:
        self.database.close()

    def add(self, answer: Answer) -> None:
        prompt = answer.prompt
        wanted_id = prompt.external_id if answer.lacks_prompt else None
        entry = (plain_prompt(prompt).key, wanted_id, pickle.dumps(answer))
        self.database.execute("INSERT INTO answer VALUES (?, ?, ?)", entry)
        if prompt.has_text and prompt.external_id:
            self.name(prompt)

    def name(self, prompt: PromptRow) -> None:
        """Make a prompt known to the answers that give only its id."""
        named = (prompt.external_id, plain_prompt(prompt).key, pickle.dumps(prompt))
        self.database.execute("INSERT OR IGNORE INTO named VALUES (?, ?, ?)", named)

    def unknown_ids(self) -> set[str]:
        query = "SELECT wanted_id FROM answer WHERE wanted_id IS NOT NULL EXCEPT SELECT id FROM named"
        return {name for (name,) in self.database.execute(query)}

    def by_prompt(self) -> Iterator[list[Answer]]:
        """Yield each prompt's answers, in the order in which they came, and under the first spelling of the prompt."""
        run = self.database.execute
        shared = "SELECT id FROM named WHERE id IN (SELECT wanted_id FROM answer) GROUP BY id HAVING count(*) > 1"
        if found := run(shared).fetchone():
            raise BadInput(f"several prompts have the prompt_id {shorten(found[0])!r}, so give each row its prompt")
        run(
            "UPDATE answer SET prompt = (SELECT prompt FROM named WHERE id = wanted_id) "
            "WHERE wanted_id IN (SELECT id FROM named)"
        )
        run("CREATE INDEX by_prompt ON answer (prompt)")
        for (key,) in run("SELECT prompt FROM answer GROUP BY prompt ORDER BY min(rowid)"):
            stored = run("SELECT data FROM answer WHERE prompt = ? ORDER BY rowid", (key,))
            answers: list[Answer] = [pickle.loads(data) for (data,) in stored]
            for answer in (one for one in answers if one.lacks_prompt and one.prompt.key != key):
                [data] = run("SELECT data FROM named WHERE id = ?", (answer.prompt.external_id,)).fetchone()
                answer.prompt = pickle.loads(data)
                answer.rekey()
            first = answers[0].prompt
            for answer in (one for one in answers if one.prompt.key != first.key):
                answer.prompt.text, answer.prompt.chat = first.text, first.chat
                answer.rekey()
                self.notes[RESPELLED_PROMPT] += 1
            yield answers


def votes_among(answers: Sequence[Answer]) -> Iterator[Row]:
    """Yield a vote for every two of one prompt's responses that one annotator has scored."""
    by_voter: dict[str, list[Answer]] = defaultdict(list)
    for answer in answers:
        if answer.ballot:
            by_voter[answer.ballot.annotator].append(answer)
    for scored in by_voter.values():
        prompt, ballot = scored[0].prompt, scored[0].ballot
        assert ballot is not None
        responses: dict[str, ResponseRow] = {one.responses[0].key: one.responses[0] for one in scored}
        try:
            found = list(merits.verdicts((one.responses[0].key, one.merit or 0) for one in scored))
        except BadInput as error:
            raise BadInput(f"the prompt {shorten(prompt.text or prompt.external_id)!r}: {error}") from None
        for first, second, winner in found:
            # Copies, since corrections change a row in place.
            a, b = replace(responses[first]), replace(responses[second])
            vote = replace(ballot, preference=WINNERS[winner])
            yield Row(replace(prompt), [a, b], {comparison_key(a.key, b.key): (a, b)}, vote, "", "")
