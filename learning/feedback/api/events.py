"""What applications send: thumbs, and requests for a model."""

import io
from collections.abc import Mapping
from typing import IO, Any

from django_filters import CharFilter, FilterSet
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework.request import Request
from rest_framework.response import Response

from annotations.vocabulary import MODELS
from learning.feedback import categories
from learning.feedback.api import serializers
from learning.feedback.choosing import choose
from learning.feedback.models import Choice, Event
from learning.feedback.queueing import queue_event
from learning.feedback.recording import record_events
from tiebreak.api.base import CURATORS, CURATORS_AND_SERVICES, ProjectView, RowList
from tiebreak.api.filters import NameFilter
from tiebreak.api.pagination import NewestFirst
from tiebreak.api.parsers import MAX_JSON_BYTES, JSONMapParser, JSONObjectParser
from tiebreak.errors import BadInput
from tiebreak.projects.vocabulary import Vocabulary, stored

TAGS = ["feedback"]
OBJECT = OpenApiTypes.OBJECT


_MODELS = Vocabulary("model", stored(Event, "model"), stored(Choice, "model"), *MODELS.sources)


class EventFilter(FilterSet):  # type: ignore[misc]
    model = NameFilter(_MODELS)
    decision_id = CharFilter()
    external_id = CharFilter()


class ChoiceLogFilter(FilterSet):  # type: ignore[misc]
    model = NameFilter(_MODELS)
    category = NameFilter(Vocabulary("category", stored(Choice, "category"), *categories.CATEGORIES.sources))
    decision_id = CharFilter()


class EventsParser(JSONObjectParser):
    """A bare list is short for `{"events": [...]}`."""

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        body = stream.read(MAX_JSON_BYTES + 1)
        return super().parse(io.BytesIO(b'{"events":%b}' % body if body.lstrip().startswith(b"[") else body))


@extend_schema_view(get=extend_schema(tags=TAGS, summary="List feedback events, newest first"))
class Events(RowList):
    roles, reading_roles = CURATORS_AND_SERVICES, CURATORS
    parser_classes = (EventsParser,)
    queryset = Event.objects.all()
    serializer_class = serializers.EventSerializer
    pagination_class = NewestFirst
    filterset_class = EventFilter
    example = {
        "id": "example-1",
        "signal": "down",
        "model": "demo-small",
        "prompt": "What is 17 times 3?",
        "response": "41",
    }

    @extend_schema(
        tags=TAGS,
        summary="Send one thumb, or a batch",
        request=serializers.NewEventSerializer,
        responses=dict.fromkeys((200, 201), serializers.RecordedSerializer),
    )
    def post(self, request: Request, slug: str) -> Response:
        result = record_events(self.project, request.data.get("events", [request.data]))
        return Response(result, status=201 if result["added"] else 200)


class Choose(ProjectView):
    roles = CURATORS_AND_SERVICES
    example = {"task": "Rebase the branch onto main", "models": ["demo-small", "demo-large"]}

    @extend_schema(
        tags=TAGS,
        summary="Pick a model for a task",
        request=serializers.ChooseSerializer,
        responses=serializers.ChoiceSerializer,
    )
    def post(self, request: Request, slug: str) -> Response:
        choice = choose(self.project, **self.checked(serializers.ChooseSerializer))
        return Response(serializers.ChoiceSerializer(choice).data)


@extend_schema_view(get=extend_schema(tags=TAGS, summary="List the logged choices, newest first"))
class Choices(RowList):
    queryset = Choice.objects.all()
    serializer_class = serializers.ChoiceSerializer
    pagination_class = NewestFirst
    filterset_class = ChoiceLogFilter


class Queue(ProjectView):
    example = {"event": "example-1", "response": "51", "model": "demo-large"}

    @extend_schema(
        tags=TAGS,
        summary="Queue a thumbs-down as a comparison",
        request=serializers.QueueEventSerializer,
        responses=dict.fromkeys((200, 201), OBJECT),
    )
    def post(self, request: Request, slug: str) -> Response:
        given = self.checked(serializers.QueueEventSerializer)
        result = queue_event(self.project, given.pop("event"), **given, actor=self.member.name)
        return Response(result, status=201 if result["added"] else 200)


class Categories(ProjectView):
    parser_classes = (JSONMapParser,)
    example = {"git": {"keywords": ["rebase", "merge"], "tools": []}}

    @extend_schema(tags=TAGS, summary="The categories, as a config", responses=OBJECT)
    def get(self, request: Request, slug: str) -> Response:
        return Response(categories.describe_categories(self.project))

    @extend_schema(tags=TAGS, summary="Replace the categories", request=OBJECT, responses=OBJECT)
    def put(self, request: Request, slug: str) -> Response:
        if not request.data:
            raise BadInput("Give at least one category, as {NAME: {keywords, tools}}.")
        categories.replace_categories(self.project, categories.parse_config(request.data), actor=self.member.name)
        return self.get(request, slug)
