"""The API's routes that list model versions and gate decisions, and that activate, reject or roll back a version."""

from functools import partial
from typing import Any

from django.urls import path
from django_filters import FilterSet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from learning.stats import gate
from learning.versions.lineage import LEARNERS
from learning.versions.models import OTHER_DECISIONS, GateDecision, ModelVersion
from learning.versions.serving import state_of, with_states
from learning.versions.swapping import activate, reject, roll_back
from tiebreak.api.base import CURATORS_AND_VIEWERS, READERS, ProjectRows, ProjectView, RowList
from tiebreak.api.bodies import Body
from tiebreak.api.lists import NameFilter, NewestFirst
from tiebreak.projects.vocabulary import Vocabulary, fixed, stored

KINDS = Vocabulary("kind of model", lambda project: LEARNERS, stored(ModelVersion, "kind"))
VERDICTS = (gate.SWAP, gate.NO_IMPROVEMENT, gate.REGRESSION, gate.NO_DATA, gate.BELOW_THRESHOLD, gate.ERROR)

document = partial(extend_schema, tags=["versions"])


class VersionFilter(FilterSet):  # type: ignore[misc]
    kind = NameFilter(KINDS)


class GateDecisionFilter(VersionFilter):
    decision = NameFilter(Vocabulary("decision", fixed(*VERDICTS, *OTHER_DECISIONS), stored(GateDecision, "decision")))


class VersionSerializer(serializers.ModelSerializer[ModelVersion]):
    active = serializers.BooleanField()
    state = serializers.SerializerMethodField(help_text="active, replaced, held, rejected or tainted.")
    withdrawn = serializers.ListField(
        child=serializers.CharField(), help_text="What has become of data that it learned from. Empty if it is clean."
    )

    class Meta:
        model = ModelVersion
        fields: tuple[str, ...] = ("id", "kind", "number", "active", "state", "withdrawn")
        fields += ("created", "encoder", "encoder_revision", "revision", "settings", "metrics")

    def get_state(self, version: ModelVersion) -> str:
        return state_of(version)


class GateDecisionSerializer(serializers.ModelSerializer[GateDecision]):
    class Meta:
        model = GateDecision
        exclude = ("project",)


class SwapReasonSerializer(Body):
    reason = serializers.CharField(default="", allow_blank=True, max_length=5000)


class ActivationSerializer(SwapReasonSerializer):
    force = serializers.BooleanField(default=False, help_text="Serve it although it is tainted or was rejected.")


class RollbackSerializer(SwapReasonSerializer):
    kind = serializers.SlugField(max_length=32, help_text="The kind of model, such as reward.")


class SwapSerializer(serializers.Serializer[Any]):
    decision = serializers.CharField()
    reason = serializers.CharField()
    swapped = serializers.BooleanField()
    version = serializers.IntegerField(help_text="The number of the version that now serves, or that was rejected.")


class ReviewSerializer(serializers.Serializer[Any]):
    versions = serializers.ListField(child=serializers.DictField(), help_text="Those that learned from it.")
    notes = serializers.ListField(child=serializers.CharField(), help_text="What that means for serving, in sentences.")


@document(summary="List trained versions")
class Versions(RowList):
    roles = READERS
    queryset = with_states()
    serializer_class = VersionSerializer
    pagination_class = NewestFirst
    filterset_class = VersionFilter


@document(summary="List the gate's decisions")
class Decisions(RowList):
    roles = CURATORS_AND_VIEWERS
    queryset = GateDecision.objects.all()
    serializer_class = GateDecisionSerializer
    pagination_class = NewestFirst
    filterset_class = GateDecisionFilter


class Activate(ProjectRows):
    queryset = ModelVersion.objects.all()

    @document(summary="Serve this version", request=ActivationSerializer, responses=SwapSerializer)
    def post(self, request: Request, pk: int) -> Response:
        return Response(activate(self.get_object(), actor=self.member.name, **self.checked(ActivationSerializer)))


class Reject(ProjectRows):
    queryset = ModelVersion.objects.all()

    @document(summary="Reject a held version", request=SwapReasonSerializer, responses=SwapSerializer)
    def post(self, request: Request, pk: int) -> Response:
        return Response(reject(self.get_object(), actor=self.member.name, **self.checked(SwapReasonSerializer)))


class RollBack(ProjectView):
    example = {"kind": "reward"}

    @document(summary="Go back one version", request=RollbackSerializer, responses=SwapSerializer)
    def post(self, request: Request, slug: str) -> Response:
        return Response(roll_back(self.project, actor=self.member.name, **self.checked(RollbackSerializer)))


urlpatterns = [
    path("projects/<slug:slug>/versions/", Versions.as_view(), name="versions"),
    path("projects/<slug:slug>/versions/rollback/", RollBack.as_view(), name="rollback"),
    path("projects/<slug:slug>/gate-decisions/", Decisions.as_view(), name="gate-decisions"),
    path("versions/<int:pk>/activate/", Activate.as_view(), name="activate-version"),
    path("versions/<int:pk>/reject/", Reject.as_view(), name="reject-version"),
]
