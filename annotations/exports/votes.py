"""The rows of the formats that list votes: `judgments`, `arena` and `pairs`. Each row says what it weighs."""

from collections.abc import Callable, Iterator
from typing import Any

import orjson
from django.db.models import Q

from annotations import criteria, ledger
from annotations.exports import consensus
from annotations.exports.messages import Source, TextSchema, as_reply, response_string
from annotations.exports.selection import VETOED, Item, Selection, as_chat
from annotations.keys import content_key
from annotations.models import Gold
from annotations.models.comparisons import RESPONSE_PARTS, response_messages
from annotations.votes import WINNERS, Purpose, winner_name
from tiebreak.chat import pictures_in, response_text, to_json
from tiebreak.db import bulk
from tiebreak.files.writers import Columns, Row
from tiebreak.projects.models import Project

ARENA_WINNERS = {"a": "model_a", "b": "model_b", "tie": "tie", "both_bad": "tie (bothbad)"}
DEGREES = ("TIE", "SLIGHTLY_PREFER", "PREFER", "STRONGLY_PREFER")
RESPONSE = dict.fromkeys(("id", "text", "model_id"), "string")
PAIR_FACTS = {
    **{"confidence": "float64", "seconds": "float64", "time": "time", "count": "int64", "weight": "float64"},
    **dict.fromkeys(("reason", "category", "prompt_id", "annotator_kind", "shown_left", "vote_id"), "string"),
}
# What `_judgment_rows` reads.
SHOWN_LEFT = {False: "a", True: "b", None: "unknown"}
PROMPT_COLUMNS = tuple(f"comparison__prompt__{name}" for name in ("external_id", "has_text", "text", "chat", "tools"))
RESPONSE_COLUMNS = tuple(
    f"comparison__response_{side}__{name}" for side in "ab" for name in ("model", "has_text", *RESPONSE_PARTS)
)
VOTE_COLUMNS = (
    *("comparison", "annotator__name", "annotator__kind", "purpose", "quality", "weight"),
    *("preference", "graded", "both_bad", "flipped"),
    *("confidence", "seconds", "reason", "time", "category", "count", "external_id", "metadata", "key", "revises"),
    "reached_by",
)


def _judgment_rows(schema: TextSchema, selection: Selection, *, with_vetoes: bool) -> Iterator[Row]:
    """Yield every standing answer, with all that an import needs to give the same results."""
    project, criterion = schema.project, selection.criterion
    listed = ledger.listed(project, include_excluded=selection.include_excluded)
    listed = listed.filter(consensus.near_slice(selection, "pk", "pk"), ledger.answers(criterion) if criterion else Q())
    standing = listed.filter(ledger.as_of_now(project)).annotate(weight=ledger.weight(project, criterion))
    gold = {} if criterion else _gold_answers(project)
    more = (*schema.ranking_column, *(["criteria"] if criterion else schema.answer_columns))
    texts = consensus.VOTE_POOL if with_vetoes and schema.vetoes.names else ()
    columns = (*PROMPT_COLUMNS, *RESPONSE_COLUMNS, *VOTE_COLUMNS, *more, *texts)
    for page in bulk.pages(standing, *columns, size=consensus.PAGE):
        # A log without texts shows no response, and may have one prompt for all its votes.
        lost = schema.vetoes.among((row[-3], text) for row in page if texts and row[7] for text in row[-2:])
        for row in page:
            prompt_id, has_text, text, turns, tools = row[1:6]
            comparison, name, kind, purpose, quality, weight, preference, graded, both_bad, flipped = row[16:26]
            confidence, seconds, reason, time, category, count, external_id, metadata, key, revises, reach = row[26:37]
            vote = {
                "prompt": orjson.loads(turns) if turns else text if has_text else None,
                **({"tools": orjson.loads(tools)} if tools else {}),
                "prompt_id": prompt_id or None,
                "response_a": stored_response(*row[7:11]),
                "model_a": row[6] or None,
                "response_b": stored_response(*row[12:16]),
                "model_b": row[11] or None,
                "preference": preference if graded else None,
                "winner": winner_name(preference, both_bad),
                "shown_left": SHOWN_LEFT[flipped],
                "annotator": name,
                "annotator_kind": kind,
                "confidence": confidence,
                "seconds": seconds,
                "reason": reason or None,
                "time": time,
                "category": category or None,
                "count": count,
                "id": external_id or None,
                "metadata": orjson.Fragment(metadata) if metadata else None,
                "vote_id": key,
                "revises": revises,
                "purpose": purpose,
                "reached_by": reach or None,
                "quality": quality,
                "weight": weight,
                "gold": gold.get(comparison),
                "comparison": comparison,
                "pk": row[0],
            }
            if more:
                vote |= {name: value or None for name, value in zip(more, row[37:], strict=False)}
                _read_criteria(vote, criterion)
            if lost and vote["winner"] in ("a", "b"):
                vote["is_vetoed"] = (row[-3], row[-2 if vote["winner"] == "a" else -1]) in lost
            yield vote


