"""The router's API: routing, outcomes, prices, retraining, batches and the log of decisions."""

from functools import partial
from typing import Any

from django.urls import path
from django_filters import FilterSet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from learning.versions.api import ReviewSerializer
from routing.router import batches
from routing.router.formats import MAX_MODELS, TASK_NAMES, parse_line, parse_rows, parse_task
from routing.router.models import EVALUATE, RETRAIN, Batch, Route
from routing.router.options import RouterOptions
from routing.router.outcomes import record_outcomes
from routing.router.prices import parse_prices
from routing.router.serving import ActiveRouter
from tiebreak.api.base import CURATORS_AND_SERVICES, ProjectRows, ProjectView, RowDetail, RowList
from tiebreak.api.bodies import Body, JSONMapParser
from tiebreak.api.lists import FlagFilter, NameFilter, NewestFirst
from tiebreak.endpoints.models import Price
from tiebreak.endpoints.prices import prices_of, set_prices
from tiebreak.errors import BadInput
from tiebreak.jobs.api import JobSerializer, accepted
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.vocabulary import Vocabulary, stored

document = partial(extend_schema, tags=["router"])
# Tasks are encoded while the caller waits.
MAX_TASKS = 128
MAX_OUTCOMES = 1000
MAX_EVALUATED = 10_000
NUMBER = {"type": "number"}
PRICES_SCHEMA = {
    "type": "object",
    "description": "For each model, USD per million tokens.",
    "additionalProperties": {"type": "object", "properties": {"input": NUMBER, "output": NUMBER}},
}


def _share_field(text: str) -> serializers.FloatField:
    return serializers.FloatField(required=False, min_value=0, max_value=1, help_text=text)


def _json_field(text: str) -> serializers.JSONField:
    """Return a field that takes any JSON. `formats` checks it later, as it does a file's field."""
    return serializers.JSONField(required=False, allow_null=True, help_text=text)


def _list_field(limit: int, text: str, child: type[serializers.Field[Any, Any, Any, Any]]) -> serializers.ListField:
    return serializers.ListField(child=child(), required=False, allow_empty=False, max_length=limit, help_text=text)


class PolicySerializer(Body):
    keep_quality = _share_field("The least cost that keeps this share of the best model's quality. The default policy.")
    quality_bar = _share_field("The cheapest model that is predicted to reach this score, or else the best.")
    cost_weight = serializers.FloatField(required=False, min_value=0, help_text="The highest score − weight × cost.")
    exclude = serializers.ListField(
        child=serializers.CharField(), required=False, max_length=MAX_MODELS, help_text="Models to leave out."
    )


