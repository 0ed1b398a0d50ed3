from django.http import HttpResponse
from django.urls import path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request

from tiebreak.api.base import EVERYONE, ProjectView
from tiebreak.images.views import picture_response


class PictureFile(ProjectView):
    roles = EVERYONE

    @extend_schema(
        tags=["files"],
        summary="Download a picture of a prompt or a response",
        responses={(200, "image/png"): OpenApiTypes.BINARY, (200, "image/jpeg"): OpenApiTypes.BINARY},
    )
    def get(self, request: Request, slug: str, key: str) -> HttpResponse:
        return picture_response(request._request, self.project, key)


urlpatterns = [path("projects/<slug:slug>/pictures/<slug:key>/", PictureFile.as_view(), name="picture")]
