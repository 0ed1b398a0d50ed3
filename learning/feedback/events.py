"""Parses feedback events and stores them. An event may be our own row, an rlhf-feedback-loop log line or a KTO row."""

import json
import re
import secrets
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from operator import attrgetter
from typing import Any

from django.db import transaction
from django.dispatch import receiver
from django.utils import timezone

from annotations.keys import content_key
from learning.feedback import decisions
from learning.feedback.jobs import UPDATE, request_rebuild, request_update
from learning.feedback.keywords import searchable_texts, sorter_of
from learning.feedback.models import Category, Choice, Event, Rule, Snapshot, Summary
from tiebreak import chat, values
from tiebreak.db import bulk
from tiebreak.db.locks import lock_key
from tiebreak.errors import BadInput
from tiebreak.files.models import HIDDEN, Import
from tiebreak.jobs.models import job_key
from tiebreak.projects.models import Project
from tiebreak.projects.text_places import Place, register, text_erased
from tiebreak.text import shorten

MAX_BATCH = 1000
SIGNALS = ("signal", "feedback", "reward", "label", "kto_tag")
REMARKS = ("message", "last_action", "whatWentWrong", "whatToChange", "whatWorked")
OWN_FIELDS = ("id", "timestamp", "signal", "context", "tags", "category", "model", "intensity", "prompt", "response")
FIELDS = (
    *(*OWN_FIELDS, "decision_id", *SIGNALS[1:], *REMARKS, "richContext", "last_tool"),
    *("time", "completion", "messages", "conversations", "instruction", "input", "output"),
)
# Each word for up, with its opposite.
OPPOSITES = {
    **{"positive": "negative", "up": "down", "good": "bad", "true": "false", "yes": "no", "👍": "👎"},
    **{"thumbsup": "thumbsdown", "thumbup": "thumbdown", "like": "dislike", "liked": "disliked"},
    **{"upvote": "downvote", "upvoted": "downvoted", "helpful": "unhelpful", "1": "-1", "+1": "-1", "1.0": "-1.0"},
}
MEANINGS = {
    **dict.fromkeys(OPPOSITES, 1),
    **dict.fromkeys((*OPPOSITES.values(), "nothelpful"), -1),
    **dict.fromkeys(("", "neutral", "none", "null", "0"), 0),
}
# Separators inside a word, skin tones, and the mark that asks for an emoji's coloured form.
DECORATION = re.compile("(?<=[a-z])[-_ ]|[\U0001f3fb-\U0001f3ff\ufe0f]")


@dataclass(slots=True)
class EventRow:
    """A parsed event, whose fields are named as those of `Event`."""

    external_id: str
    time: datetime | None
    signal: int
    intensity: float | None
    model: str
    category: str
    decision_id: str
    last_tool: str
    tags: str
    remarks: str
    context: str
    chat: str
    prompt: str
    # None if there is none; an empty reply is a reply.
    response: str | None
    key: str = ""

    def content_hash(self) -> str:
        facts = (self.time, self.signal, self.intensity, self.response is None)
        names = (self.external_id, self.model, self.category, self.decision_id, self.last_tool, self.tags)
        return content_key(repr(facts), *names, self.remarks, self.context, self.chat, self.prompt, self.response or "")


COLUMNS = tuple(field.name for field in fields(EventRow))


def record_events(project: Project, records: object) -> dict[str, Any]:
    """Store all of a request's events or none, and return the counts. An id that the project has adds nothing."""
    if not isinstance(records, list) or not 0 < len(records) <= MAX_BATCH:
        raise BadInput(f"Give a list of 1 to {MAX_BATCH:,} events; import a file for more.", field="events")
    notes: Counter[str] = Counter()
    rows: dict[str, EventRow] = {}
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
        added = store_events(project, list(rows.values()), None, notes)
        # An import that holds one of these ids may fail or be retracted, and must not take the event with it.
        imported = Event.with_hidden.filter(project=project, key__in=rows).exclude(batch=None)
        added += imported.filter(batch__in=project.imports.filter(HIDDEN)).count()
        imported.update(batch=None)
        if added:
            request_update(project)
    return {"read": len(records), "added": added, "duplicates": len(records) - added, "notes": list(notes)}


