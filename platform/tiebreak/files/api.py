"""The API of imports. A file in a form, a file as the body and rows in JSON all become the same job."""

import json
from contextlib import suppress
from typing import Any

from django.core.files.base import ContentFile
from django.db.models import QuerySet
from django.http import FileResponse, QueryDict
from django.urls import path
from django_filters import FilterSet
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field, extend_schema_view
from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from tiebreak.api.base import CURATORS, CURATORS_AND_SERVICES, ProjectRows, ProjectView, RowDetail, RowList
from tiebreak.api.bodies import (
    CORRECTION_TAGS,
    Body,
    Counts,
    FileBodyParser,
    JSONObjectParser,
    Reasoned,
    Report,
    TooLarge,
    check_value,
)
from tiebreak.api.lists import NameFilter, NewestFirst
from tiebreak.cli.terminal import assignment
from tiebreak.errors import BadInput, repeated, unique_keys
from tiebreak.files import retraction
from tiebreak.files.kinds import importers
from tiebreak.files.models import Import
from tiebreak.files.options import DEFAULT_KIND, HELP, IDENTICAL, PLAIN_OPTIONS, VOUCHES, ImportOptions
from tiebreak.files.readers import MAX_FILE_BYTES
from tiebreak.files.uploads import rejects_response, start_import
from tiebreak.jobs.api import JobSerializer, accepted
from tiebreak.projects.models import Role
from tiebreak.projects.vocabulary import Vocabulary, stored
from tiebreak.values import ANNOTATOR_KINDS, DATE_ORDERS

FILE_TYPES = (
    "application/x-ndjson",
    "application/jsonl",
    "application/gzip",
    "application/zip",
    "application/octet-stream",
    "text/csv",
    "text/tab-separated-values",
    "application/vnd.apache.parquet",
)


class RowsParser(JSONObjectParser):
    mended = ("rows",)


@extend_schema_field({"type": "object", "additionalProperties": {"type": "string"}})
class ColumnMap(serializers.Field[dict[str, str], Any, Any, Any]):
    def to_internal_value(self, data: Any) -> dict[str, str]:
        if isinstance(data, list) and all(isinstance(item, str) for item in data):
            try:
                is_json = len(data) == 1 and data[0][:1] == "{"
                pairs = list(json.loads(data[0]).items() if is_json else map(assignment, data))
            except (ValueError, RecursionError):
                data = None
            else:
                data = unique_keys(pairs, field="map")
        if not isinstance(data, dict) or not all(isinstance(column, str) for column in data.values()):
            raise serializers.ValidationError('Give {"FIELD": "COLUMN"}, or FIELD=COLUMN once for each field.')
        check_value(data, "map")
        return data


class ImportOptionsSerializer(Body):
    kind = serializers.CharField(default=DEFAULT_KIND)
    map = ColumnMap(required=False, help_text="Our field, and the column that holds it.")
    annotator = serializers.CharField(required=False, max_length=200, help_text=HELP["annotator"])
    annotator_kind = serializers.ChoiceField(ANNOTATOR_KINDS, required=False, help_text="model is for a judge model.")
    winners = serializers.CharField(required=False, max_length=1000, help_text=HELP["winners"])
    scale = serializers.CharField(required=False, max_length=200, help_text=HELP["scale"])
    vouch = serializers.ChoiceField(VOUCHES, required=False, help_text=HELP["vouch"])
    dates = serializers.ChoiceField(DATE_ORDERS, required=False, help_text=HELP["dates"])
    max_rows = serializers.IntegerField(required=False, min_value=1, help_text=HELP["max_rows"])
    keep_retries = serializers.BooleanField(default=False, help_text=HELP["keep_retries"])
    identical = serializers.ChoiceField(IDENTICAL, required=False, help_text=HELP["identical"])
    skip_bad = serializers.BooleanField(default=False, help_text=HELP["skip_bad"])
    dry_run = serializers.BooleanField(default=False, help_text=HELP["dry_run"])


class FileImportSerializer(ImportOptionsSerializer):
    file = serializers.FileField(error_messages={"required": "Send a file, or `rows` in a JSON body."})


class RowsImportSerializer(ImportOptionsSerializer):
    rows = serializers.ListField(allow_empty=False, help_text="Objects, as the lines of a file would hold them.")


class ImportSerializer(serializers.ModelSerializer[Import]):
    class Meta:
        model = Import
        fields = ("id", "kind", "files", "actor", "report", "created", "published", "retracted")


class ImportFilter(FilterSet):  # type: ignore[misc]
    kind = NameFilter(Vocabulary("kind of import", lambda project: importers))
    actor = NameFilter(Vocabulary("actor", stored(Import, "actor")))


class Imports(ProjectRows):
    roles: tuple[Role, ...] = CURATORS_AND_SERVICES
    queryset = Import.objects.exclude(published=None)
    serializer_class = ImportSerializer

    def get_queryset(self) -> QuerySet[Any]:
        rows = super().get_queryset()
        return rows.filter(sender=self.member) if self.is_service else rows


