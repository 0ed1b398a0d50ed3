"""Rows that each hold one response, and their grouping by prompt."""

import pickle
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from annotations import criteria
from annotations.formats import metadata, ratings, scores
from annotations.formats.pictures import place_listed
from annotations.formats.rows import (
    PromptRow,
    ResponseRow,
    Row,
    parse_metadata,
    parse_prompt,
    parse_response,
)
from annotations.formats.spellings import RESPELLED_PROMPT, plain_prompt
from annotations.formats.vote_rows import VoteRow, parse_vote, place_in_ranking
from annotations.keys import comparison_key, content_key
from annotations.votes import WINNERS, Purpose
from tiebreak import values
from tiebreak.errors import BadInput
from tiebreak.images.reading import Pictures
from tiebreak.text import shorten


@dataclass
class SingleResponse(Row):
    """A prompt with one response, or with none yet. It has no pairs until it is joined to others."""

    merit: float | None = None
    # What each vote that the merit leads to has beside its winner, such as who gave the score.
    ballot: VoteRow | None = None
    rated: ratings.Ratings | None = None

    @property
    def lacks_prompt(self) -> bool:
        """Tell whether this is a text that answers a prompt which it knows only by an id."""
        return not self.prompt.has_text and any(one.has_text for one in self.responses)


def is_single_response(record: dict[str, Any]) -> bool:
    return "response" in record


def parse_single_response(record: dict[str, Any], pictures: Pictures | None = None) -> SingleResponse:
    record = place_listed(record)
    prompt = parse_prompt(record, pictures)
    if not (prompt.has_text or prompt.external_id):
        raise BadInput("prompt is missing, and a row with one response is joined to others by its prompt or prompt_id")
    kind = scores.SCORE if record.get(scores.RANK) is None else scores.RANK
    merit = scores.read_merit(record.get(kind), kind, kind)
    rated = record.get("criteria") or None
    if record["response"] is None and merit is None and not rated:
        if values.label(record, "model") or not prompt.has_text:
            raise BadInput('the row has neither a response nor a score; an empty response is ""')
        prompt.metadata = parse_metadata(record)
        return SingleResponse(prompt, [], {}, None, "", "", content=content_key(prompt.key, prompt.external_id))
    response = parse_response(record, "response", "model", prompt, pictures)
    single = SingleResponse(prompt, [response], {}, None, "", parse_metadata(record), content=response.key, merit=merit)
    if merit is not None or rated:
        single.rated = rated
        voter = {name: record.get(name) for name in ("annotator", "annotator_kind")}
        single.ballot = ballot = parse_vote({**voter, "winner": "tie", "shown_left": "unknown"})
        assert ballot is not None
        single.content = content_key(
            response.key, repr(sorted(rated.items()) if rated and merit is None else merit), ballot.annotator
        )
    voter_name = single.ballot.annotator if single.ballot else str(record.get("annotator") or "")
    response.metadata = single.metadata and metadata.without_voter(single.metadata, voter_name)
    return single


