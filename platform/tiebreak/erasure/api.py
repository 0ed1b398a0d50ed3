"""The API's route that deletes a project."""

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from tiebreak.api.base import ProjectView
from tiebreak.api.bodies import CORRECTION_TAGS, Body, Counts, Report
from tiebreak.erasure import deletion


class DeletionSerializer(Body):
    confirm = serializers.CharField(help_text="The project's slug, once more.")


class DeletionReportSerializer(Report):
    deleted = serializers.BooleanField()
    rows = Counts()


@extend_schema(tags=CORRECTION_TAGS, responses=DeletionReportSerializer)
class Deletion(ProjectView):
    @extend_schema(summary="Count what deleting the project would remove")
    def get(self, request: Request, slug: str) -> Response:
        return Response(deletion.preview_deletion(self.project))

    @extend_schema(summary="Delete the project for good, with its tokens", request=DeletionSerializer)
    def post(self, request: Request, slug: str) -> Response:
        deletion.check_confirmed(self.project, self.checked(DeletionSerializer)["confirm"])
        return Response(deletion.delete_project(self.project, actor=self.member.name))


urlpatterns = [path("projects/<slug:slug>/deletion/", Deletion.as_view(), name="delete-project")]
