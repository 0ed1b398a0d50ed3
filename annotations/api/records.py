"""The API's read-only lists, with their serializers and filters. A page takes the same queries however long it is."""

from typing import Any

from django.db.models import OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.functions import Coalesce
from django.urls import path, reverse
from django_filters import CharFilter, ChoiceFilter, FilterSet, NumberFilter
from drf_spectacular.utils import extend_schema
from rest_framework import serializers

from annotations.models import Annotator, AnnotatorProfile, Comparison, Judgment, PreferencePair, Prompt, Response
from annotations.models.annotators import PROFILE_FIELDS
from annotations.models.comparisons import WANTS_VOTES
from annotations.models.votes import WON_BY
from annotations.vocabulary import ANNOTATORS, CATEGORIES, FLAGS, MODELS, RANKINGS
from annotations.votes import Purpose, Quality, choices
from tiebreak import chat
from tiebreak.api.base import CURATORS_AND_VIEWERS, READERS, ProjectRows, RowDetail, RowList
from tiebreak.api.bodies import StoredJSON
from tiebreak.api.lists import FlagFilter, IdFilter, NameFilter, SearchFilter, TimeFilter
from tiebreak.files.models import HIDDEN, Provenance

TAGS = ["records"]
_VOTES_CAST = Judgment.objects.votes().filter(annotator=OuterRef("pk")).values("annotator").annotate(n=Sum("count"))


def with_addresses(messages: list[chat.Message], request: Any) -> list[dict[str, Any]]:
    """Return messages in which each picture is a part with an address that the request's token can load."""

    def part(key: str) -> dict[str, Any]:
        return chat.url_part(request.build_absolute_uri(reverse("api:picture", args=[request.auth.project.slug, key])))

    return chat.with_parts(messages, part)


class Messages(serializers.ListField):
    child = serializers.DictField()

    def to_representation(self, data: Any) -> list[Any]:
        return with_addresses(data, self.context["request"])


class Steps(StoredJSON):
    def to_representation(self, value: str) -> Any:
        return with_addresses(super().to_representation(value), self.context["request"]) if value else None


class PromptSerializer(serializers.ModelSerializer[Prompt]):
    messages = Messages(help_text="The whole chat.")
    tools = StoredJSON()

    class Meta:
        model = Prompt
        fields: tuple[str, ...] = ("id", "external_id", "category", "has_text", "text", "messages", "tools")


