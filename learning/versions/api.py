from typing import Any

from django.db.models import Q
from django.urls import path
from django_filters import FilterSet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from learning.versions.models import GateDecision, ModelVersion
from learning.versions.swapping import ACTIVATION, ROLLBACK, activate, roll_back
from tiebreak.api.base import CURATORS_AND_VIEWERS, READERS, ProjectRows, ProjectView, RowList
from tiebreak.api.fields import Body
from tiebreak.api.filters import NameFilter
from tiebreak.api.pagination import NewestFirst
from tiebreak.projects.models import Project
from tiebreak.projects.vocabulary import Vocabulary, stored

# Each kind of model adds its name, in its own `api` module.
KINDS = Vocabulary("kind of model", stored(ModelVersion, "kind"))


def _decisions(project: Project) -> list[str]:
    # Here, so that the server starts without the mathematics.
    from learning.stats import gate

    verdicts = [gate.SWAP, gate.NO_IMPROVEMENT, gate.REGRESSION, gate.NO_DATA, gate.BELOW_THRESHOLD, gate.ERROR]
    return [*verdicts, ROLLBACK, ACTIVATION]


class VersionFilter(FilterSet):  # type: ignore[misc]
    kind = NameFilter(KINDS)


class GateDecisionFilter(VersionFilter):
    decision = NameFilter(Vocabulary("decision", _decisions, stored(GateDecision, "decision")))


class VersionSerializer(serializers.ModelSerializer[ModelVersion]):
    active = serializers.BooleanField()

    class Meta:
        model = ModelVersion
        fields = ("id", "kind", "number", "active", "created", "encoder", "revision", "settings", "metrics")


class GateDecisionSerializer(serializers.ModelSerializer[GateDecision]):
    class Meta:
        model = GateDecision
        exclude = ("project",)


class SwapReasonSerializer(Body):
    reason = serializers.CharField(default="", allow_blank=True, max_length=5000)


class RollbackSerializer(SwapReasonSerializer):
    kind = serializers.SlugField(max_length=32, help_text="The kind of model, such as reward.")


class SwapSerializer(serializers.Serializer[Any]):
    decision = serializers.CharField()
    reason = serializers.CharField()
    swapped = serializers.BooleanField()
    version = serializers.IntegerField(help_text="The number of the version that now serves.")


@extend_schema(tags=["versions"], summary="List trained versions")
class Versions(RowList):
    roles = READERS
    queryset = ModelVersion.objects.annotate(active=Q(serving__isnull=False))
    serializer_class = VersionSerializer
    pagination_class = NewestFirst
    filterset_class = VersionFilter


@extend_schema(tags=["versions"], summary="List the gate's decisions")
class Decisions(RowList):
    roles = CURATORS_AND_VIEWERS
    queryset = GateDecision.objects.all()
    serializer_class = GateDecisionSerializer
    pagination_class = NewestFirst
    filterset_class = GateDecisionFilter


class Activate(ProjectRows):
    queryset = ModelVersion.objects.all()
    filter_backends = ()

    @extend_schema(
        tags=["versions"], summary="Serve this version", request=SwapReasonSerializer, responses=SwapSerializer
    )
    def post(self, request: Request, pk: int) -> Response:
        return Response(activate(self.get_object(), actor=self.member.name, **self.checked(SwapReasonSerializer)))


class RollBack(ProjectView):
    example = {"kind": "reward"}

    @extend_schema(
        tags=["versions"], summary="Go back one version", request=RollbackSerializer, responses=SwapSerializer
    )
    def post(self, request: Request, slug: str) -> Response:
        return Response(roll_back(self.project, actor=self.member.name, **self.checked(RollbackSerializer)))


urlpatterns = [
    path("projects/<slug:slug>/versions/", Versions.as_view(), name="versions"),
    path("projects/<slug:slug>/versions/rollback/", RollBack.as_view(), name="rollback"),
    path("projects/<slug:slug>/gate-decisions/", Decisions.as_view(), name="gate-decisions"),
    path("versions/<int:pk>/activate/", Activate.as_view(), name="activate-version"),
]
