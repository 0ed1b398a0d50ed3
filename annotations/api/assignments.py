"""The API's routes for voting. None may tell an annotator a model's name, a comparison's id or another's vote."""

from functools import cached_property
from typing import Any

from django.shortcuts import get_object_or_404
from django.urls import path
from drf_spectacular.utils import OpenApiResponse, extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from annotations.api.records import with_addresses
from annotations.blinding import shown_messages
from annotations.gold.checks import Feedback, feedback_for
from annotations.leasing import annotator_for, assignments_of, lease_next
from annotations.models import Annotator, Assignment
from annotations.options import TaskOptions
from annotations.voting import Vote, as_shown, cast_vote, skip
from tiebreak import chat
from tiebreak.api.base import VOTERS, ProjectView
from tiebreak.api.bodies import Body
from tiebreak.errors import BadInput


@extend_schema_field({"oneOf": [{"type": "string"}, {"type": "array", "items": {"type": "object"}}]})
class TextOrMessages(serializers.ReadOnlyField):
    pass


class CriterionSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    question = serializers.CharField()


class AssignmentSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    prompt = TextOrMessages(help_text="A string, or the messages of a chat.")
    tools = serializers.ListField(
        child=serializers.DictField(), required=False, help_text="The tools on offer, if any are."
    )
    left = serializers.CharField()
    right = serializers.CharField()
    responses = serializers.ListField(
        child=serializers.CharField(),
        required=False,
        help_text="Only in a ranking: all the responses to rank. `left` and `right` are the first two.",
    )
    response_messages = serializers.ListField(
        child=serializers.ListField(child=serializers.DictField()),
        required=False,
        help_text="Only if a response has pictures, which its text just names: the messages of each, in order.",
    )
    criteria = CriterionSerializer(many=True, required=False, help_text="Further questions, if any. Answer each.")
    expires = serializers.DateTimeField()


def _shown(assignment: Assignment, request: Request) -> dict[str, Any]:
    """Return what an annotator gets of a task, blinded. The parts that it does not use are left out."""
    prompt, asked = assignment.comparison.prompt, TaskOptions.of(assignment.annotator.project).asked
    replies = [shown_messages(response.messages, assignment) for response in assignment.responses]
    texts = [chat.response_text(one) for one in replies]
    parts: dict[str, Any] = {
        "id": assignment.pk,
        "prompt": with_addresses(shown_messages(prompt.messages, assignment), request) if prompt.chat else prompt.text,
        "left": texts[0],
        "right": texts[1],
        "expires": assignment.expires,
    }
    parts |= {"tools": prompt.tool_definitions} if prompt.tools else {}
    if any(map(chat.pictures_in, replies)):
        parts["response_messages"] = [with_addresses(one, request) for one in replies]
    if assignment.is_ranking:
        return parts | {"responses": texts}
    return parts | {"criteria": asked} if asked else parts


class Preferences(serializers.DictField):
    child = serializers.IntegerField()


class Ranks(serializers.ListField):
    child = serializers.IntegerField()


class VoteSerializer(Body):
    preference = serializers.IntegerField(
        min_value=-3,
        max_value=3,
        required=False,
        help_text="Positive favours the left. Needed unless both are bad, or the task is a ranking.",
    )
    both_bad = serializers.BooleanField(default=False)
    confidence = serializers.FloatField(min_value=0, max_value=1, default=None, allow_null=True)
    reason = serializers.CharField(default="", allow_blank=True, allow_null=True)
    criteria = Preferences(required=False, help_text="A preference from -3 to 3 for each criterion, by its name.")
    ranks = Ranks(required=False, help_text="Of `responses`, in their order. 1 is best, and equal ones tie.")
    rewrite = serializers.CharField(
        required=False, allow_blank=True, trim_whitespace=False, help_text="An edit of the better response."
    )
    rewritten = serializers.IntegerField(
        min_value=0,
        required=False,
        help_text="The place of the response that was edited, from 0 for the left or first. By default, the winner.",
    )

    def validate_reason(self, reason: str | None) -> str:
        return reason or ""


