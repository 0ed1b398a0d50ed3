"""The API's routes for entry links, the work report and anonymising."""

from typing import Any

from django.http import HttpResponse
from django.urls import path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from annotations.crowds.anonymisation import anonymise
from annotations.crowds.entry import TERMS, create_link, entry_url
from annotations.crowds.models import EntryLink, Worker
from annotations.crowds.report import csv_response, with_totals, work_of
from annotations.models import Annotator
from tiebreak.api.base import ProjectRows, ProjectView, RowList
from tiebreak.api.bodies import Body
from tiebreak.api.members import CredentialDetail


class EntryLinkSerializer(serializers.ModelSerializer[EntryLink]):
    # Not a URI as it stands, since it may hold {code}. `create_link` checks it.
    return_url = serializers.CharField(
        required=False, allow_blank=True, help_text=EntryLink._meta.get_field("return_url").help_text
    )

    class Meta:
        model = EntryLink
        fields: tuple[str, ...] = ("id", "prefix", *TERMS, "created", "revoked")


class NewEntryLinkSerializer(Body, EntryLinkSerializer):
    class Meta(EntryLinkSerializer.Meta):
        fields = TERMS


class IssuedEntryLinkSerializer(EntryLinkSerializer):
    url = serializers.URLField(read_only=True, help_text="Shown once; only its hash is stored.")

    class Meta(EntryLinkSerializer.Meta):
        fields = (*EntryLinkSerializer.Meta.fields, "url")


class WorkSerializer(serializers.Serializer[Any]):
    worker_id = serializers.CharField(help_text="Empty once anonymised.")
    study_id = serializers.CharField()
    session_id = serializers.CharField()
    annotator = serializers.CharField(help_text="Their name in votes and exports.")
    link = serializers.CharField()
    status = serializers.CharField(help_text=", ".join(Worker.Outcome.values))
    code = serializers.CharField(help_text="The code that they are shown, if any.")
    votes = serializers.IntegerField(help_text="Answers towards the quota, gold and repeats included.")
    quota = serializers.IntegerField()
    skips = serializers.IntegerField()
    seconds = serializers.FloatField()
    gold_seen = serializers.IntegerField()
    gold_passed = serializers.IntegerField()
    qualification = serializers.CharField(help_text="not_needed, pending, passed, failed")
    qualification_answered = serializers.IntegerField()
    qualification_correct = serializers.IntegerField()
    annotator_status = serializers.CharField()
    consented = serializers.DateTimeField()
    finished = serializers.DateTimeField(allow_null=True)

    def to_representation(self, instance: Worker) -> dict[str, Any]:
        return super().to_representation(work_of(instance))


class AnonymisedSerializer(serializers.ModelSerializer[Any]):
    rewrites_pending = serializers.IntegerField(help_text="Accepted rewrites that had the name, and are pending again.")

    class Meta:
        model = Annotator
        fields = ("id", "name", "rewrites_pending")


class EntryLinks(ProjectRows):
    queryset = EntryLink.objects.all()
    serializer_class = EntryLinkSerializer


@extend_schema(tags=["crowds"])
@extend_schema_view(get=extend_schema(summary="List entry links, without their secrets"))
class EntryLinkList(EntryLinks, RowList):
    shows_secret = True

    @extend_schema(
        summary="Make an entry link", request=NewEntryLinkSerializer, responses={201: IssuedEntryLinkSerializer}
    )
    def post(self, request: Request, slug: str) -> Response:
        link, secret = create_link(self.project, actor=self.member.name, **self.checked(NewEntryLinkSerializer))
        url = entry_url(secret, request.build_absolute_uri("/"))
        return Response({**EntryLinkSerializer(link).data, "url": url}, status=201)


@extend_schema(tags=["crowds"])
@extend_schema_view(get=extend_schema(summary="Read an entry link's terms"))
class EntryLinkDetail(EntryLinks, CredentialDetail):
    pass


@extend_schema(tags=["crowds"], summary="List what each worker did, to pay from")
class WorkReport(RowList):
    queryset = with_totals(Worker.objects.all())
    serializer_class = WorkSerializer


class WorkReportFile(ProjectView):
    @extend_schema(tags=["crowds"], summary="Download the work report", responses={(200, "text/csv"): OpenApiTypes.STR})
    def get(self, request: Request, slug: str) -> HttpResponse:
        return csv_response(self.project)


class Anonymise(ProjectRows):
    queryset = Annotator.objects.all()
    serializer_class = AnonymisedSerializer

    @extend_schema(tags=["crowds"], summary="Anonymise an annotator for good, keeping their votes", request=None)
    def post(self, request: Request, pk: int) -> Response:
        report = {"rewrites_pending": 0}
        annotator = anonymise(self.get_object(), actor=self.member.name, report=report)
        return Response(AnonymisedSerializer({"id": annotator.pk, "name": annotator.name, **report}).data)


urlpatterns = [
    path("projects/<slug:slug>/entry-links/", EntryLinkList.as_view(), name="entry-links"),
    path("entry-links/<int:pk>/", EntryLinkDetail.as_view(), name="entry-link"),
    path("projects/<slug:slug>/work-report/", WorkReport.as_view(), name="work-report"),
    path("projects/<slug:slug>/work-report/csv/", WorkReportFile.as_view(), name="work-report-csv"),
    path("annotators/<int:pk>/anonymise/", Anonymise.as_view(), name="annotator-anonymise"),
]
