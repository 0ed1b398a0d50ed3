"""Where production feedback holds users' texts."""

from typing import Any

from django.dispatch import receiver

from learning.feedback.jobs import request_rebuild
from learning.feedback.models import Category, Choice, Event, Rule, Snapshot, Summary
from tiebreak.erasure.places import Place, register
from tiebreak.erasure.residue import text_erased
from tiebreak.projects.models import Project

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
def learn_again(project: Project, models: set[type], **_: Any) -> None:
    if Event in models:
        request_rebuild(project)
