from rest_framework import serializers

from tiebreak.api.fields import Body
from tiebreak.webhooks.models import Delivery, Event, Webhook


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
