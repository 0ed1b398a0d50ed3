"""The canonical comparison row, checked and keyed by its content."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Protocol, TypeVar

from annotations import criteria
from annotations.formats.answers import ANSWER_FIELDS, KEY, parse_rewrite
from annotations.formats.metadata import without_voter
from annotations.formats.pictures import PICTURE_FIELDS, place_listed, read_chat, with_keys
from annotations.formats.vote_rows import CRITERIA, VOTE, VOTE_ID, Spooled, VoteRow, parse_vote, place_in_ranking
from annotations.keys import comparison_key, content_key, prompt_key, response_keys
from annotations.votes import WINNERS, direction_of
from tiebreak import chat, values
from tiebreak.errors import BadInput
from tiebreak.images.reading import Pictures

FIELDS = (
    *("prompt", "prompt_id", "response_a", "response_b", "model_a", "model_b", "responses", "preference", "winner"),
    *("annotator", "confidence", "seconds", "reason", "time", "category", "count", "id", "metadata"),
    *("shown_left", "vote_id", "revises", "annotator_kind", "purpose", "reached_by", "gold", "tools"),
    *PICTURE_FIELDS,
    *ANSWER_FIELDS,
)
GOLD_FIELDS = (
    *("prompt", "prompt_id", "response_a", "response_b", "model_a", "model_b", "preference", "winner", "reason"),
    *("category", "id", "metadata", "gold_source", "tools", *PICTURE_FIELDS),
)
# The first is the default.
GOLD_SOURCES = ("imported", "written", "starter", "promoted")
MAX_POOL = 10_000
# A pool of up to this many responses starts with all its pairs; a larger one with a ring of them.
SMALL_POOL = 4
# A shape sets this in a vote that it made from a pool, whose metadata is then the responses' too.
FROM_POOL = "from_pool"


class Keyed(Protocol):
    @property
    def key(self) -> str: ...


K = TypeVar("K", bound=Keyed)


# These are not frozen, which would double the time to make one.
@dataclass
class PromptRow(Spooled):
    key: str
    text: str
    chat: str
    has_text: bool
    external_id: str
    category: str
    tools: str = ""
    metadata: str = ""


@dataclass
class ResponseRow(Spooled):
    key: str
    model: str
    text: str
    tool_calls: str
    has_text: bool
    text_hash: int
    # The name in the file, before any correction.
    given_model: str = ""
    steps: str = ""
    metadata: str = ""

    def keys_as(self, prompt: str, model: str) -> tuple[str, int]:
        """Return its key and its text's hash, as this model's response to the prompt with this key."""
        return response_keys(prompt, model, self.text if self.has_text else None, self.tool_calls, self.steps)


@dataclass
class GoldRow:
    """A known answer, in the row's own order of A and B."""

    direction: int
    explanation: str
    source: str
    is_active: bool


@dataclass
class Row(Spooled):
    prompt: PromptRow
    responses: list[ResponseRow]
    # Each comparison's key, and its two responses.
    pairs: dict[str, tuple[ResponseRow, ResponseRow]]
    vote: VoteRow | None
    external_id: str
    metadata: str
    gold: GoldRow | None = None
    # As `vote_content` gives it, or else the keys of the comparisons, before any correction.
    content: str = ""
    # As `vote_particulars` gives it, before any correction.
    particulars: str = ""
    # Set by the importer: the vote's key, its place among the file's identical votes, and whether it is in a
    # file of rejects.
    vote_key: str = ""
    number: int = 0
    was_rejected: bool = False

    @property
    def pair(self) -> str:
        """Return the key of the comparison, for a row that has only one."""
        return next(iter(self.pairs))

    def rename_models(self, names: Mapping[str, str]) -> None:
        for one in self.responses:
            one.model = names.get(one.model, one.model)
        self.rekey()

    def rekey(self) -> None:
        """Bring the keys in line with a change to the row's content."""
        prompt = self.prompt
        prompt.key = prompt_key(prompt.text if prompt.has_text else None, prompt.chat, prompt.external_id, prompt.tools)
        for one in self.responses:
            one.key, one.text_hash = one.keys_as(prompt.key, one.model)
        is_pool = len(self.responses) > 2
        self.pairs = {
            comparison_key(a.key, b.key): (a, b) for a, b in self.pairs.values() if a.key != b.key or not is_pool
        }

    def leave_out(self, responses: Collection[ResponseRow]) -> None:
        """Drop these responses, and their comparisons."""
        gone = {one.key for one in responses}
        self.responses = [one for one in self.responses if one.key not in gone]
        self.pairs = {key: (a, b) for key, (a, b) in self.pairs.items() if gone.isdisjoint((a.key, b.key))}

    def vote_content(self) -> str:
        """Hash the vote, so that it is the same whichever way round the row gives it."""
        assert self.vote is not None
        vote, (a, b) = self.vote, self.responses
        preference = vote.preference if a.key <= b.key else -vote.preference
        facts = (preference, vote.both_bad, vote.annotator, vote.count, vote.time, self.external_id)
        role = [] if vote.purpose == VOTE else [vote.purpose]
        # Only here, so that an overall vote is the same with and without its criteria.
        if vote.purpose == CRITERIA:
            role.append(vote.criteria if a.key <= b.key else criteria.mirrored(vote.criteria))
        return content_key(*self.pairs, *map(str, facts), *role)

    def vote_particulars(self) -> str:
        """Hash what else can tell this vote from one with the same content. It is empty if nothing can."""
        assert self.vote is not None
        if not (self.vote.vote_id or self.vote.reason) and self.vote.seconds is None:
            return ""
        vote_id = "" if VOTE_ID.fullmatch(self.vote.vote_id) else self.vote.vote_id
        said = (vote_id, self.vote.reason, "" if self.vote.seconds is None else str(float(self.vote.seconds)))
        return content_key(*said) if any(said) else ""