def _read_criteria(vote: Row, criterion: str) -> None:
    """Decode a vote's answers to criteria, or else put its answer to `criterion` in place of the overall one."""
    if criterion:
        preference = criteria.decode(vote.pop("criteria"))[criterion]
        purpose = Purpose.VOTE.value if vote["purpose"] == Purpose.CRITERIA else vote["purpose"]
        vote |= {"preference": preference, "winner": winner_name(preference, False)}
        vote |= {"purpose": purpose, "criterion": criterion}
    elif vote.get("criteria"):
        vote["criteria"] = criteria.decode(vote["criteria"])


def stored_response(has_text: bool, text: str, tool_calls: str, steps: str) -> Any:
    return response_messages(text, tool_calls, steps) if tool_calls or steps else text if has_text else None


def _gold_answers(project: Project) -> dict[int, dict[str, Any]]:
    rows = Gold.objects.filter(project=project).values_list(
        "comparison", "direction", "explanation", "source", "is_active"
    )
    return {
        comparison: {"winner": winner_name(direction, False), "explanation": why, "source": source, "active": active}
        for comparison, direction, why, source, active in rows
    }


def each_vote(shape: Callable[[Row, TextSchema], Row], *, trusted_only: bool = True) -> Source:
    """Return a source with one row for each vote, or if `trusted_only` for each that carries weight and no veto."""

    def items(schema: TextSchema, selection: Selection) -> Iterator[Item]:
        filtered, weakest = selection.filters_votes, selection.min_margin or 0
        # `judgments` dates a ruling by when it was made, and the others by the votes that it replaces.
        times = ledger.ruling_times(schema.project, by="key") if trusted_only and selection.has_period else {}
        marks = [*schema.reach_column, *(name for name in schema.vote_columns if name != "tools")]
        for vote in _judgment_rows(schema, selection, with_vetoes=trusted_only):
            if trusted_only and not vote["weight"]:
                continue
            strength, comparison = abs(_preference(vote)), vote.pop("comparison")
            dated = vote | {"time": times[vote["vote_id"]]} if vote["vote_id"] in times else vote
            if strength >= weakest and (not filtered or selection.admits(dated)):
                if vote.get("is_vetoed"):
                    yield Item.left_out(VETOED)
                    continue
                prompt = vote["prompt"] if vote["prompt"] is not None else vote["prompt_id"] or vote["vote_id"]
                models, has_prompt = (vote["model_a"], vote["model_b"]), prompt != vote["vote_id"]
                del vote["pk"]
                row = shape(vote, schema) | schema.tools(vote.get("tools"))
                row |= {name: vote[name] for name in marks}
                yield Item(row, prompt, strength, comparison, models, has_prompt=has_prompt)

    return items


def _preference(vote: Row) -> int:
    return int(WINNERS[vote["winner"]] if vote["preference"] is None else vote["preference"])


