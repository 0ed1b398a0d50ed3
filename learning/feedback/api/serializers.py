from typing import Any

from rest_framework import serializers

from learning.feedback.choosing import MAX_MODELS
from learning.feedback.jobs import DEFAULT_BETA, MAX_BETA, MIN_BETA
from learning.feedback.models import Choice, Event, Snapshot
from learning.feedback.rules import MAX_ACTION
from tiebreak.api.fields import Body, StoredJSON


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
