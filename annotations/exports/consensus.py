"""Reading the consensus for the training formats, a page at a time: as pairs, or as a score for each response."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import orjson
from django.db.models import Q, QuerySet, Value

from annotations import criteria, ledger
from annotations.exports import rewrites
from annotations.exports.messages import TextSchema, as_reply
from annotations.exports.rewrites import Rewrite
from annotations.exports.selection import VETOED, Selection
from annotations.models import Comparison, CriterionPair, Judgment, PreferencePair, Prompt, Response
from annotations.models.comparisons import RESPONSE_PARTS, response_messages
from annotations.votes import STRONGEST
from tiebreak.chat import Message, ToolDefinition
from tiebreak.db import bulk
from tiebreak.projects.models import Project

PAGE = 500
# The database finds a slice of up to this many votes, so that many small slices do not each read the whole project.
FEW_VOTES = 5000
PROMPT_PARTS = ("text", "chat", "tools")
# A prompt and two texts: what the votes of a pair are pooled by.
POOL = ("comparison__prompt", "chosen__text_hash", "rejected__text_hash")
MODELS = ("chosen__model", "rejected__model")
VOTE_POOL = ("comparison__prompt", "comparison__response_a__text_hash", "comparison__response_b__text_hash")


class Pair(NamedTuple):
    prompt: str | list[Message]
    tools: list[ToolDefinition]
    chosen: list[Message]
    rejected: list[Message]
    margin: float
    comparison: int
    # Those of the chosen and the rejected response.
    models: tuple[str, str]
    model_labelled: bool = False
    # Who wrote the chosen response, if it is a rewrite.
    writer: str = ""
    # Why it is in no export.
    dropped: str = ""


class ResponseScore(NamedTuple):
    """One text among the responses to a prompt. `lead` is its mean margin, with losses negative."""

    response: list[Message]
    lead: float
    # The comparison that it won most clearly or, if its lead is negative, lost most clearly.
    comparison: int
    model: str
    # Judges settled some of its pairs.
    model_labelled: bool = False
    # Who wrote it, if it is a rewrite, and whether a rewrite improves on it.
    writer: str = ""
    is_improved: bool = False


class PromptScores(NamedTuple):
    prompt: str | list[Message]
    tools: list[ToolDefinition]
    scores: list[ResponseScore]
    # The reason for each pair that was dropped before scoring.
    dropped: list[str]


class _Result(NamedTuple):
    margin: float
    response: int
    comparison: int
    model_labelled: bool = False


def pairs(schema: TextSchema, selection: Selection) -> Iterator[Pair]:
    """Yield the preference pairs that pass the filters, and then each rewrite against what it improves on."""
    project = schema.project
    sides = [f"{side}__{part}" for side in ("chosen", "rejected") for part in RESPONSE_PARTS]
    columns = (
        *POOL,
        "margin",
        *(f"comparison__prompt__{part}" for part in PROMPT_PARTS),
        *sides,
        "model_labelled",
        *MODELS,
    )
    for page in _pages(_pairs(project, selection).filter(near_slice(selection, "comparison__prompt")), *columns):
        lost = schema.vetoes.among(row[1:3] for row in page)
        on_page = _rewrites(schema, selection, (row[1] for row in page)).values()
        rewritten = {one[:3] for each in on_page for one in each if not one.dropped}
        for row in _supported(project, selection, page):
            if row[1:4] not in rewritten:
                responses = response_messages(*row[8:11]), response_messages(*row[11:14])
                about = row[4], row[0], row[-2:], row[14]
                yield Pair(_prompt(*row[5:7]), _tools(row[7]), *responses, *about, "", VETOED * (row[1:3] in lost))
    if schema.has_rewrites:
        yield from _rewritten_pairs(schema, selection)


def _rewritten_pairs(schema: TextSchema, selection: Selection) -> Iterator[Pair]:
    asked = Prompt.objects.filter(pk__in=rewrites.accepted(schema.project).values("comparison__prompt"))
    for prompts in bulk.pages(asked.filter(near_slice(selection, "pk")), *PROMPT_PARTS, size=PAGE):
        found = _rewrites(schema, selection, [row[0] for row in prompts])
        originals = _responses([one.original for each in found.values() for one in each])
        for pk, text, turns, tools in prompts:
            for one in found.get(pk, ()):
                original, model = originals[one.original]
                about = rewrites.MARGIN, one.comparison, ("", model), False, one.writer, one.dropped
                yield Pair(_prompt(text, turns), _tools(tools), as_reply(one.text), original, *about)


def response_scores(schema: TextSchema, selection: Selection) -> Iterator[PromptScores]:
    """Yield each prompt with its responses that won, lost or were judged bad, best first, and then its rewrites.

    A text comes once. A pair that a vetoed response won counts neither for it nor against its rival.
    """
    project = schema.project
    asked = Prompt.objects.filter(near_slice(selection, "pk"), project=project, has_text=True)
    for prompts in bulk.pages(asked, *PROMPT_PARTS, size=PAGE):
        ids = [row[0] for row in prompts]
        results: dict[int, dict[int, list[_Result]]] = defaultdict(lambda: defaultdict(list))
        dropped: dict[int, list[str]] = defaultdict(list)
        stored = _pairs(project, selection).filter(comparison__prompt__in=ids).order_by("comparison")
        columns = ("comparison", *POOL, "margin", "chosen", "rejected", "model_labelled")
        for page in bulk.chunks(stored.values_list(*columns), PAGE):
            lost = schema.vetoes.among(row[1:3] for row in page)
            for pk, prompt, winning, losing, margin, chosen, rejected, settled in _supported(project, selection, page):
                if (prompt, winning) in lost:
                    dropped[prompt].append(VETOED)
                    continue
                results[prompt][winning].append(_Result(margin, chosen, pk, settled))
                results[prompt][losing].append(_Result(-margin, rejected, pk, settled))
        for prompt, text, response, comparison in _judged_both_bad(project, selection, ids):
            results[prompt][text].append(_Result(-STRONGEST, response, comparison))
        responses = _responses([each[0].response for texts in results.values() for each in texts.values()])
        rewritten = _rewrites(schema, selection, ids)
        for pk, text, turns, tools in prompts:
            scores = {said: _score(each, *responses[each[0].response]) for said, each in results[pk].items()}
            scores = dict(sorted(scores.items(), key=lambda one: -one[1].lead))
            for one in rewritten.get(pk, ()):
                if one.dropped:
                    dropped[pk].append(one.dropped)
                else:
                    _add_rewrite(scores, one)
            if scores or pk in dropped:
                yield PromptScores(_prompt(text, turns), _tools(tools), list(scores.values()), dropped.get(pk, []))


def _add_rewrite(scores: dict[int, ResponseScore], one: Rewrite) -> None:
    """Add a rewrite to a prompt's scores, which are by text. It takes the place of a response with its very text."""
    if original := scores.get(one.original_hash):
        scores[one.original_hash] = original._replace(is_improved=True)
    if not ((same := scores.get(one.text_hash)) and same.writer):
        scores[one.text_hash] = ResponseScore(
            as_reply(one.text), rewrites.MARGIN, one.comparison, "", writer=one.writer
        )


