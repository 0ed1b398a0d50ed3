from django.shortcuts import get_object_or_404
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from annotations.models import Prompt
from learning.ranking import serializers
from learning.ranking.query import Query
from learning.ranking.reports import quick_report
from learning.ranking.responses import catch_up, ranked_responses, two_responses
from tiebreak.api.base import READERS, ProjectView
from tiebreak.jobs.api import JobSerializer, accepted
from tiebreak.jobs.models import Job


class LeaderboardView(ProjectView):
    roles = READERS
    serializer_class = serializers.LeaderboardSerializer
    query = tuple(serializers.LeaderboardQuerySerializer().fields)

    @extend_schema(
        tags=["results"],
        summary="Rank the models, best first",
        description="A large project answers 202 to options that it has not worked out since its last full refit. "
        "Ask again until it answers 200.",
        parameters=[serializers.LeaderboardQuerySerializer],
        responses={200: serializers.LeaderboardSerializer, 202: JobSerializer},
    )
    def get(self, request: Request, slug: str) -> Response:
        query = Query(**self.checked(serializers.LeaderboardQuerySerializer, request.query_params))
        report = quick_report(self.project, query)
        return accepted(request, report) if isinstance(report, Job) else Response(self.get_serializer(report).data)


class RankedResponsesView(ProjectView):
    roles = READERS
    serializer_class = serializers.RankedResponsesSerializer

    @extend_schema(tags=["results"], summary="Rank a prompt's responses, with their strengths and rewards")
    def get(self, request: Request, pk: int) -> Response:
        prompt = get_object_or_404(Prompt.objects.filter(project=self.project), pk=pk)
        catch_up(self.project)
        return Response(self.get_serializer({"prompt": pk, "responses": ranked_responses(prompt)}).data)


class PreferenceView(ProjectView):
    roles = READERS
    serializer_class = serializers.ResponsePreferenceSerializer
    query = tuple(serializers.PreferenceQuerySerializer().fields)

    @extend_schema(
        tags=["results"],
        summary="Get the probability that one response is preferred to another",
        parameters=[serializers.PreferenceQuerySerializer],
    )
    def get(self, request: Request, slug: str) -> Response:
        keys = self.checked(serializers.PreferenceQuerySerializer, request.query_params)
        catch_up(self.project)
        a, b = two_responses(self.project, **keys)
        return Response(self.get_serializer({"probability": a.beats(b), "a": a, "b": b}).data)


urlpatterns = [
    path("projects/<slug:slug>/leaderboard/", LeaderboardView.as_view(), name="leaderboard"),
    path("projects/<slug:slug>/preference/", PreferenceView.as_view(), name="preference"),
    path("prompts/<int:pk>/ranking/", RankedResponsesView.as_view(), name="prompt-ranking"),
]
