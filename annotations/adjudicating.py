"""The comparisons that need a curator, and the rulings that settle them."""

import json
import secrets
from collections.abc import Callable, Collection
from dataclasses import dataclass

from django.db import transaction
from django.db.models import BooleanField, Exists, ExpressionWrapper, OuterRef, Q, QuerySet
from django.utils import timezone

from annotations import demand
from annotations.changes import REFIT
from annotations.models import Assignment, Comparison, Gold, Judgment, Purpose
from annotations.models.annotators import left_out
from annotations.voting import clean_reason
from tiebreak.errors import BadInput, Conflict
from tiebreak.jobs.queue import enqueue
from tiebreak.projects import audit
from tiebreak.projects.models import Project

WINNERS = {"a": "A is better", "tie": "Tie", "both_bad": "Both are bad", "b": "B is better"}
Condition = Callable[[Project], Q]


@dataclass(frozen=True)
class Cause:
    label: str
    condition: Condition


CAUSES: dict[str, Cause] = {}


def cause(name: str, label: str) -> Callable[[Condition], Condition]:
    """Queue the comparisons that meet the function's condition. It must not join to many rows: use `Exists`."""

    def register(condition: Condition) -> Condition:
        CAUSES[name] = Cause(label, condition)
        return condition

    return register


@cause("skipped", "Skipped")
def skipped(project: Project) -> Q:
    skips = Assignment.objects.filter(comparison=OuterRef("pk"), state=Assignment.State.SKIPPED, purpose=Purpose.VOTE)
    return Q(Exists(skips.exclude(annotator__in=left_out(project))))


def queue(project: Project, only: str = "") -> QuerySet[Comparison]:
    """In the order of their keys, so that a page stops reading once it is full."""
    if only and only not in CAUSES:
        raise BadInput(f"The causes are: {', '.join(CAUSES)}.", field="cause")
    wanted = Q(*(each.condition(project) for name, each in CAUSES.items() if only in ("", name)), _connector=Q.OR)
    this = {"comparison": OuterRef("pk")}
    settled = Exists(Judgment.objects.rulings().filter(**this)) | Exists(Gold.objects.filter(**this))
    return Comparison.objects.filter(wanted, ~settled, project=project, askable=True).order_by("pk")


def causes_of(project: Project, comparisons: list[Comparison]) -> dict[int, list[str]]:
    tests = [ExpressionWrapper(each.condition(project), BooleanField()) for each in CAUSES.values()]
    rows = Comparison.objects.filter(pk__in=[each.pk for each in comparisons]).values_list("pk", *tests)
    return {pk: [name for name, holds in zip(CAUSES, met, strict=True) if holds] for pk, *met in rows}


@transaction.atomic
def rule(comparison: Comparison, winner: str, *, actor: str, reason: str = "") -> tuple[Judgment, bool]:
    """The ruling, and whether it is new. It outranks the votes, and supersedes an earlier one."""
    if winner not in WINNERS:
        raise BadInput(f"The winner is one of: {', '.join(WINNERS)}.", field="winner")
    reason, standing = clean_reason(reason), _lock(comparison)
    if Gold.objects.filter(comparison=comparison).exists():
        raise Conflict("This comparison is gold. Change its gold answer instead.")
    if standing and (standing.winner, standing.reason) == (winner, reason):
        return standing, False
    Judgment.objects.rulings().filter(comparison=comparison).update(superseded=True)
    ruling = Judgment.objects.create(
        project=comparison.project,
        key=secrets.token_hex(16),
        comparison=comparison,
        purpose=Purpose.RULING,
        preference={"a": 3, "b": -3}.get(winner, 0),
        graded=False,
        both_bad=winner == "both_bad",
        reason=reason,
        time=timezone.now(),
        category=comparison.prompt.category,
        metadata=json.dumps({"curator": actor}),
    )
    _follow_up(ruling, "rule on comparison", actor, reason)
    return ruling, True


@transaction.atomic
def withdraw(comparison: Comparison, *, actor: str, reason: str = "") -> None:
    """The votes decide again."""
    reason, standing = clean_reason(reason), _lock(comparison)
    if standing is None:
        raise Conflict("This comparison has no ruling to withdraw.")
    Judgment.objects.rulings().filter(pk=standing.pk).update(superseded=True)
    _follow_up(standing, "withdraw ruling", actor, reason)


def curator_of(ruling: Judgment) -> str:
    # An imported ruling's metadata may be any JSON.
    facts = json.loads(ruling.metadata or "{}")
    return str(facts.get("curator", "a curator")) if isinstance(facts, dict) else "a curator"


def rename_curator(project: Project, names: Collection[str], alias: str) -> None:
    """On every ruling that they made, superseded ones included."""
    rulings = Judgment.with_hidden.filter(project=project, purpose=Purpose.RULING, metadata__contains='"curator"')
    for ruling in rulings:
        if curator_of(ruling) in names:
            renamed = json.loads(ruling.metadata) | {"curator": alias}
            rulings.filter(pk=ruling.pk).update(metadata=json.dumps(renamed))


def _lock(comparison: Comparison) -> Judgment | None:
    """Two curators take turns. Gives the standing ruling."""
    Comparison.objects.select_for_update(no_key=True, of=["self"]).get(pk=comparison.pk)
    return Judgment.objects.rulings().filter(comparison=comparison).first()


def _follow_up(ruling: Judgment, action: str, actor: str, reason: str) -> None:
    project, pk = ruling.project, ruling.comparison_id
    demand.reset_wanted(project, Comparison.with_hidden.filter(pk=pk))
    audit.record(project, actor, action, ruling.comparison, reason=reason, comparison=pk, winner=ruling.winner)
    enqueue(REFIT, project)
