"""The API's feedback routes: applications send thumbs and ask for a model, and read what was learned."""

import io
from collections.abc import Mapping
from functools import partial
from typing import IO, Any

from django.http import HttpResponse
from django.urls import path
from django_filters import CharFilter, FilterSet
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from annotations.vocabulary import MODELS
from learning.feedback import categories, jobs, reliability, rules
from learning.feedback.comparisons import queue_event
from learning.feedback.decisions import MAX_MODELS, choose
from learning.feedback.events import record_events
from learning.feedback.models import DEFAULT_BETA, MAX_ACTION, MAX_BETA, MIN_BETA, Choice, Event, Policy, Snapshot
from tiebreak.api.base import CURATORS, CURATORS_AND_SERVICES, CURATORS_AND_VIEWERS, READERS, ProjectView, RowList
from tiebreak.api.bodies import MAX_JSON_BYTES, Body, JSONMapParser, JSONObjectParser, StoredJSON
from tiebreak.api.lists import NameFilter, NewestFirst
from tiebreak.errors import BadInput
from tiebreak.jobs.api import JobSerializer, accepted
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.vocabulary import Vocabulary, stored

OBJECT = OpenApiTypes.OBJECT
MODEL_NAMES = Vocabulary("model", stored(Event, "model"), stored(Choice, "model"), *MODELS.sources)

document = partial(extend_schema, tags=["feedback"])


def _text(help_text: str = "") -> serializers.CharField:
    return serializers.CharField(required=False, allow_blank=True, trim_whitespace=False, help_text=help_text)


class NewEventSerializer(serializers.Serializer[Any]):
    """One event, or `events`. Any row that `import --kind feedback` reads will do."""

    id = _text("Sending an id again adds nothing.")
    timestamp = serializers.DateTimeField(required=False, help_text="Default: now.")
    signal = _text("up or down")
    category = _text()
    model = _text()
    decision_id = _text("From `choose` or the router. It supplies the model, the category and the prompt.")
    context = _text()  # type: ignore[assignment]
    tags = serializers.ListField(child=serializers.CharField(), required=False)
    intensity = serializers.FloatField(required=False, min_value=0, max_value=5)
    prompt = serializers.JSONField(required=False, help_text="A string, or a list of {role, content}.")
    response = _text()
    events = serializers.ListField(child=serializers.DictField(), required=False)


class RecordedSerializer(serializers.Serializer[Any]):
    read = serializers.IntegerField()
    added = serializers.IntegerField()
    duplicates = serializers.IntegerField()
    notes = serializers.ListField(child=serializers.CharField())


class EventSerializer(serializers.ModelSerializer[Event]):
    timestamp = serializers.DateTimeField(source="time")
    signal = serializers.IntegerField(help_text="1 for up, -1 for down, 0 for neither.")
    prompt = serializers.JSONField(source="prompt_value")
    categories, tags, remarks = StoredJSON(), StoredJSON(), StoredJSON()

    class Meta:
        model = Event
        fields = (
            *("id", "external_id", "timestamp", "signal", "intensity", "model", "category", "categories"),
            *("decision_id", "last_tool", "tags", "context", "remarks", "prompt", "response"),
        )


class ChooseSerializer(Body):
    task = _text()
    category = _text("Default: the one whose keywords match the task most.")
    models = serializers.ListField(
        child=serializers.CharField(), required=False, max_length=MAX_MODELS, help_text="Default: all that have thumbs."
    )
    method = serializers.ChoiceField(Choice.Method.choices, required=False)


class ChoiceSerializer(serializers.ModelSerializer[Choice]):
    class Meta:
        model = Choice
        fields = ("decision_id", "model", "probability", "probabilities", "category", "method", "time", "task")


class QueueEventSerializer(Body):
    event = serializers.CharField(help_text="The id that the event came with, or else its number.")
    response = _text("The other response. Default: one that the project has for the prompt.")
    model = _text("The author of `response`.")


class FeedbackTrainingSerializer(Body):
    mode = serializers.ChoiceField(["train", "incremental", "dpo-train"], default="train")
    dpo_beta = serializers.FloatField(default=DEFAULT_BETA, min_value=MIN_BETA, max_value=MAX_BETA)


