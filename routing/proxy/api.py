"""The API's routes for what the proxy saved, and for its log. The proxy's own routes are in `app.py`."""

from functools import partial
from typing import Any

from django.urls import path
from django_filters import ChoiceFilter, FilterSet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.fields import CharField, DateField, FloatField, IntegerField, ListField
from rest_framework.request import Request
from rest_framework.response import Response

from routing.proxy.models import Ending, LoggedRequest
from routing.proxy.savings import HELP, savings
from tiebreak.api.base import CURATORS_AND_SERVICES, READERS, ProjectView, RowDetail, RowList
from tiebreak.api.bodies import Body
from tiebreak.api.lists import NameFilter, NewestFirst
from tiebreak.endpoints.models import Endpoint
from tiebreak.projects.vocabulary import Vocabulary, stored

document = partial(extend_schema, tags=["router"])


class SavingsQuery(Body):
    against = CharField(required=False, help_text=HELP["against"])
    since = DateField(required=False, help_text=HELP["since"])
    until = DateField(required=False, help_text=HELP["until"])


class CostsSerializer(serializers.Serializer[Any]):
    requests = IntegerField()
    cost = FloatField(allow_null=True, help_text="In USD.")
    baseline_cost = FloatField(help_text="Had the model `against` answered them all.")


class ModelCostsSerializer(CostsSerializer):
    model = CharField()


class KeptSerializer(CostsSerializer):
    quality_kept = FloatField(allow_null=True, help_text="1 less the share answered worse, plus the share better.")
    low = FloatField(allow_null=True)
    high = FloatField(allow_null=True)
    duels = IntegerField(help_text="Those with a verdict that the quality rests on.")
    basis = CharField(allow_null=True, help_text="people, judges or combined.")


class SavingsSerializer(KeptSerializer):
    against = CharField(allow_blank=True)
    since = DateField(allow_null=True)
    until = DateField(allow_null=True)
    duel_cost = FloatField(help_text="Of second answers and their judge.")
    saved = FloatField(help_text="baseline_cost less cost and duel_cost.")
    named = IntegerField()
    failed = IntegerField()
    estimated = IntegerField()
    unpriced = IntegerField()
    unlogged = IntegerField()
    models = ModelCostsSerializer(many=True)
    shadow = KeptSerializer(allow_null=True, help_text="What routing would have done with the requests in shadow mode.")
    notes = ListField(child=CharField())


class LoggedRequestSerializer(serializers.ModelSerializer[LoggedRequest]):
    version = IntegerField(source="version.number", allow_null=True)

    class Meta:
        model = LoggedRequest
        exclude = ("id", "project", "loop")


class RequestFilter(FilterSet):  # type: ignore[misc]
    model = NameFilter(Vocabulary("model", stored(Endpoint, "name"), stored(LoggedRequest, "model")))
    ending = ChoiceFilter(choices=Ending.choices)


class Savings(ProjectView):
    reading_roles = READERS
    query = tuple(HELP)

    @document(
        summary="See the money that the proxy saved, and the quality kept",
        parameters=[SavingsQuery],
        responses=SavingsSerializer,
    )
    def get(self, request: Request, slug: str) -> Response:
        return Response(savings(self.project, **self.checked(SavingsQuery, request.query_params.dict())))


@document(summary="List the proxy's requests, with their tokens, cost and latency")
class Requests(RowList):
    queryset = LoggedRequest.objects.select_related("version").defer("version__artifact")
    serializer_class = LoggedRequestSerializer
    pagination_class = NewestFirst
    filterset_class = RequestFilter


@document(summary="See one of the proxy's requests")
class RequestDetail(RowDetail):
    roles = CURATORS_AND_SERVICES
    queryset = Requests.queryset
    serializer_class = LoggedRequestSerializer
    lookup_field = "decision_id"


urlpatterns = [
    path("router-requests/<slug:decision_id>/", RequestDetail.as_view(), name="proxy-request"),
    path("projects/<slug:slug>/router/savings/", Savings.as_view(), name="router-savings"),
    path("projects/<slug:slug>/router/requests/", Requests.as_view(), name="proxy-requests"),
]
