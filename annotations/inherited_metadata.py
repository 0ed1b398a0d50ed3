"""The metadata of a comparison that Tiebreak makes of two stored responses, so that its votes can be sliced too."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from annotations.formats import metadata
from annotations.models import Comparison, Judgment, Response
from annotations.models.comparisons import default_priority
from tiebreak.db import bulk

SIDES = ("response_a", "response_b")
COMPARISON_COLUMNS = ("key", "prompt", *SIDES, "priority", "metadata")


def comparison_rows(pairs: Mapping[str, tuple[int, int, int]]) -> list[tuple[Any, ...]]:
    """Return `COMPARISON_COLUMNS` for new comparisons, given the ids of each key's prompt and two responses."""
    inherited = metadata_for_pairs([ids[1:] for ids in pairs.values()])
    return [(key, *pairs[key], default_priority(key), about) for key, about in zip(pairs, inherited, strict=True)]


def metadata_for_pairs(pairs: Sequence[tuple[int, int]]) -> list[str]:
    """Return `Comparison.metadata` for each pair of ids of responses: their prompt's, and what the two agree on."""
    responses = Response.with_hidden.filter(pk__in=bulk.listed({pk for pair in pairs for pk in pair}))
    rows = list(responses.values_list("pk", "metadata", "prompt__metadata"))
    prompts = {pk: of_prompt for pk, _, of_prompt in rows}
    known = {pk: own for pk, own, _ in rows if own}
    # A response that came in a pair or a pool has none of its own. Its row's is with a comparison, or with a vote.
    for read in (_from_comparisons, _from_votes):
        if lacking := prompts.keys() - known.keys():
            known |= {pk: metadata.common(said) for pk, said in read(lacking).items()}
    return [metadata.for_comparison(prompts[a], known.get(a, ""), known.get(b, "")) for a, b in pairs]


def _from_comparisons(responses: set[int]) -> dict[int, list[str]]:
    found = defaultdict(list)
    imported = Comparison.objects.exclude(batch=None).exclude(metadata="").order_by("pk")
    for side in SIDES:
        for pk, stored in imported.filter(**{f"{side}__in": bulk.listed(responses)}).values_list(side, "metadata"):
            found[pk].append(stored)
    return found


def _from_votes(responses: set[int]) -> dict[int, list[str]]:
    found = defaultdict(list)
    imported = Judgment.objects.votes().exclude(batch=None).exclude(metadata="").order_by("pk")
    for side in SIDES:
        votes = imported.filter(**{f"comparison__{side}__in": bulk.listed(responses)})
        for pk, stored, name in votes.values_list(f"comparison__{side}", "metadata", "annotator__name"):
            found[pk].append(metadata.without_voter(stored, name or ""))
    return found
