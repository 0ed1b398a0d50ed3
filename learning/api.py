"""The routes that start a refit or a simulation."""

from dataclasses import Field, asdict, fields
from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from annotations.changes import REFIT
from learning.jobs import SIMULATE
from learning.simulation.study import Study
from tiebreak.api.base import ProjectView
from tiebreak.api.bodies import Body
from tiebreak.jobs.api import JobSerializer, accepted
from tiebreak.jobs.queue import enqueue


class FitView(ProjectView):
    serializer_class = JobSerializer

    @extend_schema(
        tags=["results"], summary="Rebuild the pairs and the ranking", request=None, responses={202: JobSerializer}
    )
    def post(self, request: Request, slug: str) -> Response:
        return accepted(request, enqueue(REFIT, self.project))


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


class SimulateView(ProjectView):
    serializer_class = StudySerializer

    @extend_schema(tags=["selection"], summary="Size a study on a simulated crowd", responses={202: JobSerializer})
    def post(self, request: Request, slug: str) -> Response:
        study = Study(**self.checked(StudySerializer))
        return accepted(request, enqueue(SIMULATE, self.project, asdict(study)))


urlpatterns = [
    path("projects/<slug:slug>/fit/", FitView.as_view(), name="fit"),
    path("projects/<slug:slug>/simulate/", SimulateView.as_view(), name="simulate"),
]
