from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from tiebreak.api.base import CURATORS_AND_SERVICES, ProjectView


class LeaderboardQuerySerializer(serializers.Serializer[Any]):
    plain = serializers.BooleanField(default=False, help_text="Count every vote alike, and ties as half wins.")
    category = serializers.CharField(default="", allow_blank=True, help_text="Use only this category's votes.")


class StandingSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    score = serializers.FloatField(help_text="Natural log-odds, with mean 0.")
    low = serializers.FloatField(help_text="The lower end of the score's 95% interval.")
    high = serializers.FloatField(help_text="The upper end of the score's 95% interval.")
    rating = serializers.FloatField(help_text="1000 + 400·score/ln 10.")
    rank = serializers.IntegerField(help_text="From 1. Equal scores share a rank.")
    votes = serializers.IntegerField()


class LeaderboardSerializer(serializers.Serializer[Any]):
    votes = serializers.IntegerField(help_text="Those between two different named models.")
    models = StandingSerializer(many=True)
    note = serializers.CharField(required=False, help_text="Why there are no models, if there are none.")


class LeaderboardView(ProjectView):
    roles = CURATORS_AND_SERVICES
    serializer_class = LeaderboardSerializer

    @extend_schema(
        tags=["results"],
        summary="Rank the models, best first, on all votes so far",
        parameters=[LeaderboardQuerySerializer],
    )
    def get(self, request: Request, slug: str) -> Response:
        # Imported here, so that a process that only serves forms never loads scipy.
        from learning.ranking.current import current_leaderboard

        query = LeaderboardQuerySerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        return Response(self.get_serializer(current_leaderboard(self.project, **query.validated_data)).data)


urlpatterns = [path("projects/<slug:slug>/leaderboard/", LeaderboardView.as_view(), name="leaderboard")]