def store_events(project: Project, rows: Sequence[EventRow], batch: Import | None, notes: Counter[str]) -> int:
    """Insert the rows that are new, and return their number. Call it in a transaction."""
    Summary.objects.select_for_update().only("pk").get_or_create(project=project)
    lock_key(_decisions_lock(project), shared=True)
    known, sorter, now = Event.ids_by_identity(project, [row.key for row in rows]), sorter_of(project), timezone.now()
    new, columns_of = [], attrgetter(*COLUMNS)
    for row in (row for row in rows if row.key not in known):
        _fill_from_decision(project, row, notes)
        if row.time and row.time > now:
            notes["A time in the future counts as now"] += 1
        row.time = min(row.time or now, now)
        is_exchange = row.response is not None and (row.prompt or row.chat)
        row.response = row.response or ""
        texts = searchable_texts(row.tags, row.remarks, row.context, row.prompt, row.response)
        categories = chat.to_json(sorter.sort(row.category, texts, row.last_tool))
        new.append((*columns_of(row), categories, content_key(row.prompt, row.chat) if is_exchange else ""))
    bulk.insert(
        Event, (*COLUMNS, "categories", "prompt_key"), new, project=project, batch=batch, sorted_by=sorter.digest
    )
    return len(new)


def complete_early_events(project: Project, decision_ids: Collection[str]) -> None:
    """Fill in the events that came before their decisions were logged. Call it in the transaction that logs those."""
    lock_key(_decisions_lock(project))
    early = Event.with_hidden.filter(project=project, decision_id__in=decision_ids)
    for event in early:
        _fill_from_decision(project, event, Counter())
        # The next update sorts it again.
        event.sorted_by = ""
        event.save(update_fields=["model", "category", "prompt", "sorted_by"])
    if early:
        request_update(project)


def _decisions_lock(project: Project) -> str:
    return job_key(UPDATE, project.pk, {"lock": True})


def key_of_id(external_id: str) -> str:
    return content_key("id", external_id)


def _fill_from_decision(project: Project, row: EventRow | Event, notes: Counter[str]) -> None:
    if not row.decision_id or (row.model and row.category and row.prompt):
        return
    if (origin := decisions.resolve(project, row.decision_id)) is None:
        notes["The project has no decision with this decision_id, so nothing was taken from it yet"] += 1
        return
    row.model, row.category = row.model or origin.model, row.category or origin.category
    row.prompt = row.prompt or origin.task
    if origin.expired and not row.prompt:
        notes["The decision's prompt is not stored (see decision_prompt_days), so the thumb counts without one"] += 1


def parse_event(record: dict[str, Any], notes: Counter[str], dates: str = "") -> EventRow:
    """Parse one record. What was doubtful in it is counted in `notes`."""
    if record.keys().isdisjoint(FIELDS):
        raise BadInput(f"an event needs some of the fields {', '.join(OWN_FIELDS)}")
    remarks: dict[str, Any] = {name: text for name in REMARKS if (text := _text(record, name))}
    if record.get("richContext"):
        remarks["richContext"] = record["richContext"]
    prompt, turns, response = _exchange(record)
    return EventRow(
        external_id=values.label(record, "id"),
        time=values.moment(record, "timestamp", dates) or values.moment(record, "time", dates),
        signal=_signal(record, notes),
        intensity=values.number(record, "intensity", 0, 5),
        model=values.label(record, "model"),
        category=values.label(record, "category"),
        decision_id=values.label(record, "decision_id"),
        last_tool=values.label(record, "last_tool"),
        tags=_tags(record.get("tags")),
        remarks=chat.to_json(remarks) if remarks else "",
        context=_text(record, "context"),
        chat=turns,
        prompt=prompt,
        response=response,
    )


