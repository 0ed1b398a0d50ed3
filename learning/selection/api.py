from dataclasses import Field, asdict, fields
from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from annotations.models import Comparison
from learning.selection.jobs import SIMULATE
from learning.selection.options import SelectionOptions
from learning.selection.outlook import outlook_of
from learning.selection.reasons import EXPLANATIONS, queued, reason_for
from learning.simulation.study import Study
from tiebreak.api.base import CURATORS_AND_SERVICES, ProjectView
from tiebreak.api.fields import Body
from tiebreak.jobs.api import JobSerializer, accepted
from tiebreak.jobs.queue import enqueue


class QueueQuerySerializer(serializers.Serializer[Any]):
    limit = serializers.IntegerField(default=100, min_value=1, max_value=1000)


class NextComparisonSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(help_text="The comparison's.")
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


class StudySerializer(Body):
    def get_fields(self) -> dict[str, Any]:
        return {field.name: _study_field(field) for field in fields(Study)}


def _study_field(field: Field[Any]) -> Any:
    facts = field.metadata
    shared: dict[str, Any] = {"default": field.default, "help_text": facts["help"]}
    if "choices" in facts:
        return serializers.ChoiceField(facts["choices"], **shared)
    number = serializers.IntegerField if field.type is int else serializers.FloatField
    return number(min_value=facts["low"], max_value=facts["high"], **shared)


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


class SimulateView(ProjectView):
    serializer_class = StudySerializer

    @extend_schema(tags=["selection"], summary="Size a study on a simulated crowd", responses={202: JobSerializer})
    def post(self, request: Request, slug: str) -> Response:
        study = Study(**self.checked(StudySerializer))
        return accepted(request, enqueue(SIMULATE, self.project, asdict(study)))


urlpatterns = [
    path("projects/<slug:slug>/simulate/", SimulateView.as_view(), name="simulate"),
    path("projects/<slug:slug>/queue/", QueueView.as_view(), name="queue"),
    path("projects/<slug:slug>/budget/", BudgetView.as_view(), name="budget"),
]