def _rewrites(schema: TextSchema, selection: Selection, prompts: Iterable[int]) -> dict[int, list[Rewrite]]:
    return rewrites.on_prompts(schema.vetoes, selection, prompts) if schema.has_rewrites else {}


def _responses(ids: list[int]) -> dict[int, tuple[list[Message], str]]:
    """Return the messages and the model of each of these responses."""
    return {
        pk: (response_messages(*said), model)
        for chunk in bulk.chunks(ids)
        for pk, model, *said in Response.objects.filter(pk__in=chunk).values_list("pk", "model", *RESPONSE_PARTS)
    }


def _pages(stored: QuerySet[Any], *columns: str) -> Iterator[list[tuple[Any, ...]]]:
    """Yield pages of (comparison, *columns) in that order, since a refit gives a criterion's pairs new keys."""
    rows, last = stored.order_by("comparison").values_list("comparison", *columns), 0
    while page := list(rows.filter(comparison__gt=last)[:PAGE]):
        yield page
        if len(page) < PAGE:
            return
        last = page[-1][0]


def near_slice(selection: Selection, column: str, shared: str = "comparison__prompt") -> Q:
    """Match the rows whose `column` is the `shared` column of a vote in a small slice. Without one, match all."""
    if selection.among is None or len(selection.among) > FEW_VOTES:
        return Q()
    return Q(**{f"{column}__in": Judgment.with_hidden.filter(pk__in=bulk.listed(selection.among)).values(shared)})


