"""Keeps each event's categories true to the project's definitions."""

import json

from django.db.models import QuerySet

from learning.feedback.keywords import Sorter
from learning.feedback.models import Event
from learning.feedback.rows import searched
from tiebreak import bulk
from tiebreak.chat import to_json
from tiebreak.progress import Progress
from tiebreak.projects.models import Project

COLUMNS = ("categories", "sorted_by", "category", "last_tool", "tags", "remarks", "context", "prompt", "response")


def sort_events(project: Project, sorter: Sorter, progress: Progress, *, everything: bool = False) -> None:
    """Events are sorted as they arrive, so unless asked for `everything` this reads only what an edit left behind."""
    events, done = Event.objects.filter(project=project), 0
    for page in bulk.pages(events if everything else events.exclude(sorted_by=sorter.digest), *COLUMNS):
        changed = []
        for pk, before, digest, given, tool, *texts in page:
            after = (to_json(sorter.sort(given, searched(*texts), tool)), sorter.digest)
            if after != (before, digest):
                changed.append((*after, pk))
        if changed:
            with bulk.short_write():
                bulk.update(Event, ("categories", "sorted_by"), changed)
        done += len(page)
        progress(done, None, f"Sorting events into categories: {done:,}")


def in_category(events: QuerySet[Event], name: str) -> QuerySet[Event]:
    # SQLite's `contains` ignores case, so it only narrows the search.
    near = events.filter(categories__contains=to_json(name)).order_by().values_list("categories", flat=True)
    return events.filter(categories__in=[stored for stored in near.distinct() if name in json.loads(stored)])