def parse_row(record: dict[str, Any], pictures: Pictures | None = None) -> Row:
    """Parse a comparison or a pool. `pictures` reads its pictures; without it, a row that has any is refused."""
    if not record.keys().isdisjoint(PICTURE_FIELDS):
        record = place_listed(record)
    prompt, vote = parse_prompt(record, pictures), parse_vote(record)
    if record.get("responses") is not None:
        if vote is not None:
            raise BadInput("a pool of responses cannot have a vote; give response_a and response_b")
        responses = _pool(record["responses"], prompt, pictures)
    else:
        responses = [parse_response(record, f"response_{side}", f"model_{side}", prompt, pictures) for side in "ab"]
        if responses[0].has_text != responses[1].has_text:
            raise BadInput(f'response_{"b" if responses[0].has_text else "a"} is missing; an empty response is ""')
    if vote is None and not (prompt.has_text and all(response.has_text for response in responses)):
        raise BadInput("a row without a winner or preference waits for votes, so it needs a prompt and response texts")
    # Such as a spreadsheet's row of totals or units.
    if vote is None and not any(response.text or response.tool_calls or response.steps for response in responses):
        raise BadInput("the row has no vote and both responses are empty, so there is nothing to compare")
    pairs = {comparison_key(a.key, b.key): (a, b) for a, b in starting_pairs(responses)}
    metadata = parse_metadata(record) if "metadata" in record else ""
    if metadata and vote and record.get(FROM_POOL):
        for response in responses:
            response.metadata = without_voter(metadata, vote.annotator)
    row = Row(prompt, responses, pairs, vote, values.label(record, "id"), metadata)
    if record.get("rewrite") is not None:
        _add_rewrite(row, record)
    if vote and record.get("ranking") is not None:
        _add_ranking(row, vote, values.label(record, "ranking"))
    # Only in the shape that the export writes: other files use a column of this name for other things.
    gold = record.get("gold")
    if len(responses) == 2 and isinstance(gold, dict) and "winner" in gold:
        direction = direction_of(WINNERS[values.choice(gold, "winner", tuple(WINNERS), required=True)])
        source = values.choice(gold, "source", GOLD_SOURCES)
        _make_gold(
            row, GoldRow(direction, values.text(gold, "explanation") or "", source, gold.get("active") is not False)
        )
    return row


def _add_rewrite(row: Row, record: dict[str, Any]) -> None:
    texts = [one.text if one.has_text and row.prompt.has_text else None for one in row.responses[:2]]
    found = parse_rewrite(record, row.vote.preference if row.vote else 0, texts)
    if row.vote:
        row.vote.rewrite, row.vote.rewritten, row.vote.review = found
    elif any(found):
        raise BadInput("a rewrite is kept with its writer's vote; give a winner, or leave it out with --map rewrite=")


def _add_ranking(row: Row, vote: VoteRow, name: str) -> None:
    if KEY.fullmatch(name):
        vote.ranking = name
    elif name.lower() not in values.MISSING:
        # A file's own names may start again for each prompt or annotator.
        place_in_ranking(vote, row.prompt.key, name)


def parse_metadata(record: dict[str, Any]) -> str:
    return "" if values.is_blank(given := record.get("metadata")) else chat.to_json(given)


