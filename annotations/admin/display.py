"""What the admin's lists and pages share: how prompts, responses and votes look, and the filters on them."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.db.models import Aggregate, F, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.http import HttpRequest
from django.utils.safestring import SafeString

from annotations import vocabulary
from annotations.blinding import self_naming
from annotations.models import Comparison, Judgment, Prompt, Response
from annotations.models.comparisons import WANTS_VOTES
from annotations.models.votes import WON_BY
from annotations.rendering.messages import render_message, render_response, render_tools
from annotations.votes import STRENGTH_WORDS
from tiebreak.admin.current import current_project
from tiebreak.admin.display import badge, two_lines
from tiebreak.chat import separate_reasoning
from tiebreak.db import bulk
from tiebreak.projects.models import Project
from tiebreak.text import shorten, storable


def verdict(vote: Judgment) -> SafeString:
    """Return a badge that says which side a vote favours, and how much."""
    if not vote.preference:
        return badge("Both bad", "bad") if vote.both_bad else badge("Tie")
    strength = STRENGTH_WORDS[abs(vote.preference)] if vote.graded else "wins"
    return badge(f"{vote.winner.upper()} {strength}", vote.winner)


def snippet(response: Response) -> SafeString:
    return two_lines(response.model or "Unnamed model", response)


def matchup(comparison: Comparison) -> SafeString:
    names = " vs ".join(side.model or "unnamed" for side in (comparison.response_a, comparison.response_b))
    return two_lines(shorten(comparison.prompt), names)


def turns(prompt: Prompt) -> list[tuple[str, SafeString]]:
    said = [(message["role"], render_message(separate_reasoning(message))) for message in prompt.messages]
    return [*said, ("tools on offer", render_tools(prompt.tool_definitions))] if prompt.tools else said


def reply(response: Response) -> dict[str, Any]:
    messages = [*map(separate_reasoning, response.messages)]
    return {"response": response, "html": render_response(messages) if response.has_text else ""}


def sides(comparison: Comparison) -> dict[str, Any]:
    """Return the context of `admin/annotations/sides.html`."""
    replies = [{**reply(comparison.response_a), "side": "a"}, {**reply(comparison.response_b), "side": "b"}]
    return {"turns": turns(comparison.prompt), "replies": replies}


def per_row(rows: QuerySet[Any], field: str, total: Aggregate) -> Coalesce:
    """Total the `rows` whose `field` is the listed row. Unlike a join, it is computed for one page only."""
    totals = rows.filter(**{field: OuterRef("pk")}).values(field).annotate(total=total).values("total")
    return Coalesce(Subquery(totals), 0)


class ConditionFilter(admin.SimpleListFilter):
    """A filter whose `conditions` give each choice its label and its `Q`."""

    conditions: dict[str, tuple[str, Q]]

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(value, label) for value, (label, _) in self.conditions.items()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        chosen = self.conditions.get(self.value() or "")
        return queryset.filter(chosen[1]) if chosen else queryset


class DemandFilter(ConditionFilter):
    title = parameter_name = "state"
    conditions = {
        "open": ("Needs votes", WANTS_VOTES),
        "complete": ("Complete", Q(askable=True, votes__gte=F("wanted"))),
        "unaskable": ("Cannot be shown", Q(askable=False)),
    }


class WinnerFilter(ConditionFilter):
    title = parameter_name = "winner"
    conditions = {name: (name.replace("_", " ").capitalize(), votes) for name, votes in WON_BY.items()}


class CertaintyFilter(ConditionFilter):
    title = parameter_name = "certainty"
    conditions = {
        "high": ("90% or more", Q(probability__gte=0.9)),
        "middle": ("70% to 90%", Q(probability__gte=0.7, probability__lt=0.9)),
        "low": ("Under 70%", Q(probability__lt=0.7)),
    }


class BlindingFilter(admin.SimpleListFilter):
    title = parameter_name = "blinding"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("names_itself", "Names its own model")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if self.value() != "names_itself":
            return queryset
        return queryset.filter(pk__in=bulk.listed(self_naming(queryset)))


class LabelFilter(admin.SimpleListFilter):
    """A filter for the rows that have a model's name or a category in any of the fields `paths`."""

    paths: tuple[str, ...]
    labels_of: Callable[[Project], list[str]]

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        project = current_project(request)
        return [(label, label) for label in type(self).labels_of(project)] if project else []

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if not (label := storable(self.value() or "")):
            return queryset
        return queryset.filter(Q(*((path, label) for path in self.paths), _connector=Q.OR))


def model_filter(*paths: str) -> type[LabelFilter]:
    return _label_filter("model", vocabulary.model_names, paths)


def category_filter(*paths: str) -> type[LabelFilter]:
    return _label_filter("category", vocabulary.categories, paths)


def _label_filter(name: str, labels_of: Callable[[Project], list[str]], paths: tuple[str, ...]) -> type[LabelFilter]:
    facts = {"title": name, "parameter_name": name, "labels_of": labels_of, "paths": paths}
    return type(f"{name.title()}Filter", (LabelFilter,), facts)