class SnapshotSerializer(serializers.ModelSerializer[Snapshot]):
    class Meta:
        model = Snapshot
        fields = ("id", "name", "time", "report")


class NewSnapshotSerializer(Body):
    name = _text()


class LiftSerializer(Body):
    before = serializers.IntegerField(help_text="A snapshot's id.")
    after = serializers.IntegerField()


class RuleActionSerializer(Body):
    action = serializers.CharField(
        allow_blank=True, max_length=MAX_ACTION, help_text="Empty for the category's action."
    )


class EventFilter(FilterSet):  # type: ignore[misc]
    model = NameFilter(MODEL_NAMES)
    decision_id = CharFilter()
    external_id = CharFilter()


class ChoiceLogFilter(FilterSet):  # type: ignore[misc]
    model = NameFilter(MODEL_NAMES)
    category = NameFilter(Vocabulary("category", stored(Choice, "category"), *categories.CATEGORIES.sources))
    decision_id = CharFilter()


class EventsParser(JSONObjectParser):
    """A bare list is short for `{"events": [...]}`."""

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        body = stream.read(MAX_JSON_BYTES + 1)
        return super().parse(io.BytesIO(b'{"events":%b}' % body if body.lstrip().startswith(b"[") else body))


@document(summary="List feedback events, newest first")
class Events(RowList):
    roles, reading_roles = CURATORS_AND_SERVICES, CURATORS
    parser_classes = (EventsParser,)
    queryset = Event.objects.all()
    serializer_class = EventSerializer
    pagination_class = NewestFirst
    filterset_class = EventFilter
    example = {
        "id": "example-1",
        "signal": "down",
        "model": "demo-small",
        "prompt": "What is 17 times 3?",
        "response": "41",
    }

    @document(
        summary="Send one thumb, or a batch",
        request=NewEventSerializer,
        responses=dict.fromkeys((200, 201), RecordedSerializer),
    )
    def post(self, request: Request, slug: str) -> Response:
        result = record_events(self.project, request.data.get("events", [request.data]))
        return Response(result, status=201 if result["added"] else 200)


class Choose(ProjectView):
    roles = CURATORS_AND_SERVICES
    example = {"task": "Rebase the branch onto main", "models": ["demo-small", "demo-large"]}

    @document(summary="Pick a model for a task", request=ChooseSerializer, responses=ChoiceSerializer)
    def post(self, request: Request, slug: str) -> Response:
        choice = choose(self.project, **self.checked(ChooseSerializer))
        return Response(ChoiceSerializer(choice).data)


@document(summary="List the logged choices, newest first")
class Choices(RowList):
    queryset = Choice.objects.all()
    serializer_class = ChoiceSerializer
    pagination_class = NewestFirst
    filterset_class = ChoiceLogFilter


class Queue(ProjectView):
    example = {"event": "example-1", "response": "51", "model": "demo-large"}

    @document(
        summary="Queue a thumbs-down as a comparison",
        request=QueueEventSerializer,
        responses=dict.fromkeys((200, 201), OBJECT),
    )
    def post(self, request: Request, slug: str) -> Response:
        given = self.checked(QueueEventSerializer)
        result = queue_event(self.project, given.pop("event"), **given, actor=self.member.name)
        return Response(result, status=201 if result["added"] else 200)


class Categories(ProjectView):
    parser_classes = (JSONMapParser,)
    example = {"git": {"keywords": ["rebase", "merge"], "tools": []}}

    @document(summary="The categories, as a config", responses=OBJECT)
    def get(self, request: Request, slug: str) -> Response:
        return Response(categories.describe_categories(self.project))

    @document(summary="Replace the categories", request=OBJECT, responses=OBJECT)
    def put(self, request: Request, slug: str) -> Response:
        if not request.data:
            raise BadInput("Give at least one category, as {NAME: {keywords, tools}}.")
        categories.replace_categories(self.project, categories.parse_config(request.data), actor=self.member.name)
        return self.get(request, slug)


class ReaderView(ProjectView):
    roles = READERS


