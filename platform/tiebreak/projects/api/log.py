"""The audit log."""

from django_filters import FilterSet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers

from tiebreak.api.base import ProjectRows, RowDetail, RowList
from tiebreak.api.filters import NameFilter, TimeFilter
from tiebreak.api.pagination import NewestFirst
from tiebreak.projects.models import AuditEntry, Member
from tiebreak.projects.vocabulary import Vocabulary, stored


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
