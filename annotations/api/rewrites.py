"""The API's routes for annotators' rewrites, and a curator's decisions on them."""

from typing import Any

from django.db.models import QuerySet
from django.urls import path
from django_filters import ChoiceFilter, FilterSet
from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from annotations import rewrites
from annotations.api.records import PromptSerializer, ResponseSerializer
from annotations.models import Judgment
from annotations.vocabulary import ANNOTATORS
from annotations.votes import Review, choices
from tiebreak.api.base import CURATORS_AND_VIEWERS, ProjectRows, RowList
from tiebreak.api.bodies import Reasoned
from tiebreak.api.lists import NameFilter

TAGS = ["records"]


class RewriteSerializer(serializers.ModelSerializer[Judgment]):
    annotator = serializers.CharField(source="annotator.name", allow_null=True, help_text="Its writer.")
    prompt = PromptSerializer(source="comparison.prompt")
    original = ResponseSerializer(help_text="The response that it improves on.")
    warning = serializers.SerializerMethodField(help_text="Empty, or such as: the original lost on safety.")

    class Meta:
        model = Judgment
        fields = (
            "id",
            "comparison",
            "annotator",
            "purpose",
            "time",
            "review",
            "prompt",
            "original",
            "rewrite",
            "warning",
        )

    def get_warning(self, vote: Judgment) -> str:
        if "lost_on" not in self.context:
            # Once for a whole page.
            votes = self.parent.instance if self.parent else None
            self.context["lost_on"] = rewrites.lost_on(vote.project, votes or [vote])
        return rewrites.veto_warning(self.context["lost_on"][vote.pk])


class ReviewSerializer(Reasoned):
    decision = serializers.ChoiceField(list(rewrites.DECISIONS))


class RewriteFilter(FilterSet):  # type: ignore[misc]
    review = ChoiceFilter(choices=choices(Review))
    annotator = NameFilter(ANNOTATORS, "annotator__name")


class Rewrites(ProjectRows):
    queryset = Judgment.objects.exclude(rewrite="").select_related(*rewrites.PARTS)
    serializer_class = RewriteSerializer


@extend_schema(tags=TAGS, summary="List rewrites; the id of each is that of its vote")
class RewriteList(Rewrites, RowList):
    roles = CURATORS_AND_VIEWERS
    filterset_class = RewriteFilter

    def get_queryset(self) -> QuerySet[Any]:
        return rewrites.standing(super().get_queryset())


class RewriteReview(Rewrites):
    filter_backends = ()
    example = {"decision": "accept"}

    @extend_schema(
        tags=TAGS,
        summary="Accept or reject a rewrite, or change that decision",
        request=ReviewSerializer,
        responses={200: RewriteSerializer, 409: OpenApiResponse(description="Its writer has revised it since.")},
    )
    def post(self, request: Request, pk: int) -> Response:
        row, given = self.get_object(), self.checked(ReviewSerializer)
        rewrites.review(self.project, {row.pk: given["decision"]}, actor=self.member.name, reason=given["reason"])
        return Response(self.get_serializer(self.get_object()).data)


urlpatterns = [
    path("projects/<slug:slug>/rewrites/", RewriteList.as_view(), name="rewrites"),
    path("rewrites/<int:pk>/review/", RewriteReview.as_view(), name="rewrite-review"),
]
