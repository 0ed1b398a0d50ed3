from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from annotations.changes import REFIT
from tiebreak.api.base import ProjectView
from tiebreak.jobs.api import JobSerializer, accepted
from tiebreak.jobs.queue import enqueue


class FitView(ProjectView):
    serializer_class = JobSerializer

    @extend_schema(
        tags=["results"], summary="Rebuild the pairs and the ranking", request=None, responses={202: JobSerializer}
    )
    def post(self, request: Request, slug: str) -> Response:
        return accepted(request, enqueue(REFIT, self.project))


urlpatterns = [path("projects/<slug:slug>/fit/", FitView.as_view(), name="fit")]
