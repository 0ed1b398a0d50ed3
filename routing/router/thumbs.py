"""A thumb on a routed answer is an outcome: 1 for up and 0 for down."""

from dataclasses import replace

from learning.feedback import decisions
from learning.feedback.models import Event, Signal
from routing.router.batches import Batches
from routing.router.joining import Entry
from routing.router.models import DECISION_PREFIX, Batch, Route
from routing.router.outcomes import line_of
from tiebreak import bulk
from tiebreak.projects.models import Project

SOURCE = "thumbs"


def origin_of(project: Project, decision_id: str) -> decisions.Origin | None:
    route = (
        Route.objects.filter(project=project, decision_id=decision_id).only("model", "task", "retained_since").first()
    )
    return decisions.Origin(route.model, "", route.task, not route.retained_since) if route else None


decisions.register(DECISION_PREFIX, origin_of)


def thumb_rows(batches: Batches) -> list[Entry]:
    """Oldest first, so that the latest thumb on a decision stands."""
    events = Event.objects.filter(project=batches.project, decision_id__startswith=DECISION_PREFIX)
    thumbs = []
    for page in bulk.pages(events.exclude(signal=Signal.NEUTRAL), "time", "decision_id", "model", "signal", "prompt"):
        named = Route.objects.filter(project=batches.project, decision_id__in=[event[2] for event in page])
        routes = {route.decision_id: (route.pk, line_of(route)) for route in named.defer("predictions", "reason")}
        for pk, time, decision_id, model, signal, prompt in page:
            route, line = routes.get(decision_id, (0, None))
            if line and not (line.task or line.embedding):
                # The decision's prompt had expired, so only a thumb that brought its own has one.
                line = replace(line, task=prompt) if prompt.strip() else None
            if line:
                scores = {model or line.model: float(signal == Signal.UP)}
                sources = ((Event, [pk]), (Route, [route]))
                thumbs.append((time, pk, Entry(replace(line, scores=scores, source=SOURCE), sources=sources)))
    thumbs.sort(key=lambda thumb: thumb[:2])
    places = batches.places(Batch.Origin.THUMBS, [pk for _, pk, _ in thumbs]).tolist()
    return [replace(entry, batches=frozenset([place])) for (*_, entry), place in zip(thumbs, places, strict=True)]
