"""The export formats, listed in `FORMATS`.

The training formats are made from the consensus, so trust has already weighed every vote. The others list votes, and
each of their rows says what it weighs.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import orjson

from annotations import ledger
from annotations.exports import consensus
from annotations.exports.messages import TextSchema, as_reply, as_text, for_openai, for_template
from annotations.exports.selection import Item, PromptValue, Selection, as_chat, length
from annotations.exports.slices import Facts
from annotations.keys import content_key
from annotations.models import Gold
from annotations.models.comparisons import RESPONSE_PARTS, response_messages
from annotations.votes import WINNERS, winner_name
from tiebreak.chat import Message, plain_text, response_text, separate_reasoning, to_json
from tiebreak.db import bulk
from tiebreak.files.writers import Columns, Row
from tiebreak.projects import vocabulary
from tiebreak.projects.models import Project

STRINGS = dict.fromkeys(("prompt", "chosen", "rejected"), "string")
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


# Applies the selection's filters itself, and gives the same rows in the same order each time: sampling reads twice.
Source = Callable[[TextSchema, Selection], Iterator[Item]]


@dataclass(frozen=True)
class Format:
    """One export format: its columns, and the functions that yield its rows.

    A higher floor adds rows with `FORMATS["kto"].sources.append(source)`. They follow the format's own, and are
    sampled, split and counted with them.
    """

    description: str
    columns: Callable[[TextSchema], Columns]
    sources: list[Source]
    # A row is one vote, not a consensus.
    lists_votes: bool = False
    # In a JSON file, the key that holds the rows.
    key: str = ""
    # Votes that weigh less are left out, unless the selection has its own `min_weight`.
    min_weight: float = 0
    # Where the categories of added rows come from, besides those of the votes.
    categories: list[vocabulary.Source] = field(default_factory=list)
    # What slices the added rows. Their source gives the same ids to `Selection.admits`, as `pk`.
    facts: list[Facts] = field(default_factory=list)

    def floor(self, selection: Selection) -> float:
        """Return the least weight that the format itself asks of a vote, or 0 if the selection has its own."""
        return self.min_weight if selection.min_weight is None else 0

    def items(self, schema: TextSchema, selection: Selection) -> Iterator[Item]:
        """Yield the rows of every source that pass the filters and the floor, before sampling and splitting."""
        if floor := self.floor(selection):
            selection = replace(selection, min_weight=floor)
        for read in self.sources:
            yield from read(schema, selection)


def _strength(margin: float) -> int:
    """Round a margin to the nearest strength of preference, from 1 to 3."""
    return max(1, int(abs(margin) + 0.5))


def _each_pair(shape: Callable[[consensus.Pair, TextSchema], Row]) -> Source:
    """Return a source with one row for each preference pair."""

    def items(schema: TextSchema, selection: Selection) -> Iterator[Item]:
        for pair in consensus.pairs(schema.project, selection):
            sides = _length(pair.chosen), _length(pair.rejected)
            about = (pair.prompt, _strength(pair.margin), pair.comparison, pair.models, *sides)
            yield Item(shape(pair, schema), *about, model_labelled=pair.model_labelled)

    return items


def _length(response: list[Message]) -> int:
    """Measure what the model says and calls. Reasoning and tools' results are no answer."""
    return sum(length(plain_text(separate_reasoning(one))) for one in response if one["role"] == "assistant")


def _single(row: Row, prompt: PromptValue, score: consensus.ResponseScore) -> Item:
    """Make the item of a row with one response, which counts as chosen if it won and as rejected if it lost."""
    size = _length(score.response)
    chosen, rejected = (size, None) if score.lead > 0 else (None, size)
    about = (_strength(score.lead), score.comparison, (score.model,), chosen, rejected)
    return Item(row, prompt, *about, model_labelled=score.model_labelled)


def _dpo(pair: consensus.Pair, schema: TextSchema) -> Row:
    sides = {"chosen": response_text(pair.chosen), "rejected": response_text(pair.rejected)}
    return {"prompt": as_text(pair.prompt), **sides, **schema.tools(pair.tools)}


def _dpo_chat(pair: consensus.Pair, schema: TextSchema) -> Row:
    sides = {"chosen": for_template(pair.chosen), "rejected": for_template(pair.rejected)}
    return {"prompt": for_template(as_chat(pair.prompt)), **sides, **schema.tools(pair.tools)}


