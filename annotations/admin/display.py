"""How prompts, responses and votes look in the admin."""

from typing import Any

from django.db.models import Aggregate, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.utils.html import format_html
from django.utils.safestring import SafeString

from annotations.models import Comparison, Judgment, Prompt, Response
from annotations.rendering import render_message, render_response, render_tools
from tiebreak.admin.cells import badge
from tiebreak.chat import separate_reasoning
from tiebreak.text import shorten

STRENGTHS = {1: "slightly better", 2: "better", 3: "much better"}


def verdict(vote: Judgment) -> SafeString:
    if not vote.preference:
        return badge("Both bad", "bad") if vote.both_bad else badge("Tie")
    strength = STRENGTHS[abs(vote.preference)] if vote.graded else "wins"
    return badge(f"{vote.winner.upper()} {strength}", vote.winner)


def snippet(response: Response) -> SafeString:
    return format_html(
        '<span class="tb-snippet"><b>{}</b><span>{}</span></span>', response.model or "Unnamed model", response
    )


def matchup(comparison: Comparison) -> SafeString:
    names = " vs ".join(side.model or "unnamed" for side in (comparison.response_a, comparison.response_b))
    return format_html('<span class="tb-snippet"><b>{}</b><span>{}</span></span>', shorten(comparison.prompt), names)


def turns(prompt: Prompt) -> list[tuple[str, SafeString]]:
    said = [(message["role"], render_message(separate_reasoning(message))) for message in prompt.messages]
    return [*said, ("tools on offer", render_tools(prompt.tool_definitions))] if prompt.tools else said


def reply(response: Response) -> dict[str, Any]:
    messages = [*map(separate_reasoning, response.messages)]
    return {"response": response, "html": render_response(messages) if response.has_text else ""}


def sides(comparison: Comparison) -> dict[str, Any]:
    """The context of `admin/annotations/sides.html`."""
    replies = [{**reply(comparison.response_a), "side": "a"}, {**reply(comparison.response_b), "side": "b"}]
    return {"turns": turns(comparison.prompt), "replies": replies}


def per_row(rows: QuerySet[Any], field: str, total: Aggregate) -> Coalesce:
    """A total over the `rows` whose `field` is the listed row. Unlike a join, it is worked out for one page only."""
    totals = rows.filter(**{field: OuterRef("pk")}).values(field).annotate(total=total).values("total")
    return Coalesce(Subquery(totals), 0)
