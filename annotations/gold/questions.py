"""Gold questions, whose right answer is known: writing, promoting and editing them, and their pass rates."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models import Exists, F, Max, Min, OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.functions import Coalesce, Sign

from annotations import demand, ledger
from annotations.changes import REFIT
from annotations.formats.rows import parse_gold_row
from annotations.models import Annotator, Comparison, Gold, Judgment
from annotations.votes import Purpose, winner_name
from tiebreak.db import bulk
from tiebreak.errors import BadInput, Conflict
from tiebreak.files.drafts import scratch_folder
from tiebreak.files.options import ImportOptions
from tiebreak.files.pipeline import import_files
from tiebreak.files.provenance import sole_importer
from tiebreak.files.readers import Source
from tiebreak.jobs.queue import enqueue
from tiebreak.projects import audit
from tiebreak.projects.models import Project
from tiebreak.text import storable

STARTER = Path(__file__).with_name("starter.jsonl")
WINNERS = {direction: winner_name(direction, both_bad=False) for direction in (1, 0, -1)}
ANSWER_LABELS = {1: "A is better", -1: "B is better", 0: "Neither is better"}
DIRECTIONS = {winner: direction for direction, winner in WINNERS.items()}
UNANIMOUS_VOTERS = 3


def write_gold(
    project: Project, *, prompt: Any, response_a: str, response_b: str, winner: str, explanation: str, actor: str
) -> Gold:
    record = {"prompt": prompt, "response_a": response_a, "response_b": response_b, "winner": winner}
    record |= {"reason": explanation, "gold_source": Gold.Source.WRITTEN}
    [key] = parse_gold_row(record).pairs
    stored = Gold.objects.filter(project=project, comparison__key=key)
    if stored.exists():
        raise Conflict("This comparison is gold already. Edit that one instead.")
    # As an import of one row, which finds the prompt and responses if the project has them.
    with scratch_folder() as folder:
        source = Source(folder / "gold.jsonl", "written by hand")
        source.path.write_text(json.dumps(record) + "\n", encoding="utf-8")
        import_files(project, [source], ImportOptions("gold"), actor=actor)
    return stored.get()


def add_starter_gold(project: Project, *, actor: str) -> int:
    """Import the starter gold and return how many were new. One whose answer a curator has changed stays as it is."""
    options = ImportOptions("gold", skip_bad=True)
    return int(import_files(project, [Source(STARTER, "starter gold")], options, actor=actor)["added"])


@transaction.atomic
def edit_gold(
    gold: Gold, *, actor: str, winner: str | None = None, explanation: str | None = None, is_active: bool | None = None
) -> bool:
    """Change the fields that are given, and tell whether any differed. A refit then scores earlier answers again."""
    given: dict[str, Any] = {
        "direction": None if winner is None else DIRECTIONS[winner],
        "explanation": explanation and storable(explanation),
        "is_active": is_active,
    }
    row = Gold.objects.filter(pk=gold.pk)
    before: dict[str, Any] = dict(row.select_for_update(no_key=True).values(*given).get())
    after = {name: value for name, value in given.items() if value is not None and value != before[name]}
    if not after:
        return False
    row.update(**after)
    gold.refresh_from_db(fields=list(given))
    if "is_active" in after:
        demand.reset_wanted(gold.project, Comparison.objects.filter(pk=gold.comparison_id))
    action = "edited" if "is_active" not in after else "restored" if is_active else "retired"
    audit.record(gold.project, actor, f"{action} gold", gold, changes={n: [before[n], after[n]] for n in after})
    enqueue(REFIT, gold.project)
    return True


def unanimous(project: Project) -> QuerySet[Any]:
    """Select `{comparison, voters, low, high}` where enough people all chose one side, the most voters first."""
    gold = Gold.objects.filter(comparison=OuterRef("comparison"))
    votes = ledger.counted(project).exclude(annotator__kind=Annotator.Kind.MODEL)
    return (
        votes.filter(~ledger.has_ruling(), ~Exists(gold), comparison__askable=True)
        .values("comparison")
        .annotate(voters=ledger.places_filled(), low=Min("preference"), high=Max("preference"))
        .filter(Q(low__gt=0) | Q(high__lt=0), voters__gte=UNANIMOUS_VOTERS)
        .order_by("-voters", "comparison")
    )


def promote(project: Project, comparisons: Collection[int], *, actor: str) -> list[Gold]:
    """Turn these unanimous comparisons into gold: all of them, or none."""
    wanted = set(comparisons)
    if not 0 < len(wanted) <= bulk.CHUNK:
        raise BadInput(f"Choose from 1 to {bulk.CHUNK:,} comparisons.", field="comparisons")
    with sole_importer(project), transaction.atomic():
        found = {row["comparison"]: row["low"] > 0 for row in unanimous(project).filter(comparison__in=wanted)}
        if missing := sorted(wanted - found.keys()):
            raise Conflict(
                f"Nothing was promoted: comparison {missing[0]} is gold already, has a ruling, "
                f"or lacks {UNANIMOUS_VOTERS} people who all chose one side.",
                field="comparisons",
            )
        promoted = Gold.objects.bulk_create(
            Gold(project=project, comparison_id=pk, direction=1 if for_a else -1, source=Gold.Source.PROMOTED)
            for pk, for_a in found.items()
        )
        demand.reset_wanted(project, Comparison.objects.filter(pk__in=wanted))
        audit.record(project, actor, "promoted gold", f"Comparisons: {len(wanted):,}", comparisons=sorted(wanted))
        enqueue(REFIT, project)
    return promoted


def with_results(gold: QuerySet[Gold]) -> QuerySet[Gold]:
    """Annotate gold with its `answers` by people who are not excluded, and how many `passed`.

    The votes that promoted a comparison are not answers to it.
    """
    marked = (
        Judgment.objects.current()
        .filter(comparison=OuterRef("comparison"))
        .exclude(purpose=Purpose.RULING)
        .exclude(purpose=Purpose.VOTE, comparison__gold__source=Gold.Source.PROMOTED)
        .exclude(annotator__status=Annotator.Status.EXCLUDED)
        .exclude(annotator__kind=Annotator.Kind.MODEL)
    )
    right = marked.alias(side=Sign("preference")).filter(side=F("comparison__gold__direction"))
    totals = {
        name: Coalesce(Subquery(rows.values("comparison").annotate(total=Sum("count")).values("total")), 0)
        for name, rows in (("answers", marked), ("passed", right))
    }
    return gold.annotate(**totals)
