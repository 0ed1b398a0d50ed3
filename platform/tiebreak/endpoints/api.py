"""The API's routes for endpoints. No answer holds a key, and no request can name a variable that does."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.fields import BooleanField, CharField, ChoiceField, DictField, FloatField, IntegerField
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer

from tiebreak.api.base import ProjectRows, ProjectView, RowDetail, RowList
from tiebreak.api.bodies import Body
from tiebreak.endpoints import configuration
from tiebreak.endpoints.configuration import EndpointForm
from tiebreak.endpoints.models import Endpoint
from tiebreak.endpoints.spending import RUN_HELP, Estimate
from tiebreak.jobs.api import JobSerializer, accepted
from tiebreak.jobs.queue import enqueue

document = partial(extend_schema, tags=["endpoints"])
HELP = {name: str(field.help_text) for name, field in EndpointForm.base_fields.items()}


class EndpointChangeSerializer(Body):
    url = CharField(required=False, help_text=HELP["url"])
    model = CharField(required=False, help_text=HELP["model"])
    key = CharField(required=False, allow_blank=True, write_only=True, help_text=HELP["key"])
    system_prompt = CharField(required=False, allow_blank=True, help_text=HELP["system_prompt"])
    parameters = DictField(required=False, help_text=HELP["parameters"])
    max_tokens = IntegerField(required=False, allow_null=True, help_text=HELP["max_tokens"])
    limit_name = ChoiceField(Endpoint.LimitName.values, required=False, help_text=HELP["limit_name"])
    concurrency = IntegerField(required=False, help_text=HELP["concurrency"])
    timeout = FloatField(required=False, help_text=HELP["timeout"])
    context_tokens = IntegerField(required=False, allow_null=True, help_text=HELP["context_tokens"])
    takes_tools = BooleanField(required=False, help_text=HELP["takes_tools"])
    takes_images = BooleanField(required=False, help_text=HELP["takes_images"])
    price_in = FloatField(required=False, allow_null=True, help_text=HELP["price_in"])
    price_out = FloatField(required=False, allow_null=True, help_text=HELP["price_out"])
    price_cached = FloatField(required=False, allow_null=True, help_text=HELP["price_cached"])


class EndpointSerializer(EndpointChangeSerializer):
    id = IntegerField(read_only=True)
    name = CharField(help_text=HELP["name"])
    url = CharField(help_text=f"{HELP['url']} A private address is refused unless the operator allows it.")
    model = CharField(help_text=HELP["model"])
    has_key = BooleanField(read_only=True)

    def to_representation(self, endpoint: Endpoint) -> dict[str, Any]:
        return configuration.describe(endpoint)


class EndpointTestSerializer(Serializer[Any]):
    ok = BooleanField()
    seconds = FloatField()
    message = CharField(help_text="What the model said, or why the call failed.")


class RunSerializer(Body):
    """What every request for a run of calls may say."""

    max_cost = FloatField(default=None, allow_null=True, min_value=0, help_text=RUN_HELP["max_cost"])
    retry = BooleanField(default=False, help_text=RUN_HELP["retry"])
    dry_run = BooleanField(default=False, help_text=RUN_HELP["dry_run"])


class EndpointEstimateSerializer(Serializer[Any]):
    name = CharField()
    calls = IntegerField()
    input_tokens = IntegerField()
    output_tokens = IntegerField()
    cost = FloatField(allow_null=True)


class EstimateSerializer(Serializer[Any]):
    calls = IntegerField()
    cost = FloatField(allow_null=True, help_text="In USD. Null if an endpoint has no price.")
    endpoints = EndpointEstimateSerializer(many=True)
    summary = CharField()


RUN_RESPONSES = {200: EstimateSerializer, 202: JobSerializer}


class RunView(ProjectView):
    """The base of the routes that call endpoints. Their serializer is a `RunSerializer`."""

    def start(self, kind: str, estimate: Callable[..., Estimate]) -> Response:
        """Check the order by its estimate, and then answer with that or with the job."""
        order = self.checked(self.get_serializer_class())
        dry_run, found = order.pop("dry_run"), estimate(**order)
        if dry_run:
            return Response(found)
        return accepted(self.request, enqueue(kind, self.project, {"order": order, "actor": self.member.name}))


class Endpoints(ProjectRows):
    queryset = Endpoint.objects.all()
    serializer_class = EndpointSerializer


@document(summary="List endpoints, without their keys")
class EndpointList(Endpoints, RowList):
    example = {"name": "new", "url": "https://example.com/v1", "model": "example-model"}

    @document(summary="Add an OpenAI-compatible endpoint", responses={201: EndpointSerializer})
    def post(self, request: Request, slug: str) -> Response:
        given = self.checked(EndpointSerializer)
        endpoint = configuration.save_endpoint(Endpoint(project=self.project), given, actor=self.member.name)
        return Response(configuration.describe(endpoint), status=201)


@document(summary="Read an endpoint, without its key")
class EndpointDetail(Endpoints, RowDetail):
    example = {"concurrency": 8}

    @document(summary="Change an endpoint", request=EndpointChangeSerializer)
    def patch(self, request: Request, pk: int) -> Response:
        endpoint = self.get_object()
        configuration.save_endpoint(endpoint, self.checked(EndpointChangeSerializer), actor=self.member.name)
        return Response(configuration.describe(endpoint))

    @document(summary="Remove an endpoint; its responses and votes stay")
    def delete(self, request: Request, pk: int) -> Response:
        configuration.remove_endpoint(self.get_object(), actor=self.member.name)
        return Response(status=204)


class EndpointTest(Endpoints):
    @document(summary="Make one short call to an endpoint", request=None, responses=EndpointTestSerializer)
    def post(self, request: Request, pk: int) -> Response:
        return Response(configuration.try_endpoint(self.get_object()))


urlpatterns = [
    path("projects/<slug:slug>/endpoints/", EndpointList.as_view(), name="endpoints"),
    path("endpoints/<int:pk>/", EndpointDetail.as_view(), name="endpoint"),
    path("endpoints/<int:pk>/test/", EndpointTest.as_view(), name="endpoint-test"),
]
