from typing import Any

from rest_framework import serializers

from routing.router.lines import MAX_MODELS, TASK_NAMES
from routing.router.models import Batch, Route
from tiebreak.api.fields import Body

# They are encoded while the caller waits.
MAX_TASKS = 128
MAX_OUTCOMES = 1000
MAX_EVALUATED = 10_000
PRICES = {
    "type": "object",
    "description": "For each model, USD per million tokens.",
    "additionalProperties": {
        "type": "object",
        "properties": {side: {"type": "number"} for side in ("input", "output")},
    },
}


def _share(explanation: str) -> serializers.FloatField:
    return serializers.FloatField(required=False, min_value=0, max_value=1, help_text=explanation)


def _value(explanation: str) -> serializers.JSONField:
    """Checked as a file's field is."""
    return serializers.JSONField(required=False, allow_null=True, help_text=explanation)


def _rows(limit: int, explanation: str, child: type[serializers.Field[Any, Any, Any, Any]]) -> serializers.ListField:
    return serializers.ListField(
        child=child(), required=False, allow_empty=False, max_length=limit, help_text=explanation
    )


class PolicySerializer(Body):
    keep_quality = _share("The least cost that keeps this share of the best model's quality. The default policy.")
    quality_bar = _share("The cheapest model that is predicted to reach this score, or else the best.")
    cost_weight = serializers.FloatField(required=False, min_value=0, help_text="The highest score − weight × cost.")
    exclude = serializers.ListField(
        child=serializers.CharField(), required=False, max_length=MAX_MODELS, help_text="Models to leave out."
    )


class TaskSerializer(Body):
    task = _value("A string, or a list of {role, content}.")
    prompt = _value("The same as task.")
    text = _value("The same as task.")
    messages = _value("An OpenAI-style chat, in place of task. Its last user turn is the task.")
    embedding = _value("The task's own vector, of the size that the router was trained on.")
    tier = _value("Chooses a calibrator.")
    complexity = _value("From 0 to 1, in place of a tier.")
    costs = _value("{MODEL: USD} for this task, in place of the prices.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "messages" in attrs and not attrs.keys().isdisjoint(TASK_NAMES):
            raise serializers.ValidationError({"messages": ["Give `task` or `messages`, not both."]})
        return attrs


class RouteRequestSerializer(TaskSerializer, PolicySerializer):
    tasks = _rows(MAX_TASKS, "Several tasks, each a string or an object with the fields above.", serializers.JSONField)
    explore = _share("The chance of exploring. Default: the setting router_explore.")

    def validate_tasks(self, tasks: list[Any]) -> list[Any]:
        # Passing over it would send the task to a model that is down.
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

    decision_id = _value("From route/.")
    model = _value("Default: the model that the decision named.")
    score = _value("From 0 to 1.")
    quality = _value("The same as score.")
    scores = _value("{MODEL: score}, for several models.")
    category = _value("The kind of task.")
    source = _value("Who scored it, for filter_source. Default: api.")  # type: ignore[assignment]
    id = _value("Tells two equal outcomes of one task apart.")
    rows = _rows(MAX_OUTCOMES, "Several outcomes.", serializers.DictField)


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
    rows = _rows(MAX_EVALUATED, "Default: the version's own rows, each left out in turn.", serializers.DictField)


class BatchReasonSerializer(Body):
    reason = serializers.CharField(default="", allow_blank=True, max_length=5000)


class RouterBatchSerializer(serializers.ModelSerializer[Batch]):
    name = serializers.CharField(source="__str__")
    origin = serializers.CharField(help_text="file, outcomes, thumbs or votes.")
    state = serializers.CharField(help_text="new, tried, accepted or quarantined.")

    class Meta:
        model = Batch
        fields = ("id", "name", "created", "origin", "reference", "size", "state", "reason")


class LoggedRouteSerializer(serializers.ModelSerializer[Route]):
    version = serializers.IntegerField(source="version.number")

    class Meta:
        model = Route
        exclude = ("id", "project", "embedding", "outcome_key")
