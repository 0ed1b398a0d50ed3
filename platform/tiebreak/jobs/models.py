"""A job's row, the kinds of job, and what makes two requests the same job."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.db.models import Exists, Q
from django.utils import timezone

from tiebreak.projects.models import Project
from tiebreak.text import storable_values

# A job of the queue "calls" waits on endpoints, perhaps for hours. A project runs one at a time, to hold up no other.
Queue = Literal["default", "training", "calls"]


@dataclass(frozen=True)
class Kind:
    """A kind of job. `tiebreak.jobs.queue.register` explains the fields."""

    name: str
    function: Callable[..., dict[str, Any]]
    label: str
    queue: Queue
    every: timedelta | None
    where: Q | Exists | None
    shared: bool
    rest: timedelta | None


KINDS: dict[str, Kind] = {}


def lookup(kind: str) -> Kind:
    if kind not in KINDS:
        raise LookupError(f"No job kind {kind!r} is registered.")
    return KINDS[kind]


def label_of(kind: str) -> str:
    """Return the name that people see. Old rows may be of a kind that no longer exists."""
    return KINDS[kind].label if kind in KINDS else kind


class Status(models.TextChoices):
    WAITING = "waiting"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


ACTIVE = (Status.WAITING, Status.RUNNING)
FINISHED = (Status.SUCCEEDED, Status.FAILED, Status.CANCELLED)


class JobQuerySet(models.QuerySet["Job"]):
    def due(self, now: datetime | None = None) -> JobQuerySet:
        """Return the jobs that a worker may start now, oldest first."""
        running = Job.objects.filter(status=Status.RUNNING)
        return (
            self.filter(status=Status.WAITING, run_after__lte=now or timezone.now())
            .exclude(key__in=running.values("key"))
            .exclude(queue="calls", project__in=running.filter(queue="calls").values("project"))
            .order_by("run_after", "pk")
        )

    def held_by(self, attempt: Job) -> JobQuerySet:
        """Return the row of a running job, unless a later attempt has taken it over."""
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
        """Return how much is done, or None when the amount of work is unknown."""
        if self.status == Status.SUCCEEDED:
            return 100
        return min(100, 100 * self.done // self.total) if self.total else None

    @property
    def duration(self) -> timedelta | None:
        return (self.finished or timezone.now()) - self.started if self.started else None


def job_key(kind: str, project_id: int, arguments: dict[str, Any]) -> str:
    identity = json.dumps([kind, project_id, arguments], sort_keys=True, allow_nan=False)
    return hashlib.sha256(identity.encode()).hexdigest()


def job_fields(kind: str, project: Project, arguments: dict[str, Any] | None) -> dict[str, Any]:
    """Return the fields of the row for a request. Requests with the same `key` are the same job."""
    stored = storable_json(arguments or {})
    key = job_key(kind, project.pk, stored)
    return {"project": project, "kind": kind, "arguments": stored, "key": key, "queue": lookup(kind).queue}


def storable_json(value: Any) -> Any:
    """Return JSON that both databases store alike: arrays become lists, dates text, and NaN and infinities null."""
    return storable_values(json.loads(json.dumps(value, default=_plain), parse_constant=lambda _: None))


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else DjangoJSONEncoder().default(value)
