"""Keeps each prompt, response and comparison under the key of its content, when a correction changes that content.

Rows that have become equal are merged. Votes keep their keys, so an old file still finds them.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from django.db.models import Case, F, Q, When

from annotations import demand, ledger
from annotations.adjudicating import settle_twins
from annotations.formats import rows as keyed
from annotations.models import Assignment, Comparison, Gold, Judgment, Prompt, Response
from annotations.models.comparisons import resting_priority
from tiebreak import bulk
from tiebreak.files import provenance
from tiebreak.files.kinds import StoredRow
from tiebreak.files.models import Imported
from tiebreak.projects.models import Project

PAGE = 500


def _derive_prompts(rows: Sequence[StoredRow]) -> None:
    for row in rows:
        text = row["text"] if row["has_text"] else None
        row["key"] = keyed.prompt_key(text, row["chat"], row["external_id"], row["tools"])


def _derive_responses(rows: Sequence[StoredRow]) -> None:
    prompts = _by_id(Prompt, {row["prompt_id"] for row in rows}, "key")
    for row in rows:
        said = (row["model"], row["text"] if row["has_text"] else None, row["tool_calls"], row["steps"])
        row["key"], row["text_hash"] = keyed.response_keys(prompts[row["prompt_id"]], *said)
        row["length"] = len(row["text"]) + len(row["tool_calls"])


def _derive_comparisons(rows: Sequence[StoredRow]) -> None:
    responses = _by_id(Response, {row[side] for row in rows for side in ("response_a_id", "response_b_id")}, "key")
    for row in rows:
        a, b = responses[row["response_a_id"]], responses[row["response_b_id"]]
        row["key"], row["askable"] = keyed.comparison_key(a, b), row["askable"] and a != b
        row["priority"], row["queue_reason"] = resting_priority(row["key"]), ""


def _by_id(model: type[Imported], ids: Collection[int], column: str) -> dict[int, Any]:
    return dict(model.with_hidden.filter(pk__in=bulk.listed(ids)).values_list("pk", column))


# Each sets, in place, the columns that follow from a row's content and from its parents' keys.
DERIVE: Mapping[type[Imported], Callable[[Sequence[StoredRow]], None]] = {
    Prompt: _derive_prompts,
    Response: _derive_responses,
    Comparison: _derive_comparisons,
}
DERIVED: Mapping[type[Imported], Sequence[str]] = {
    Prompt: ("key",),
    Response: ("key", "text_hash", "length"),
    Comparison: ("key", "askable", "priority", "queue_reason"),
}


def rekey(project: Project, *, prompts: Collection[int] = (), responses: Collection[int] = ()) -> None:
    """Follow a change to these rows. The caller holds the import lock and the refit lock, in a transaction."""
    responses = {*responses, *_pointing_at(Response, prompts, "prompt")}
    comparisons = _pointing_at(Comparison, responses, "response_a") | _pointing_at(Comparison, responses, "response_b")
    _rekey(project, Prompt, prompts)
    _rekey(project, Response, responses)
    for chunk in bulk.chunks(sorted(_rekey(project, Comparison, comparisons))):
        changed = Comparison.objects.filter(pk__in=chunk)
        # Where a response now meets itself, no answer is right, and only left and right still mean anything.
        mirrored = Q(comparison__in=changed.filter(response_a=F("response_b")))
        bulk.delete(Gold.objects.filter(mirrored))
        _turn(mirrored & Q(flipped=True))
        demand.recount(project, changed)
        demand.reset_wanted(project, changed)
    settle_twins(project)


def merge(model: type[Imported], merged: Mapping[int, int]) -> None:
    """Have each value of `merged` take the place of its key, which is deleted with whatever was derived from it."""
    provenance.inherit(model, merged)
    for field in bulk.references(model):
        if field.model is Assignment:
            for chunk in bulk.chunks(merged):
                Assignment.objects.filter(**{f"{field.name}__in": chunk}).update(merged=F("pk"))
        if field.model is Assignment or issubclass(field.model, Imported):
            bulk.repoint(field.model, field.name, merged)
    for chunk in bulk.chunks(merged):
        bulk.delete(model.with_hidden.filter(pk__in=bulk.listed(chunk)))


def _pointing_at(model: type[Imported], parents: Collection[int], field: str) -> set[int]:
    chunks = (model.objects.filter(**{f"{field}__in": bulk.listed(chunk)}) for chunk in bulk.chunks(parents))
    return {pk for rows in chunks for pk in rows.values_list("pk", flat=True)}


def _rekey(project: Project, model: type[Imported], ids: Collection[int]) -> set[int]:
    """Return the ids that stand for these rows afterwards."""
    standing: set[int] = set()
    for chunk in bulk.chunks(sorted(ids), PAGE):
        rows: list[Any] = list(model.objects.filter(pk__in=bulk.listed(chunk)).order_by("pk").values())
        DERIVE[model](rows)
        holders = model.ids_by_identity(project, [row["key"] for row in rows])
        merged = {row["id"]: pk for row in rows if (pk := holders.setdefault(row["key"], row["id"])) != row["id"]}
        _pass_on(model, [row for row in rows if row["id"] in merged], merged)
        merge(model, merged)
        kept = [[*(row[name] for name in DERIVED[model]), row["id"]] for row in rows if row["id"] not in merged]
        bulk.update(model, DERIVED[model], kept)
        standing.update(holders.values())
    return standing


def _pass_on(model: type[Imported], rows: Sequence[StoredRow], merged: Mapping[int, int]) -> None:
    """Make ready to merge `rows`, so that nothing that they say is lost or turned round."""
    batches = _by_id(model, list(merged.values()), "batch")
    adopted = [(row["batch_id"], merged[row["id"]]) for row in rows if batches[merged[row["id"]]] is None]
    bulk.update(model, ["batch"], adopted)
    if model is Prompt:
        Prompt.objects.filter(pk__in=[merged[row["id"]] for row in rows if row["is_pool"]]).update(is_pool=True)
    if model is not Comparison or not rows:
        return
    first_sides = _by_id(Comparison, list(merged.values()), "response_a")
    turned = Q(comparison__in=[row["id"] for row in rows if row["response_a_id"] != first_sides[merged[row["id"]]]])
    _turn(turned)
    Gold.objects.filter(turned).update(direction=-F("direction"))
    # A comparison has room for one gold answer and one ruling. The newest stands.
    involved = Q(comparison__in=[*merged, *merged.values()])
    bulk.delete(Gold.objects.filter(pk__in=_older(Gold.objects.filter(involved), merged)))
    rulings = Judgment.objects.current().filter(involved, ledger.IS_RULING)
    bulk.delete(rulings.exclude(copy_of=None))
    Judgment.objects.filter(pk__in=_older(rulings, merged)).update(superseded=True)


def _turn(which: Q) -> None:
    """Have these votes and assignments call A what they called B."""
    other_side = Case(When(flipped=True, then=False), When(flipped=False, then=True))
    Judgment.objects.filter(which).update(preference=-F("preference"), flipped=other_side)
    Assignment.objects.filter(which).update(flipped=other_side)


def _older(rows: Any, merged: Mapping[int, int]) -> list[int]:
    """Return all but the newest of the `rows` that a merge puts on one comparison."""
    found = list(rows.order_by("pk").values_list("pk", "comparison"))
    newest = {merged.get(comparison, comparison): pk for pk, comparison in found}
    return list({pk for pk, _ in found} - set(newest.values()))
