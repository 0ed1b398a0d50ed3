"""What the admin's lists and pages share: how prompts, responses and votes look, and the filters on them."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

from django.contrib import admin
from django.db.models import Aggregate, F, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.http import HttpRequest
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from annotations import criteria, rewrites, vocabulary
from annotations.blinding import self_naming
from annotations.models import Comparison, Judgment, Prompt, Response
from annotations.models.comparisons import WANTS_VOTES
from annotations.models.votes import WON_BY, ranks_from
from annotations.rendering.diff import rewrite_changes
from annotations.rendering.messages import render_message, render_response, render_tools
from annotations.votes import STRENGTH_WORDS, STRONGEST, Purpose, Review, winner_name
from tiebreak.admin.current import current_project
from tiebreak.admin.display import badge, link, two_lines
from tiebreak.chat import separate_reasoning
from tiebreak.db import bulk
from tiebreak.projects.models import Project
from tiebreak.text import shorten, storable

REVIEW_TONES: dict[str, str] = {Review.ACCEPTED: "good", Review.REJECTED: "bad"}


def verdict(vote: Judgment) -> SafeString:
    """Return a badge that says which side a vote favours, and how much."""
    if vote.purpose == Purpose.CRITERIA:
        return badge("Criteria only")
    return badge("Both bad", "bad") if vote.both_bad else _favoured(vote.preference, vote.graded)


def _favoured(preference: int, graded: bool, before: str = "") -> SafeString:
    if not preference:
        return badge(f"{before}Tie")
    winner = winner_name(preference, both_bad=False)
    return badge(f"{before}{winner.upper()} {STRENGTH_WORDS[abs(preference)] if graded else 'wins'}", winner)


def criteria_verdicts(vote: Judgment) -> SafeString:
    """Return a badge for each criterion that a vote answers."""
    answers = criteria.decode(vote.criteria)
    # A vote that both are bad is never graded, though its answers to criteria may be.
    graded = vote.graded or any(0 < abs(one) < STRONGEST for one in answers.values())
    return format_html_join(" ", "{}", ([_favoured(one, graded, f"{name}: ")] for name, one in answers.items()))


def ranked_list(vote: Judgment) -> SafeString:
    """Return the responses of the ranking that a vote is part of, the best first."""
    votes = Judgment.objects.filter(project=vote.project_id, ranking=vote.ranking).exclude(ranking="")
    ranks = ranks_from(votes.select_related("comparison__response_a", "comparison__response_b"))
    rows = ((rank, link(one, snippet(one))) for one, rank in sorted(ranks.items(), key=itemgetter(1)))
    return format_html_join("", '<div class="tb-row">{}. {}</div>', rows)


def rewrite_of(vote: Judgment) -> dict[str, Any]:
    """Return `rewrite` for `admin/annotations/rewrite.html`."""
    changes = rewrite_changes(rewrites.editable_text(vote.original) or vote.original.text, vote.rewrite)
    review = "revised since" if vote.superseded else vote.review
    warning = rewrites.veto_warning(rewrites.lost_on(vote.project, [vote])[vote.pk])
    return {
        "vote": vote,
        "changes": changes,
        "warning": warning,
        "review": badge(review.capitalize(), REVIEW_TONES.get(review, "plain")),
    }


def snippet(response: Response) -> SafeString:
    return two_lines(response.model or "Unnamed model", response)


def matchup(comparison: Comparison) -> SafeString:
    names = " vs ".join(side.model or "unnamed" for side in (comparison.response_a, comparison.response_b))
    return two_lines(shorten(comparison.prompt), names)


def turns(prompt: Prompt) -> list[tuple[str, SafeString]]:
    said = [(one["role"], render_message(separate_reasoning(one), prompt.project.slug)) for one in prompt.messages]
    return [*said, ("tools on offer", render_tools(prompt.tool_definitions))] if prompt.tools else said


def reply(response: Response) -> dict[str, Any]:
    messages = [*map(separate_reasoning, response.messages)]
    return {"response": response, "html": render_response(messages, response.project.slug) if response.has_text else ""}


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
