from typing import TYPE_CHECKING, Any

from django.urls import path
from django_filters import FilterSet
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from learning.versions.api import KINDS, ReviewSerializer
from routing.router import batches, serializers
from routing.router.jobs import EVALUATE, RETRAIN
from routing.router.lines import parse_line, parse_rows, parse_task
from routing.router.models import KIND, Batch, Price, Route
from routing.router.options import RouterOptions
from routing.router.outcomes import record_outcomes
from routing.router.prices import parse_prices, prices_of, set_prices
from tiebreak.api.base import CURATORS_AND_SERVICES, ProjectRows, ProjectView, RowDetail, RowList
from tiebreak.api.filters import FlagFilter, NameFilter
from tiebreak.api.pagination import NewestFirst
from tiebreak.api.parsers import JSONMapParser
from tiebreak.errors import BadInput
from tiebreak.jobs.api import JobSerializer, accepted
from tiebreak.jobs.queue import enqueue
from tiebreak.projects.vocabulary import Vocabulary, fixed, stored

if TYPE_CHECKING:
    from routing.router.serving import Desk

TAGS = ["router"]

KINDS.sources.append(fixed(KIND))


class BatchFilter(FilterSet):  # type: ignore[misc]
    reference = FlagFilter()


class RouteFilter(FilterSet):  # type: ignore[misc]
    model = NameFilter(Vocabulary("model", stored(Price, "model"), stored(Route, "model")))
    explored = FlagFilter()


class RouterView(ProjectView):
    def desk(self, body: dict[str, Any]) -> "Desk":
        # Here, so that a process that never routes never loads the mathematics.
        from routing.router.serving import Desk

        return Desk(self.project, body)


class RouteTasks(RouterView):
    roles = CURATORS_AND_SERVICES
    example = {"task": "What is 17 times 3?"}

    @extend_schema(
        tags=TAGS,
        summary="Name the cheapest model that is good enough",
        request=serializers.RouteRequestSerializer,
        responses=serializers.RoutesSerializer,
    )
    def post(self, request: Request, slug: str) -> Response:
        body = self.checked(serializers.RouteRequestSerializer)
        if "tasks" in body and not body.keys().isdisjoint(serializers.TaskSerializer().fields):
            raise BadInput("Give one task, or `tasks`, not both.")
        rows = [one if isinstance(one, dict) else {"task": one} for one in body.get("tasks", [body])]
        explore = body.get("explore", RouterOptions.of(self.project).router_explore)
        result = self.desk(body).route(parse_rows(rows, parse_task), explore)
        return Response(result if "tasks" in body else {**result["routes"][0], **result})


class Outcomes(ProjectView):
    roles = CURATORS_AND_SERVICES
    example = {"task": "What is 17 times 3?", "model": "demo-small", "score": 1}

    @extend_schema(
        tags=TAGS,
        summary="Report how well a model did",
        request=serializers.OutcomesSerializer,
        responses={201: serializers.OutcomeCountSerializer, 200: serializers.OutcomeCountSerializer},
    )
    def post(self, request: Request, slug: str) -> Response:
        body = self.checked(serializers.OutcomesSerializer)
        if "rows" in body and len(body) > 1:
            raise BadInput("Give one outcome, or `rows`, not both.")
        result = record_outcomes(self.project, body.get("rows", [body]))
        return Response(result, status=201 if result["added"] else 200)


class Retrain(ProjectView):
    @extend_schema(
        tags=TAGS, summary="Retrain the router", request=serializers.RetrainSerializer, responses={202: JobSerializer}
    )
    def post(self, request: Request, slug: str) -> Response:
        return accepted(request, enqueue(RETRAIN, self.project, {"plan": self.checked(serializers.RetrainSerializer)}))


class Evaluate(RouterView):
    @extend_schema(
        tags=TAGS,
        summary="Evaluate the router",
        request=serializers.RouterEvaluationSerializer,
        responses={202: JobSerializer},
    )
    def post(self, request: Request, slug: str) -> Response:
        body = self.checked(serializers.RouterEvaluationSerializer)
        # What the job would refuse is refused at once.
        parse_rows(body.get("rows", ()), parse_line)
        self.desk(body)
        return accepted(request, enqueue(EVALUATE, self.project, body))


class Prices(ProjectView):
    reading_roles = CURATORS_AND_SERVICES
    parser_classes = (JSONMapParser,)
    example = {"demo-small": {"input": 0.1, "output": 0.3}}

    @extend_schema(tags=TAGS, summary="See the models' prices", responses={200: serializers.PRICES})
    def get(self, request: Request, slug: str) -> Response:
        return Response(prices_of(self.project))

    @extend_schema(
        tags=TAGS,
        summary="Set prices; other models keep theirs",
        request={"application/json": serializers.PRICES},
        responses={200: serializers.PRICES},
    )
    def post(self, request: Request, slug: str) -> Response:
        return Response(set_prices(self.project, parse_prices(request.data), actor=self.member.name))


@extend_schema(tags=TAGS, summary="List the batches of rows")
class Batches(RowList):
    queryset = Batch.objects.select_related("file")
    serializer_class = serializers.RouterBatchSerializer
    pagination_class = NewestFirst
    filterset_class = BatchFilter


class ChangeBatch(ProjectRows):
    queryset = Batch.objects.all()
    filter_backends = ()
    change = ""

    @extend_schema(tags=TAGS, request=serializers.BatchReasonSerializer, responses=serializers.RouterBatchSerializer)
    def post(self, request: Request, pk: int) -> Response:
        """Release a batch, quarantine it, or trust it as reference rows. A quarantine stops what learned from it."""
        batch = self.get_object()
        batches.CHANGES[self.change](batch, actor=self.member.name, **self.checked(serializers.BatchReasonSerializer))
        return Response(serializers.RouterBatchSerializer(batch).data)


class QuarantinePreview(ProjectRows):
    queryset = Batch.objects.all()
    filter_backends = ()

    @extend_schema(
        tags=TAGS, summary="See which versions a quarantine would stop", request=None, responses=ReviewSerializer
    )
    def post(self, request: Request, pk: int) -> Response:
        return Response(batches.preview_quarantine(self.project, [self.get_object()]))


@extend_schema(tags=TAGS, summary="List the logged decisions")
class Decisions(RowList):
    queryset = Route.objects.select_related("version").defer("version__artifact")
    serializer_class = serializers.LoggedRouteSerializer
    pagination_class = NewestFirst
    filterset_class = RouteFilter


@extend_schema(tags=TAGS, summary="See one logged decision")
class Decision(RowDetail):
    roles = CURATORS_AND_SERVICES
    queryset = Decisions.queryset
    serializer_class = serializers.LoggedRouteSerializer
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
