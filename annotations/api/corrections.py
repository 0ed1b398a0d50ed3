"""The API's routes for renaming or merging, changing an annotator's kind, and erasing a text, with previews."""

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from annotations import corrections, erasure
from annotations.models import Annotator
from annotations.models.comparisons import LABEL_LENGTH
from tiebreak.api.base import ProjectRows, ProjectView
from tiebreak.api.bodies import CORRECTION_TAGS, Counts, Reasoned, Report
from tiebreak.jobs.api import JobSerializer, accepted
from tiebreak.projects.text_places import MAX_LENGTH


class RenameSerializer(Reasoned):
    old = serializers.CharField(max_length=LABEL_LENGTH)
    new = serializers.CharField(max_length=LABEL_LENGTH, help_text="If it is in use, the two are merged.")
    annotator = serializers.BooleanField(default=False, help_text="Rename an annotator, not a model.")


class RenameReportSerializer(Report):
    kind = serializers.CharField(help_text="model or annotator.")
    old = serializers.CharField()
    new = serializers.CharField()
    merged = serializers.BooleanField()
    votes = serializers.IntegerField()


class KindChangeSerializer(Reasoned):
    kind = serializers.CharField(help_text="human or model.")
    dry_run = serializers.BooleanField(default=False, help_text="Report what would happen and change nothing.")


class KindReportSerializer(Report):
    changed = serializers.ListField(child=serializers.CharField())
    votes = serializers.IntegerField()


class ErasureSerializer(Reasoned):
    containing = serializers.CharField(default="", max_length=MAX_LENGTH, help_text="The text. Case does not matter.")
    prompt = serializers.CharField(
        default="", max_length=LABEL_LENGTH, help_text="Or a prompt: the id that it came with, or `#` and its id here."
    )
    replace = serializers.CharField(
        required=False,
        allow_blank=True,
        trim_whitespace=False,
        max_length=MAX_LENGTH,
        help_text="Put this in its place, and keep the votes.",
    )


class ErasureReportSerializer(Report):
    prompts = serializers.IntegerField()
    responses = serializers.IntegerField()
    votes = serializers.IntegerField()
    votes_removed = serializers.IntegerField()
    others = Counts()
    versions = serializers.ListField(
        child=serializers.DictField(), help_text="The trained versions that learned from it."
    )
    backups = serializers.ListField(child=serializers.DictField(), help_text="Those that may hold it.")


@extend_schema(tags=CORRECTION_TAGS, request=RenameSerializer)
class Rename(ProjectView):
    example = {"old": "demo-tiny", "new": "demo-mini"}

    @extend_schema(summary="Rename or merge a model or an annotator", responses={202: JobSerializer})
    def post(self, request: Request, slug: str) -> Response:
        given = self.checked(RenameSerializer)
        return accepted(request, corrections.start_rename(self.project, actor=self.member.name, **given))


@extend_schema(tags=CORRECTION_TAGS, request=RenameSerializer)
class RenamePreview(ProjectView):
    example = Rename.example

    @extend_schema(summary="See what a rename would do", responses=RenameReportSerializer)
    def post(self, request: Request, slug: str) -> Response:
        given = self.checked(RenameSerializer)
        del given["reason"]
        return Response(corrections.preview_rename(self.project, **given))


@extend_schema(tags=CORRECTION_TAGS, request=KindChangeSerializer)
class ChangeKind(ProjectRows):
    queryset = Annotator.objects.all()
    filter_backends = ()
    example = {"kind": "model", "dry_run": True}

    @extend_schema(summary="Say that an annotator is a person or a judge model", responses=KindReportSerializer)
    def post(self, request: Request, pk: int) -> Response:
        annotators, given = [self.get_object()], self.checked(KindChangeSerializer)
        return Response(corrections.change_kind(self.project, annotators, actor=self.member.name, **given))


@extend_schema(tags=CORRECTION_TAGS, request=ErasureSerializer)
class Erase(ProjectView):
    example = {"containing": "ada@example.com", "replace": "[address]"}

    @extend_schema(summary="Erase or replace a text for good", responses={202: JobSerializer})
    def post(self, request: Request, slug: str) -> Response:
        given = self.checked(ErasureSerializer)
        who = {"actor": self.member.name, "reason": given.pop("reason")}
        return accepted(request, erasure.start_erasure(self.project, erasure.ErasureRequest(**given), **who))


@extend_schema(tags=CORRECTION_TAGS, request=ErasureSerializer)
class ErasePreview(ProjectView):
    example = Erase.example

    @extend_schema(summary="Count what an erasure would reach", responses=ErasureReportSerializer)
    def post(self, request: Request, slug: str) -> Response:
        given = self.checked(ErasureSerializer)
        del given["reason"]
        return Response(erasure.preview(self.project, erasure.ErasureRequest(**given)))


urlpatterns = [
    path("projects/<slug:slug>/renames/", Rename.as_view(), name="rename"),
    path("projects/<slug:slug>/renames/preview/", RenamePreview.as_view(), name="rename-preview"),
    path("annotators/<int:pk>/kind/", ChangeKind.as_view(), name="annotator-kind"),
    path("projects/<slug:slug>/erasures/", Erase.as_view(), name="erase"),
    path("projects/<slug:slug>/erasures/preview/", ErasePreview.as_view(), name="erase-preview"),
]
