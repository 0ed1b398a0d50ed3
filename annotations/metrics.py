"""Prometheus metrics. Votes are counted as they come, since counting the stored ones would read them all."""

from collections.abc import Iterable
from typing import Any

from django.db import transaction
from django.db.models import Count
from django.dispatch import receiver
from django.utils import timezone
from prometheus_client import Counter

from annotations.changes import vote_cast
from annotations.models import Assignment
from tiebreak.monitoring.metrics import COUNTERS, gauge
from tiebreak.projects.models import Project

VOTES = Counter("tiebreak_votes", "Votes stored, with checks and revisions.", ("project",), registry=COUNTERS)


@receiver(vote_cast)
def count_vote(project: Project, **_: Any) -> None:
    transaction.on_commit(lambda: VOTES.labels(project.slug).inc(), robust=True)


@gauge("open_leases", "Comparisons that annotators hold now.", "project")
def open_leases() -> Iterable[tuple[str, int]]:
    held = Assignment.objects.filter(state=Assignment.State.OPEN, expires__gt=timezone.now())
    counts = dict(held.values_list("annotator__project").annotate(total=Count("pk")))
    return [(slug, counts.get(pk, 0)) for pk, slug in Project.objects.values_list("pk", "slug")]
