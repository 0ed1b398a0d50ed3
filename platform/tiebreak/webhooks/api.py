"""The API's routes for webhooks and their deliveries. The `webhook` command prints the same JSON."""

from functools import partial

from django.urls import path
from django_filters import ChoiceFilter, FilterSet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.reverse import reverse

from tiebreak.api.base import ProjectRows, RowDetail, RowList
from tiebreak.api.bodies import Body
from tiebreak.api.lists import IdFilter, NameFilter, NewestFirst
from tiebreak.projects.vocabulary import Vocabulary, fixed
from tiebreak.webhooks import subscriptions
from tiebreak.webhooks.models import TEST, Delivery, DeliveryStatus, Event, Webhook

document = partial(extend_schema, tags=["webhooks"])


class WebhookSerializer(serializers.ModelSerializer[Webhook]):
    events = serializers.ListField(child=serializers.ChoiceField(Event.choices), read_only=True)

    class Meta:
        model = Webhook
        fields: tuple[str, ...] = ("id", "url", "events", "is_active", "created", "rotated")
        read_only_fields = fields


class WebhookWithSecretSerializer(WebhookSerializer):
    secret = serializers.CharField(read_only=True, help_text="Signs the deliveries. Shown once.")

    class Meta(WebhookSerializer.Meta):
        fields = (*WebhookSerializer.Meta.fields, "secret")


class NewWebhookSerializer(Body):
    url = serializers.CharField(help_text="Where to post. A private address is refused unless the operator allows it.")
    events = serializers.ListField(child=serializers.ChoiceField(Event.choices), required=False, allow_empty=False)


class WebhookChangeSerializer(NewWebhookSerializer):
    url = serializers.CharField(required=False)
    is_active = serializers.BooleanField(required=False)


class DeliverySerializer(serializers.ModelSerializer[Delivery]):
    status = serializers.CharField(read_only=True, help_text="`pending`, `delivered` or `failed`.")

    class Meta:
        model = Delivery
        fields = (
            *("id", "webhook", "message_id", "event", "payload", "status", "attempts"),
            *("response_status", "error", "created", "last_attempt", "next_attempt"),
        )
        read_only_fields = fields


class DeliveryFilter(FilterSet):  # type: ignore[misc]
    webhook = IdFilter()
    event = NameFilter(Vocabulary("event", fixed(*Event.values, TEST)))
    status = ChoiceFilter(choices=DeliveryStatus.choices)


class Webhooks(ProjectRows):
    queryset = Webhook.objects.all()
    serializer_class = WebhookSerializer


class Deliveries(ProjectRows):
    queryset = Delivery.objects.all()
    serializer_class = DeliverySerializer
    project_field = "webhook__project"


def _accepted(request: Request, delivery: Delivery) -> Response:
    headers = {"Location": reverse("api:delivery", [delivery.pk], request=request)}
    return Response(DeliverySerializer(delivery).data, status=202, headers=headers)


@document(summary="List webhooks, without their secrets")
class WebhookList(Webhooks, RowList):
    shows_secret = True
    example = {"url": "https://example.com/hooks/tiebreak", "events": ["study.finished"]}

    @document(summary="Add a webhook", request=NewWebhookSerializer, responses={201: WebhookWithSecretSerializer})
    def post(self, request: Request, slug: str) -> Response:
        webhook = subscriptions.add_webhook(self.project, **self.checked(NewWebhookSerializer), actor=self.member.name)
        return Response(WebhookWithSecretSerializer(webhook).data, status=201)


@document(summary="Read a webhook")
class WebhookDetail(Webhooks, RowDetail):
    example = {"is_active": False}

    @document(summary="Change a webhook, or switch it on or off", request=WebhookChangeSerializer)
    def patch(self, request: Request, pk: int) -> Response:
        webhook = self.get_object()
        subscriptions.change_webhook(webhook, **self.checked(WebhookChangeSerializer), actor=self.member.name)
        return Response(WebhookSerializer(webhook).data)

    @document(summary="Remove a webhook and its deliveries")
    def delete(self, request: Request, pk: int) -> Response:
        subscriptions.remove_webhook(self.get_object(), actor=self.member.name)
        return Response(status=204)


class WebhookRotate(Webhooks):
    shows_secret = True

    @document(
        summary="Make a new secret; the old one also signs for 24 hours",
        request=None,
        responses=WebhookWithSecretSerializer,
    )
    def post(self, request: Request, pk: int) -> Response:
        webhook = self.get_object()
        subscriptions.rotate_secret(webhook, actor=self.member.name)
        return Response(WebhookWithSecretSerializer(webhook).data)


class WebhookTest(Webhooks):
    @document(summary="Send a test event", request=None, responses={202: DeliverySerializer})
    def post(self, request: Request, pk: int) -> Response:
        return _accepted(request, subscriptions.send_test(self.get_object()))


@document(summary="List webhook deliveries, newest first")
class DeliveryList(Deliveries, RowList):
    filterset_class = DeliveryFilter
    pagination_class = NewestFirst


@document(summary="See how a delivery went")
class DeliveryDetail(Deliveries, RowDetail):
    pass


class DeliveryRetry(Deliveries):
    @document(summary="Try a delivery again now", request=None, responses={202: DeliverySerializer})
    def post(self, request: Request, pk: int) -> Response:
        return _accepted(request, subscriptions.retry_delivery(self.get_object()))


urlpatterns = [
    path("projects/<slug:slug>/webhooks/", WebhookList.as_view(), name="webhooks"),
    path("webhooks/<int:pk>/", WebhookDetail.as_view(), name="webhook"),
    path("webhooks/<int:pk>/rotate/", WebhookRotate.as_view(), name="webhook-rotate"),
    path("webhooks/<int:pk>/test/", WebhookTest.as_view(), name="webhook-test"),
    path("projects/<slug:slug>/deliveries/", DeliveryList.as_view(), name="deliveries"),
    path("deliveries/<int:pk>/", DeliveryDetail.as_view(), name="delivery"),
    path("deliveries/<int:pk>/retry/", DeliveryRetry.as_view(), name="delivery-retry"),
]
