"""The routes that serve the leaderboard and the strengths of responses."""

from typing import Any

from django.db.models import BigIntegerField
from django.shortcuts import get_object_or_404
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.fields import BooleanField, CharField, ChoiceField, FloatField, IntegerField, ListField
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer

from annotations.models import Prompt
from annotations.models.comparisons import LABEL_LENGTH
from learning.ranking.reports import HELP, Query, quick_report
from learning.ranking.strengths import ranked_responses, refit_if_cheap, two_responses
from learning.stats.ranking.standings import JUDGE_MODES
from tiebreak.api.base import READERS, ProjectView
from tiebreak.errors import Forbidden
from tiebreak.jobs.api import JobSerializer, accepted
from tiebreak.jobs.models import Job


def _text(help_text: str) -> CharField:
    return CharField(default="", allow_blank=True, max_length=LABEL_LENGTH, help_text=help_text)


def _estimate(help_text: str) -> FloatField:
    return FloatField(allow_null=True, help_text=f"{help_text} Null if the two are not comparable.")


class LeaderboardQuerySerializer(Serializer[Any]):
    plain = BooleanField(default=False, help_text=HELP["plain"])
    style_control = BooleanField(default=False, help_text=HELP["style_control"])
    with_judges = BooleanField(default=False, help_text=HELP["with_judges"])
    criterion = _text(HELP["criterion"])
    category = _text(HELP["category"])
    where = ListField(child=CharField(), default=list, help_text=f"FIELD=VALUE. {HELP['where']}")
    by = ListField(child=CharField(), default=list, help_text=HELP["by"])
    since = _text(HELP["since"])
    until = _text(HELP["until"])
    a = _text("A model to set head to head with `b`.")
    b = _text("A model to set head to head with `a`.")
    win_rates = BooleanField(default=False, help_text=HELP["win_rates"])


class StandingSerializer(Serializer[Any]):
    name = CharField()
    score = FloatField(help_text="Natural log-odds, with mean 0.")
    low = FloatField(help_text="The lower end of the score's 95% interval.")
    high = FloatField(help_text="The upper end of the score's 95% interval.")
    rating = FloatField(help_text="1000 + 400·score/ln 10.")
    rank = IntegerField(help_text="From 1. Equal scores share a rank.")
    rank_low = IntegerField(help_text="The best rank that the votes allow.")
    rank_high = IntegerField(help_text="The worst rank that the votes allow.")
    group = IntegerField(help_text="Scores compare only within a group.")
    votes = IntegerField()


class StyleEffectSerializer(Serializer[Any]):
    name = CharField()
    coefficient = FloatField(help_text="The log-odds gained by a lead of one standard deviation.")
    low = FloatField()
    high = FloatField()


class MatchupSerializer(Serializer[Any]):
    a = CharField()
    b = CharField()
    comparable = BooleanField()
    votes = IntegerField(help_text="The votes cast between these two.")
    win_probability = _estimate("A's expected share of a vote, a tie counting as a half.")
    tie_probability = _estimate("The probability that a vote favours neither.")
    better_probability = _estimate("The probability that A's true score is the higher.")
    difference = _estimate("A's score minus B's.")
    low = _estimate("The lower end of the difference's 95% interval.")
    high = _estimate("Its upper end.")
    verdict = CharField()


class WinRatesSerializer(Serializer[Any]):
    models = ListField(child=CharField())
    observed = ListField(child=ListField(child=FloatField(allow_null=True)), help_text="The row against the column.")
    predicted = ListField(child=ListField(child=FloatField(allow_null=True)))
    votes = ListField(child=ListField(child=IntegerField()))


class OmissionSerializer(Serializer[Any]):
    reason = CharField()
    votes = IntegerField()
    why = CharField(help_text="The reason in words.")
    remedy = CharField(help_text="What would make them count.")


class JudgeUseSerializer(Serializer[Any]):
    mode = ChoiceField(JUDGE_MODES, help_text="`alone` means that no person's vote is behind the result.")
    judged = IntegerField(help_text="The comparisons that judge models voted on.")
    labels = IntegerField(help_text="Those of them that people labelled at random.")
    gain = FloatField(help_text="The variance of people alone over that of the result.")
    note = CharField()


