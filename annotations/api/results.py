"""How far a study is, and its exports."""

from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from annotations.demand import StudyProgress, study_progress
from annotations.formats.download import export_response
from annotations.formats.exporting import FORMATS
from tiebreak.api.base import CURATORS_AND_SERVICES, ProjectView


class ProgressSerializer(serializers.Serializer[StudyProgress]):
    comparisons = serializers.IntegerField()
    open = serializers.IntegerField(help_text="Comparisons that still want votes.")
    wanted = serializers.IntegerField(help_text="Votes wanted in all.")
    filled = serializers.IntegerField(help_text="Those of them that have been cast.")
    percent = serializers.IntegerField()


class Progress(ProjectView):
    roles = CURATORS_AND_SERVICES

    @extend_schema(tags=["projects"], summary="See how many of the votes wanted are in", responses=ProgressSerializer)
    def get(self, request: Request, slug: str) -> Response:
        return Response(ProgressSerializer(study_progress(self.project)).data)


class Export(ProjectView):
    @extend_schema(
        tags=["files"],
        summary="Download pairs or votes as JSON Lines",
        description="It refits first if votes have come since the last fit.",
        parameters=[OpenApiParameter("format", enum=list(FORMATS), required=True)],
        responses={(200, "application/x-ndjson"): OpenApiTypes.BINARY},
    )
    def get(self, request: Request, slug: str) -> StreamingHttpResponse:
        return export_response(self.project, request.query_params.get("format", ""))