class Reliability(ReaderView):
    @document(summary="Reliability by category and model, as of now", responses=OBJECT)
    def get(self, request: Request, slug: str) -> Response:
        return Response(reliability.current_reliability(self.project))


class Sample(ReaderView):
    @document(summary="Draw once from every posterior", responses=OBJECT)
    def get(self, request: Request, slug: str) -> Response:
        return Response(reliability.sample(self.project))


class Train(ProjectView):
    @document(
        summary="Rebuild the posteriors, the rules and the DPO policy",
        request=FeedbackTrainingSerializer,
        responses={202: JobSerializer},
    )
    def post(self, request: Request, slug: str) -> Response:
        given = self.checked(FeedbackTrainingSerializer)
        if given["mode"] == "incremental":
            return accepted(request, jobs.request_update(self.project, delay=0))
        arguments = {"beta": given["dpo_beta"], "sort_again": given["mode"] == "train"}
        return accepted(request, enqueue(jobs.TRAIN, self.project, arguments))


class PolicyReport(ReaderView):
    @document(summary="The DPO policy, its held-out accuracy and its KL", responses=OBJECT)
    def get(self, request: Request, slug: str) -> Response:
        if (policy := Policy.objects.filter(project=self.project).first()) is None:
            raise NotFound("The project has no DPO policy yet.")
        return Response({**policy.report, "trained": policy.trained})


@document(summary="List snapshots, newest first")
class Snapshots(RowList):
    reading_roles = CURATORS_AND_VIEWERS
    queryset = Snapshot.objects.all()
    serializer_class = SnapshotSerializer
    pagination_class = NewestFirst

    @document(summary="Take a snapshot", request=NewSnapshotSerializer, responses={201: OBJECT})
    def post(self, request: Request, slug: str) -> Response:
        snapshot = reliability.take_snapshot(self.project, **self.checked(NewSnapshotSerializer))
        return Response(reliability.describe_snapshot(snapshot, reliability.previous_snapshot(snapshot)), status=201)


class Lift(ProjectView):
    roles = CURATORS_AND_VIEWERS
    query = tuple(LiftSerializer().fields)

    @document(summary="Compare two snapshots", parameters=[LiftSerializer], responses=OBJECT)
    def get(self, request: Request, slug: str) -> Response:
        given = self.checked(LiftSerializer, request.query_params.dict())
        before, after = (reliability.find_snapshot(self.project, given[name], name) for name in ("before", "after"))
        return Response(reliability.lift(before, after))


class Rules(ReaderView):
    @document(summary="Rules from repeated failures", responses=OBJECT)
    def get(self, request: Request, slug: str) -> Response:
        return Response({"rules": rules.list_rules(self.project)})


class RulesMarkdown(ReaderView):
    @document(summary="The rules, for a system prompt", responses={(200, "text/markdown"): str})
    def get(self, request: Request, slug: str) -> HttpResponse:
        return HttpResponse(rules.as_markdown(rules.list_rules(self.project)), content_type=rules.MEDIA_TYPE)


class RuleAction(ProjectView):
    example = {"action": "Run the tests before you say that they pass."}

    @document(summary="Edit a rule's action", request=RuleActionSerializer, responses=OBJECT)
    def patch(self, request: Request, slug: str, rule: str) -> Response:
        found = rules.rule_or_404(self.project, rule)
        rules.set_action(found, self.checked(RuleActionSerializer)["action"], actor=self.member.name)
        return Response(rules.describe_rule(found))


VIEWS = {
    "": Events,
    "choose/": Choose,
    "choices/": Choices,
    "comparisons/": Queue,
    "categories/": Categories,
    "reliability/": Reliability,
    "sample/": Sample,
    "train/": Train,
    "policy/": PolicyReport,
    "snapshots/": Snapshots,
    "lift/": Lift,
    "rules/": Rules,
    "rules/markdown/": RulesMarkdown,
    "rules/<slug:rule>/": RuleAction,
}
urlpatterns = [
    path(f"projects/<slug:slug>/feedback/{route}", view.as_view(), name=f"feedback-{view.__name__.lower()}")
    for route, view in VIEWS.items()
]
