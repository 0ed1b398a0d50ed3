"""The formats that list votes. Each row says what it weighs."""

from collections.abc import Callable, Iterator
from functools import partial

from annotations import ledger
from annotations.formats.exporting.messages import Texts, as_reply
from annotations.formats.exporting.registry import Format, Source
from annotations.formats.exporting.selection import Item, Selection, as_chat
from annotations.formats.judgments import judgment_rows
from annotations.formats.rows import content_key
from annotations.votes import WINNERS
from tiebreak.chat import response_text, to_json
from tiebreak.files.writing import Columns, Row

ARENA_WINNERS = {"a": "model_a", "b": "model_b", "tie": "tie", "both_bad": "tie (bothbad)"}
DEGREES = ("TIE", "SLIGHTLY_PREFER", "PREFER", "STRONGLY_PREFER")
RESPONSE = dict.fromkeys(("id", "text", "model_id"), "string")


def _each_vote(shape: Callable[[Row, Texts], Row], *, trusted_only: bool = True) -> Source:
    def items(texts: Texts, selection: Selection) -> Iterator[Item]:
        filtered, weakest = selection.filters_votes, selection.min_margin or 0
        # The log of every answer lists a ruling when it was made.
        times = ledger.ruling_times(texts.project, by="key") if trusted_only and selection.has_period else {}
        for vote in judgment_rows(texts.project, include_excluded=selection.include_excluded):
            if trusted_only and not vote["weight"]:
                continue
            strength, comparison = abs(_preference(vote)), vote.pop("comparison")
            dated = vote | {"time": times[vote["vote_id"]]} if vote["vote_id"] in times else vote
            if strength >= weakest and (not filtered or selection.admits(dated)):
                prompt = vote["prompt"] if vote["prompt"] is not None else vote["prompt_id"] or vote["vote_id"]
                models, has_prompt = (vote["model_a"], vote["model_b"]), prompt != vote["vote_id"]
                row = shape(vote, texts) | texts.tools(vote.get("tools"))
                yield Item(row, prompt, strength, comparison, models, has_prompt=has_prompt)

    return items


def _preference(vote: Row) -> int:
    return int(WINNERS[vote["winner"]] if vote["preference"] is None else vote["preference"])


def _judgment(vote: Row, texts: Texts) -> Row:
    vote["prompt"] = texts.prompt(vote["prompt"])
    if texts.has_calls or texts.has_steps:
        vote |= {name: texts.response(vote[name]) for name in ("response_a", "response_b")}
    return vote


def _judgment_columns(texts: Texts) -> Columns:
    return {
        **{"prompt": texts.prompt_type, "prompt_id": "string"},
        **{"response_a": texts.response_type, "model_a": "string"},
        **{"response_b": texts.response_type, "model_b": "string", "preference": "int64"},
        **dict.fromkeys(("winner", "shown_left", "annotator", "annotator_kind"), "string"),
        **{"confidence": "float64", "seconds": "float64", "reason": "string", "time": "time", "category": "string"},
        **{"count": "int64", "id": "string", "metadata": "json"},
        **{"vote_id": "string", "revises": "string", "purpose": "string", "quality": "string", "weight": "float64"},
        "gold": {"winner": "string", "explanation": "string", "source": "string", "active": "bool"},
        **texts.tools_column,
    }


def _battle(vote: Row, texts: Texts) -> Row:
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


def _battle_columns(texts: Texts) -> Columns:
    return {
        **dict.fromkeys(("question_id", "model_a", "model_b", "winner", "judge"), "string"),
        **{"conversation_a": [texts.message_type], "conversation_b": [texts.message_type]},
        **{"turn": "int64", "tstamp": "float64", "category": "string", "annotator_kind": "string"},
        **{"count": "int64", "weight": "float64", "vote_id": "string", **texts.tools_column},
    }


def _pair(vote: Row, texts: Texts) -> Row:
    preference, asked = _preference(vote), to_json(vote["prompt"] or vote["prompt_id"])

    def response(side: str) -> Row:
        said, model = vote[f"response_{side}"], vote[f"model_{side}"]
        text = None if said is None else response_text(as_reply(said))
        return {"id": content_key(asked, model or "", text or ""), "text": text, "model_id": model}

    return {
        "id": vote["id"] or vote["vote_id"],
        "prompt": texts.prompt(vote["prompt"]),
        "response_a": response("a"),
        "response_b": response("b"),
        "preference": DEGREES[abs(preference)] + (f"_{vote['winner'].upper()}" if preference else ""),
        "annotator_id": vote["annotator"],
        "both_bad": vote["winner"] == "both_bad",
        **{name: vote[name] for name in PAIR_FACTS},
    }


PAIR_FACTS = {
    **{"confidence": "float64", "seconds": "float64", "time": "time", "count": "int64", "weight": "float64"},
    **dict.fromkeys(("reason", "category", "prompt_id", "annotator_kind", "shown_left", "vote_id"), "string"),
}


def _pair_columns(texts: Texts) -> Columns:
    return {
        **{"id": "string", "prompt": texts.prompt_type, "response_a": RESPONSE, "response_b": RESPONSE},
        **{"preference": "string", "annotator_id": "string", "both_bad": "bool", **PAIR_FACTS},
        **texts.tools_column,
    }


# Their readers count each row as a whole vote, so one that is worth less than a half is left out.
_trusted_votes = partial(Format, lists_votes=True, min_weight=0.5)
VOTE_FORMATS = {
    "arena": _trusted_votes("Trusted votes as Chatbot Arena battles", _battle_columns, [_each_vote(_battle)]),
    "pairs": _trusted_votes("Trusted votes with a named preference", _pair_columns, [_each_vote(_pair)], key="pairs"),
    "judgments": Format(
        "Every vote; imports again without loss",
        _judgment_columns,
        [_each_vote(_judgment, trusted_only=False)],
        lists_votes=True,
    ),
}
