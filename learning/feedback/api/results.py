"""What was learned. The mathematics is imported inside the views, so that the server starts without it."""

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from learning.feedback import jobs, rules, snapshots
from learning.feedback.api import serializers
from learning.feedback.api.events import OBJECT, TAGS
from learning.feedback.models import Policy, Snapshot
from tiebreak.api.base import CURATORS_AND_VIEWERS, READERS, ProjectView, RowList
from tiebreak.api.pagination import NewestFirst
from tiebreak.jobs.api import JobSerializer, accepted
from tiebreak.jobs.queue import enqueue


class Result(ProjectView):
    roles = READERS


class Reliability(Result):
    @extend_schema(tags=TAGS, summary="Reliability by category and model, as of now", responses=OBJECT)
    def get(self, request: Request, slug: str) -> Response:
        from learning.feedback.reliability import current_reliability

        return Response(current_reliability(self.project))


class Sample(Result):
    @extend_schema(tags=TAGS, summary="Draw once from every posterior", responses=OBJECT)
    def get(self, request: Request, slug: str) -> Response:
        from learning.feedback.reliability import sample

        return Response(sample(self.project))


class Train(ProjectView):
    @extend_schema(
        tags=TAGS,
        summary="Rebuild the posteriors, the rules and the DPO policy",
        request=serializers.FeedbackTrainingSerializer,
        responses={202: JobSerializer},
    )
    def post(self, request: Request, slug: str) -> Response:
        given = self.checked(serializers.FeedbackTrainingSerializer)
        if given["mode"] == "incremental":
            return accepted(request, jobs.request_update(self.project, delay=0))
        arguments = {"beta": given["dpo_beta"], "sort_again": given["mode"] == "train"}
        return accepted(request, enqueue(jobs.TRAIN, self.project, arguments))


class PolicyReport(Result):
    @extend_schema(tags=TAGS, summary="The DPO policy, its held-out accuracy and its KL", responses=OBJECT)
    def get(self, request: Request, slug: str) -> Response:
        if (policy := Policy.objects.filter(project=self.project).first()) is None:
            raise NotFound("The project has no DPO policy yet.")
        return Response({**policy.report, "trained": policy.trained})


@extend_schema_view(get=extend_schema(tags=TAGS, summary="List snapshots, newest first"))
class Snapshots(RowList):
    reading_roles = CURATORS_AND_VIEWERS
    queryset = Snapshot.objects.all()
    serializer_class = serializers.SnapshotSerializer
    pagination_class = NewestFirst

    @extend_schema(
        tags=TAGS, summary="Take a snapshot", request=serializers.NewSnapshotSerializer, responses={201: OBJECT}
    )
    def post(self, request: Request, slug: str) -> Response:
        snapshot = snapshots.take_snapshot(self.project, **self.checked(serializers.NewSnapshotSerializer))
        return Response(snapshots.describe_snapshot(snapshot, snapshots.previous(snapshot)), status=201)


class Lift(ProjectView):
    roles = CURATORS_AND_VIEWERS
    query = tuple(serializers.LiftSerializer().fields)

    @extend_schema(
        tags=TAGS, summary="Compare two snapshots", parameters=[serializers.LiftSerializer], responses=OBJECT
    )
    def get(self, request: Request, slug: str) -> Response:
        given = self.checked(serializers.LiftSerializer, request.query_params.dict())
        before, after = (snapshots.find_snapshot(self.project, given[name], name) for name in ("before", "after"))
        return Response(snapshots.lift(before, after))


class Rules(Result):
    @extend_schema(tags=TAGS, summary="Rules from repeated failures", responses=OBJECT)
    def get(self, request: Request, slug: str) -> Response:
        return Response({"rules": rules.list_rules(self.project)})


class RulesMarkdown(Result):
    @extend_schema(tags=TAGS, summary="The rules, for a system prompt", responses={(200, "text/markdown"): str})
    def get(self, request: Request, slug: str) -> HttpResponse:
        return HttpResponse(rules.as_markdown(rules.list_rules(self.project)), content_type=rules.MEDIA_TYPE)


class RuleAction(ProjectView):
    example = {"action": "Run the tests before you say that they pass."}

    @extend_schema(
        tags=TAGS, summary="Edit a rule's action", request=serializers.RuleActionSerializer, responses=OBJECT
    )
    def patch(self, request: Request, slug: str, rule: str) -> Response:
        found = rules.rule_or_404(self.project, rule)
        rules.set_action(found, self.checked(serializers.RuleActionSerializer)["action"], actor=self.member.name)
        return Response(rules.describe_one(found))
