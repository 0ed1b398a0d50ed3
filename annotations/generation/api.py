"""The route that generates responses."""

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.fields import CharField, IntegerField, ListField
from rest_framework.request import Request
from rest_framework.response import Response

from annotations.generation.jobs import GENERATE
from annotations.generation.plan import HELP, MAX_SAMPLES, Order, Plan
from tiebreak.endpoints.api import RUN_RESPONSES, RunSerializer, RunView


class GenerateSerializer(RunSerializer):
    endpoints = ListField(child=CharField(), allow_empty=False, help_text=HELP["endpoints"])
    against = CharField(default="", allow_blank=True, help_text=HELP["against"])
    samples = IntegerField(default=1, min_value=1, max_value=MAX_SAMPLES, help_text=HELP["samples"])


class GenerateView(RunView):
    serializer_class = GenerateSerializer
    example = {"endpoints": ["new"], "max_cost": 5, "dry_run": True}

    @extend_schema(
        tags=["endpoints"], summary="Fill in the missing responses, and compare them", responses=RUN_RESPONSES
    )
    def post(self, request: Request, slug: str) -> Response:
        return self.start(GENERATE, lambda **order: Plan(self.project, Order(**order)).estimate())


urlpatterns = [path("projects/<slug:slug>/generate/", GenerateView.as_view(), name="generate")]