class ResponseSpool:
    """Keeps rows of one response in a nameless file, so that memory holds only one prompt's at a time."""

    def __init__(self, notes: Counter[str]) -> None:
        self.notes = notes
        self.database = sqlite3.connect("")
        self.database.executescript(
            "CREATE TABLE single (prompt TEXT, wanted_id TEXT, data BLOB);"
            "CREATE TABLE named (id TEXT, prompt TEXT, data BLOB, PRIMARY KEY (id, prompt));"
        )

    def close(self) -> None:
        self.database.close()

    def add(self, single: SingleResponse) -> None:
        prompt = single.prompt
        wanted_id = prompt.external_id if single.lacks_prompt else None
        entry = (plain_prompt(prompt).key, wanted_id, pickle.dumps(single))
        self.database.execute("INSERT INTO single VALUES (?, ?, ?)", entry)
        if prompt.has_text and prompt.external_id:
            self.name(prompt)

    def name(self, prompt: PromptRow) -> None:
        """Make a prompt known to the rows that give only its id."""
        named = (prompt.external_id, plain_prompt(prompt).key, pickle.dumps(prompt))
        self.database.execute("INSERT OR IGNORE INTO named VALUES (?, ?, ?)", named)

    def unknown_ids(self) -> set[str]:
        query = "SELECT wanted_id FROM single WHERE wanted_id IS NOT NULL EXCEPT SELECT id FROM named"
        return {name for (name,) in self.database.execute(query)}

    def by_prompt(self) -> Iterator[list[SingleResponse]]:
        """Yield each prompt's rows, in the order in which they came, and under the first spelling of the prompt."""
        run = self.database.execute
        shared = "SELECT id FROM named WHERE id IN (SELECT wanted_id FROM single) GROUP BY id HAVING count(*) > 1"
        if found := run(shared).fetchone():
            raise BadInput(f"several prompts have the prompt_id {shorten(found[0])!r}, so give each row its prompt")
        run(
            "UPDATE single SET prompt = (SELECT prompt FROM named WHERE id = wanted_id) "
            "WHERE wanted_id IN (SELECT id FROM named)"
        )
        run("CREATE INDEX by_prompt ON single (prompt)")
        for (key,) in run("SELECT prompt FROM single GROUP BY prompt ORDER BY min(rowid)"):
            stored = run("SELECT data FROM single WHERE prompt = ? ORDER BY rowid", (key,))
            singles: list[SingleResponse] = [pickle.loads(data) for (data,) in stored]
            for single in (one for one in singles if one.lacks_prompt and one.prompt.key != key):
                [data] = run("SELECT data FROM named WHERE id = ?", (single.prompt.external_id,)).fetchone()
                single.prompt = pickle.loads(data)
                single.rekey()
            first = singles[0].prompt
            for single in (one for one in singles if one.prompt.key != first.key):
                single.prompt.text, single.prompt.chat = first.text, first.chat
                single.rekey()
                self.notes[RESPELLED_PROMPT] += 1
            _share_metadata(singles)
            yield singles


def _share_metadata(singles: Sequence[SingleResponse]) -> None:
    """Give all of one prompt's rows its metadata, and each response what all its own rows agree on."""
    of_prompt = next((one.prompt.metadata for one in singles if one.prompt.metadata), "")
    copies: dict[str, list[ResponseRow]] = defaultdict(list)
    for single in singles:
        single.prompt.metadata = of_prompt
        for response in single.responses:
            copies[response.key].append(response)
    for same in (same for same in copies.values() if same[1:]):
        agreed = metadata.common(one.metadata for one in same)
        for response in same:
            response.metadata = agreed


def votes_among(singles: Sequence[SingleResponse]) -> Iterator[Row]:
    """Yield a vote for every two of one prompt's responses that one annotator has scored."""
    by_voter: dict[str, list[SingleResponse]] = defaultdict(list)
    for single in singles:
        if single.ballot:
            by_voter[single.ballot.annotator].append(single)
    for scored in by_voter.values():
        prompt, ballot = scored[0].prompt, scored[0].ballot
        assert ballot is not None
        responses: dict[str, ResponseRow] = {one.responses[0].key: one.responses[0] for one in scored}
        rows = defaultdict(list)
        for one in scored:
            rows[one.responses[0].key].append(one.metadata)
        said = {key: metadata.common(each) if each[1:] else each[0] for key, each in rows.items()}
        try:
            merits = ((one.responses[0].key, one.merit) for one in scored if one.merit is not None)
            found = list(scores.pairwise_verdicts(merits))
            answers = ratings.implied_answers((one.responses[0].key, one.rated) for one in scored if one.rated)
        except BadInput as error:
            raise BadInput(f"the prompt {shorten(prompt.text or prompt.external_id)!r}: {error}") from None
        ranked = replace(ballot)
        if len(found) >= scores.FEWEST_RANKED:
            place_in_ranking(ranked, prompt.key, scores.name_order(found))
        for first, second, winner in (*found, *ratings.without_verdict(answers, found)):
            # Copies, since corrections change a row in place.
            a, b = replace(responses[first]), replace(responses[second])
            vote = (
                replace(ranked, preference=WINNERS[winner])
                if winner
                else replace(ballot, purpose=Purpose.CRITERIA.value)
            )
            vote.criteria = criteria.encode(answers[first, second]) if (first, second) in answers else ""
            about = metadata.for_comparison(prompt.metadata, said[first], said[second])
            yield Row(replace(prompt), [a, b], {comparison_key(a.key, b.key): (a, b)}, vote, "", about)
