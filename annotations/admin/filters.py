from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.db.models import F, Q, QuerySet
from django.http import HttpRequest

from annotations import labels
from annotations.models.votes import WON_BY
from annotations.self_naming import self_naming
from tiebreak import bulk
from tiebreak.admin.current import current_project
from tiebreak.projects.models import Project
from tiebreak.text import storable


class ConditionFilter(admin.SimpleListFilter):
    conditions: dict[str, tuple[str, Q]]

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(value, label) for value, (label, _) in self.conditions.items()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        chosen = self.conditions.get(self.value() or "")
        return queryset.filter(chosen[1]) if chosen else queryset


class DemandFilter(ConditionFilter):
    title = parameter_name = "state"
    conditions = {
        "open": ("Wants votes", Q(votes__lt=F("wanted"))),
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
    """Rows that have the label in any of the fields `paths`."""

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
    return _label_filter("model", labels.model_names, paths)


def category_filter(*paths: str) -> type[LabelFilter]:
    return _label_filter("category", labels.categories, paths)


def _label_filter(name: str, labels_of: Callable[[Project], list[str]], paths: tuple[str, ...]) -> type[LabelFilter]:
    facts = {"title": name, "parameter_name": name, "labels_of": labels_of, "paths": paths}
    return type(f"{name.title()}Filter", (LabelFilter,), facts)