def parse_gold_row(record: dict[str, Any], pictures: Pictures | None = None) -> Row:
    """Parse a row whose verdict is the known answer, and not a vote."""
    if values.is_blank(record.get("winner")) and values.is_blank(record.get("preference")):
        raise BadInput("gold needs its answer: a winner or a preference")
    row = parse_row({name: record.get(name) for name in GOLD_FIELDS}, pictures)
    assert row.vote is not None
    source = values.choice(record, "gold_source", GOLD_SOURCES)
    _make_gold(row, GoldRow(direction_of(row.vote.preference), row.vote.reason, source, is_active=True))
    row.vote = None
    return row


def _make_gold(row: Row, gold: GoldRow) -> None:
    a, b = row.responses
    if not (row.prompt.has_text and a.has_text):
        raise BadInput("gold is shown to annotators, so it needs a prompt and both response texts")
    if a.key == b.key:
        raise BadInput("gold needs two different responses")
    row.gold = gold


def parse_prompt(record: dict[str, Any], pictures: Pictures | None = None) -> PromptRow:
    external_id, category = values.label(record, "prompt_id"), values.label(record, "category")
    text: str | None
    if isinstance(record.get("prompt"), list):
        text, turns = chat_columns(with_keys(read_chat(record["prompt"], "prompt"), "prompt", pictures))
    else:
        text, turns = values.text(record, "prompt"), ""
        if text is None or (not text and record.get("response_a") is None):
            return PromptRow(prompt_key(None, "", external_id), "", "", False, external_id, category)
    offered = record.get("tools") and chat.read_tool_definitions(record["tools"])
    tools = chat.to_json(offered) if offered else ""
    return PromptRow(prompt_key(text, turns, external_id, tools), text, turns, True, external_id, category, tools)


def chat_columns(messages: list[chat.Message]) -> tuple[str, str]:
    """Return a prompt's `text` and `chat`."""
    text = chat.last_user_turn(messages) or ""
    return text, "" if messages == [{"role": "user", "content": text}] else chat.to_json(messages)


def parse_response(
    record: dict[str, Any], text_field: str, model_field: str, prompt: PromptRow, pictures: Pictures | None = None
) -> ResponseRow:
    model, value, calls, steps = values.label(record, model_field), record.get(text_field), "", ""
    text: str | None
    if isinstance(value, dict) or (isinstance(value, list) and value and isinstance(value[0], dict)):
        text, calls, steps = response_columns(with_keys(_read_response(value, text_field), text_field, pictures))
    else:
        text = values.text(record, text_field)
    if text is None and not model:
        raise BadInput(f"the row has neither {text_field} nor {model_field}")
    key, text_hash = response_keys(prompt.key, model, text, calls, steps)
    return ResponseRow(key, model, text or "", calls, text is not None, text_hash, model, steps)


def response_columns(messages: list[chat.Message]) -> tuple[str, str, str]:
    """Return a response's `text`, `tool_calls` and `steps`."""
    text = "\n\n".join(filter(None, (chat.spoken(one) for one in messages if one["role"] == "assistant")))
    calls = [call for one in messages for call in one.get("tool_calls", [])]
    is_simple = messages == [chat.bare(messages[0])] and "images" not in messages[0]
    return text, chat.to_json(calls) if calls else "", "" if is_simple else chat.to_json(messages)


def _read_response(value: Any, place: str) -> list[chat.Message]:
    messages = read_chat(value if isinstance(value, list) else [value], place, "assistant")
    if len(messages) == 1:
        messages[0]["role"] = "assistant"
    for number, message in enumerate(messages, 1):
        if message["role"] == "assistant":
            # Logs put the model's name here, and annotators must not see it.
            message.pop("name", None)
        elif message["role"] != "tool" or number == 1:
            raise BadInput(
                f"{place}, message {number} is the {message['role']}'s. A response starts with the assistant and holds "
                "only its messages and tools' results; whole chats go in conversation_a and conversation_b"
            )
    return messages


def _pool(items: object, prompt: PromptRow, pictures: Pictures | None) -> list[ResponseRow]:
    if not isinstance(items, list) or len(items) > MAX_POOL:
        raise BadInput(f"responses must be a list of up to {MAX_POOL:,} {{text, model}} objects")
    responses = (
        parse_response(item if isinstance(item, dict) else {"text": item}, "text", "model", prompt, pictures)
        for item in items
    )
    distinct = list({response.key: response for response in responses}.values())
    if len(distinct) < 2:
        raise BadInput("responses must hold at least two different responses")
    return distinct


def starting_pairs(responses: list[K]) -> list[tuple[K, K]]:
    """Choose the comparisons that a pool starts with."""
    if len(responses) <= SMALL_POOL:
        return list(combinations(responses, 2))
    # The order of the hashes is a shuffle that differs from prompt to prompt and ignores the file's order.
    ring = sorted(responses, key=lambda response: response.key)
    return list(zip(ring, [*ring[1:], ring[0]], strict=True))