class TaskSerializer(Body):
    task = _json_field("A string, or a list of {role, content}.")
    prompt = _json_field("The same as task.")
    text = _json_field("The same as task.")
    messages = _json_field("An OpenAI-style chat, in place of task. Its last user turn is the task.")
    embedding = _json_field("The task's own vector, of the size that the router was trained on.")
    tier = _json_field("Chooses a calibrator.")
    complexity = _json_field("From 0 to 1, in place of a tier.")
    costs = _json_field("{MODEL: USD} for this task, in place of the prices.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "messages" in attrs and not attrs.keys().isdisjoint(TASK_NAMES):
            raise serializers.ValidationError({"messages": ["Give `task` or `messages`, not both."]})
        return attrs


class RouteRequestSerializer(TaskSerializer, PolicySerializer):
    tasks = _list_field(
        MAX_TASKS, "Several tasks, each a string or an object with the fields above.", serializers.JSONField
    )
    explore = _share_field("The chance of exploring. Default: the setting router_explore.")

    def validate_tasks(self, tasks: list[Any]) -> list[Any]:
        # Ignoring it would send the task to a model that is down.
        if any(isinstance(task, dict) and "exclude" in task for task in tasks):
            raise serializers.ValidationError("Give `exclude` beside `tasks`: it holds for all of them.")
        return tasks


class RouteAnswerSerializer(serializers.Serializer[Any]):
    model = serializers.CharField()
    predictions = serializers.DictField(child=serializers.FloatField())
    reason = serializers.CharField()
    decision_id = serializers.CharField(help_text="For its outcome, or a thumb.")
    probability = serializers.FloatField(help_text="That this model was named, exploration included.")
    explored = serializers.BooleanField()


class RoutesSerializer(serializers.Serializer[Any]):
    """For one task, the fields of its route stand at the top too."""

    routes = RouteAnswerSerializer(many=True)
    version = serializers.IntegerField()
    left_out = serializers.DictField(child=serializers.CharField(), help_text="{MODEL: no_price or excluded}.")
    warning = serializers.CharField(allow_null=True, help_text="What leaving them out means for the policy.")


class OutcomesSerializer(TaskSerializer):
    """One outcome, or `rows`. It names a decision, or else a task."""

    decision_id = _json_field("From route/.")
    model = _json_field("Default: the model that the decision named.")
    score = _json_field("From 0 to 1.")
    quality = _json_field("The same as score.")
    scores = _json_field("{MODEL: score}, for several models.")
    category = _json_field("The kind of task.")
    source = _json_field("Who scored it, for filter_source. Default: api.")  # type: ignore[assignment]
    id = _json_field("Tells two equal outcomes of one task apart.")
    rows = _list_field(MAX_OUTCOMES, "Several outcomes.", serializers.DictField)


class OutcomeCountSerializer(serializers.Serializer[Any]):
    added = serializers.IntegerField()
    duplicates = serializers.IntegerField()
    too_late = serializers.ListField(child=serializers.CharField(), help_text="Decisions whose prompt is not stored.")
    notes = serializers.ListField(child=serializers.CharField())


class RetrainSerializer(Body):
    margin = serializers.FloatField(required=False, min_value=0)
    min_new_rows = serializers.IntegerField(required=False, min_value=0, max_value=10**9)
    filter_source = serializers.CharField(required=False, allow_blank=True, max_length=200)
    no_calibrator_update = serializers.BooleanField(required=False)
    dry_run = serializers.BooleanField(required=False)


class RouterEvaluationSerializer(PolicySerializer):
    rows = _list_field(MAX_EVALUATED, "Default: the version's own rows, each left out in turn.", serializers.DictField)


class BatchReasonSerializer(Body):
    reason = serializers.CharField(default="", allow_blank=True, max_length=5000)


class RouterBatchSerializer(serializers.ModelSerializer[Batch]):
    name = serializers.CharField(source="__str__")
    origin = serializers.CharField(help_text="file, outcomes, thumbs, votes or duels.")
    state = serializers.CharField(help_text="new, tried, accepted or quarantined.")

    class Meta:
        model = Batch
        fields = ("id", "name", "created", "origin", "reference", "size", "state", "reason")


class LoggedRouteSerializer(serializers.ModelSerializer[Route]):
    version = serializers.IntegerField(source="version.number")

    class Meta:
        model = Route
        exclude = ("id", "project", "embedding", "outcome_key")


class BatchFilter(FilterSet):  # type: ignore[misc]
    reference = FlagFilter()


class RouteFilter(FilterSet):  # type: ignore[misc]
    model = NameFilter(Vocabulary("model", stored(Price, "model"), stored(Route, "model")))
    explored = FlagFilter()


class RouteTasks(ProjectView):
    roles = CURATORS_AND_SERVICES
    example = {"task": "What is 17 times 3?"}

    @document(
        summary="Name the cheapest model that is good enough",
        request=RouteRequestSerializer,
        responses=RoutesSerializer,
    )
    def post(self, request: Request, slug: str) -> Response:
        body = self.checked(RouteRequestSerializer)
        if "tasks" in body and not body.keys().isdisjoint(TaskSerializer().fields):
            raise BadInput("Give one task, or `tasks`, not both.")
        rows = [one if isinstance(one, dict) else {"task": one} for one in body.get("tasks", [body])]
        explore = body.get("explore", RouterOptions.of(self.project).router_explore)
        result = ActiveRouter(self.project, body).route(parse_rows(rows, parse_task), explore)
        return Response(result if "tasks" in body else {**result["routes"][0], **result})


class Outcomes(ProjectView):
    roles = CURATORS_AND_SERVICES
    example = {"task": "What is 17 times 3?", "model": "demo-small", "score": 1}

    @document(
        summary="Report how well a model did",
        request=OutcomesSerializer,
        responses={201: OutcomeCountSerializer, 200: OutcomeCountSerializer},
    )
    def post(self, request: Request, slug: str) -> Response:
        body = self.checked(OutcomesSerializer)
        if "rows" in body and len(body) > 1:
            raise BadInput("Give one outcome, or `rows`, not both.")
        result = record_outcomes(self.project, body.get("rows", [body]))
        return Response(result, status=201 if result["added"] else 200)


class Retrain(ProjectView):
    @document(summary="Retrain the router", request=RetrainSerializer, responses={202: JobSerializer})
    def post(self, request: Request, slug: str) -> Response:
        return accepted(request, enqueue(RETRAIN, self.project, {"plan": self.checked(RetrainSerializer)}))


class Evaluate(ProjectView):
    @document(summary="Evaluate the router", request=RouterEvaluationSerializer, responses={202: JobSerializer})
    def post(self, request: Request, slug: str) -> Response:
        body = self.checked(RouterEvaluationSerializer)
        # Refuse now what the job would refuse later.
        parse_rows(body.get("rows", ()), parse_line)
        ActiveRouter(self.project, body)
        return accepted(request, enqueue(EVALUATE, self.project, body))


class Prices(ProjectView):
    reading_roles = CURATORS_AND_SERVICES
    parser_classes = (JSONMapParser,)
    example = {"demo-small": {"input": 0.1, "output": 0.3}}

    @document(summary="See the models' prices", responses={200: PRICES_SCHEMA})
    def get(self, request: Request, slug: str) -> Response:
        return Response(prices_of(self.project))

    @document(
        summary="Set prices; other models keep theirs",
        request={"application/json": PRICES_SCHEMA},
        responses={200: PRICES_SCHEMA},
    )
    def post(self, request: Request, slug: str) -> Response:
        return Response(set_prices(self.project, parse_prices(request.data), actor=self.member.name))


@document(summary="List the batches of rows")
class Batches(RowList):
    queryset = Batch.objects.select_related("file")
    serializer_class = RouterBatchSerializer
    pagination_class = NewestFirst
    filterset_class = BatchFilter


class ChangeBatch(ProjectRows):
    queryset = Batch.objects.all()
    change = ""

    @document(request=BatchReasonSerializer, responses=RouterBatchSerializer)
    def post(self, request: Request, pk: int) -> Response:
        """Release a batch, quarantine it, or trust it as reference rows. A quarantine stops what learned from it."""
        batch = self.get_object()
        batches.CHANGES[self.change](batch, actor=self.member.name, **self.checked(BatchReasonSerializer))
        return Response(RouterBatchSerializer(batch).data)


class QuarantinePreview(ProjectRows):
    queryset = Batch.objects.all()

    @document(summary="See which versions a quarantine would stop", request=None, responses=ReviewSerializer)
    def post(self, request: Request, pk: int) -> Response:
        return Response(batches.preview_quarantine(self.project, [self.get_object()]))


@document(summary="List the logged decisions")
class Decisions(RowList):
    queryset = Route.objects.exclude(version=None).select_related("version").defer("version__artifact")
    serializer_class = LoggedRouteSerializer
    pagination_class = NewestFirst
    filterset_class = RouteFilter


@document(summary="See one logged decision")
class Decision(RowDetail):
    roles = CURATORS_AND_SERVICES
    queryset = Decisions.queryset
    serializer_class = LoggedRouteSerializer
    lookup_field = "decision_id"


urlpatterns = [
    path("projects/<slug:slug>/route/", RouteTasks.as_view(), name="route"),
    path("projects/<slug:slug>/outcomes/", Outcomes.as_view(), name="outcomes"),
    path("projects/<slug:slug>/router/retrain/", Retrain.as_view(), name="retrain-router"),
    path("projects/<slug:slug>/router/evaluate/", Evaluate.as_view(), name="evaluate-router"),
    path("projects/<slug:slug>/router/prices/", Prices.as_view(), name="prices"),
    path("projects/<slug:slug>/router/batches/", Batches.as_view(), name="router-batches"),
    path("projects/<slug:slug>/router/decisions/", Decisions.as_view(), name="router-decisions"),
    path("router-decisions/<slug:decision_id>/", Decision.as_view(), name="router-decision"),
    path("router-batches/<int:pk>/quarantine/preview/", QuarantinePreview.as_view(), name="quarantine-preview"),
    *(
        path(f"router-batches/<int:pk>/{change}/", ChangeBatch.as_view(change=change), name=f"{change}-router-batch")
        for change in batches.CHANGES
    ),
]
