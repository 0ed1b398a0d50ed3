"""Stores duels as comparisons, in one import a day that is visible from the start and grows.

They go through the importer, so erasures, renames and the rules for pictures hold for them as for a file's rows.
"""

from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.db.models import OuterRef, Subquery
from django.dispatch import receiver
from django.utils import timezone

from annotations.formats.rows import Row, parse_row
from annotations.imports.kinds import ComparisonImporter
from annotations.imports.retraction import import_restored
from annotations.models import Comparison
from routing.proxy.jobs import ACTOR, request_verdicts
from routing.proxy.requests import ChatRequest
from routing.router.models import Duel
from tiebreak.chat import Message
from tiebreak.db.locks import Busy, give_way
from tiebreak.endpoints.models import Outcome
from tiebreak.errors import BadInput
from tiebreak.files import pictures
from tiebreak.files.models import Import
from tiebreak.files.pipeline import store
from tiebreak.files.provenance import sole_importer
from tiebreak.images.reading import Pictures
from tiebreak.progress import silent
from tiebreak.projects.models import Project
from tiebreak.text import storable_values

ANY_ANSWER = Message(role="assistant", content="?")


@dataclass
class FoughtDuel:
    duel: Duel
    request: ChatRequest
    # The answer that the caller got, and the rival's if it gave one.
    first: Message
    second: Message | None = None

    def record(self) -> dict[str, Any]:
        """Return the row to import. The decision's id is random, so either model is as likely to be A."""
        sides = [(self.duel.model, self.first), (self.duel.rival, self.second or ANY_ANSWER)]
        (model_a, a), (model_b, b) = sides[:: 1 if int(self.duel.decision_id[-1], 16) % 2 else -1]
        asked: dict[str, Any] = storable_values(
            {"prompt": self.request.messages, "tools": self.request.body.get("tools")}
        )
        return asked | {
            "id": self.duel.decision_id,
            "model_a": model_a,
            "response_a": a,
            "model_b": model_b,
            "response_b": b,
        }


def can_be_stored(fought: FoughtDuel) -> bool:
    """Tell whether the importer will take the request and its first answer."""
    try:
        return bool(parse_row(fought.record(), Pictures()).pairs)
    except BadInput:
        return False


def store_duels(project_id: int, duels: list[FoughtDuel]) -> bool:
    """Store a project's duels and their pairs, or return False during its import. Doing so again changes nothing."""
    if project := Project.objects.filter(pk=project_id).first():
        try:
            with sole_importer(project, give_way):
                _store(project, duels)
        except Busy:
            return False
    return True


def _store(project: Project, duels: list[FoughtDuel]) -> None:
    importer, rows = ComparisonImporter(project), list[tuple[Duel, Row]]()
    importer.from_service = True
    for fought in (one for one in duels if one.second):
        try:
            rows += [(fought.duel, row) for row in importer.parse(fought.record())]
        except BadInput:
            fought.duel.outcome, fought.duel.error = Outcome.FAILED, "unreadable"
    new = importer.unseen([row for _, row in rows])
    with transaction.atomic():
        if new or any(importer.brought_again.values()):
            batch = _import_of_today(project)
            store(importer, new, batch)
            pictures.show(project, pictures.store_hidden(batch, importer.pictures, silent))
            counts = {"read": len(rows), "added": len(new), "duplicates": len(rows) - len(new)}
            batch.report |= {name: batch.report[name] + count for name, count in counts.items()}
            batch.save(update_fields=["report"])
            request_verdicts(project)
        # A row has no pair if an erasure would have deleted it.
        ids = Comparison.ids_by_identity(project, [row.pair for _, row in rows if row.pairs])
        for duel, row in rows:
            duel.comparison_id, duel.comparison_key = (ids[row.pair], row.pair) if row.pairs else (None, "")
        Duel.objects.bulk_create([fought.duel for fought in duels], ignore_conflicts=True)


def _import_of_today(project: Project) -> Import:
    about = {"kind": ComparisonImporter.kind, "files": f"Duels of {timezone.localdate()}", "actor": ACTOR}
    report = dict.fromkeys(("read", "added", "duplicates", "rejected_count"), 0)
    standing = project.imports.filter(**about, digests=[], retracted=None).last()
    return standing or project.imports.create(**about, report=report, published=timezone.now())


@receiver(import_restored)
def find_comparisons_again(batch: Import, **_: Any) -> None:
    restored = Comparison.with_hidden.filter(project=batch.project_id, key=OuterRef("comparison_key"))
    lost = Duel.objects.filter(project=batch.project_id, comparison=None).exclude(comparison_key="")
    lost.update(comparison=Subquery(restored.values("pk")))
