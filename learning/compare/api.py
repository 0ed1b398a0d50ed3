"""The routes that compare two models, collect votes between them, and share the report."""

from functools import partial
from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.exceptions import NotFound
from rest_framework.fields import (
    BooleanField,
    CharField,
    ChoiceField,
    DateTimeField,
    FloatField,
    IntegerField,
    JSONField,
    ListField,
    SerializerMethodField,
    URLField,
)
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import ModelSerializer, Serializer

from annotations.models import Focus
from annotations.models.comparisons import LABEL_LENGTH
from annotations.slices import may_name_people
from learning.compare import collecting
from learning.compare.engine.question import HELP, MARGIN, REQUIREMENTS, VERDICTS, Question
from learning.compare.links import DAYS, MAX_DAYS, create_link, link_url
from learning.compare.models import ReportLink
from learning.compare.reports import quick_report
from learning.ranking.api import JudgeUseSerializer, OmissionSerializer
from tiebreak.api.base import READERS, ProjectRows, ProjectView, RowList
from tiebreak.api.bodies import Body
from tiebreak.api.members import CredentialDetail
from tiebreak.errors import Forbidden
from tiebreak.jobs.api import JobSerializer, accepted
from tiebreak.jobs.models import Job

document = partial(extend_schema, tags=["results"])
DEMO_PAIR = {"a": "demo-large", "b": "demo-medium"}


def _share(help_text: str = "") -> FloatField:
    return FloatField(allow_null=True, help_text=help_text or None)


def _texts(name: str, start: str = "") -> ListField:
    return ListField(child=CharField(), default=list, help_text=start + HELP[name])


class PairSerializer(Body):
    a = CharField(max_length=LABEL_LENGTH, help_text="The new model.")
    b = CharField(max_length=LABEL_LENGTH, help_text="The model to beat.")


class NewFocusSerializer(PairSerializer):
    margin = FloatField(default=MARGIN, min_value=0, max_value=0.5, help_text=HELP["margin"])


class QuestionSerializer(NewFocusSerializer):
    criterion = CharField(default="", allow_blank=True, max_length=LABEL_LENGTH, help_text=HELP["criterion"])
    where = _texts("where", "FIELD=VALUE. ")
    by = _texts("by")
    require = ChoiceField(REQUIREMENTS, required=False, help_text=HELP["require"])
    require_slice = _texts("require_slice", "FIELD=VALUE. ")
    sequential = BooleanField(default=False, help_text=HELP["sequential"])
    plain = BooleanField(default=False, help_text=HELP["plain"])
    with_judges = BooleanField(default=False, help_text=HELP["with_judges"])
    allow_judges_alone = BooleanField(default=False, help_text=HELP["allow_judges_alone"])


class CompareQuerySerializer(QuestionSerializer):
    why = BooleanField(default=False, help_text=HELP["why"])


class ResultSerializer(Serializer[Any]):
    verdict = ChoiceField(VERDICTS, help_text="`same` means that the interval lies within the margin of one half.")
    win_rate = _share("A's share of their direct votes, with ties as half. Null if there are none.")
    low = _share()
    high = _share()
    votes = IntegerField()
    prompts = IntegerField()


class SliceResultSerializer(ResultSerializer):
    by = CharField()
    value = CharField()


class CriterionResultSerializer(ResultSerializer):
    name = CharField()
    veto = BooleanField()
    explains = _share("Its share of the variance of the overall vote between the two.")


class VoterSerializer(Serializer[Any]):
    name = CharField(help_text="For a service, only a number.")
    kind = CharField()
    votes = IntegerField()
    weight = FloatField()
    win_rate = FloatField()


class RequirementSerializer(Serializer[Any]):
    require = CharField()
    passed = BooleanField()
    exit_code = IntegerField(help_text="0 if it is met, 3 if it fails, and 4 if there are too few votes.")
    reason = CharField()


class EqualStyleSerializer(Serializer[Any]):
    win_rate = FloatField()
    low = FloatField()
    high = FloatField()
    features = ListField(child=CharField())


class LeadSerializer(Serializer[Any]):
    words = ListField(child=CharField())
    prompts = IntegerField()
    win_rate = FloatField()


class VoterReasonSerializer(Serializer[Any]):
    text = CharField()
    preferred = CharField(help_text="`a`, `b` or `neither`.")
    a_shown = CharField(help_text="`left`, `right`, or empty if it is unknown.")


class LossSerializer(Serializer[Any]):
    win_rate = FloatField()
    votes = IntegerField()
    prompt = CharField()
    response_a = CharField()
    response_b = CharField()
    reasons = VoterReasonSerializer(many=True)


class WhySerializer(Serializer[Any]):
    equal_style = EqualStyleSerializer(allow_null=True)
    losses = LossSerializer(many=True)
    leads = LeadSerializer(many=True, help_text="Words found after the fact, which are leads and not findings.")
    prompts_read = IntegerField()


class ReportSerializer(ResultSerializer):
    a = CharField()
    b = CharField()
    summary = CharField()
    more_prompts = IntegerField(allow_null=True, help_text="How many would have an even chance of giving a verdict.")
    supported_margin = _share("The least margin at which A is shown to be not worse.")
    slices = SliceResultSerializer(many=True, help_text="Their intervals are widened for their number.")
    criterion = CharField(required=False, help_text="With `criterion`.")
    criteria = CriterionResultSerializer(many=True, required=False, help_text="If the votes answer any.")
    check = RequirementSerializer(required=False, help_text="With `require`.")
    judges = JudgeUseSerializer(required=False, help_text="With `with_judges`.")
    why = WhySerializer(required=False)
    wins = IntegerField()
    ties = IntegerField()
    losses = IntegerField()
    where = CharField(help_text="The filters, in words.")
    margin = FloatField()
    sequential = BooleanField()
    annotators = IntegerField()
    voters = VoterSerializer(many=True, help_text="Those who voted most.")
    left_out = OmissionSerializer(many=True)
    method = CharField()
    warnings = ListField(child=CharField())
    stale = BooleanField(default=False, help_text="The project is large, and has changed since its last full refit.")
    queueable = IntegerField(required=False, help_text="If it is undecided, the comparisons that could be queued.")
    collecting = CharField(required=False, help_text="The state of collecting, if the project collects for this pair.")


