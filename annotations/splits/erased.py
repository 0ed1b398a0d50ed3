"""What an erasure does to the record of sides."""

import math
from collections.abc import Iterable

from annotations.splits.hashes import place_of, prompt_hash, spelled, split_hash
from annotations.splits.models import EarlyPrompt, Side
from tiebreak import bulk
from tiebreak.erasure.places import Hit
from tiebreak.projects.models import Project

# A place in full would be a hash of the erased text.
SHARE_STEPS = 1000


def follow_erasure(project: Project, hits: Iterable[Hit], *, keep_rows: bool) -> None:
    """Have a rewritten prompt keep its side, and leave no hash of an erased one. The caller is in a transaction."""
    renamed: dict[int, int] = {}
    places: dict[int, float] = {}
    for hit in hits:
        # Prompts and feedback events both hold a prompt as a text beside its chat.
        text = "text" if "text" in hit.row else "prompt"
        if "chat" in hit.place.content and not hit.changes.keys().isdisjoint((text, "chat")):
            old, new = (spelled(row[text], row["chat"]) for row in (hit.row, hit.row | hit.changes))
            renamed[prompt_hash(old)], places[prompt_hash(old)] = prompt_hash(new), place_of(old, seed=0)
    for chunk in bulk.chunks(renamed):
        among = {"project": project, "prompt__in": bulk.listed(chunk)}
        sides, early = Side.objects.filter(**among), EarlyPrompt.objects.filter(**among)
        if keep_rows:
            _settle(project, {prompt: places[prompt] for prompt in early.values_list("prompt", flat=True)})
            bulk.update(Side, ["prompt"], [(renamed[prompt], pk) for pk, prompt in sides.values_list("pk", "prompt")])
        else:
            bulk.delete(sides)
        bulk.delete(early)


def _settle(project: Project, places: dict[int, float]) -> None:
    """Record the sides that early prompts have under the default seed, since those follow from the old text."""
    sides = [
        (prompt, (math.floor(place * SHARE_STEPS) + is_test) / SHARE_STEPS, is_test)
        for prompt, place in places.items()
        for is_test in (False, True)
    ]
    bulk.insert(Side, ("prompt", "share", "is_test"), sides, project=project, split=split_hash(seed=0, fresh=False))
