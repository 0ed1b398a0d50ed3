"""The API's routes that score responses, and that train and evaluate the reward model and draw its learning curve."""

from functools import partial
from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from learning.reward.curve import CURVE
from learning.reward.dataset import request_votes
from learning.reward.evaluation import EVALUATE
from learning.reward.serving import parse_query, reward_model, score_rows
from learning.reward.training import TRAIN
from learning.versions.trainer import request_training
from tiebreak.api.base import CURATORS_AND_SERVICES, ProjectView
from tiebreak.api.bodies import Body
from tiebreak.errors import BadInput
from tiebreak.files.readers import request_rows
from tiebreak.jobs.api import JobSerializer, accepted
from tiebreak.jobs.queue import enqueue

# Responses are encoded while the caller waits.
MAX_RESPONSES = 128
MAX_VOTES = 10_000


document = partial(extend_schema, tags=["reward"])


class RewardRowsSerializer(Body):
    rows = serializers.ListField(
        child=serializers.DictField(),
        required=False,
        allow_empty=False,
        max_length=MAX_VOTES,
        help_text="Comparison rows with a winner or preference. Default: the project's held-out prompts.",
    )


class RewardQuerySerializer(serializers.Serializer[Any]):
    """One row, or `rows`. Other fields of a comparison row are ignored."""

    prompt = serializers.JSONField(required=False, help_text="A string, or a list of {role, content}.")
    response = serializers.CharField(required=False)
    response_a = serializers.CharField(required=False)
    response_b = serializers.CharField(required=False)
    responses = serializers.ListField(child=serializers.CharField(), required=False)
    rows = serializers.ListField(child=serializers.DictField(), required=False)


class RewardSerializer(serializers.Serializer[Any]):
    version = serializers.IntegerField()
    score = serializers.FloatField(required=False, help_text="For a body that is one prompt and one response.")
    scores = serializers.ListField(
        child=serializers.DictField(), help_text="For each row: {score}, {score_a, score_b, probability_a} or {scores}."
    )


class RewardTrainingSerializer(Body):
    dry_run = serializers.BooleanField(default=False)
    force = serializers.BooleanField(default=False, help_text="Serve the new version whatever the gate finds.")


class Score(ProjectView):
    roles = CURATORS_AND_SERVICES
    example = {"prompt": "What is 17 times 3?", "response": "51"}

    @document(summary="Score responses", request=RewardQuerySerializer, responses=RewardSerializer)
    def post(self, request: Request, slug: str) -> Response:
        given = self.checked(RewardRowsSerializer)["rows"] if "rows" in request.data else [request.data]
        queries = request_rows(given, parse_query)
        if sum(len(query.replies) for query in queries) > MAX_RESPONSES:
            raise BadInput(f"A request scores at most {MAX_RESPONSES} responses.")
        result = score_rows(self.project, queries)
        return Response(result if "rows" in request.data else {**result["scores"][0], **result})


class Train(ProjectView):
    @document(summary="Train a reward model", request=RewardTrainingSerializer, responses={202: JobSerializer})
    def post(self, request: Request, slug: str) -> Response:
        arguments = {name: value for name, value in self.checked(RewardTrainingSerializer).items() if value}
        return accepted(request, request_training(TRAIN, self.project, arguments))


class Evaluate(ProjectView):
    @document(summary="Evaluate the reward model", request=RewardRowsSerializer, responses={202: JobSerializer})
    def post(self, request: Request, slug: str) -> Response:
        given = self.checked(RewardRowsSerializer).get("rows")
        arguments = {"votes": request_votes(given)} if given else {}
        reward_model(self.project)  # Refuses at once if no version serves.
        return accepted(request, enqueue(EVALUATE, self.project, arguments))


class Curve(ProjectView):
    @document(summary="Draw the reward model's learning curve", request=None, responses={202: JobSerializer})
    def post(self, request: Request, slug: str) -> Response:
        return accepted(request, request_training(CURVE, self.project))


urlpatterns = [
    path("projects/<slug:slug>/reward/", Score.as_view(), name="reward"),
    path("projects/<slug:slug>/reward/train/", Train.as_view(), name="train-reward"),
    path("projects/<slug:slug>/reward/evaluate/", Evaluate.as_view(), name="evaluate-reward"),
    path("projects/<slug:slug>/reward/curve/", Curve.as_view(), name="reward-curve"),
]