def judgment(vote: Row, schema: TextSchema) -> Row:
    vote["prompt"] = schema.prompt(vote["prompt"])
    if schema.has_calls or schema.has_steps:
        vote |= {name: schema.response(vote[name]) for name in ("response_a", "response_b")}
    return vote


def judgment_columns(schema: TextSchema) -> Columns:
    return {
        **{"prompt": schema.prompt_type, "prompt_id": "string"},
        **{"response_a": schema.response_type, "model_a": "string"},
        **{"response_b": schema.response_type, "model_b": "string", "preference": "int64"},
        **dict.fromkeys(("winner", "shown_left", "annotator", "annotator_kind"), "string"),
        **{"confidence": "float64", "seconds": "float64", "reason": "string", "time": "time", "category": "string"},
        **{"count": "int64", "id": "string", "metadata": "json"},
        **{"vote_id": "string", "revises": "string", "purpose": "string", "quality": "string", "weight": "float64"},
        "reached_by": "string",
        "gold": {"winner": "string", "explanation": "string", "source": "string", "active": "bool"},
        **schema.answer_columns,
        **schema.vote_columns,
    }


def arena(vote: Row, schema: TextSchema) -> Row:
    turns = as_chat(vote["prompt"])
    replies = (vote["response_a"], vote["response_b"])
    a, b = (None if said is None else schema.messages([*turns, *as_reply(said)]) for said in replies)
    return {
        "question_id": vote["prompt_id"] or (content_key(to_json(turns)) if turns else None),
        "model_a": vote["model_a"],
        "model_b": vote["model_b"],
        "winner": ARENA_WINNERS[vote["winner"]],
        "judge": vote["annotator"],
        "conversation_a": a,
        "conversation_b": b,
        "turn": sum(turn["role"] == "user" for turn in turns) or None,
        "tstamp": vote["time"] and vote["time"].timestamp(),
        **{name: vote[name] for name in ("category", "annotator_kind", "count", "weight", "vote_id")},
    }


def arena_columns(schema: TextSchema) -> Columns:
    return {
        **dict.fromkeys(("question_id", "model_a", "model_b", "winner", "judge"), "string"),
        **{"conversation_a": [schema.message_type], "conversation_b": [schema.message_type]},
        **{"turn": "int64", "tstamp": "float64", "category": "string", "annotator_kind": "string"},
        **{"count": "int64", "weight": "float64", "vote_id": "string", **schema.reach_column, **schema.vote_columns},
    }


def pairs(vote: Row, schema: TextSchema) -> Row:
    preference, asked = _preference(vote), to_json(vote["prompt"] or vote["prompt_id"])

    def response(side: str) -> Row:
        said, model = vote[f"response_{side}"], vote[f"model_{side}"]
        text = None if said is None else response_text(as_reply(said))
        row = {"id": content_key(asked, model or "", text or ""), "text": text, "model_id": model}
        if schema.has_response_pictures and said is not None:
            row |= {"text": response_string(as_reply(said)), "images": pictures_in(as_reply(said))}
        return row

    return {
        "id": vote["id"] or vote["vote_id"],
        "prompt": schema.prompt(vote["prompt"]),
        "response_a": response("a"),
        "response_b": response("b"),
        "preference": DEGREES[abs(preference)] + (f"_{vote['winner'].upper()}" if preference else ""),
        "annotator_id": vote["annotator"],
        "both_bad": vote["winner"] == "both_bad",
        **{name: vote[name] for name in PAIR_FACTS},
    }


def pairs_columns(schema: TextSchema) -> Columns:
    response = {**RESPONSE, "images": ["data_url"]} if schema.has_response_pictures else RESPONSE
    return {
        **{"id": "string", "prompt": schema.prompt_type, "response_a": response, "response_b": response},
        **{"preference": "string", "annotator_id": "string", "both_bad": "bool", **PAIR_FACTS},
        **schema.reach_column,
        **schema.vote_columns,
    }
