"""The comparisons between responses that came one to a row.

They follow from the responses that stand, whichever imports brought those. So, like the pairs that selection draws,
they belong to no import, and go when either response does.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet

from annotations import demand
from annotations.formats.rows import starting_pairs
from annotations.inherited_metadata import COMPARISON_COLUMNS, comparison_rows
from annotations.keys import comparison_key
from annotations.models import Comparison, Prompt, Response
from annotations.options import CollectingOptions
from tiebreak.db import bulk
from tiebreak.files import provenance
from tiebreak.files.models import Import, Provenance

# In `Provenance`: the prompts to which an import brought responses one to a row, and the comparisons that it holds
# only to keep them hidden until it is published.
GATHERED, HELD = "gathered", "held"


class Member(NamedTuple):
    key: str
    pk: int


def join_hidden(batch: Import, prompts: Collection[int]) -> None:
    """Add to an import under way the comparisons that these pools lack."""
    provenance.record(batch, GATHERED, prompts)
    brought = provenance.linked(batch, Response.table()).filter(row=OuterRef("pk"))
    members = Response.with_hidden.filter(prompt__in=bulk.listed(prompts))
    members = members.filter(Q(batch__isnull=False) | Exists(brought))
    new = _insert_missing(batch, _wanted(members), owner=batch)
    provenance.record(batch, HELD, Comparison.ids_by_identity(batch.project, new).values())


def release(batch: Import) -> None:
    """Let go of the comparisons of an import as it is published, and take up the responses that it brought back."""
    Comparison.objects.filter(pk__in=provenance.linked(batch, HELD)).update(batch=None)
    bulk.delete(Provenance.objects.filter(batch=batch, table=HELD))
    Prompt.objects.filter(pk__in=provenance.linked(batch, Prompt.table()), batch=None).update(batch=batch)
    if Response.objects.filter(pk__in=provenance.linked(batch, Response.table()), batch=None).update(batch=batch):
        reopened = Comparison.objects.filter(prompt__in=provenance.linked(batch, GATHERED), batch=None)
        demand.reset_wanted(batch.project, reopened)


def pools_reached(batch: Import) -> list[int]:
    """Return the gathered pools in which an import has responses or comparisons."""
    reached = Q(pk__in=provenance.brought_by(batch, Response).values("prompt"))
    reached |= Q(pk__in=provenance.brought_by(batch, Comparison).values("prompt"))
    pools = Prompt.objects.filter(reached, Exists(provenance.standing_links(GATHERED)), project=batch.project)
    return list(pools.values_list("pk", flat=True))


def join_again(batch: Import, prompts: Iterable[int]) -> None:
    """Mend these pools, in the transaction that retracts an import or brings it back."""
    for chunk in bulk.chunks(prompts):
        pools = Prompt.objects.filter(Exists(provenance.standing_links(GATHERED)), pk__in=bulk.listed(chunk))
        wanted = _wanted(Response.objects.filter(prompt__in=pools).exclude(batch=None))
        # A retracted import's comparisons are hidden, but keep their keys until they are removed.
        stored = bulk.listed(Comparison.ids_by_identity(batch.project, wanted).values())
        hidden = Comparison.with_hidden.filter(pk__in=stored).exclude(pk__in=Comparison.objects.filter(pk__in=stored))
        hidden.update(batch=None)
        _insert_missing(batch, wanted, owner=None)


def _wanted(members: QuerySet[Response]) -> dict[str, tuple[int, int, int]]:
    """Give the prompt and the two responses of each comparison that these pools start with, by its key."""
    pools = defaultdict(list)
    for prompt, key, pk in members.filter(has_text=True).order_by("pk").values_list("prompt", "key", "pk"):
        pools[prompt].append(Member(key, pk))
    pairs = ((prompt, a, b) for prompt, pool in pools.items() for a, b in starting_pairs(pool))
    return {comparison_key(a.key, b.key): (prompt, a.pk, b.pk) for prompt, a, b in pairs}


def _insert_missing(batch: Import, wanted: dict[str, tuple[int, int, int]], *, owner: Import | None) -> list[str]:
    project = batch.project
    stored = Comparison.ids_by_identity(project, wanted)
    missing = {key: ids for key, ids in wanted.items() if key not in stored}
    overlap = CollectingOptions.of(project).overlap
    bulk.insert(Comparison, COMPARISON_COLUMNS, comparison_rows(missing), project=project, batch=owner, wanted=overlap)
    return list(missing)


# In `Provenance`, this table's rows are the prompts that an import brought as pools.
POOL = "pool"
