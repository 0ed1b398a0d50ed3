"""The API's routes for projects, their settings and their audit log."""

import dataclasses
from typing import Any

from django.urls import path
from django_filters import FilterSet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.mixins import ListModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from tiebreak.api.base import EVERYONE, ProjectRows, ProjectView, RowDetail, RowList
from tiebreak.api.lists import NameFilter, NewestFirst, TimeFilter
from tiebreak.errors import BadInput
from tiebreak.projects import options
from tiebreak.projects.configuration import configure, describe, start_project
from tiebreak.projects.models import AuditEntry, Member, Project, Role
from tiebreak.projects.vocabulary import Vocabulary, stored

# A list of what may be seen, so that a new setting, such as a threshold for cheating, starts out hidden.
FOR_EVERYONE = ("slug", "name", "guidelines", "scale", "confidence", "reason", "lease_seconds", "task", "rewrites")


def _setting_field(setting: dataclasses.Field[Any]) -> serializers.Field[Any, Any, Any, Any]:
    facts = setting.metadata
    if setting.default == ():
        return serializers.ListField(child=serializers.DictField(), required=False, help_text=facts["help"])
    shared: dict[str, Any] = {"required": False, "help_text": f"{facts['help']} Default: {setting.default}."}
    if isinstance(setting.default, bool):
        return serializers.BooleanField(**shared)
    if isinstance(setting.default, str):
        pattern = f"^({'|'.join(facts['choices'])})$"
        return serializers.RegexField(pattern, **shared) if facts["choices"] else serializers.CharField(**shared)
    if isinstance(setting.default, int):
        return serializers.IntegerField(min_value=facts["low"], max_value=facts["high"], **shared)
    return serializers.FloatField(min_value=facts["low"], max_value=facts["high"], **shared)


class ProjectSerializer(serializers.Serializer[Any]):
    """Only curators see every setting."""

    slug = serializers.SlugField(max_length=64)
    name = serializers.CharField(required=False)
    guidelines = serializers.CharField(required=False, help_text="Markdown.")

    def get_fields(self) -> dict[str, serializers.Field[Any, Any, Any, Any]]:
        return super().get_fields() | {name: _setting_field(field) for name, field in options.declared().items()}


class StartedProjectSerializer(ProjectSerializer):
    token = serializers.CharField(help_text="A curator's token for the new project. It is shown once.")


class SettingsView(ProjectView):
    reading_roles = EVERYONE
    serializer_class = ProjectSerializer

    def visible(self, project: Project) -> dict[str, Any]:
        is_curator = self.member.role == Role.CURATOR
        return {name: value for name, value in describe(project).items() if is_curator or name in FOR_EVERYONE}


@extend_schema(tags=["projects"])
class ProjectList(ListModelMixin, SettingsView):
    shows_secret = True
    filter_backends = ()
    example = {"slug": "second-study", "name": "Second study"}

    @extend_schema(summary="List the project that this token opens", responses=ProjectSerializer(many=True))
    def get(self, request: Request) -> Response:
        page = self.paginate_queryset(Project.objects.filter(pk=self.project.pk)) or []
        return self.get_paginated_response([self.visible(project) for project in page])

    @extend_schema(
        summary="Start a project, and get a curator's token for it", responses={201: StartedProjectSerializer}
    )
    def post(self, request: Request) -> Response:
        settings = dict(request.data)
        slug = settings.pop("slug", None)
        if not isinstance(slug, str):
            raise BadInput("Give the project's name in URLs, as text.", field="slug")
        project, token = start_project(slug, settings, curator=self.member.name)
        return Response({**describe(project), "token": token}, status=201)


@extend_schema(tags=["projects"])
class ProjectDetail(SettingsView):
    example = {"overlap": 5}

    @extend_schema(summary="Read the guidelines and settings")
    def get(self, request: Request, slug: str) -> Response:
        return Response(self.visible(self.project))

    @extend_schema(summary="Change settings: all that are given or, if one is refused, none")
    def patch(self, request: Request, slug: str) -> Response:
        changes = dict(request.data)
        if changes.pop("slug", slug) != slug:
            raise BadInput("A project's slug cannot change.", field="slug")
        configure(self.project, changes, actor=self.member.name)
        return Response(self.visible(self.project))


class AuditEntrySerializer(serializers.ModelSerializer[AuditEntry]):
    class Meta:
        model = AuditEntry
        fields = ("id", "actor", "action", "subject", "reason", "details", "created")


class AuditFilter(FilterSet):  # type: ignore[misc]
    actor = NameFilter(Vocabulary("actor", stored(Member, "name"), stored(AuditEntry, "actor")))
    action = NameFilter(Vocabulary("logged action", stored(AuditEntry, "action")))
    since = TimeFilter("created", "gte")
    before = TimeFilter("created", "lt")


class AuditEntries(ProjectRows):
    queryset = AuditEntry.objects.all()
    serializer_class = AuditEntrySerializer


@extend_schema(tags=["projects"], summary="List who changed what, newest first")
class AuditList(AuditEntries, RowList):
    filterset_class = AuditFilter
    pagination_class = NewestFirst


@extend_schema(tags=["projects"], summary="Read an entry of the audit log")
class AuditDetail(AuditEntries, RowDetail):
    pass


urlpatterns = [
    path("projects/", ProjectList.as_view(), name="projects"),
    path("projects/<slug:slug>/", ProjectDetail.as_view(), name="project"),
    path("projects/<slug:slug>/audit/", AuditList.as_view(), name="audit"),
    path("audit/<int:pk>/", AuditDetail.as_view(), name="audit-entry"),
]
