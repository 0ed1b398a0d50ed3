"""The routes of curation: decisions about annotators, their previews, the adjudication queue and rulings."""

from functools import partial
from typing import Any

from django.db.models import QuerySet
from django.urls import path
from drf_spectacular.utils import OpenApiParameter, extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from annotations import adjudication, curation
from annotations.api.records import ComparisonSerializer, JudgmentSerializer
from annotations.models import Comparison
from annotations.votes import MAX_REASON_LENGTH
from learning.trust.decisions import PREVIEW, find_annotators
from tiebreak.api.base import ProjectRows, RowList
from tiebreak.api.bodies import Body
from tiebreak.api.projects import AuditEntrySerializer
from tiebreak.jobs.api import JobSerializer, accepted
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.models import AuditEntry

document = partial(extend_schema, tags=["curation"])


class NamesSerializer(Body):
    annotators = serializers.ListField(child=serializers.CharField(), allow_empty=False, help_text="Their names.")


class ReasonSerializer(Body):
    reason = serializers.CharField(max_length=MAX_REASON_LENGTH)


class DecisionSerializer(NamesSerializer, ReasonSerializer):
    decision = serializers.ChoiceField(list(curation.DECISIONS))
    weight = serializers.FloatField(required=False, help_text="From 0 to 1, with the decision weigh.")


class RulingSerializer(Body):
    winner = serializers.CharField(help_text="a, b, tie or both_bad.")
    reason = serializers.CharField(required=False, allow_blank=True)


class QueuedSerializer(ComparisonSerializer):
    causes = serializers.ListField(child=serializers.CharField())

    class Meta(ComparisonSerializer.Meta):
        fields = (*ComparisonSerializer.Meta.fields, "causes")


class Decisions(ProjectRows):
    queryset = AuditEntry.objects.filter(details__has_keys=["annotator", "before"])
    serializer_class = AuditEntrySerializer


@document(summary="List decisions about annotators")
class DecisionList(Decisions, RowList):
    example = {"annotators": ["simulated-04"], "decision": "watch", "reason": "Seems to vote at random."}

    @document(
        summary="Decide about annotators, and queue a refit",
        request=DecisionSerializer,
        responses=inline_serializer("Decided", {"results": AuditEntrySerializer(many=True)}),
    )
    def post(self, request: Request, slug: str) -> Response:
        given = self.checked(DecisionSerializer)
        annotators = find_annotators(self.project, given.pop("annotators"))
        entries = curation.decide(self.project, annotators, actor=self.member.name, **given)
        return Response({"results": self.get_serializer(entries, many=True).data})


class Undo(Decisions):
    @document(summary="Undo a decision", request=ReasonSerializer)
    def post(self, request: Request, pk: int) -> Response:
        entry = curation.undo(self.get_object(), actor=self.member.name, **self.checked(ReasonSerializer))
        return Response(self.get_serializer(entry).data)


class Preview(Decisions):
    example = {"annotators": ["simulated-04"]}

    @document(
        summary="Work out what excluding annotators would change",
        request=NamesSerializer,
        responses={202: JobSerializer},
    )
    def post(self, request: Request, slug: str) -> Response:
        annotators = find_annotators(self.project, self.checked(NamesSerializer)["annotators"])
        return accepted(request, enqueue(PREVIEW, self.project, {"annotators": [one.pk for one in annotators]}))


@document(
    summary="List the comparisons that await a ruling",
    parameters=[OpenApiParameter("cause", description="Such as disputed or skipped.")],
)
class Queue(RowList):
    queryset = Comparison.objects.select_related("prompt", "response_a", "response_b")
    serializer_class = QueuedSerializer
    query = ("cause",)

    def filter_queryset(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset & adjudication.queue(self.project, self.request.query_params.get("cause", ""))

    def paginate_queryset(self, queryset: Any) -> list[Any]:
        page = list(super().paginate_queryset(queryset) or ())
        causes = adjudication.causes_of(self.project, page)
        for comparison in page:
            comparison.causes = causes[comparison.pk]
        return page


class Ruling(ProjectRows):
    queryset = Comparison.objects.all()
    serializer_class = JudgmentSerializer
    example = {"winner": "a"}

    @document(
        summary="Rule on a comparison, in place of its votes",
        request=RulingSerializer,
        responses={200: JudgmentSerializer, 201: JudgmentSerializer},
    )
    def put(self, request: Request, pk: int) -> Response:
        ruling, new = adjudication.rule(self.get_object(), actor=self.member.name, **self.checked(RulingSerializer))
        return Response(self.get_serializer(ruling).data, status=201 if new else 200)

    @document(summary="Withdraw a comparison's ruling")
    def delete(self, request: Request, pk: int) -> Response:
        adjudication.withdraw(self.get_object(), actor=self.member.name)
        return Response(status=204)


urlpatterns = [
    path("projects/<slug:slug>/decisions/", DecisionList.as_view(), name="decisions"),
    path("projects/<slug:slug>/decisions/preview/", Preview.as_view(), name="decision-preview"),
    path("decisions/<int:pk>/undo/", Undo.as_view(), name="decision-undo"),
    path("projects/<slug:slug>/adjudication/", Queue.as_view(), name="adjudication"),
    path("comparisons/<int:pk>/ruling/", Ruling.as_view(), name="ruling"),
]
