"""Stores events, from a request or an import."""

import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Any

from django.db import transaction
from django.utils import timezone

from annotations.formats.rows import content_key
from learning.feedback import decisions
from learning.feedback.categories import sorter_of
from learning.feedback.jobs import request_update
from learning.feedback.models import Event, Summary
from learning.feedback.rows import Row, parse_event, searched
from tiebreak import bulk
from tiebreak.chat import to_json
from tiebreak.errors import BadInput
from tiebreak.files.models import HIDDEN, Import
from tiebreak.projects.models import Project

MAX_BATCH = 1000
COLUMNS = tuple(field.name for field in fields(Row))


def key_of_id(external_id: str) -> str:
    return content_key("id", external_id)


def record_events(project: Project, records: object) -> dict[str, Any]:
    """All of them or none. An id that the project already has adds nothing."""
    if not isinstance(records, list) or not 0 < len(records) <= MAX_BATCH:
        raise BadInput(f"Give a list of 1 to {MAX_BATCH:,} events; import a file for more.", field="events")
    notes: Counter[str] = Counter()
    rows: dict[str, Row] = {}
    for number, record in enumerate(records, 1):
        try:
            if not isinstance(record, dict):
                raise BadInput("an event must be an object")
            row = parse_event(record, notes)
        except BadInput as error:
            raise BadInput(f"Event {number}: {error}") from None
        row.key = key_of_id(row.external_id) if row.external_id else secrets.token_hex(16)
        rows.setdefault(row.key, row)
    with transaction.atomic():
        added = store(project, list(rows.values()), None, notes)
        # An import that holds one of these ids may fail or be retracted, and must not take the event with it.
        imported = Event.with_hidden.filter(project=project, key__in=rows).exclude(batch=None)
        added += imported.filter(batch__in=project.imports.filter(HIDDEN)).count()
        imported.update(batch=None)
        if added:
            request_update(project)
    return {"read": len(records), "added": added, "duplicates": len(records) - added, "notes": list(notes)}


def store(project: Project, rows: Sequence[Row], batch: Import | None, notes: Counter[str]) -> int:
    """Insert those of `rows` that are new, and count them. Needs a transaction."""
    Summary.objects.select_for_update().only("pk").get_or_create(project=project)
    known, sorter, now = Event.ids_by_identity(project, [row.key for row in rows]), sorter_of(project), timezone.now()
    new, columns_of = [], attrgetter(*COLUMNS)
    for row in (row for row in rows if row.key not in known):
        _complete(project, row, notes)
        if row.time and row.time > now:
            notes["A time in the future counts as now"] += 1
        row.time = min(row.time or now, now)
        is_exchange = row.response is not None and (row.prompt or row.chat)
        row.response = row.response or ""
        texts = searched(row.tags, row.remarks, row.context, row.prompt, row.response)
        categories = to_json(sorter.sort(row.category, texts, row.last_tool))
        new.append((*columns_of(row), categories, content_key(row.prompt, row.chat) if is_exchange else ""))
    bulk.insert(
        Event, (*COLUMNS, "categories", "prompt_key"), new, project=project, batch=batch, sorted_by=sorter.digest
    )
    return len(new)


def _complete(project: Project, row: Row, notes: Counter[str]) -> None:
    if not row.decision_id or (row.model and row.category and row.prompt):
        return
    if (origin := decisions.resolve(project, row.decision_id)) is None:
        notes["The project has no decision with this decision_id, so nothing was taken from it"] += 1
        return
    row.model, row.category = row.model or origin.model, row.category or origin.category
    row.prompt = row.prompt or origin.task
    if origin.expired and not row.prompt:
        notes["The decision's prompt is not stored (see decision_prompt_days), so the thumb counts without one"] += 1
