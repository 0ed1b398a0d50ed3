from __future__ import annotations

from datetime import timedelta

from django.db import models
from django.db.models import Q
from django.utils import timezone

from tiebreak.jobs.registry import label_of

MAX_ATTEMPTS = 3


class Status(models.TextChoices):
    WAITING = "waiting"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


ACTIVE = (Status.WAITING, Status.RUNNING)


class JobQuerySet(models.QuerySet["Job"]):
    def due(self) -> JobQuerySet:
        """The jobs that a worker may start now, oldest first."""
        running = Job.objects.filter(status=Status.RUNNING).values("key")
        return (
            self.filter(status=Status.WAITING, run_after__lte=timezone.now())
            .exclude(key__in=running)
            .order_by("run_after", "pk")
        )

    def held_by(self, attempt: Job) -> JobQuerySet:
        """The row of a running job, as long as no later attempt has taken it over."""
        return self.filter(pk=attempt.pk, attempt=attempt.attempt, status=Status.RUNNING)


class Job(models.Model):
    project = models.ForeignKey("projects.Project", models.CASCADE, related_name="jobs")
    kind = models.CharField(max_length=100)
    arguments = models.JSONField(default=dict, blank=True)
    key = models.CharField(max_length=64, help_text="A hash of project, kind and arguments.")
    queue = models.CharField(max_length=20, default="default")
    foreground = models.BooleanField(default=False, help_text="Run by a command, not a worker.")

    status = models.CharField(max_length=20, choices=Status, default=Status.WAITING)
    attempt = models.PositiveSmallIntegerField(default=0)
    worker = models.TextField(blank=True)
    cancel_requested = models.BooleanField(default=False)

    done = models.BigIntegerField(default=0)
    total = models.BigIntegerField(null=True, blank=True)
    message = models.TextField(blank=True)
    result = models.JSONField(null=True, blank=True)
    error = models.TextField(blank=True)
    traceback = models.TextField(blank=True)

    created = models.DateTimeField(default=timezone.now)
    run_after = models.DateTimeField(default=timezone.now)
    resent = models.DateTimeField(null=True, blank=True)
    started = models.DateTimeField(null=True, blank=True)
    heartbeat = models.DateTimeField(null=True, blank=True)
    finished = models.DateTimeField(null=True, blank=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        ordering = ("-id",)
        constraints = (
            # A job waiting for a second attempt is exempt, so that it can always be put back.
            models.UniqueConstraint(fields=["key"], condition=Q(status="waiting", attempt=0), name="job_waits_once"),
            models.UniqueConstraint(fields=["key"], condition=Q(status="running"), name="job_runs_once"),
        )
        indexes = (
            models.Index(fields=["status", "run_after"], name="job_by_status"),
            models.Index(fields=["project", "kind", "created"], name="job_by_kind"),
        )

    def __str__(self) -> str:
        return f"{self.label} #{self.pk}"

    @property
    def label(self) -> str:
        return label_of(self.kind)

    @property
    def active(self) -> bool:
        return self.status in ACTIVE

    @property
    def retryable(self) -> bool:
        # A command's arguments may name files that only the machine it ran on can read.
        return self.status in (Status.FAILED, Status.CANCELLED) and not self.foreground

    @property
    def percent(self) -> int | None:
        """How far it is, or None when the amount of work is unknown."""
        if self.status == Status.SUCCEEDED:
            return 100
        return min(100, 100 * self.done // self.total) if self.total else None

    @property
    def duration(self) -> timedelta | None:
        return (self.finished or timezone.now()) - self.started if self.started else None
