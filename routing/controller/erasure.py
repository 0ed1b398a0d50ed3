"""Where the controller holds users' texts."""

from typing import Any

from django.dispatch import receiver

from routing.controller.checkpoints import remove_dead_scratch
from routing.controller.models import KIND, Checkpoint, Conversation, ReplaySample
from tiebreak.erasure.places import Place, all_places, register
from tiebreak.erasure.residue import text_erased
from tiebreak.projects.models import Project

CONVERSATIONS = Place(
    Conversation,
    "conversations",
    content=["body"],
    remarks=["opening", "external_id", "source"],
    as_json=["body"],
    teaches=[KIND],
)
register(
    CONVERSATIONS,
    Place(
        ReplaySample,
        "replay samples",
        content=["body"],
        remarks=["asked", "choice", "source"],
        as_json=["body"],
        teaches=[KIND],
    ),
)


@receiver(text_erased)
def drop_unfinished_training(project: Project, models: set[type], **_: Any) -> None:
    remove_dead_scratch()
    if any(KIND in place.teaches and place.model in models for place in all_places()):
        Checkpoint.objects.filter(project=project).delete()
