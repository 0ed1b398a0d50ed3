"""Giving rows new keys when a correction changes their content, and merging those that have become equal.

A prompt, response or comparison is always stored under the key of its content. Votes keep their keys, so a file that is
imported again still finds them.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from django.db.models import Case, F, Q, Value, When

from annotations import criteria, demand, ledger
from annotations.adjudication import settle_twins
from annotations.keys import comparison_key, prompt_key, response_keys
from annotations.models import Assignment, Comparison, Gold, Judgment, Pairing, Prompt, Response
from annotations.models.comparisons import default_priority
from tiebreak.db import bulk
from tiebreak.files import provenance
from tiebreak.files.kinds import StoredRow
from tiebreak.files.models import Imported
from tiebreak.projects.models import Project

PAGE = 500


def _derive_prompts(rows: Sequence[StoredRow]) -> None:
    for row in rows:
        text = row["text"] if row["has_text"] else None
        row["key"] = prompt_key(text, row["chat"], row["external_id"], row["tools"])


def _derive_responses(rows: Sequence[StoredRow]) -> None:
    prompts = _column_by_id(Prompt, {row["prompt_id"] for row in rows}, "key")
    for row in rows:
        said = (row["model"], row["text"] if row["has_text"] else None, row["tool_calls"], row["steps"])
        row["key"], row["text_hash"] = response_keys(prompts[row["prompt_id"]], *said)
        row["length"] = len(row["text"]) + len(row["tool_calls"])


def _derive_comparisons(rows: Sequence[StoredRow]) -> None:
    responses = _column_by_id(
        Response, {row[side] for row in rows for side in ("response_a_id", "response_b_id")}, "key"
    )
    for row in rows:
        a, b = responses[row["response_a_id"]], responses[row["response_b_id"]]
        row["key"], row["askable"] = comparison_key(a, b), row["askable"] and a != b
        row["priority"], row["queue_reason"] = default_priority(row["key"]), ""


def _column_by_id(model: type[Imported], ids: Collection[int], column: str) -> dict[int, Any]:
    return dict(model.with_hidden.filter(pk__in=bulk.listed(ids)).values_list("pk", column))


# Each sets, in place, the columns that follow from a row's content and from its parents' keys.
DERIVE: Mapping[type[Imported], Callable[[Sequence[StoredRow]], None]] = {
    Prompt: _derive_prompts,
    Response: _derive_responses,
    Comparison: _derive_comparisons,
}
DERIVED_COLUMNS: Mapping[type[Imported], Sequence[str]] = {
    Prompt: ("key",),
    Response: ("key", "text_hash", "length"),
    Comparison: ("key", "askable", "priority", "queue_reason"),
}


def rekey(project: Project, *, prompts: Collection[int] = (), responses: Collection[int] = ()) -> None:
    """Update the keys after these rows have changed. The caller holds the import and refit locks, in a transaction."""
    responses = {*responses, *_pointing_at(Response, prompts, "prompt")}
    comparisons = _pointing_at(Comparison, responses, "response_a") | _pointing_at(Comparison, responses, "response_b")
    _rekey(project, Prompt, prompts)
    _rekey(project, Response, responses)
    for chunk in bulk.chunks(sorted(_rekey(project, Comparison, comparisons))):
        changed = Comparison.objects.filter(pk__in=chunk)
        # Where a response now meets itself, no answer is right, and only left and right still mean anything.
        mirrored = Q(comparison__in=changed.filter(response_a=F("response_b")))
        bulk.delete(Gold.objects.filter(mirrored))
        _swap_sides(mirrored & Q(flipped=True))
        demand.recount(project, changed)
        demand.reset_wanted(project, changed)
    settle_twins(project)


def merge(model: type[Imported], merged: Mapping[int, int]) -> None:
    """Merge rows, given as {id that goes: id that stays}. What was derived from those that go is deleted with them."""
    provenance.inherit(model, merged)
    for field in bulk.references(model):
        if field.model is Assignment:
            for chunk in bulk.chunks(merged):
                Assignment.objects.filter(**{f"{field.name}__in": chunk}).update(merged=F("pk"))
        if field.model in (Assignment, Pairing) or issubclass(field.model, Imported):
            bulk.repoint(field.model, field.name, merged)
    for chunk in bulk.chunks(merged):
        bulk.delete(model.with_hidden.filter(pk__in=bulk.listed(chunk)))


def _pointing_at(model: type[Imported], parents: Collection[int], field: str) -> set[int]:
    chunks = (model.objects.filter(**{f"{field}__in": bulk.listed(chunk)}) for chunk in bulk.chunks(parents))
    return {pk for rows in chunks for pk in rows.values_list("pk", flat=True)}


def _rekey(project: Project, model: type[Imported], ids: Collection[int]) -> set[int]:
    """Give these rows their new keys, and return the ids that stand for them afterwards."""
    standing: set[int] = set()
    for chunk in bulk.chunks(sorted(ids), PAGE):
        rows: list[Any] = list(model.objects.filter(pk__in=bulk.listed(chunk)).order_by("pk").values())
        DERIVE[model](rows)
        holders = model.ids_by_identity(project, [row["key"] for row in rows])
        merged = {row["id"]: pk for row in rows if (pk := holders.setdefault(row["key"], row["id"])) != row["id"]}
        _prepare_merge(model, [row for row in rows if row["id"] in merged], merged)
        merge(model, merged)
        kept = [[*(row[name] for name in DERIVED_COLUMNS[model]), row["id"]] for row in rows if row["id"] not in merged]
        bulk.update(model, DERIVED_COLUMNS[model], kept)
        standing.update(holders.values())
    return standing


def _prepare_merge(model: type[Imported], rows: Sequence[StoredRow], merged: Mapping[int, int]) -> None:
    """Carry over what `rows` say to the rows that they merge into, so that nothing is lost or changes sides."""
    batches = _column_by_id(model, list(merged.values()), "batch")
    adopted = [(row["batch_id"], merged[row["id"]]) for row in rows if batches[merged[row["id"]]] is None]
    bulk.update(model, ["batch"], adopted)
    metadata = _column_by_id(model, list(merged.values()), "metadata")
    described = [(row["metadata"], merged[row["id"]]) for row in rows if row["metadata"]]
    bulk.update(model, ["metadata"], [(said, pk) for said, pk in described if not metadata[pk]])
    if model is Prompt:
        Prompt.objects.filter(pk__in=[merged[row["id"]] for row in rows if row["is_pool"]]).update(is_pool=True)
    if model is not Comparison or not rows:
        return
    Comparison.objects.filter(pk__in=[merged[row["id"]] for row in rows if not row["implied"]]).update(implied=False)
    first_sides = _column_by_id(Comparison, list(merged.values()), "response_a")
    swapped = Q(comparison__in=[row["id"] for row in rows if row["response_a_id"] != first_sides[merged[row["id"]]]])
    _swap_sides(swapped)
    Gold.objects.filter(swapped).update(direction=-F("direction"))
    # A comparison has room for one gold answer and one ruling. The newest stands.
    involved = Q(comparison__in=[*merged, *merged.values()])
    bulk.delete(Gold.objects.filter(pk__in=_older(Gold.objects.filter(involved), merged)))
    rulings = Judgment.objects.current().filter(involved, ledger.IS_RULING)
    bulk.delete(rulings.exclude(copy_of=None))
    Judgment.objects.filter(pk__in=_older(rulings, merged)).update(superseded=True)


def _swap_sides(which: Q) -> None:
    """Swap A and B in these votes and assignments."""
    other_side = Case(When(flipped=True, then=False), When(flipped=False, then=True))
    other_letter = Case(When(rewritten="a", then=Value("b")), When(rewritten="b", then=Value("a")), default=Value(""))
    votes = Judgment.objects.filter(which)
    # First, since `which` may ask for a side.
    answered = votes.exclude(criteria="").values_list("criteria", "pk")
    bulk.update(Judgment, ["criteria"], [(criteria.mirrored(stored), pk) for stored, pk in answered])
    votes.update(preference=-F("preference"), flipped=other_side, rewritten=other_letter)
    for tasks in (Assignment, Pairing):
        tasks.objects.filter(which).update(flipped=other_side)


def _older(rows: Any, merged: Mapping[int, int]) -> list[int]:
    """Return all but the newest of the `rows` that a merge puts on one comparison."""
    found = list(rows.order_by("pk").values_list("pk", "comparison"))
    newest = {merged.get(comparison, comparison): pk for pk, comparison in found}
    return list({pk for pk, _ in found} - set(newest.values()))
