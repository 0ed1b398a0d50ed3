"""Sends a thumbs-down back to the crowd, as a comparison against another response to its prompt."""

from collections.abc import Iterable
from typing import Any

from annotations.formats.rows import parse_row
from annotations.models import Comparison, Response
from learning.feedback.models import Event, Signal
from tiebreak.chat import to_json
from tiebreak.errors import BadInput
from tiebreak.files.drafts import scratch_folder
from tiebreak.files.options import ImportOptions
from tiebreak.files.pipeline import import_files
from tiebreak.files.readers import Source
from tiebreak.projects.models import Project
from tiebreak.text import shorten, storable

MAX_RIVALS = 50


def queue_event(
    project: Project, name: str, *, response: str | None = None, model: str = "", actor: str
) -> dict[str, Any]:
    """Queue one event as a comparison. `name` is the id that it came with, or else its primary key."""
    events = Event.objects.filter(project=project)
    event = events.filter(external_id=storable(name)).first() if name else None
    if event is None and name.isdecimal() and len(name) < 19:
        event = events.filter(pk=int(name)).first()
    if event is None:
        raise BadInput(f"The project has no event {shorten(name)!r}.", field="event")
    row = comparison_row(event, response, model)
    (key,) = parse_row(row).pairs
    added = queue_rows(project, [row], actor=actor)
    return {"comparison": Comparison.objects.get(project=project, key=key).pk, "added": bool(added)}


def comparison_row(event: Event, response: str | None = None, model: str = "") -> dict[str, Any]:
    """Return an import row that sets a thumbs-down against `response`, or else against one that the project has."""
    if event.signal != Signal.DOWN or not event.prompt_key:
        raise BadInput(f"{event} is not a thumbs-down with a prompt and a response.")
    row = {"prompt": event.prompt_value, "category": event.category, "metadata": {"feedback_event": event.pk}}
    row |= {"response_a": event.response, "model_a": event.model}
    rivals = _rivals(event, row) if response is None else [(storable(response), storable(model))]
    for text, name in rivals:
        if text.strip() != event.response.strip():
            return {**row, "response_b": text, "model_b": name}
    raise BadInput(f"{event} has no different response to its prompt to be compared with. Give one.", field="response")


def queue_rows(project: Project, rows: Iterable[dict[str, Any]], *, actor: str) -> int:
    """Import the rows, so that they join the project's prompts and none is queued twice. Returns how many were new."""
    with scratch_folder() as folder:
        path = folder / "feedback.jsonl"
        path.write_text("".join(to_json(row) + "\n" for row in rows), encoding="utf-8")
        return int(import_files(project, [Source(path, "thumbs-down")], ImportOptions(), actor=actor)["added"])


def _rivals(event: Event, row: dict[str, Any]) -> list[tuple[str, str]]:
    """Return the prompt's other responses: thumbed-up ones, the project's own, then the rest, each newest first."""
    others = Event.objects.filter(project=event.project_id, prompt_key=event.prompt_key)
    others = others.exclude(response=event.response).order_by("-signal", "-time")
    key = parse_row({**row, "response_b": ""}).prompt.key
    stored = Response.objects.filter(project=event.project_id, prompt__key=key, has_text=True, tool_calls="", steps="")
    return [
        *others.filter(signal=Signal.UP).values_list("response", "model")[:MAX_RIVALS],
        *stored.order_by("-pk").values_list("text", "model")[:MAX_RIVALS],
        *others.values_list("response", "model")[:MAX_RIVALS],
    ]
