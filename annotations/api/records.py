"""Lists of records. A page takes the same number of queries however long it is."""

from typing import Any

from django.db.models import OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.functions import Coalesce
from drf_spectacular.utils import extend_schema

from annotations.api import filters, serializers
from annotations.models import Annotator, Comparison, Judgment, PreferencePair, Prompt
from tiebreak.api.base import CURATORS_AND_VIEWERS, READERS, ProjectRows, RowDetail, RowList
from tiebreak.files.models import HIDDEN, Provenance

TAGS = ["records"]
_VOTES_CAST = Judgment.objects.votes().filter(annotator=OuterRef("pk")).values("annotator").annotate(n=Sum("count"))


class Comparisons(ProjectRows):
    roles = READERS
    queryset = Comparison.objects.select_related("prompt", "response_a", "response_b")
    serializer_class = serializers.ComparisonSerializer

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
    serializer_class = serializers.JudgmentSerializer


class Annotators(ProjectRows):
    queryset = Annotator.objects.select_related("profile").annotate(
        votes=Coalesce(Subquery(_VOTES_CAST.values("n")), 0)
    )
    serializer_class = serializers.AnnotatorSerializer


class Pairs(ProjectRows):
    roles = CURATORS_AND_VIEWERS
    queryset = PreferencePair.objects.select_related("comparison__prompt", "chosen", "rejected")
    serializer_class = serializers.PairSerializer


@extend_schema(tags=TAGS, summary="List prompts")
class PromptList(RowList):
    roles = CURATORS_AND_VIEWERS
    queryset = Prompt.objects.all()
    serializer_class = serializers.PromptSerializer
    filterset_class = filters.PromptFilter


@extend_schema(tags=TAGS, summary="Read a prompt and its responses")
class PromptDetail(RowDetail):
    roles = CURATORS_AND_VIEWERS
    queryset = Prompt.objects.all()
    serializer_class = serializers.PromptWithResponsesSerializer


@extend_schema(tags=TAGS, summary="List comparisons, with their texts; a service sees those that it imported")
class ComparisonList(Comparisons, RowList):
    filterset_class = filters.ComparisonFilter


@extend_schema(tags=TAGS, summary="Read a comparison")
class ComparisonDetail(Comparisons, RowDetail):
    pass


@extend_schema(tags=TAGS, summary="List votes, revised ones included; a positive preference favours A")
class JudgmentList(Judgments, RowList):
    filterset_class = filters.JudgmentFilter


@extend_schema(tags=TAGS, summary="Read a vote")
class JudgmentDetail(Judgments, RowDetail):
    pass


@extend_schema(tags=TAGS, summary="List annotators, with their trust profiles")
class AnnotatorList(Annotators, RowList):
    filterset_class = filters.AnnotatorFilter


@extend_schema(tags=TAGS, summary="Read an annotator")
class AnnotatorDetail(Annotators, RowDetail):
    pass


@extend_schema(tags=TAGS, summary="List the consensus pairs of the last fit")
class PairList(Pairs, RowList):
    filterset_class = filters.PairFilter


@extend_schema(tags=TAGS, summary="Read the consensus on a comparison, by the comparison's id")
class PairDetail(Pairs, RowDetail):
    pass