def _openai(pair: consensus.Pair, schema: TextSchema) -> Row:
    request = {"messages": for_openai(as_chat(pair.prompt)), **({"tools": pair.tools} if pair.tools else {})}
    sides = {"preferred_output": for_openai(pair.chosen), "non_preferred_output": for_openai(pair.rejected)}
    return {"input": request, **sides}


def _openai_columns(schema: TextSchema) -> Columns:
    messages = [schema.message_type]
    request = {"messages": messages, **schema.tools_column}
    return {"input": request, "preferred_output": messages, "non_preferred_output": messages}


def _kto_items(schema: TextSchema, selection: Selection) -> Iterator[Item]:
    for prompt, scores in consensus.response_scores(schema.project, selection):
        for one in scores:
            if one.lead:
                row = {"prompt": as_text(prompt), "completion": response_text(one.response), "label": one.lead > 0}
                yield _single(row | schema.tools(one.tools), prompt, one)


def _sft_items(schema: TextSchema, selection: Selection) -> Iterator[Item]:
    for prompt, (best, *_) in consensus.response_scores(schema.project, selection):
        if best.lead > 0:
            row = {"messages": for_template([*as_chat(prompt), *best.response]), **schema.tools(best.tools)}
            yield _single(row, prompt, best)


def _judgment_rows(project: Project, selection: Selection) -> Iterator[Row]:
    """Yield every standing answer, with all that an import needs to give the same results."""
    listed = ledger.listed(project, include_excluded=selection.include_excluded)
    listed = listed.filter(consensus.near_slice(selection, "pk", "pk"))
    standing = listed.filter(ledger.as_of_now(project)).annotate(weight=ledger.weight(project))
    gold = _gold_answers(project)
    for page in bulk.pages(standing, *PROMPT_COLUMNS, *RESPONSE_COLUMNS, *VOTE_COLUMNS, size=consensus.PAGE):
        for row in page:
            prompt_id, has_text, text, turns, tools = row[1:6]
            comparison, name, kind, purpose, quality, weight, preference, graded, both_bad, flipped = row[16:26]
            confidence, seconds, reason, time, category, count, external_id, metadata, key, revises, reach = row[26:]
            yield {
                "prompt": orjson.loads(turns) if turns else text if has_text else None,
                **({"tools": orjson.loads(tools)} if tools else {}),
                "prompt_id": prompt_id or None,
                "response_a": _stored_response(*row[7:11]),
                "model_a": row[6] or None,
                "response_b": _stored_response(*row[12:16]),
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


def _stored_response(has_text: bool, text: str, tool_calls: str, steps: str) -> Any:
    return response_messages(text, tool_calls, steps) if tool_calls or steps else text if has_text else None


def _gold_answers(project: Project) -> dict[int, dict[str, Any]]:
    rows = Gold.objects.filter(project=project).values_list(
        "comparison", "direction", "explanation", "source", "is_active"
    )
    return {
        comparison: {"winner": winner_name(direction, False), "explanation": why, "source": source, "active": active}
        for comparison, direction, why, source, active in rows
    }


def _each_vote(shape: Callable[[Row, TextSchema], Row], *, trusted_only: bool = True) -> Source:
    """Return a source with one row for each vote, or for each that carries weight if `trusted_only`."""

    def items(schema: TextSchema, selection: Selection) -> Iterator[Item]:
        filtered, weakest = selection.filters_votes, selection.min_margin or 0
        # `judgments` dates a ruling by when it was made, and the others by the votes that it replaces.
        times = ledger.ruling_times(schema.project, by="key") if trusted_only and selection.has_period else {}
        for vote in _judgment_rows(schema.project, selection):
            if trusted_only and not vote["weight"]:
                continue
            strength, comparison = abs(_preference(vote)), vote.pop("comparison")
            dated = vote | {"time": times[vote["vote_id"]]} if vote["vote_id"] in times else vote
            if strength >= weakest and (not filtered or selection.admits(dated)):
                prompt = vote["prompt"] if vote["prompt"] is not None else vote["prompt_id"] or vote["vote_id"]
                models, has_prompt = (vote["model_a"], vote["model_b"]), prompt != vote["vote_id"]
                del vote["pk"]
                row = shape(vote, schema) | schema.tools(vote.get("tools"))
                row |= {name: vote[name] for name in schema.reach_column}
                yield Item(row, prompt, strength, comparison, models, has_prompt=has_prompt)

    return items


def _preference(vote: Row) -> int:
    return int(WINNERS[vote["winner"]] if vote["preference"] is None else vote["preference"])


def _judgment(vote: Row, schema: TextSchema) -> Row:
    vote["prompt"] = schema.prompt(vote["prompt"])
    if schema.has_calls or schema.has_steps:
        vote |= {name: schema.response(vote[name]) for name in ("response_a", "response_b")}
    return vote


def _judgment_columns(schema: TextSchema) -> Columns:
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
        **schema.tools_column,
    }