@extend_schema(tags=["files"])
@extend_schema_view(get=extend_schema(summary="List finished imports, newest first; a service sees its own"))
class ImportList(Imports, RowList):
    filterset_class = ImportFilter
    pagination_class = NewestFirst
    repeatable = ("map",)
    example = {"rows": [{"prompt": "What is 17 times 3?", "response_a": "51", "response_b": "41"}]}
    parser_classes = (
        RowsParser,
        MultiPartParser,
        *(type("FileBodyParser", (FileBodyParser,), {"media_type": media_type}) for media_type in FILE_TYPES),
    )

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        with suppress(ValueError):
            if int(request.headers.get("Content-Length", "")) > MAX_FILE_BYTES:
                raise TooLarge(f"A file may be up to {MAX_FILE_BYTES >> 30} GiB.")

    def query_names(self) -> list[str]:
        return list(ImportOptionsSerializer().fields) if self.request.method == "POST" else super().query_names()

    @extend_schema(
        summary="Import a file or rows; the job's result is the report",
        description="Options go in the body or in the query, where a mapping is `map=FIELD=COLUMN`.",
        parameters=[ImportOptionsSerializer],
        request={
            "application/json": RowsImportSerializer,
            "multipart/form-data": FileImportSerializer,
            **dict.fromkeys(FILE_TYPES, OpenApiTypes.BINARY),
        },
        responses={202: JobSerializer},
    )
    def post(self, request: Request, slug: str) -> Response:
        in_query, in_body = _single_values(request.query_params), _single_values(request.data)
        if twice := in_query.keys() & in_body.keys():
            raise BadInput("This is in both the query and the body. Give it once.", field=min(twice))
        data = in_query | in_body
        given = self.checked(RowsImportSerializer if "rows" in data else FileImportSerializer, data)
        options = ImportOptions(mapping=given.get("map", {}), **{n: given[n] for n in PLAIN_OPTIONS if n in given})
        with given["file"] if "file" in given else _as_file(given["rows"]) as upload:
            job = start_import(self.project, upload, options, actor=self.member.name, sender=self.member)
        return accepted(request, job)


@extend_schema(tags=["files"], summary="Read an import's report")
class ImportDetail(Imports, RowDetail):
    pass


class RestoreSerializer(Reasoned):
    identical = serializers.ChoiceField(IDENTICAL, required=False, help_text=HELP["identical"])


class RetractionReportSerializer(Report):
    batch = serializers.IntegerField()
    removed = Counts(required=False)
    kept = Counts(required=False, help_text="Rows that it brought, which another import or people's votes need.")
    restored = Counts(required=False)
    votes_cast = serializers.IntegerField(required=False, help_text="Cast here on its comparisons. They are kept.")
    versions = serializers.ListField(child=serializers.DictField(), help_text="Trained versions that learned from it.")


class Retraction(Imports):
    roles = CURATORS
    filter_backends = ()

    def start(self, body: type[Reasoned], *, undo: bool) -> Response:
        batch, given = self.get_object(), self.checked(body)
        return accepted(self.request, retraction.start_retraction(batch, undo=undo, actor=self.member.name, **given))


@extend_schema(tags=CORRECTION_TAGS, request=Reasoned, responses={202: JobSerializer})
class Retract(Retraction):
    @extend_schema(summary="Retract an import")
    def post(self, request: Request, pk: int) -> Response:
        return self.start(Reasoned, undo=False)


@extend_schema(tags=CORRECTION_TAGS, request=RestoreSerializer, responses={202: JobSerializer})
class Restore(Retraction):
    @extend_schema(summary="Undo a retraction")
    def post(self, request: Request, pk: int) -> Response:
        return self.start(RestoreSerializer, undo=True)


@extend_schema(tags=CORRECTION_TAGS, request=None, responses=RetractionReportSerializer)
class RetractionPreview(Retraction):
    undo = False

    @extend_schema(summary="See what retracting an import, or undoing that, would do")
    def post(self, request: Request, pk: int) -> Response:
        return Response(retraction.preview(self.get_object(), undo=self.undo))


class ImportRejects(ProjectView):
    roles = CURATORS_AND_SERVICES

    @extend_schema(
        tags=["files"],
        summary="Download the rows that `skip_bad` left out; `name` is the report's `rejects_file`",
        responses={(200, "application/x-ndjson"): OpenApiTypes.BINARY},
    )
    def get(self, request: Request, slug: str, name: str) -> FileResponse:
        own = self.project.jobs.filter(arguments__sender=self.member.pk, result__rejects_file=name)
        if self.is_service and not own.exists():
            raise NotFound("No import of yours left such a file.")
        return rejects_response(self.project, name)


def _single_values(data: dict[str, Any]) -> dict[str, Any]:
    """Flatten a query or a form to one value for each name, but for `map`, which may be repeated."""
    if not isinstance(data, QueryDict):
        return data
    for name, values in data.lists():
        if len(values) > 1 and name != "map":
            raise repeated(name)
    # A form sends the fields that were left empty too.
    return {name: values if name == "map" else values[0] for name, values in data.lists() if values != [""]}


def _as_file(rows: list[Any]) -> "ContentFile[bytes]":
    return ContentFile("".join(json.dumps(row) + "\n" for row in rows).encode(), name="rows")


urlpatterns = [
    path("projects/<slug:slug>/imports/", ImportList.as_view(), name="imports"),
    path("projects/<slug:slug>/rejects/<slug:name>/", ImportRejects.as_view(), name="rejects"),
    path("imports/<int:pk>/", ImportDetail.as_view(), name="import"),
    path("imports/<int:pk>/retract/", Retract.as_view(), name="retract"),
    path("imports/<int:pk>/restore/", Restore.as_view(), name="restore-import"),
    path("imports/<int:pk>/retract/preview/", RetractionPreview.as_view(), name="retract-preview"),
    path("imports/<int:pk>/restore/preview/", RetractionPreview.as_view(undo=True), name="restore-preview"),
]