def signal_word(record: dict[str, Any], name: str) -> str:
    """Return a field's value as `MEANINGS` spells it."""
    return DECORATION.sub("", values.label(record, name, limit=10**6).lower())


def _signal(record: dict[str, Any], notes: Counter[str]) -> int:
    reward = values.number(record, "reward", -(10**9), 10**9) or 0
    signals = [(reward > 0) - (reward < 0)]
    for name in ("signal", "feedback", "label", "kto_tag"):
        word = signal_word(record, name)
        if word not in MEANINGS:
            notes[f"The {name} is no known word for up or down, so it counts as neither"] += 1
        # KTO has no neutral: its 0 is false.
        signals.append(-1 if word == "0" and name in ("label", "kto_tag") else MEANINGS.get(word, 0))
    if 1 in signals and -1 in signals:
        notes["The row says both up and down; reward counts before signal, feedback and label"] += 1
    return next(filter(None, signals), 0)


def _text(record: dict[str, Any], name: str) -> str:
    value = record.get(name)
    return chat.to_json(value) if isinstance(value, dict | list) else values.text(record, name) or ""


def _parse_json_list(value: Any) -> Any:
    """Parse a list that a spreadsheet's cell holds as JSON. Any other value is returned as it is."""
    try:
        return json.loads(value) if isinstance(value, str) and value.startswith("[") else value
    except (ValueError, RecursionError):
        return value


def _tags(value: Any) -> str:
    value = _parse_json_list(value)
    given = value.split(",") if isinstance(value, str) else [] if value is None else value
    if not isinstance(given, list):
        raise BadInput(f"tags must be a list of words, not {shorten(value)}")
    tags = [tag for one in given if (tag := values.label({"a tag": one}, "a tag"))]
    return chat.to_json(tags) if tags else ""


def _exchange(record: dict[str, Any]) -> tuple[str, str, str | None]:
    """Return the prompt's last user turn, the whole chat as JSON if there is more to it, and the response."""
    prompt = record.get("prompt")
    name = next((name for name in ("response", "completion", "output") if record.get(name) is not None), "response")
    reply = record.get(name)
    if prompt is None and (whole := record.get("messages") or record.get("conversations")):
        prompt = chat.read_messages(_parse_json_list(whole), "messages")
        if reply is None and prompt[1:] and prompt[-1]["role"] == "assistant":
            reply = prompt.pop()
    elif prompt is None:
        prompt = "\n".join(filter(None, (_text(record, "instruction"), _text(record, "input"))))
    if isinstance(reply, dict | list):
        replies = chat.read_messages(reply if isinstance(reply, list) else [reply], name, "assistant")
        reply = "\n".join(map(chat.plain_text, replies))
    response = values.text({name: reply}, name)
    if not isinstance(prompt, list):
        return values.text({"prompt": prompt}, "prompt") or "", "", response
    messages = chat.read_messages(prompt, "prompt")
    asked = chat.last_user_turn(messages) or ""
    return asked, "" if messages == [{"role": "user", "content": asked}] else chat.to_json(messages), response


# Where feedback holds users' texts.
EVENTS = Place(
    Event,
    "feedback events",
    content=["prompt", "chat", "response"],
    remarks=["context", "remarks", "tags", "external_id", "category", "categories", "last_tool"],
    names=["model"],
    as_json=["chat", "remarks", "tags", "categories"],
    # A thumb's own prompt stands in for a routing decision's that has expired.
    teaches=["router"],
    learned=["prompt"],
)
register(
    EVENTS,
    Place(Choice, "model choices", remarks=["task", "category"], names=["model"]),
    Place(Rule, "feedback rules", remarks=["facts", "action"], names=["category"]),
    Place(Category, "feedback categories", remarks=["keywords", "tools", "action"], names=["name"]),
    Place(Summary, "feedback summaries", remarks=["report", "history"]),
    Place(Snapshot, "feedback snapshots", remarks=["name", "report"]),
)


@receiver(text_erased)
def rebuild_after_erasure(project: Project, models: set[type], **_: Any) -> None:
    if Event in models:
        request_rebuild(project)
