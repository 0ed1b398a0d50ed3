"""Tells webhooks of annotators who have just been flagged."""

from collections.abc import Mapping
from typing import Any

from annotations.ledger import left_out
from annotations.models import Annotator
from tiebreak.projects.models import Project
from tiebreak.webhooks.events import emit, listeners
from tiebreak.webhooks.models import Event

FACTS = ("flags", "reasons", "votes", "weight", "risk")


def announce_flagged(project: Project, profiles: Mapping[int, Mapping[str, Any]]) -> None:
    """Call it in the transaction that stores these profiles. Those whose votes are left out already are no news."""
    if not profiles or not listeners(project, Event.ANNOTATOR_FLAGGED):
        return
    heard = Annotator.objects.filter(pk__in=list(profiles)).exclude(pk__in=left_out(project))
    for pk, name in heard.order_by("pk").values_list("pk", "name"):
        facts = {fact: profiles[pk][fact] for fact in FACTS}
        emit(project, Event.ANNOTATOR_FLAGGED, {"annotator": {"id": pk, "name": name}, **facts})
