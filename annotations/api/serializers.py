"""What curators see of a project's records."""

from rest_framework import serializers

from annotations.models import Annotator, AnnotatorProfile, Comparison, Judgment, PreferencePair, Prompt, Response
from annotations.profiles import PROFILE_FIELDS
from tiebreak.api.fields import StoredJSON


class PromptSerializer(serializers.ModelSerializer[Prompt]):
    messages = serializers.ListField(child=serializers.DictField(), help_text="The whole chat.")
    tools = StoredJSON()

    class Meta:
        model = Prompt
        fields: tuple[str, ...] = ("id", "external_id", "category", "has_text", "text", "messages", "tools")


class ResponseSerializer(serializers.ModelSerializer[Response]):
    tool_calls = StoredJSON()
    steps = StoredJSON(help_text="All its messages, if there are several, or reasoning, or a refusal.")

    class Meta:
        model = Response
        fields = ("id", "model", "has_text", "text", "tool_calls", "steps")


class PromptWithResponsesSerializer(PromptSerializer):
    responses = ResponseSerializer(many=True)

    class Meta(PromptSerializer.Meta):
        fields = (*PromptSerializer.Meta.fields, "responses")


class ComparisonSerializer(serializers.ModelSerializer[Comparison]):
    prompt = PromptSerializer()
    response_a = ResponseSerializer()
    response_b = ResponseSerializer()
    metadata = StoredJSON()

    class Meta:
        model = Comparison
        fields: tuple[str, ...] = (
            *("id", "external_id", "prompt", "response_a", "response_b"),
            *("askable", "votes", "wanted", "priority", "metadata"),
        )


class JudgmentSerializer(serializers.ModelSerializer[Judgment]):
    annotator = serializers.CharField(source="annotator.name", allow_null=True)
    winner = serializers.CharField(help_text="a, b, tie or both_bad.")
    metadata = StoredJSON()

    class Meta:
        model = Judgment
        fields = (
            *("id", "external_id", "comparison", "annotator", "purpose", "preference", "winner", "graded", "flipped"),
            *("count", "confidence", "seconds", "reason", "time", "created", "category", "superseded", "metadata"),
            "quality",
        )


class ProfileSerializer(serializers.ModelSerializer[AnnotatorProfile]):
    class Meta:
        model = AnnotatorProfile
        fields = PROFILE_FIELDS


class AnnotatorSerializer(serializers.ModelSerializer[Annotator]):
    votes = serializers.IntegerField()
    profile = ProfileSerializer(allow_null=True, help_text="As of the last refit.")

    class Meta:
        model = Annotator
        fields = ("id", "name", "member", "kind", "status", "fixed_weight", "reviewed", "votes", "profile")


class PairSerializer(serializers.ModelSerializer[PreferencePair]):
    prompt = PromptSerializer(source="comparison.prompt")
    chosen = ResponseSerializer()
    rejected = ResponseSerializer()

    class Meta:
        model = PreferencePair
        fields = ("comparison", "prompt", "chosen", "rejected", "margin", "probability", "votes")
