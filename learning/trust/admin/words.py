"""What the pages call statuses, kinds and decisions."""

from collections.abc import Iterable
from typing import NamedTuple

from django.db.models import Q
from django.utils.safestring import SafeString

from annotations import curating
from annotations.models import Annotator
from tiebreak.admin.cells import badge
from tiebreak.admin.current import page_url
from tiebreak.projects.models import Project


class Decision(NamedTuple):
    label: str
    icon: str
    effect: str


DECISIONS = {
    "trust": Decision("Trust", "verified", "Their votes count in full, whatever the trust model says."),
    "watch": Decision(
        "Watch", "visibility", "They keep working and get more gold. The trust model weighs their votes."
    ),
    "weigh": Decision("Set a weight", "balance", "Your weight takes the place of the trust model's."),
    "suspend": Decision("Suspend", "pause_circle", "They get no more work. The votes they have cast stand."),
    "exclude": Decision("Exclude", "block", "They get no more work, and their votes leave every result."),
    "reinstate": Decision("Reinstate", "undo", "Lifts a suspension or exclusion; otherwise, leaves them to the model."),
}
KINDS = {
    "honest": "Honest",
    "random": "Random",
    "always_left": "Always left",
    "always_right": "Always right",
    "always_tie": "Always tie",
    "inverted": "Inverted",
    "always_longer": "Longer wins",
    "always_shorter": "Shorter wins",
    "partisan": "Partisan",
}
TONES = {"trusted": "good", "watched": "warn", "suspended": "warn", "excluded": "bad"}
# SQLite cannot ask what a JSON list contains, so these read its text.
FLAGGED = Q(profile__flags__icontains='"')
TO_REVIEW = FLAGGED & Q(reviewed=False, kind=Annotator.Kind.PERSON)


def flag_labels() -> dict[str, str]:
    # Imported here, so that a process that only serves forms never loads scipy.
    from learning.stats.trust.findings import FLAGS

    return FLAGS


def status_badge(annotator: Annotator) -> SafeString:
    return badge(annotator.get_status_display(), TONES.get(annotator.status, "plain"))


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.0%}"


def decision_url(project: Project, decision: str, keys: Iterable[int]) -> str:
    return f"{page_url('decide', project, decision)}?ids={','.join(map(str, keys))}"


def undo_url(project: Project, annotators: list[int]) -> str:
    """Return the page that undoes each one's last decision, or "" if none has any."""
    entries = curating.decisions_of(project).filter(details__annotator__in=annotators).order_by("pk")
    last = dict(entries.values_list("details__annotator", "pk"))
    return f"{page_url('undo_decision', project)}?entries={','.join(map(str, last.values()))}" if last else ""
