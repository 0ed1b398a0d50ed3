"""The route that has a judge vote."""

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.fields import CharField, IntegerField
from rest_framework.request import Request
from rest_framework.response import Response

from annotations.judging.jobs import JUDGE
from annotations.judging.plan import HELP, Order, Plan
from tiebreak.endpoints.api import RUN_RESPONSES, RunSerializer, RunView


class JudgeOrderSerializer(RunSerializer):
    endpoint = CharField(help_text=HELP["endpoint"])
    criterion = CharField(default="", allow_blank=True, help_text=HELP["criterion"])
    limit = IntegerField(default=None, allow_null=True, min_value=1, max_value=10**9, help_text=HELP["limit"])


class JudgeView(RunView):
    serializer_class = JudgeOrderSerializer
    example = {"endpoint": "new", "limit": 100, "dry_run": True}

    @extend_schema(tags=["endpoints"], summary="Have a judge model vote, in both orders", responses=RUN_RESPONSES)
    def post(self, request: Request, slug: str) -> Response:
        return self.start(JUDGE, lambda **order: Plan(self.project, Order(**order)).estimate())


urlpatterns = [path("projects/<slug:slug>/judge/", JudgeView.as_view(), name="judge")]
