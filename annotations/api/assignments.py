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

from annotations.blinding import shown_messages
from annotations.gold.checks import Feedback, feedback_for
from annotations.leasing import annotator_for, assignments_of, lease_next
from annotations.models import Annotator, Assignment, Judgment
from annotations.voting import Vote, cast_vote, skip
from tiebreak import chat
from tiebreak.api.base import VOTERS, ProjectView
from tiebreak.api.bodies import Body


class AssignmentSerializer(serializers.Serializer[Assignment]):
    id = serializers.IntegerField()
    prompt = serializers.SerializerMethodField(help_text="A string, or the messages of a chat.")
    tools = serializers.ListField(
        source="comparison.prompt.tool_definitions",
        child=serializers.DictField(),
        required=False,
        help_text="The tools on offer, if any are.",
    )
    left = serializers.SerializerMethodField()
    right = serializers.SerializerMethodField()
    expires = serializers.DateTimeField()

    @extend_schema_field({"oneOf": [{"type": "string"}, {"type": "array", "items": {"type": "object"}}]})
    def get_prompt(self, assignment: Assignment) -> str | list[chat.Message]:
        prompt = assignment.comparison.prompt
        return shown_messages(prompt.messages, assignment) if prompt.chat else prompt.text

    def to_representation(self, instance: Assignment) -> dict[str, Any]:
        shown = super().to_representation(instance)
        return {name: value for name, value in shown.items() if value or name != "tools"}

    def get_left(self, assignment: Assignment) -> str:
        return chat.response_text(shown_messages(assignment.left.messages, assignment))

    def get_right(self, assignment: Assignment) -> str:
        return chat.response_text(shown_messages(assignment.right.messages, assignment))


class VoteSerializer(Body):
    preference = serializers.IntegerField(
        min_value=-3, max_value=3, required=False, help_text="Positive favours the left. Needed unless both are bad."
    )
    both_bad = serializers.BooleanField(default=False)
    confidence = serializers.FloatField(min_value=0, max_value=1, default=None, allow_null=True)
    reason = serializers.CharField(default="", allow_blank=True, allow_null=True)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "preference" not in attrs and not attrs["both_bad"]:
            raise serializers.ValidationError({"preference": "Give a whole number from -3 to 3, or both_bad."})
        return attrs | {"reason": attrs["reason"] or ""}

    def to_representation(self, instance: Judgment) -> dict[str, Any]:
        return super().to_representation(instance) | {"preference": instance.shown_preference}


class FeedbackSerializer(serializers.Serializer[Feedback]):
    correct = serializers.BooleanField()
    direction = serializers.IntegerField(help_text="The right answer: 1 is left, 0 neither, -1 right.")
    explanation = serializers.CharField()


class StoredVoteSerializer(VoteSerializer):
    feedback = FeedbackSerializer(required=False, help_text="Only in the qualification round.")

    def to_representation(self, instance: Judgment) -> dict[str, Any]:
        feedback = instance.assignment and feedback_for(instance.assignment)
        return super().to_representation(instance) | ({"feedback": vars(feedback)} if feedback else {})


class SkipSerializer(Body):
    reason = serializers.CharField()


class VoterView(ProjectView):
    roles = VOTERS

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
        summary="Get a comparison to vote on",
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
        return Response(AssignmentSerializer(assignment).data, status=201 if new else 200)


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
        judgment, new = cast_vote(self.annotator, assignment, Vote(**self.checked(VoteSerializer)))
        return Response(StoredVoteSerializer(judgment).data, status=201 if new else 200)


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
