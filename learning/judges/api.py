"""The route that serves the judges' report cards."""

from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.fields import BooleanField, CharField, FloatField, IntegerField, ListField
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer

from annotations.criteria import CRITERION_HELP
from annotations.slices import WHERE_HELP
from learning.judges.reports import BY_HELP, Query, quick_cards
from tiebreak.api.base import CURATORS_AND_VIEWERS, ProjectView
from tiebreak.jobs.api import JobSerializer, accepted
from tiebreak.jobs.models import Job


def _figure(help_text: str | None = None) -> FloatField:
    return FloatField(allow_null=True, help_text=help_text)


class JudgesQuerySerializer(Serializer[Any]):
    where = ListField(child=CharField(), default=list, help_text=f"FIELD=VALUE. {WHERE_HELP}")
    by = ListField(child=CharField(), default=list, help_text=BY_HELP)
    criterion = CharField(default="", allow_blank=True, help_text=CRITERION_HELP)


class LeaningSerializer(Serializer[Any]):
    value = FloatField()
    low = FloatField()
    high = FloatField()
    comparisons = IntegerField()


class BiasSerializer(Serializer[Any]):
    first = LeaningSerializer(allow_null=True, help_text="The first response's share, less a half or people's.")
    longer = LeaningSerializer(allow_null=True, help_text="The longer response's share of its votes, less people's.")
    own_model = LeaningSerializer(allow_null=True, help_text="Its own model's share of its votes, less people's.")


class AgreementSerializer(Serializer[Any]):
    compared = IntegerField(help_text="The comparisons that it and people have both voted on.")
    agreement = _figure("How often it gives a person's answer: A, B or neither.")
    low = _figure()
    high = _figure()
    chance = _figure("The agreement of answers that were drawn with the same frequencies.")
    kappa = _figure()
    human_agreement = _figure("Between two people, where two voted.")
    first_share = _figure("The share of its verdicts for the response shown first.")
    bias = BiasSerializer()


class AgreementInSliceSerializer(AgreementSerializer):
    by = CharField()
    value = CharField()


class DisagreementSerializer(Serializer[Any]):
    comparison = IntegerField()
    prompt = CharField()
    model_a = CharField()
    model_b = CharField()
    response_a = CharField()
    response_b = CharField()
    judge = CharField(help_text="`a` or `b`.")
    people = CharField(help_text="`a` or `b`.")
    votes = IntegerField(help_text="People's.")
    reasoning = CharField(help_text="The judge's.")
    reasons = ListField(child=CharField(), help_text="People's.")


class ReportCardSerializer(AgreementSerializer):
    name = CharField()
    summary = ListField(child=CharField())
    judged = IntegerField()
    at_random = IntegerField(help_text="Those of `compared` that reached people at random.")
    agreement_without_ties = _figure("Where both took a side.")
    inconsistent = _figure("The share of its comparisons on which its two orders disagreed.")
    gain = FloatField(help_text="With it, people's votes are worth about this many times as many.")
    usable = BooleanField(help_text="Enough comparisons show it to be better than chance.")
    own_models = ListField(child=CharField())
    slices = AgreementInSliceSerializer(many=True)
    disagreements = DisagreementSerializer(many=True)


class SettlingSerializer(Serializer[Any]):
    summary = CharField()
    agreement = FloatField(help_text="The setting `settle_agreement`.")
    labels = IntegerField()
    tested = IntegerField()
    agreed = IntegerField()
    settled = IntegerField()
    unsure = IntegerField()


class ReportCardsSerializer(Serializer[Any]):
    judges = ReportCardSerializer(many=True)
    settling = SettlingSerializer(allow_null=True)
    stale = BooleanField(help_text="The project is large, and has changed since its last full refit.")


class JudgesView(ProjectView):
    roles = CURATORS_AND_VIEWERS
    serializer_class = ReportCardsSerializer
    query, repeatable = ("where", "by", "criterion"), ("where", "by")

    @extend_schema(
        tags=["results"],
        summary="Measure each judge model against people",
        description="A large project answers 202 until it has worked the cards out. Ask again until it answers 200.",
        parameters=[JudgesQuerySerializer],
        responses={200: ReportCardsSerializer, 202: JobSerializer},
    )
    def get(self, request: Request, slug: str) -> Response:
        report = quick_cards(self.project, Query(**self.checked(JudgesQuerySerializer, request.query_params)))
        return accepted(request, report) if isinstance(report, Job) else Response(self.get_serializer(report).data)


urlpatterns = [path("projects/<slug:slug>/judges/", JudgesView.as_view(), name="judges")]
