"""The API's routes for jobs, and the answer that other routes give when they start one."""

from django.db.models import Q, QuerySet
from django.urls import path
from django_filters import ChoiceFilter, FilterSet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.reverse import reverse

from tiebreak.api.base import READERS, ProjectRows, RowDetail, RowList
from tiebreak.api.lists import NameFilter, NewestFirst
from tiebreak.jobs.models import KINDS, Job, Status
from tiebreak.jobs.queue import cancel, retry
from tiebreak.projects.models import Role
from tiebreak.projects.vocabulary import Vocabulary, stored


class JobSerializer(serializers.ModelSerializer[Job]):
    """Poll `url` until `active` is false. Tracebacks stay in the admin."""

    url = serializers.HyperlinkedIdentityField("api:job")
    project = serializers.CharField(source="project.slug", read_only=True)
    label = serializers.CharField(read_only=True)  # type: ignore[assignment]
    active = serializers.BooleanField(read_only=True)
    percent = serializers.IntegerField(read_only=True, allow_null=True)

    class Meta:
        model = Job
        fields = read_only_fields = (
            *("id", "url", "project", "kind", "label", "status", "active", "attempt", "cancel_requested"),
            *("done", "total", "percent", "message", "result", "error", "created", "started", "finished"),
        )


def accepted(request: Request, job: Job) -> Response:
    """Answer a request for long work with 202, and the URL to poll."""
    body = JobSerializer(job, context={"request": request}).data
    return Response(body, status=202, headers={"Location": reverse("api:job", [job.pk], request=request)})


class JobFilter(FilterSet):  # type: ignore[misc]
    kind = NameFilter(Vocabulary("kind of job", lambda project: KINDS, stored(Job, "kind")))
    status = ChoiceFilter(choices=Status.choices)


class JobView(ProjectRows):
    queryset = Job.objects.select_related("project")
    serializer_class = JobSerializer

    def get_queryset(self) -> QuerySet[Job]:
        jobs = super().get_queryset()
        if getattr(self, "swagger_fake_view", False) or self.member.role == Role.CURATOR:
            return jobs
        # Other jobs' results name annotators and quote rows.
        shared = [kind.name for kind in KINDS.values() if kind.shared]
        return jobs.filter(Q(kind__in=shared) | Q(arguments__sender=self.member.pk))


@extend_schema(tags=["jobs"], summary="List a project's jobs, newest first")
class JobList(JobView, RowList):
    pagination_class = NewestFirst
    filterset_class = JobFilter


@extend_schema(tags=["jobs"], summary="See how far a job is, and its result")
class JobDetail(JobView, RowDetail):
    roles = READERS


class JobCancel(JobView):
    @extend_schema(tags=["jobs"], summary="Drop a waiting job, or ask a running one to stop", request=None)
    def post(self, request: Request, pk: int) -> Response:
        job = self.get_object()
        cancel(job)
        return Response(self.get_serializer(job).data)


class JobRetry(JobView):
    @extend_schema(
        tags=["jobs"],
        summary="Queue the work of a failed or cancelled job again, as a new job",
        request=None,
        responses={202: JobSerializer},
    )
    def post(self, request: Request, pk: int) -> Response:
        return accepted(request, retry(self.get_object()))


urlpatterns = [
    path("projects/<slug:slug>/jobs/", JobList.as_view(), name="jobs"),
    path("jobs/<int:pk>/", JobDetail.as_view(), name="job"),
    path("jobs/<int:pk>/cancel/", JobCancel.as_view(), name="job-cancel"),
    path("jobs/<int:pk>/retry/", JobRetry.as_view(), name="job-retry"),
]
