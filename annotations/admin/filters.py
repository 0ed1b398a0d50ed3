from typing import Any

from django.contrib import admin
from django.db.models import F, Q, QuerySet
from django.http import HttpRequest

from annotations.models import Response
from tiebreak.admin.current import current_project
from tiebreak.admin.lists import MAX_FILTER_CHOICES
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
    conditions = {
        "a": ("A", Q(preference__gt=0)),
        "b": ("B", Q(preference__lt=0)),
        "tie": ("Tie", Q(preference=0, both_bad=False)),
        "both_bad": ("Both bad", Q(both_bad=True)),
    }


class CertaintyFilter(ConditionFilter):
    title = parameter_name = "certainty"
    conditions = {
        "high": ("90% or more", Q(probability__gte=0.9)),
        "middle": ("70% to 90%", Q(probability__gte=0.7, probability__lt=0.9)),
        "low": ("Under 70%", Q(probability__lt=0.7)),
    }


class ModelFilter(admin.SimpleListFilter):
    """Rows with the model on either side. The admin class names its two `sides`."""

    title = parameter_name = "model"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        self.sides = model_admin.sides
        responses = Response.objects.filter(project=current_project(request)).exclude(model="")
        names = responses.order_by("model").values_list("model", flat=True).distinct()
        return [(name, name) for name in names[:MAX_FILTER_CHOICES]]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if not (name := storable(self.value() or "")):
            return queryset
        first, second = (Q(**{f"{side}__model": name}) for side in self.sides)
        return queryset.filter(first | second)
