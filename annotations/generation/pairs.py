"""The comparisons that generated responses get."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import combinations

from annotations.formats.rows import starting_pairs
from annotations.generation.plan import Plan, comparable
from annotations.imports.joined_pools import Member
from annotations.keys import comparison_key
from annotations.models import Comparison
from tiebreak.db import bulk


def missing_pairs(plan: Plan, prompts: Collection[int]) -> dict[str, tuple[int, int, int]]:
    """Give the prompt and the two responses of each comparison that these prompts lack, by its key."""
    pools: dict[int, dict[str, list[Member]]] = defaultdict(lambda: defaultdict(list))
    responses = comparable(plan.project).filter(prompt__in=bulk.listed(prompts)).exclude(model="")
    for prompt, model, key, pk in responses.order_by("pk").values_list("prompt", "model", "key", "pk"):
        pools[prompt][model].append(Member(key, pk))
    wanted = {}
    for prompt, pool in pools.items():
        # In the order of the hashes, so that neither model is likelier to be A.
        for a, b in map(sorted, _pairs_in(pool, set(plan.models.values()), plan.against)):
            wanted[comparison_key(a.key, b.key)] = (prompt, a.pk, b.pk)
    stored = Comparison.ids_by_identity(plan.project, wanted)
    return {key: ids for key, ids in wanted.items() if key not in stored}


def _pairs_in(pool: dict[str, list[Member]], generating: set[str], against: str) -> Iterator[tuple[Member, Member]]:
    """Pair two models' samples in turn, so that each is judged and the comparisons grow only as the samples do."""
    for models in combinations(pool, 2):
        if (generating - {against}).intersection(models) and (not against or against in models):
            ours, theirs = (pool[model] for model in models)
            turns = range(max(len(ours), len(theirs)))
            yield from ((ours[turn % len(ours)], theirs[turn % len(theirs)]) for turn in turns)
    # One model's samples meet each other, which gives pairs to train it on.
    if len(generating) == 1 and (model := min(generating)) in pool and against in ("", model):
        yield from starting_pairs(pool[model])
