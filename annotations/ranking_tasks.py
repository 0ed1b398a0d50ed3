"""Choosing the responses of a ranking task, around the comparison that the queue or a check has picked.

Nobody is asked about the same two responses twice, so a pool that fits in one ranking comes to each person once. A
larger one comes in parts, and where only two responses are left the task is a pair.
"""

from collections.abc import Sequence
from datetime import datetime
from itertools import combinations
from typing import NamedTuple

from django.db.models import OuterRef, Q, QuerySet

from annotations import demand, ledger
from annotations.gold import checks
from annotations.gold.checks import Task
from annotations.inherited_metadata import COMPARISON_COLUMNS, comparison_rows
from annotations.keys import comparison_key, content_key
from annotations.models import Annotator, Assignment, Comparison, Gold, Judgment, Pairing, Response
from annotations.models.comparisons import WANTS_VOTES, in_focus
from annotations.options import TaskOptions
from annotations.votes import Purpose
from tiebreak.db import bulk
from tiebreak.db.locks import lock_key
from tiebreak.db.queries import none_of
from tiebreak.files.provenance import hold_off_imports
from tiebreak.projects.models import Project


def lock_rankings(project: Project) -> None:
    """Make a project's leases take turns until the transaction ends, since each reserves several comparisons."""
    lock_key(content_key("rankings", str(project.pk)))


def _new_to(annotator: Annotator) -> Q:
    """Match the comparisons that the annotator was never asked for a vote on. What only filled out a check was not."""
    theirs = {"comparison": OuterRef("pk"), "annotator": annotator}
    ranked = Pairing.objects.filter(
        comparison=OuterRef("pk"), assignment__annotator=annotator, assignment__purpose=Purpose.VOTE
    )
    voted = Judgment.objects.filter(**theirs).exclude(purpose=Purpose.GOLD)
    return none_of(Assignment.objects.filter(**theirs)) & none_of(ranked) & none_of(voted)


def waiting_for(annotator: Annotator) -> QuerySet[Comparison]:
    """Select the comparisons that could start a task for them, even if others hold them, the most urgent first."""
    skipped = annotator.assignments.filter(state=Assignment.State.SKIPPED).values("comparison__prompt")
    short = Comparison.objects.filter(WANTS_VOTES, in_focus(annotator.project_id), project=annotator.project_id)
    return short.filter(_new_to(annotator)).exclude(prompt__in=skipped).order_by("-priority", "pk")


def tasks_left(annotator: Annotator, most: int) -> int:
    """Count, up to `most`, the prompts that have work for them. A pool larger than a ranking takes more tasks."""
    return waiting_for(annotator).order_by().values("prompt").distinct()[:most].count()


class _Pair(NamedTuple):
    # Its two responses may be shown together.
    allowed: bool
    has_room: bool = False


def pairings_for(annotator: Annotator, task: Task, now: datetime) -> list[Pairing]:
    """Choose a task's responses and their order, and return its unsaved pairings, or none if it stays a pair.

    The caller holds `lock_rankings`.
    """
    if task.purpose == Purpose.QUALIFICATION:
        # The round explains the answer to one pair, and does not hide that it is a test.
        return []
    chosen = _repeated(annotator, task.comparison) if task.purpose == Purpose.REPEAT else _drawn(annotator, task, now)
    return _pairings_of(chosen) if len(chosen) > 2 else []


def _repeated(annotator: Annotator, comparison: int) -> list[int]:
    """Return the responses of their earlier task on this comparison, in the opposite order."""
    earlier = annotator.assignments.filter(comparison=comparison, purpose=Purpose.VOTE).earliest("pk")
    has_gold = Gold.objects.filter(comparison__in=[pair.comparison for pair in earlier.pairs], is_active=True).exists()
    return [one.pk for one in reversed(earlier.responses)] if earlier.is_whole and not has_gold else []