class BoardSerializer(Serializer[Any]):
    votes = IntegerField(help_text="Those between two different named models.")
    models = StandingSerializer(many=True)
    method = CharField(help_text="How the intervals were made.")
    warnings = ListField(child=CharField())
    verdict = CharField()
    tie_probability = FloatField(help_text="The weighted share of votes that favour neither side.")
    groups = IntegerField(help_text="How many groups of models there are that never met.")
    style = StyleEffectSerializer(many=True)  # type: ignore[assignment]
    left_out = OmissionSerializer(many=True, required=False, help_text="Votes that do not count, by reason.")
    judges = JudgeUseSerializer(required=False, help_text="With `with_judges`.")
    matchup = MatchupSerializer(required=False)
    note = CharField(required=False, help_text="Why there are no models, if there are none.")


class SliceBoardSerializer(BoardSerializer):
    by = CharField(help_text="The field.")
    value = CharField(help_text="Its value, which is `(none)` for the votes that have none.")


class LeaderboardSerializer(BoardSerializer):
    stale = BooleanField(help_text="The project is large, and has changed since its last full refit.")
    criterion = CharField(required=False, help_text="With `criterion`.")
    win_rates = WinRatesSerializer(required=False)
    slices = SliceBoardSerializer(many=True, required=False, help_text="With `by`, a leaderboard for each value.")


class RatedResponseSerializer(Serializer[Any]):
    id = IntegerField(source="response.pk")
    model = CharField(source="response.model")
    text = CharField(source="response.text")
    strength = FloatField(help_text="In log-odds, on the scale of the models' scores.")
    variance = FloatField()
    reward = FloatField(help_text="The setting `reward_beta` times the strength.")
    votes = IntegerField()


class RankedResponsesSerializer(Serializer[Any]):
    prompt = IntegerField()
    responses = RatedResponseSerializer(many=True)


class PreferenceQuerySerializer(Serializer[Any]):
    a = IntegerField(min_value=1, max_value=BigIntegerField.MAX_BIGINT, help_text="A response's id.")
    b = IntegerField(min_value=1, max_value=BigIntegerField.MAX_BIGINT, help_text="Another response's id.")


class ResponsePreferenceSerializer(Serializer[Any]):
    probability = FloatField(help_text="The probability that A is preferred to B.")
    a = RatedResponseSerializer()
    b = RatedResponseSerializer()


class LeaderboardView(ProjectView):
    roles = READERS
    serializer_class = LeaderboardSerializer
    query, repeatable = tuple(LeaderboardQuerySerializer().fields), ("where", "by")

    @extend_schema(
        tags=["results"],
        summary="Rank the models, best first",
        description="A large project answers 202 to options that it has not worked out since its last full refit. "
        "Ask again until it answers 200.",
        parameters=[LeaderboardQuerySerializer],
        responses={200: LeaderboardSerializer, 202: JobSerializer},
    )
    def get(self, request: Request, slug: str) -> Response:
        query = Query(**self.checked(LeaderboardQuerySerializer, request.query_params))
        if self.is_service and query.names_annotators:
            raise Forbidden("A service may not slice by annotator or metadata. Use a curator's or a viewer's token.")
        report = quick_report(self.project, query)
        return accepted(request, report) if isinstance(report, Job) else Response(self.get_serializer(report).data)


class RankedResponsesView(ProjectView):
    roles = READERS
    serializer_class = RankedResponsesSerializer

    @extend_schema(tags=["results"], summary="Rank a prompt's responses, with their strengths and rewards")
    def get(self, request: Request, pk: int) -> Response:
        prompt = get_object_or_404(Prompt.objects.filter(project=self.project), pk=pk)
        refit_if_cheap(self.project)
        return Response(self.get_serializer({"prompt": pk, "responses": ranked_responses(prompt)}).data)


class PreferenceView(ProjectView):
    roles = READERS
    serializer_class = ResponsePreferenceSerializer
    query = tuple(PreferenceQuerySerializer().fields)

    @extend_schema(
        tags=["results"],
        summary="Get the probability that one response is preferred to another",
        parameters=[PreferenceQuerySerializer],
    )
    def get(self, request: Request, slug: str) -> Response:
        keys = self.checked(PreferenceQuerySerializer, request.query_params)
        refit_if_cheap(self.project)
        a, b = two_responses(self.project, **keys)
        return Response(self.get_serializer({"probability": a.beats(b), "a": a, "b": b}).data)


urlpatterns = [
    path("projects/<slug:slug>/leaderboard/", LeaderboardView.as_view(), name="leaderboard"),
    path("projects/<slug:slug>/preference/", PreferenceView.as_view(), name="preference"),
    path("prompts/<int:pk>/ranking/", RankedResponsesView.as_view(), name="prompt-ranking"),
]
