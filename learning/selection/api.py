"""The routes that show a project's queue and its spending."""

from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from annotations.models import Comparison
from learning.options import SelectionOptions
from learning.selection.queue import EXPLANATIONS, queued, reason_for
from learning.selection.spending import outlook_of
from tiebreak.api.base import CURATORS_AND_SERVICES, ProjectView


class QueueQuerySerializer(serializers.Serializer[Any]):
    limit = serializers.IntegerField(default=100, min_value=1, max_value=1000)


class NextComparisonSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(help_text="The comparison's id.")
    model_a = serializers.CharField(source="response_a.model")
    model_b = serializers.CharField(source="response_b.model")
    votes = serializers.IntegerField()
    wanted = serializers.IntegerField()
    priority = serializers.FloatField(help_text="Above 0 in the chosen batch.")
    reason = serializers.SerializerMethodField()
    explanation = serializers.SerializerMethodField()

    def get_reason(self, comparison: Comparison) -> str:
        return reason_for(self.context["view"].project, comparison)

    def get_explanation(self, comparison: Comparison) -> str:
        return EXPLANATIONS[self.get_reason(comparison)]


class QueueSerializer(serializers.Serializer[Any]):
    strategy = serializers.CharField()
    waiting = serializers.IntegerField(help_text="All the comparisons that want votes.")
    next = NextComparisonSerializer(many=True)


class AmountSerializer(serializers.Serializer[Any]):
    votes = serializers.IntegerField()
    money = serializers.FloatField(allow_null=True, help_text="Null without a price per vote.")


class OutlookSerializer(serializers.Serializer[Any]):
    currency = serializers.CharField()
    spent = AmountSerializer(help_text="Votes collected here, checks included.")
    checks = serializers.IntegerField()
    budget = AmountSerializer(allow_null=True)
    left = AmountSerializer(allow_null=True)
    saved = AmountSerializer(allow_null=True, help_text="Against `fixed_overlap` votes on each finished comparison.")
    fixed_overlap = serializers.IntegerField()
    finished = serializers.IntegerField()
    to_finish = AmountSerializer(help_text="A forecast.")
    shortfall = AmountSerializer(allow_null=True, help_text="What finishing needs beyond the budget.")
    votes_per_hour = serializers.FloatField(allow_null=True)
    hours = serializers.FloatField(allow_null=True, help_text="Until the study or its budget ends, at that pace.")


class QueueView(ProjectView):
    serializer_class = QueueSerializer
    query = tuple(QueueQuerySerializer().fields)

    @extend_schema(tags=["selection"], summary="See what is asked next, and why", parameters=[QueueQuerySerializer])
    def get(self, request: Request, slug: str) -> Response:
        limit, rows = self.checked(QueueQuerySerializer, request.query_params)["limit"], queued(self.project)
        strategy = SelectionOptions.of(self.project).strategy
        return Response(self.get_serializer({"strategy": strategy, "waiting": rows.count(), "next": rows[:limit]}).data)


class BudgetView(ProjectView):
    roles = CURATORS_AND_SERVICES
    serializer_class = OutlookSerializer

    @extend_schema(tags=["selection"], summary="See the spend, the savings and a forecast")
    def get(self, request: Request, slug: str) -> Response:
        return Response(self.get_serializer(outlook_of(self.project)).data)


urlpatterns = [
    path("projects/<slug:slug>/queue/", QueueView.as_view(), name="queue"),
    path("projects/<slug:slug>/budget/", BudgetView.as_view(), name="budget"),
]