class ResponseSerializer(serializers.ModelSerializer[Response]):
    tool_calls = StoredJSON()
    steps = Steps(help_text="All its messages, if there are several, or reasoning, a refusal or a picture.")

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
    criteria = StoredJSON(help_text="The preference on each criterion, by its name.")
    rewritten = serializers.CharField(help_text="The response that `rewrite` improves on: a or b, or empty.")
    review = serializers.CharField(help_text="Of `rewrite`: pending, accepted or rejected, or empty.")
    metadata = StoredJSON()

    class Meta:
        model = Judgment
        fields = (
            *("id", "external_id", "comparison", "annotator", "purpose", "preference", "winner", "graded", "flipped"),
            *("count", "confidence", "seconds", "reason", "time", "created", "category", "superseded", "metadata"),
            *("quality", "criteria", "ranking", "rewrite", "rewritten", "review"),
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
        fields = ("comparison", "prompt", "chosen", "rejected", "margin", "probability", "votes", "model_labelled")


class PromptFilter(FilterSet):  # type: ignore[misc]
    category = NameFilter(CATEGORIES)
    external_id = CharFilter()
    search = SearchFilter("text")


class ComparisonFilter(FilterSet):  # type: ignore[misc]
    prompt = IdFilter()
    category = NameFilter(CATEGORIES, "prompt__category")
    external_id = CharFilter()
    search = SearchFilter("prompt__text")
    model = NameFilter(MODELS, method="with_model", help_text="On either side.")
    open = FlagFilter(method="short_of_votes", help_text="Whether it still wants votes.")

    def with_model(self, rows: QuerySet[Comparison], name: str, model: str) -> QuerySet[Comparison]:
        return rows.filter(Q(response_a__model=model) | Q(response_b__model=model))

    def short_of_votes(self, rows: QuerySet[Comparison], name: str, short: bool) -> QuerySet[Comparison]:
        return rows.filter(WANTS_VOTES if short else ~WANTS_VOTES)


class JudgmentFilter(FilterSet):  # type: ignore[misc]
    comparison = IdFilter()
    annotator = NameFilter(ANNOTATORS, "annotator__name")
    category = NameFilter(CATEGORIES)
    purpose = ChoiceFilter(choices=choices(Purpose))
    quality = ChoiceFilter(choices=choices(Quality))
    winner = ChoiceFilter(choices=[(name, name) for name in WON_BY], method="won_by")
    ranking = NameFilter(RANKINGS, help_text="The key that the votes of one ranking share.")
    superseded = FlagFilter(help_text="False leaves out votes that were revised.")
    since = TimeFilter("time", "gte")
    before = TimeFilter("time", "lt")

    def won_by(self, rows: QuerySet[Judgment], name: str, winner: str) -> QuerySet[Judgment]:
        return rows.filter(WON_BY[winner])


class AnnotatorFilter(FilterSet):  # type: ignore[misc]
    name = CharFilter()
    search = SearchFilter("name")
    kind = ChoiceFilter(choices=Annotator.Kind.choices)
    status = ChoiceFilter(choices=Annotator.Status.choices)
    reviewed = FlagFilter()
    flag = NameFilter(FLAGS, method="with_flag", max_length=32, help_text="Such as one_sided or too_fast.")
    min_risk = NumberFilter("profile__risk", "gte", min_value=0, max_value=1)

    def with_flag(self, rows: QuerySet[Annotator], name: str, flag: str) -> QuerySet[Annotator]:
        return rows.filter(profile__flags__icontains=f'"{flag}"')


class PairFilter(FilterSet):  # type: ignore[misc]
    category = NameFilter(CATEGORIES, "comparison__prompt__category")
    chosen_model = NameFilter(MODELS, "chosen__model")
    rejected_model = NameFilter(MODELS, "rejected__model")
    min_margin = NumberFilter("margin", "gte", min_value=0, max_value=3)
    min_probability = NumberFilter("probability", "gte", min_value=0, max_value=1)


class Comparisons(ProjectRows):
    roles = READERS
    queryset = Comparison.objects.select_related("prompt", "response_a", "response_b")
    serializer_class = ComparisonSerializer

    def get_queryset(self) -> QuerySet[Any]:
        rows = super().get_queryset()
        if not self.is_service:
            return rows
        own = self.member.imports.exclude(HIDDEN)
        again = Provenance.objects.filter(batch__in=own, table=Comparison.table()).values("row")
        voted_on = Judgment.objects.filter(batch__in=own).values("comparison")
        return rows.filter(Q(batch__in=own) | Q(pk__in=again) | Q(pk__in=voted_on))


class Judgments(ProjectRows):
    roles = CURATORS_AND_VIEWERS
    queryset = Judgment.objects.select_related("annotator")
    serializer_class = JudgmentSerializer


class Annotators(ProjectRows):
    queryset = Annotator.objects.select_related("profile").annotate(
        votes=Coalesce(Subquery(_VOTES_CAST.values("n")), 0)
    )
    serializer_class = AnnotatorSerializer


class Pairs(ProjectRows):
    roles = CURATORS_AND_VIEWERS
    queryset = PreferencePair.objects.select_related("comparison__prompt", "chosen", "rejected")
    serializer_class = PairSerializer


@extend_schema(tags=TAGS, summary="List prompts")
class PromptList(RowList):
    roles = CURATORS_AND_VIEWERS
    queryset = Prompt.objects.all()
    serializer_class = PromptSerializer
    filterset_class = PromptFilter


@extend_schema(tags=TAGS, summary="Read a prompt and its responses")
class PromptDetail(RowDetail):
    roles = CURATORS_AND_VIEWERS
    queryset = Prompt.objects.all()
    serializer_class = PromptWithResponsesSerializer


@extend_schema(tags=TAGS, summary="List comparisons, with their texts; a service sees those that it imported")
class ComparisonList(Comparisons, RowList):
    filterset_class = ComparisonFilter


@extend_schema(tags=TAGS, summary="Read a comparison")
class ComparisonDetail(Comparisons, RowDetail):
    pass


@extend_schema(tags=TAGS, summary="List votes, revised ones included; a positive preference favours A")
class JudgmentList(Judgments, RowList):
    filterset_class = JudgmentFilter


@extend_schema(tags=TAGS, summary="Read a vote")
class JudgmentDetail(Judgments, RowDetail):
    pass


@extend_schema(tags=TAGS, summary="List annotators, with their trust profiles")
class AnnotatorList(Annotators, RowList):
    filterset_class = AnnotatorFilter


@extend_schema(tags=TAGS, summary="Read an annotator")
class AnnotatorDetail(Annotators, RowDetail):
    pass


@extend_schema(tags=TAGS, summary="List the consensus pairs of the last fit")
class PairList(Pairs, RowList):
    filterset_class = PairFilter


@extend_schema(tags=TAGS, summary="Read the consensus on a comparison, by the comparison's id")
class PairDetail(Pairs, RowDetail):
    pass


urlpatterns = [
    path("projects/<slug:slug>/prompts/", PromptList.as_view(), name="prompts"),
    path("prompts/<int:pk>/", PromptDetail.as_view(), name="prompt"),
    path("projects/<slug:slug>/comparisons/", ComparisonList.as_view(), name="comparisons"),
    path("comparisons/<int:pk>/", ComparisonDetail.as_view(), name="comparison"),
    path("projects/<slug:slug>/judgments/", JudgmentList.as_view(), name="judgments"),
    path("judgments/<int:pk>/", JudgmentDetail.as_view(), name="judgment"),
    path("projects/<slug:slug>/annotators/", AnnotatorList.as_view(), name="annotators"),
    path("annotators/<int:pk>/", AnnotatorDetail.as_view(), name="annotator"),
    path("projects/<slug:slug>/pairs/", PairList.as_view(), name="pairs"),
    path("pairs/<int:pk>/", PairDetail.as_view(), name="pair"),
]
