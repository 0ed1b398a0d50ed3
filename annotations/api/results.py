"""The API's routes for a study's progress and its exports."""

from django import forms
from django.http import StreamingHttpResponse
from django.urls import path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from annotations.demand import StudyProgress, study_progress
from annotations.exports import files
from annotations.exports.options import REPEATABLE, ExportForm, YesNoField, read_options
from tiebreak.api.base import CURATORS_AND_VIEWERS, READERS, ProjectView
from tiebreak.files.writers import CONTAINERS
from tiebreak.projects.models import Role


class ProgressSerializer(serializers.Serializer[StudyProgress]):
    comparisons = serializers.IntegerField()
    open = serializers.IntegerField(help_text="Comparisons that still want votes.")
    wanted = serializers.IntegerField(help_text="Votes wanted in all.")
    filled = serializers.IntegerField(help_text="Those of them that have been cast.")
    percent = serializers.IntegerField()


class Progress(ProjectView):
    roles = READERS

    @extend_schema(tags=["projects"], summary="See how many of the votes wanted are in", responses=ProgressSerializer)
    def get(self, request: Request, slug: str) -> Response:
        return Response(ProgressSerializer(study_progress(self.project)).data)


def _export_parameters() -> list[OpenApiParameter]:
    kinds = {forms.FloatField: float, forms.IntegerField: int, YesNoField: bool}
    return [
        OpenApiParameter(
            name,
            kinds.get(type(field), str),
            required=field.required,
            description=str(field.help_text),
            enum=[value for value, _ in getattr(field, "choices", ()) if value] or None,
            many=name in REPEATABLE or None,
        )
        for name, field in ExportForm.base_fields.items()
    ]


class Export(ProjectView):
    roles = CURATORS_AND_VIEWERS
    query, repeatable = tuple(ExportForm.base_fields), REPEATABLE

    @extend_schema(
        tags=["files"],
        summary="Download pairs or votes",
        description="It refits first if votes have come since the last fit. Several files come as a zip. "
        "The header X-Tiebreak-Split describes a split. With dry_run, the answer is a JSON report of counts and notes.",
        parameters=_export_parameters(),
        responses={
            (200, media_type): OpenApiTypes.BINARY
            for media_type in (*(each.media_type for each in CONTAINERS.values()), "application/zip")
        },
    )
    def get(self, request: Request, slug: str) -> StreamingHttpResponse | Response:
        options = read_options(request.query_params)
        export = files.Export(self.project, options, read_only=self.member.role == Role.VIEWER)
        return Response(export.count()) if options.dry_run else files.export_response(export)


urlpatterns = [
    path("projects/<slug:slug>/progress/", Progress.as_view(), name="progress"),
    path("projects/<slug:slug>/export/", Export.as_view(), name="export"),
]