class FeedbackSerializer(serializers.Serializer[Feedback]):
    correct = serializers.BooleanField()
    direction = serializers.IntegerField(help_text="The right answer: 1 is left, 0 neither, -1 right.")
    explanation = serializers.CharField()


class StoredVoteSerializer(VoteSerializer):
    feedback = FeedbackSerializer(required=False, help_text="Only in the qualification round.")


def _stored(vote: Vote, feedback: Feedback | None) -> dict[str, Any]:
    """Return the parts of a vote that its task asked for."""
    names = ["ranks" if vote.ranks else "preference", "both_bad", "confidence", "reason"]
    names += ["criteria"] * bool(vote.criteria) + ["rewrite", "rewritten"] * bool(vote.rewrite)
    return {name: getattr(vote, name) for name in names} | ({"feedback": feedback} if feedback else {})


class SkipSerializer(Body):
    reason = serializers.CharField()


class VoterView(ProjectView):
    roles = VOTERS
    takes_idempotency_key = False

    @cached_property
    def annotator(self) -> Annotator:
        return annotator_for(self.member)

    def own_assignment(self, pk: int) -> Assignment:
        # Asking for `self.annotator` enrols the caller, which a refused request must not do.
        if not Assignment.objects.filter(pk=pk, annotator__member=self.member).exists():
            raise NotFound("You have no such assignment.")
        return get_object_or_404(assignments_of(self.annotator), pk=pk)


class NextAssignment(VoterView):
    @extend_schema(
        tags=["voting"],
        summary="Get a comparison to vote on, or responses to rank",
        request=None,
        responses={
            201: OpenApiResponse(AssignmentSerializer, "A new one."),
            200: OpenApiResponse(AssignmentSerializer, "The one that the caller already holds."),
            204: OpenApiResponse(description="There is nothing to do."),
        },
    )
    def post(self, request: Request, slug: str) -> Response:
        assignment, new = lease_next(self.annotator)
        if assignment is None:
            return Response(status=204)
        return Response(AssignmentSerializer(_shown(assignment, request)).data, status=201 if new else 200)


class CastVote(VoterView):
    example = {"preference": 2, "reason": "The left one is right."}

    @extend_schema(
        tags=["voting"],
        summary="Vote, or revise your last vote",
        request=VoteSerializer,
        responses={
            201: OpenApiResponse(StoredVoteSerializer, "Stored."),
            200: OpenApiResponse(StoredVoteSerializer, "The same vote was stored before."),
            409: OpenApiResponse(description="It was skipped, the answer is final, or the caller is suspended."),
        },
    )
    def post(self, request: Request, pk: int) -> Response:
        assignment = self.own_assignment(pk)
        given = self.checked(VoteSerializer)
        if not (assignment.is_ranking or given.keys() & {"preference", "ranks"} or given["both_bad"]):
            raise BadInput("Give a whole number from -3 to 3, or both_bad.", field="preference")
        judgment, new = cast_vote(self.annotator, assignment, Vote(**given))
        stored = _stored(as_shown(assignment, judgment), feedback_for(assignment))
        return Response(StoredVoteSerializer(stored).data, status=201 if new else 200)


class Skip(VoterView):
    example = {"reason": "I do not know this subject."}

    @extend_schema(
        tags=["voting"],
        summary="Give a comparison back, with a reason",
        request=SkipSerializer,
        responses={204: None, 409: OpenApiResponse(description="It has a vote, or is in the qualification round.")},
    )
    def post(self, request: Request, pk: int) -> Response:
        assignment = self.own_assignment(pk)
        skip(self.annotator, assignment, self.checked(SkipSerializer)["reason"])
        return Response(status=204)


urlpatterns = [
    path("projects/<slug:slug>/assignments/", NextAssignment.as_view(), name="assignments"),
    path("assignments/<int:pk>/judgment/", CastVote.as_view(), name="assignment-judgment"),
    path("assignments/<int:pk>/skip/", Skip.as_view(), name="assignment-skip"),
]