def _arena(vote: Row, schema: TextSchema) -> Row:
    turns = as_chat(vote["prompt"])
    a, b = (None if vote[name] is None else [*turns, *as_reply(vote[name])] for name in ("response_a", "response_b"))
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


def _arena_columns(schema: TextSchema) -> Columns:
    return {
        **dict.fromkeys(("question_id", "model_a", "model_b", "winner", "judge"), "string"),
        **{"conversation_a": [schema.message_type], "conversation_b": [schema.message_type]},
        **{"turn": "int64", "tstamp": "float64", "category": "string", "annotator_kind": "string"},
        **{"count": "int64", "weight": "float64", "vote_id": "string", **schema.reach_column, **schema.tools_column},
    }


def _pairs(vote: Row, schema: TextSchema) -> Row:
    preference, asked = _preference(vote), to_json(vote["prompt"] or vote["prompt_id"])

    def response(side: str) -> Row:
        said, model = vote[f"response_{side}"], vote[f"model_{side}"]
        text = None if said is None else response_text(as_reply(said))
        return {"id": content_key(asked, model or "", text or ""), "text": text, "model_id": model}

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


def _pairs_columns(schema: TextSchema) -> Columns:
    return {
        **{"id": "string", "prompt": schema.prompt_type, "response_a": RESPONSE, "response_b": RESPONSE},
        **{"preference": "string", "annotator_id": "string", "both_bad": "bool", **PAIR_FACTS},
        **schema.reach_column,
        **schema.tools_column,
    }


# Their readers count each row as a whole vote, so one that is worth less than a half is left out.
_trusted_votes = partial(Format, lists_votes=True, min_weight=0.5)
FORMATS = {
    "dpo": Format(
        "Chosen and rejected texts, for TRL's DPOTrainer",
        lambda schema: {**STRINGS, **schema.tools_column},
        [_each_pair(_dpo)],
    ),
    "dpo-chat": Format(
        "Chosen and rejected messages, for a model with a chat template",
        lambda schema: {**{name: [schema.template_message_type] for name in STRINGS}, **schema.tools_column},
        [_each_pair(_dpo_chat)],
    ),
    "reward": Format(
        "Chosen and rejected texts with a margin, for TRL's RewardTrainer",
        lambda schema: {**STRINGS, **schema.tools_column, "margin": "float64"},
        [_each_pair(lambda pair, schema: {**_dpo(pair, schema), "margin": pair.margin})],
    ),
    "kto": Format(
        "Each response as good or bad, for TRL's KTOTrainer",
        lambda schema: {"prompt": "string", "completion": "string", "label": "bool", **schema.tools_column},
        [_kto_items],
    ),
    "sft": Format(
        "Each prompt with its best response, for supervised tuning",
        lambda schema: {"messages": [schema.template_message_type], **schema.tools_column},
        [_sft_items],
    ),
    "openai-dpo": Format("Pairs for OpenAI's preference tuning", _openai_columns, [_each_pair(_openai)]),
    "arena": _trusted_votes("Trusted votes as Chatbot Arena battles", _arena_columns, [_each_vote(_arena)]),
    "pairs": _trusted_votes("Trusted votes with a named preference", _pairs_columns, [_each_vote(_pairs)], key="pairs"),
    "judgments": Format(
        "Every vote; imports again without loss",
        _judgment_columns,
        [_each_vote(_judgment, trusted_only=False)],
        lists_votes=True,
    ),
}