class QueuedPairSerializer(Serializer[Any]):
    queued = IntegerField(help_text="The pair's comparisons that now wait at the head of the queue.")


class FocusSerializer(Serializer[Focus]):
    a = CharField(source="model_a")
    b = CharField(source="model_b")
    margin = FloatField()
    state = SerializerMethodField(help_text="`collecting`, `decided`, or `exhausted` if no comparison is left.")
    started = DateTimeField()
    decided = DateTimeField(allow_null=True)

    def get_state(self, focus: Focus) -> str:
        return collecting.state_of(focus)


class ReportLinkSerializer(ModelSerializer[ReportLink]):
    question = JSONField(help_text="What it reports on.")

    class Meta:
        model = ReportLink
        fields: tuple[str, ...] = ("id", "prefix", "question", "shows_texts", "created", "expires", "revoked")


class IssuedReportLinkSerializer(ReportLinkSerializer):
    url = URLField(read_only=True, help_text="Shown once; only its hash is stored.")

    class Meta(ReportLinkSerializer.Meta):
        fields = (*ReportLinkSerializer.Meta.fields, "url")


class NewReportLinkSerializer(QuestionSerializer):
    days = IntegerField(default=DAYS, min_value=1, max_value=MAX_DAYS, help_text="Until it expires.")
    texts = BooleanField(default=False, help_text="Show prompts, responses and voters' reasons.")


class CompareView(ProjectView):
    roles = READERS
    serializer_class = ReportSerializer
    query, repeatable = tuple(CompareQuerySerializer().fields), ("where", "by", "require_slice")

    @document(
        summary="Say whether model A is better than B, and where it is worse",
        description="A large project answers 202 to a question that it has not worked out since its last full refit. "
        "Ask again until it answers 200.",
        parameters=[CompareQuerySerializer],
        responses={200: ReportSerializer, 202: JobSerializer},
    )
    def get(self, request: Request, slug: str) -> Response:
        question = Question(**self.checked(CompareQuerySerializer, request.query_params), named=not self.is_service)
        if self.is_service and (question.why or may_name_people(question.fields)):
            raise Forbidden("A service may not ask why, or slice by annotator or metadata. Use a viewer's token.")
        report = quick_report(self.project, question)
        if isinstance(report, Job):
            return accepted(request, report)
        return Response(self.get_serializer(collecting.with_collecting(self.project, report)).data)


class QueuePairView(ProjectView):
    serializer_class = PairSerializer
    example = DEMO_PAIR

    @document(summary="Ask annotators about two models first", responses=QueuedPairSerializer)
    def post(self, request: Request, slug: str) -> Response:
        question = Question(**self.checked(PairSerializer))
        return Response({"queued": collecting.queue_pair(self.project, question.a, question.b, actor=self.member.name)})


class CollectingView(ProjectView):
    reading_roles = READERS
    serializer_class = FocusSerializer
    example = DEMO_PAIR

    @document(summary="See which pair the project collects for")
    def get(self, request: Request, slug: str) -> Response:
        if (focus := collecting.focus_of(self.project)) is None:
            raise NotFound("The project does not collect for one pair.")
        return Response(FocusSerializer(focus).data)

    @document(summary="Hand out only two models until the sequential test decides", request=NewFocusSerializer)
    def put(self, request: Request, slug: str) -> Response:
        collecting.start_collecting(self.project, Question(**self.checked(NewFocusSerializer)), actor=self.member.name)
        return self.get(request, slug)

    @document(summary="Hand out every comparison again")
    def delete(self, request: Request, slug: str) -> Response:
        collecting.release(self.project, actor=self.member.name)
        return Response(status=204)


class ReportLinks(ProjectRows):
    queryset = ReportLink.objects.all()
    serializer_class = ReportLinkSerializer


@document(summary="List report links, without their secrets")
class ReportLinkList(ReportLinks, RowList):
    shows_secret = True
    example = DEMO_PAIR

    @document(
        summary="Make a read-only link to a report",
        request=NewReportLinkSerializer,
        responses={201: IssuedReportLinkSerializer},
    )
    def post(self, request: Request, slug: str) -> Response:
        given = self.checked(NewReportLinkSerializer)
        terms = {name: given.pop(name) for name in ("days", "texts")}
        link, secret = create_link(self.project, Question(**given), **terms, actor=self.member.name)
        url = link_url(secret, request.build_absolute_uri("/"))
        return Response({**ReportLinkSerializer(link).data, "url": url}, status=201)


@document(summary="Read a report link's record")
class ReportLinkDetail(ReportLinks, CredentialDetail):
    pass


urlpatterns = [
    path("projects/<slug:slug>/compare/", CompareView.as_view(), name="compare"),
    path("projects/<slug:slug>/compare/queue/", QueuePairView.as_view(), name="compare-queue"),
    path("projects/<slug:slug>/compare/collecting/", CollectingView.as_view(), name="compare-collecting"),
    path("projects/<slug:slug>/report-links/", ReportLinkList.as_view(), name="report-links"),
    path("report-links/<int:pk>/", ReportLinkDetail.as_view(), name="report-link"),
]
