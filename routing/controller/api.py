"""The controller's API: predictions, training, evaluation and the replay buffer."""

from functools import partial
from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from learning.versions.api import ReviewSerializer
from learning.versions.trainer import request_training
from routing.controller import replay, serving
from routing.controller.engine.pictures import pictures_read
from routing.controller.jobs import EVALUATE, TRAIN
from routing.controller.options import MAX_SEED, TOP_K
from tiebreak.api.base import CURATORS, CURATORS_AND_SERVICES, ProjectView
from tiebreak.api.bodies import Body
from tiebreak.errors import BadInput
from tiebreak.files.readers import request_rows
from tiebreak.images.reading import Pictures
from tiebreak.jobs.api import JobSerializer, accepted
from tiebreak.jobs.queue import enqueue

# Chats, tools and pictures are encoded while the caller waits.
MAX_CHATS, MAX_DISTINCT_TOOLS, MAX_PICTURES = 64, 2048, 64
MAX_LABELLED_ROWS = 10_000
document = partial(extend_schema, tags=["controller"])
ROWS = "Conversations, in any shape that can be imported."
EXAMPLE_CHAT: dict[str, Any] = {
    "messages": [{"role": "user", "content": "Will it rain in Oslo?"}],
    "tools": [{"type": "function", "function": {"name": "get_weather", "description": "Get a town's forecast."}}],
}
_rows_field = partial(serializers.ListField, required=False, allow_empty=False, max_length=MAX_LABELLED_ROWS)
_ignore_field = partial(
    serializers.BooleanField, required=False, help_text="Read only the texts. Otherwise pictures must be data: URLs."
)


class ControllerChatsSerializer(serializers.Serializer[Any]):
    """One chat, or `rows` of them."""

    messages = serializers.JSONField(required=False, help_text="In OpenAI's chat shape.")
    tools = serializers.JSONField(required=False)
    rows = _rows_field(child=serializers.DictField(), help_text=ROWS)
    ignore_pictures = _ignore_field()


class ControllerQuerySerializer(ControllerChatsSerializer):
    """One chat, or `rows` of them."""

    top_k = serializers.IntegerField(default=TOP_K, min_value=1, help_text="How many tools each prediction lists.")


class ControllerPredictionsSerializer(serializers.Serializer[Any]):
    predictor = serializers.ChoiceField(["trained", "baseline"])
    version = serializers.IntegerField(allow_null=True, help_text="Null while the baseline answers.")
    note = serializers.CharField(required=False)
    predictions = serializers.ListField(
        child=serializers.DictField(), help_text="For each row: {tool, confidence, top, no_tool, heads}."
    )


class ControllerTrainingSerializer(Body):
    dry_run = serializers.BooleanField(required=False)
    seed = serializers.IntegerField(required=False, min_value=0, max_value=MAX_SEED)


class ControllerEvaluationSerializer(Body):
    rows = _rows_field(child=serializers.DictField(), help_text=f"{ROWS} Default: the project's held-out ones.")
    ignore_pictures = _ignore_field()


class ReplayAddedSerializer(serializers.Serializer[Any]):
    added = serializers.IntegerField()
    duplicates = serializers.IntegerField()
    evicted = serializers.IntegerField(help_text="The oldest samples, which made room.")
    size = serializers.IntegerField()


class ReplayClearedSerializer(ReviewSerializer):
    removed = serializers.IntegerField()


class Predict(ProjectView):
    roles = CURATORS_AND_SERVICES
    example = EXAMPLE_CHAT

    @document(
        summary="Predict an agent's next step",
        request=ControllerQuerySerializer,
        responses=ControllerPredictionsSerializer,
    )
    def post(self, request: Request, slug: str) -> Response:
        body = self.checked(ControllerQuerySerializer)
        if len(given := body.get("rows", [request.data])) > MAX_CHATS:
            raise BadInput(f"A request holds at most {MAX_CHATS} chats.", field="rows")
        session = serving.Session(self.project, ignore_pictures=body.get("ignore_pictures", False))
        queries = request_rows(given, session.query)
        if len({picture for _, sample in queries for picture in pictures_read(sample)}) > MAX_PICTURES:
            raise BadInput(f"A request holds at most {MAX_PICTURES} different pictures.", field="rows")
        if len({repr(tool) for _, sample in queries for tool in sample.tools}) > MAX_DISTINCT_TOOLS:
            raise BadInput(f"A request holds at most {MAX_DISTINCT_TOOLS:,} different tools.", field="tools")
        result = session.predict(queries, body["top_k"])
        return Response(result if "rows" in body else {**result["predictions"][0], **result})


class Train(ProjectView):
    @document(summary="Train a controller", request=ControllerTrainingSerializer, responses={202: JobSerializer})
    def post(self, request: Request, slug: str) -> Response:
        given = self.checked(ControllerTrainingSerializer)
        # Defaults are left out, so that equal requests share one job.
        arguments = {name: value for name, value in given.items() if value is not False}
        return accepted(request, request_training(TRAIN, self.project, arguments))


class Evaluate(ProjectView):
    @document(summary="Evaluate the controller", request=ControllerEvaluationSerializer, responses={202: JobSerializer})
    def post(self, request: Request, slug: str) -> Response:
        arguments = self.checked(ControllerEvaluationSerializer)
        if rows := arguments.get("rows"):
            # A bad row is refused now, not in the job.
            serving.Session(self.project, ignore_pictures=arguments.get("ignore_pictures", False)).labelled(rows)
        return accepted(request, enqueue(EVALUATE, self.project, arguments))


class Samples(ProjectView):
    roles = CURATORS_AND_SERVICES
    example = EXAMPLE_CHAT | {"target_tool": "get_weather"}

    @document(
        summary="Add live samples to the replay buffer",
        request=ControllerChatsSerializer,
        responses={201: ReplayAddedSerializer, 200: ReplayAddedSerializer},
    )
    def post(self, request: Request, slug: str) -> Response:
        body = self.checked(ControllerChatsSerializer)
        pictures = None if body.get("ignore_pictures") else Pictures()
        report = replay.add(
            self.project, replay.parse_live_samples(body.get("rows", [request.data]), pictures), pictures
        )
        return Response(report, status=201 if report["added"] else 200)


class ClearSamples(ProjectView):
    roles = CURATORS

    @document(summary="Empty the replay buffer", request=None, responses=ReplayClearedSerializer)
    def post(self, request: Request, slug: str) -> Response:
        return Response(replay.clear(self.project, actor=self.member.name))


urlpatterns = [
    path("projects/<slug:slug>/controller/predict/", Predict.as_view(), name="controller-predict"),
    path("projects/<slug:slug>/controller/train/", Train.as_view(), name="train-controller"),
    path("projects/<slug:slug>/controller/evaluate/", Evaluate.as_view(), name="evaluate-controller"),
    path("projects/<slug:slug>/controller/samples/", Samples.as_view(), name="controller-samples"),
    path("projects/<slug:slug>/controller/samples/clear/", ClearSamples.as_view(), name="clear-controller-samples"),
]
