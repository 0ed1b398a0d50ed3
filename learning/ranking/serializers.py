from typing import Any

from django.db.models import BigIntegerField
from rest_framework import serializers
from rest_framework.fields import BooleanField, CharField, FloatField, IntegerField, ListField

from annotations.models.comparisons import LABEL_LENGTH
from learning.ranking.query import HELP


def _text(help_text: str) -> CharField:
    return CharField(default="", allow_blank=True, max_length=LABEL_LENGTH, help_text=help_text)


def _estimate(help_text: str) -> FloatField:
    return FloatField(allow_null=True, help_text=f"{help_text} Null if the two are not comparable.")


class LeaderboardQuerySerializer(serializers.Serializer[Any]):
    plain = BooleanField(default=False, help_text=HELP["plain"])
    style_control = BooleanField(default=False, help_text=HELP["style_control"])
    category = _text(HELP["category"])
    since = _text(HELP["since"])
    until = _text(HELP["until"])
    a = _text("A model to set head to head with `b`.")
    b = _text("A model to set head to head with `a`.")
    win_rates = BooleanField(default=False, help_text=HELP["win_rates"])


class StandingSerializer(serializers.Serializer[Any]):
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


class StyleEffectSerializer(serializers.Serializer[Any]):
    name = CharField()
    coefficient = FloatField(help_text="The log-odds gained by a lead of one standard deviation.")
    low = FloatField()
    high = FloatField()


class MatchupSerializer(serializers.Serializer[Any]):
    a = CharField()
    b = CharField()
    comparable = BooleanField()
    votes = IntegerField(help_text="Cast between these two.")
    win_probability = _estimate("A's expected share of a vote, a tie counting as a half.")
    tie_probability = _estimate("That a vote favours neither.")
    better_probability = _estimate("That A's true score is the higher.")
    difference = _estimate("A's score less B's.")
    low = _estimate("The lower end of the difference's 95% interval.")
    high = _estimate("Its upper end.")
    verdict = CharField()


class WinRatesSerializer(serializers.Serializer[Any]):
    models = ListField(child=CharField())
    observed = ListField(child=ListField(child=FloatField(allow_null=True)), help_text="The row against the column.")
    predicted = ListField(child=ListField(child=FloatField(allow_null=True)))
    votes = ListField(child=ListField(child=IntegerField()))


class OmissionSerializer(serializers.Serializer[Any]):
    reason = CharField()
    votes = IntegerField()
    why = CharField(help_text="The reason in words.")
    remedy = CharField(help_text="What would make them count.")


class LeaderboardSerializer(serializers.Serializer[Any]):
    votes = IntegerField(help_text="Those between two different named models.")
    models = StandingSerializer(many=True)
    method = CharField(help_text="How the intervals were made.")
    warnings = ListField(child=CharField())
    verdict = CharField()
    tie_probability = FloatField(help_text="The weighted share of votes that favour neither side.")
    groups = IntegerField(help_text="How many groups of models there are that never met.")
    style = StyleEffectSerializer(many=True)  # type: ignore[assignment]
    left_out = OmissionSerializer(many=True, required=False, help_text="Votes that do not count, by reason.")
    stale = BooleanField(help_text="The project is large, and has changed since its last full refit.")
    matchup = MatchupSerializer(required=False)
    win_rates = WinRatesSerializer(required=False)
    note = CharField(required=False, help_text="Why there are no models, if there are none.")


class RatedResponseSerializer(serializers.Serializer[Any]):
    id = IntegerField(source="response.pk")
    model = CharField(source="response.model")
    text = CharField(source="response.text")
    strength = FloatField(help_text="In log-odds, on the scale of the models' scores.")
    variance = FloatField()
    reward = FloatField(help_text="The setting `reward_beta` times the strength.")
    votes = IntegerField()


class RankedResponsesSerializer(serializers.Serializer[Any]):
    prompt = IntegerField()
    responses = RatedResponseSerializer(many=True)


class PreferenceQuerySerializer(serializers.Serializer[Any]):
    a = IntegerField(min_value=1, max_value=BigIntegerField.MAX_BIGINT, help_text="A response's id.")
    b = IntegerField(min_value=1, max_value=BigIntegerField.MAX_BIGINT, help_text="Another response's id.")


class ResponsePreferenceSerializer(serializers.Serializer[Any]):
    probability = FloatField(help_text="That A is preferred to B.")
    a = RatedResponseSerializer()
    b = RatedResponseSerializer()