def _drawn(annotator: Annotator, task: Task, now: datetime) -> list[int]:
    """Add responses to the task's two, and make the comparisons that they lack."""
    project, own = annotator.project, Comparison.objects.get(pk=task.comparison)
    size, start = TaskOptions.of(project).rank_size, [own.response_a_id, own.response_b_id]
    others, pairs = _pool(annotator, own.prompt_id, now, is_check=task.purpose != Purpose.VOTE)
    chosen = _extended(start, others, pairs, size, may_make=True)
    missing = [pair for pair in combinations(chosen, 2) if frozenset(pair) not in pairs]
    if missing and not _make_comparisons(project, own.prompt_id, missing):
        chosen = _extended(start, others, pairs, size, may_make=False)
    return checks.chance.sample(chosen, len(chosen))


def _pool(
    annotator: Annotator, prompt: int, now: datetime, *, is_check: bool
) -> tuple[list[int], dict[frozenset[int], _Pair]]:
    """Return the responses that a task may show, shuffled, and what is known of each two that have a comparison."""
    visible = Comparison.objects.filter(prompt=prompt)
    # A second gold pair would be marked too, and in ordinary work any would.
    free = visible.filter(~ledger.has_active_gold("pk"), askable=True)
    allowed = {*(free if is_check else free.filter(_new_to(annotator))).values_list("pk", flat=True)}
    with_room = {*demand.with_room(visible, now).values_list("pk", flat=True)}
    stored = Comparison.with_hidden.filter(prompt=prompt).values_list("pk", "response_a", "response_b")
    pairs = {frozenset(sides): _Pair(pk in allowed, pk in with_room) for pk, *sides in stored}
    # A response without an import stays only for the votes that it has.
    members = Response.objects.filter(prompt=prompt, has_text=True).exclude(batch=None)
    if not is_check:
        # One that came only as half of a gold pair is no part of the study.
        studied = free.filter(Q(wanted__gt=0) | Q(batch__isnull=False, gold=None))
        members = members.filter(Q(pk__in=studied.values("response_a")) | Q(pk__in=studied.values("response_b")))
    ids = list(members.order_by("pk").values_list("pk", flat=True))
    return checks.chance.sample(ids, len(ids)), pairs


def _extended(
    start: list[int], others: list[int], pairs: dict[frozenset[int], _Pair], size: int, *, may_make: bool
) -> list[int]:
    """Add to `start`, one at a time, the response whose pairs with those before it most want votes."""
    chosen, unmade = list(start), _Pair(allowed=may_make)
    while len(chosen) < size:
        met = {one: [pairs.get(frozenset((one, each)), unmade) for each in chosen] for one in others}
        others = [one for one in others if one not in chosen and all(pair.allowed for pair in met[one])]
        if not others:
            break
        gains = [sum(pair.has_room for pair in met[one]) for one in others]
        chosen.append(others[gains.index(max(gains))])
    return chosen


def _make_comparisons(project: Project, prompt: int, missing: Sequence[tuple[int, int]]) -> bool:
    """Store these pairs, unless an import is under way, which may be about to store the same. Tell whether it did.

    They want no votes of their own, or each ranking of a large pool would call for more.
    """
    if not hold_off_imports(project):
        return False
    keys = dict(Response.objects.filter(pk__in={pk for pair in missing for pk in pair}).values_list("pk", "key"))
    # In the order of the hashes, so that the file's first rows are no likelier to be A.
    ordered = (sorted(pair, key=keys.__getitem__) for pair in missing)
    new = {comparison_key(keys[a], keys[b]): (prompt, a, b) for a, b in ordered}
    # Another may have stored some since the pool was read.
    for key in Comparison.ids_by_identity(project, list(new)):
        del new[key]
    bulk.insert(Comparison, COMPARISON_COLUMNS, comparison_rows(new), project=project, implied=True)
    return True


def _pairings_of(shown: Sequence[int]) -> list[Pairing]:
    """Return an unsaved `Pairing` for every two of these responses, which are in the order shown."""
    stored = Comparison.objects.filter(response_a__in=shown, response_b__in=shown, askable=True).order_by("pk")
    places = ((pk, shown.index(a), shown.index(b)) for pk, a, b in stored.values_list("pk", "response_a", "response_b"))
    return [Pairing(comparison_id=pk, first=min(a, b), second=max(a, b), flipped=b < a) for pk, a, b in places]
