"""The rows of the format `rankings`: each ranked list, put together again from the votes that it implies."""

from collections.abc import Iterable, Iterator
from math import comb
from typing import Any

import orjson
from django.db.models import Min

from annotations import ledger
from annotations.exports import consensus
from annotations.exports.messages import TextSchema
from annotations.exports.selection import INCOMPLETE, VETOED, Item, Selection
from annotations.exports.votes import stored_response
from annotations.models import Prompt, Response
from annotations.models.comparisons import RESPONSE_PARTS
from annotations.votes import STRONGEST
from tiebreak.db import bulk
from tiebreak.files.writers import Columns, Row

# Rankings that are read at once. Each has up to 28 votes if it was collected, and 4,950 if it was imported.
PAGE = 50
# What all the votes of one ranking say alike.
FACTS = {
    **{"ranking": "string", "confidence": "float64", "seconds": "float64", "reason": "string", "time": "time"},
    **{"category": "string", "count": "int64", "metadata": "json", "weight": "float64"},
}
SIDES = ("comparison__response_a", "comparison__response_b")
VOTER = ("annotator", "annotator__name", "annotator__kind")
READ = ("pk", "comparison", "comparison__prompt", *SIDES, "preference", "quality", "reached_by", *VOTER, *FACTS)


def ranking_items(schema: TextSchema, selection: Selection) -> Iterator[Item]:
    """Yield each ranking that has a vote which carries weight and passes the filters. It is listed whole."""
    if selection.criterion:
        return
    project = schema.project
    ranked = ledger.standing(project).exclude(ranking="").filter(ledger.as_of_now(project))
    wanted = ranked.filter(consensus.near_slice(selection, "pk", "pk")).values("ranking").annotate(first=Min("pk"))
    for keys in bulk.chunks(wanted.order_by("first").values_list("ranking", flat=True), PAGE):
        found: dict[str, list[Row]] = {key: [] for key in keys}
        weighed = ranked.filter(ranking__in=keys).annotate(weight=ledger.weight(project))
        for vote in weighed.order_by("pk").values(*READ):
            found[vote["ranking"]].append(vote)
        admitted = [votes for votes in found.values() if any(one["weight"] and selection.admits(one) for one in votes)]
        yield from _items(schema, selection, admitted)


def ranking_columns(schema: TextSchema) -> Columns:
    return {
        **{"prompt": schema.prompt_type, "prompt_id": "string"},
        "responses": [{"model": "string", "text": schema.response_type, "rank": "int64"}],
        **{"annotator": "string", "annotator_kind": "string", **FACTS, **schema.reach_column, **schema.tools_column},
    }


def _ranks(votes: list[Row]) -> dict[int, int]:
    """Return each response's rank, best first: one more than the number that beat it, so that equal ones tie.

    The result is empty if some pair has no vote, since that would pass for a tie.
    """
    ranks = {vote[side]: 1 for vote in votes for side in SIDES}
    verdicts = _verdicts(votes)
    if len(verdicts) < comb(len(ranks), 2):
        return {}
    for loser in filter(None, verdicts.values()):
        ranks[loser] += 1
    return dict(sorted(ranks.items(), key=lambda one: one[1]))


def _verdicts(votes: Iterable[Row]) -> dict[frozenset[int], int | None]:
    """Return the response that lost each pair, or None for a tie."""
    sides = ((*(vote[side] for side in SIDES), vote["preference"]) for vote in votes)
    return {frozenset((a, b)): b if said > 0 else a if said < 0 else None for a, b, said in sides if a != b}


def _items(schema: TextSchema, selection: Selection, rankings: list[list[Row]]) -> Iterator[Item]:
    ranks = [_ranks(votes) for votes in rankings]
    stored = Response.with_hidden.filter(pk__in=bulk.listed({pk for each in ranks for pk in each}))
    responses = stored.in_bulk()
    prompts = Prompt.with_hidden.in_bulk({one.prompt_id for one in responses.values()})
    lost = schema.vetoes.among((one.prompt_id, one.text_hash) for one in responses.values() if one.has_text)
    for votes, ranked in zip(rankings, ranks, strict=True):
        if not ranked:
            yield Item.left_out(INCOMPLETE)
            continue
        last = max(ranked.values())
        if (strength := STRONGEST * (last > 1)) < (selection.min_margin or 0):
            continue
        listed = [(responses[pk], rank) for pk, rank in ranked.items()]
        if any(rank < last and (one.prompt_id, one.text_hash) in lost for one, rank in listed):
            yield Item.left_out(VETOED)
        else:
            yield _item(schema, votes, prompts[votes[0]["comparison__prompt"]], listed, strength)


def _item(
    schema: TextSchema, votes: list[Row], prompt: Prompt, listed: list[tuple[Response, int]], strength: int
) -> Item:
    first, asked = votes[0], orjson.loads(prompt.chat) if prompt.chat else prompt.text if prompt.has_text else None
    facts: dict[str, Any] = {
        name: None if first[name] == "" else first[name] for name in (*FACTS, *schema.reach_column)
    }
    # A ruling takes the weight from its own pair, and says nothing of the others.
    facts["weight"] = max(vote["weight"] for vote in votes)
    facts["metadata"] = facts["metadata"] and orjson.Fragment(facts["metadata"])
    texts = (stored_response(one.has_text, *(getattr(one, part) for part in RESPONSE_PARTS)) for one, _ in listed)
    row = {
        "prompt": schema.prompt(asked),
        "prompt_id": prompt.external_id or None,
        "responses": [
            {"model": one.model or None, "text": schema.response(text), "rank": rank}
            for (one, rank), text in zip(listed, texts, strict=True)
        ],
        "annotator": first["annotator__name"],
        "annotator_kind": first["annotator__kind"],
        **facts,
        **schema.tools(prompt.tool_definitions),
    }
    known = asked if asked is not None else prompt.external_id or first["ranking"]
    models = tuple(one.model for one, _ in listed)
    return Item(row, known, strength, first["comparison"], models, has_prompt=known != first["ranking"])
