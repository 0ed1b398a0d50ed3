"""The API's routes for gold. A file of gold goes to the imports route instead, with the kind `gold`."""

from typing import Any

from django.urls import path
from django_filters import FilterSet
from drf_spectacular.utils import extend_schema, extend_schema_view, inline_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from annotations.api.records import ComparisonSerializer
from annotations.gold import questions
from annotations.models import Gold
from tiebreak.api.base import ProjectRows, RowDetail, RowList
from tiebreak.api.bodies import Body
from tiebreak.api.lists import FlagFilter, NameFilter
from tiebreak.db import bulk
from tiebreak.projects.vocabulary import Vocabulary, fixed

TAGS = ["gold"]


class GoldSerializer(serializers.ModelSerializer[Gold]):
    comparison = ComparisonSerializer()
    winner = serializers.SerializerMethodField(help_text="a, b or tie.")
    answers = serializers.IntegerField()
    passed = serializers.IntegerField()

    class Meta:
        model = Gold
        fields = ("id", "winner", "explanation", "source", "is_active", "answers", "passed", "comparison")

    def get_winner(self, row: Gold) -> str:
        return questions.WINNERS[row.direction]


class NewGoldSerializer(Body):
    prompt = serializers.JSONField(help_text="A string, or the messages of a chat.")
    response_a = serializers.CharField(allow_blank=True, trim_whitespace=False)
    response_b = serializers.CharField(allow_blank=True, trim_whitespace=False)
    winner = serializers.ChoiceField(list(questions.DIRECTIONS))
    explanation = serializers.CharField(default="", allow_blank=True)


class GoldChangeSerializer(Body):
    winner = serializers.ChoiceField(list(questions.DIRECTIONS), required=False)
    explanation = serializers.CharField(required=False, allow_blank=True)
    is_active = serializers.BooleanField(required=False, help_text="False retires it.")


class PromotionSerializer(Body):
    comparisons = serializers.ListField(
        child=serializers.IntegerField(min_value=1, max_value=2**63 - 1), max_length=bulk.CHUNK
    )


class CandidateSerializer(serializers.Serializer[Any]):
    comparison = serializers.IntegerField()
    voters = serializers.IntegerField()
    winner = serializers.SerializerMethodField()

    def get_winner(self, row: dict[str, int]) -> str:
        return "a" if row["low"] > 0 else "b"


class GoldFilter(FilterSet):  # type: ignore[misc]
    source = NameFilter(Vocabulary("source", fixed(*Gold.Source.values)))
    is_active = FlagFilter()


class GoldRows(ProjectRows):
    queryset = questions.with_results(Gold.objects.all()).select_related(
        "comparison__prompt", "comparison__response_a", "comparison__response_b"
    )
    serializer_class = GoldSerializer

    def described(self, row: Gold) -> Any:
        return self.get_serializer(self.get_queryset().get(pk=row.pk)).data


@extend_schema(tags=TAGS)
@extend_schema_view(get=extend_schema(summary="List gold, with how often each is passed"))
class GoldList(GoldRows, RowList):
    filterset_class = GoldFilter
    example = {"prompt": "What is 17 times 3?", "response_a": "51", "response_b": "41", "winner": "a"}

    @extend_schema(summary="Write a gold comparison", request=NewGoldSerializer, responses={201: GoldSerializer})
    def post(self, request: Request, slug: str) -> Response:
        row = questions.write_gold(self.project, actor=self.member.name, **self.checked(NewGoldSerializer))
        return Response(self.described(row), status=201)


@extend_schema(tags=TAGS)
@extend_schema_view(get=extend_schema(summary="Read a gold comparison"))
class GoldDetail(GoldRows, RowDetail):
    example = {"is_active": True}

    @extend_schema(summary="Edit, retire or restore gold", request=GoldChangeSerializer, responses=GoldSerializer)
    def patch(self, request: Request, pk: int) -> Response:
        row = self.get_object()
        questions.edit_gold(row, actor=self.member.name, **self.checked(GoldChangeSerializer))
        return Response(self.described(row))


@extend_schema(tags=TAGS)
class Starter(GoldRows):
    @extend_schema(
        summary="Add the starter gold",
        request=None,
        responses=inline_serializer("StarterGold", {"added": serializers.IntegerField()}),
    )
    def post(self, request: Request, slug: str) -> Response:
        return Response({"added": questions.add_starter_gold(self.project, actor=self.member.name)})


@extend_schema(tags=TAGS)
class Candidates(GoldRows):
    pagination_class = None
    filter_backends = ()
    example = {"comparisons": [1]}

    @extend_schema(
        summary=f"List up to {bulk.CHUNK:,} unanimous comparisons, the best supported first",
        responses=CandidateSerializer(many=True),
    )
    def get(self, request: Request, slug: str) -> Response:
        return Response(CandidateSerializer(questions.unanimous(self.project)[: bulk.CHUNK], many=True).data)

    @extend_schema(
        summary="Promote unanimous comparisons to gold",
        request=PromotionSerializer,
        responses={201: GoldSerializer(many=True)},
    )
    def post(self, request: Request, slug: str) -> Response:
        rows = questions.promote(self.project, self.checked(PromotionSerializer)["comparisons"], actor=self.member.name)
        promoted = self.get_queryset().filter(pk__in=[row.pk for row in rows]).order_by("pk")
        return Response(self.get_serializer(promoted, many=True).data, status=201)


urlpatterns = [
    path("projects/<slug:slug>/gold/", GoldList.as_view(), name="gold-list"),
    path("projects/<slug:slug>/gold/starter/", Starter.as_view(), name="gold-starter"),
    path("projects/<slug:slug>/gold/candidates/", Candidates.as_view(), name="gold-candidates"),
    path("gold/<int:pk>/", GoldDetail.as_view(), name="gold"),
]