def _score(results: list[_Result], response: list[Message], model: str) -> ResponseScore:
    lead = round(sum(one.margin for one in results) / len(results), 6)
    clearest = max(results, key=lambda one: one.margin * lead).comparison
    return ResponseScore(response, lead, clearest, model, any(one.model_labelled for one in results))


def _prompt(text: str, turns: str) -> str | list[Message]:
    return list(orjson.loads(turns)) if turns else text


def _tools(stored: str) -> list[ToolDefinition]:
    return list(orjson.loads(stored)) if stored else []


def _pairs(project: Project, selection: Selection) -> QuerySet[Any]:
    stored: QuerySet[Any] = PreferencePair.objects.filter(Q(model_labelled=False) if selection.people_only else Q())
    if selection.criterion:
        stored = CriterionPair.objects.filter(~ledger.has_active_gold(), criterion=selection.criterion)
        stored = stored.annotate(model_labelled=Value(False))
    return stored.filter(
        project=project,
        comparison__askable=True,
        margin__gte=selection.min_margin or 0,
        probability__gte=selection.min_probability or 0,
    )


def _weighed_votes(
    project: Project, selection: Selection, among: QuerySet[Comparison], sources: Sequence[QuerySet[Any]], *more: str
) -> Iterator[dict[str, Any]]:
    """Yield what the filters ask of each of the `sources`' votes on these comparisons."""
    times = ledger.ruling_times(project, by="key", among=among) if selection.has_period else {}
    columns = (*VOTE_POOL, "pk", "key", "quality", "confidence", "weight", "category", "time", *more)
    for votes in sources:
        for vote in votes.filter(comparison__in=among).order_by("comparison").values(*columns):
            yield vote | {"time": times.get(vote["key"], vote["time"])}


def _supported(project: Project, selection: Selection, page: list[Any]) -> list[Any]:
    """Keep those pairs, given as (pk, *POOL, ...), with a vote for the chosen response that passes the filters."""
    if not selection.filters_votes:
        return page
    texts = {text for row in page for text in row[2:4]}
    pooled = Comparison.objects.filter(prompt__in={row[1] for row in page}, response_a__text_hash__in=texts)
    supported = set()
    name = selection.criterion
    sources = [ledger.weighed(project, name)] if name else [ledger.weighed(project), ledger.settling(project)]
    for vote in _weighed_votes(project, selection, pooled, sources, "criteria" if name else "preference"):
        preference = criteria.decode(vote["criteria"])[name] if name else vote["preference"]
        if preference and selection.admits(vote):
            prompt, a, b = (vote[column] for column in VOTE_POOL)
            supported.add((prompt, a, b) if preference > 0 else (prompt, b, a))
    return [row for row in page if row[1:4] in supported]


def _judged_both_bad(project: Project, selection: Selection, prompts: list[int]) -> Iterator[tuple[int, ...]]:
    """Yield each side's prompt, text, response and comparison, where a ruling or most weight calls both bad."""
    if selection.min_margin or selection.min_probability or selection.criterion:
        return
    candidates = Comparison.objects.filter(prompt__in=prompts, askable=True, judgments__both_bad=True)
    candidates = candidates.exclude(ledger.has_active_gold("pk"))
    sides = ("comparison__response_a", "comparison__response_b")
    by_comparison = defaultdict(list)
    for vote in _weighed_votes(
        project, selection, candidates, [ledger.weighed(project)], "comparison", "both_bad", "count", *sides
    ):
        by_comparison[vote["comparison"]].append(vote)
    for comparison, cast in by_comparison.items():
        lead = sum(vote["weight"] * vote["count"] * (1 if vote["both_bad"] else -1) for vote in cast)
        if lead > 0 and any(vote["both_bad"] and selection.admits(vote) for vote in cast):
            for side in sides:
                yield cast[0]["comparison__prompt"], cast[0][f"{side}__text_hash"], cast[0][side], comparison
