"""The route that serves the report on the criteria."""

from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.fields import BooleanField, CharField, FloatField, IntegerField, ListField
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer

from learning.criteria.reports import quick_report
from tiebreak.api.base import READERS, ProjectView
from tiebreak.jobs.api import JobSerializer, accepted
from tiebreak.jobs.models import Job


class CriterionFiguresSerializer(Serializer[Any]):
    name = CharField()
    question = CharField(help_text="Empty if the settings do not list it.")
    veto = BooleanField()
    votes = IntegerField()
    leaders = ListField(child=CharField(), help_text="The models that could be first on it, the best first.")
    compared = IntegerField(help_text="The comparisons on which two or more people answered it.")
    agreement = FloatField(allow_null=True, help_text="How often two people give the same of A, B and neither.")
    alpha = FloatField(allow_null=True, help_text="Krippendorff's alpha.")
    with_overall = FloatField(allow_null=True, help_text="How often a vote takes the same side on it as overall.")
    explains = FloatField(allow_null=True, help_text="Its share of the variance of the overall vote.")


class CriteriaReportSerializer(Serializer[Any]):
    overall = CriterionFiguresSerializer()
    criteria = CriterionFiguresSerializer(many=True)
    explained = FloatField(allow_null=True, help_text="The sum of the criteria's `explains`.")
    summary = CharField()
    stale = BooleanField(help_text="The project is large, and has changed since its last full refit.")


class CriteriaView(ProjectView):
    roles = READERS
    serializer_class = CriteriaReportSerializer

    @extend_schema(
        tags=["results"],
        summary="Report on each criterion, and on which explain the overall vote",
        description="A large project answers 202 until it has worked the report out. Ask again until it answers 200.",
        responses={200: CriteriaReportSerializer, 202: JobSerializer},
    )
    def get(self, request: Request, slug: str) -> Response:
        report = quick_report(self.project)
        return accepted(request, report) if isinstance(report, Job) else Response(self.get_serializer(report).data)


urlpatterns = [path("projects/<slug:slug>/criteria/", CriteriaView.as_view(), name="criteria")]
