"""What surrounds a comparison, and every page that takes its place."""

from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest

from annotations.crowds.models import Worker
from annotations.leasing import annotator_for
from annotations.models import Annotator
from annotations.options import CollectingOptions
from annotations.pages.access import member_of
from annotations.pages.ballot import keymap
from annotations.pages.progress import Progress
from annotations.rendering import render_text


@dataclass(frozen=True)
class Visitor:
    annotator: Annotator
    # Set for someone who came through an entry link.
    worker: Worker | None


def visitor_of(request: HttpRequest, slug: str) -> Visitor:
    member = member_of(request, slug)
    annotator, worker = annotator_for(member), getattr(member, "worker", None)
    if worker:
        worker.annotator = annotator
    return Visitor(annotator, worker)


def frame(visitor: Visitor, progress: Progress, *, in_round: bool = False) -> dict[str, Any]:
    """The context of `pages/compare/frame.html`."""
    project = visitor.annotator.project
    guidelines = render_text(project.guidelines) if project.guidelines.strip() else ""
    return {
        "project": project,
        "signed_in_as": str(visitor.worker or visitor.annotator),
        "guidelines": guidelines,
        "progress": progress,
        "keymap": keymap(CollectingOptions.of(project), in_round=in_round, has_guidelines=bool(guidelines)),
    }
