"""A project's judged comparisons, as a score for each model on each prompt."""

from collections import defaultdict

import numpy as np

from annotations.models import Judgment, Prompt
from learning.loading import load_votes
from learning.stats.votes import UNKNOWN, are_rivals, sum_by
from learning.trust.assessing import assess_project
from learning.versions.lineage import original_votes
from routing.router.batches import Batches
from routing.router.joining import Entry
from routing.router.lines import Line
from routing.router.models import Batch
from tiebreak import bulk
from tiebreak.progress import Progress

# A score that rests on less than half a trusted vote is missing.
MIN_WEIGHT = 0.5


def judged_rows(batches: Batches, progress: Progress) -> list[Entry]:
    """A score is the model's trust-weighted share of its comparisons: 1 for a win, 0 for a loss or for both bad."""
    project = batches.project
    if not Judgment.objects.filter(project=project, comparison__prompt__has_text=True).exists():
        return []
    loaded = load_votes(project, progress)
    votes = loaded.votes
    place = batches.places(Batch.Origin.VOTES, loaded.judgment_ids)
    weight = votes.trusted_counts(assess_project(project, loaded, progress).weights) * ~loaded.on_gold
    named = are_rivals(votes.model_a, votes.model_b)
    usable = named & (weight > 0) & (votes.prompt != UNKNOWN) & ~np.isin(place, list(batches.quarantined()))
    if not usable.any():
        return []
    votes, weight, place = votes.take(usable), np.tile(weight[usable], 2), place[usable]

    share = np.concatenate([votes.hard_labels(), 1 - votes.hard_labels()]) * np.tile(~votes.both_bad, 2)
    prompts = loaded.prompt_ids[votes.prompt]
    sides = np.stack([np.tile(prompts, 2), np.concatenate([votes.model_a, votes.model_b])])
    cells, cell = np.unique(sides, axis=1, return_inverse=True)
    total, won = (sum_by(cell.ravel(), one, cells.shape[1]) for one in (weight, weight * share))
    scores: dict[int, dict[str, float]] = defaultdict(dict)
    for (prompt, model), part, whole in zip(cells.T.tolist(), won.tolist(), total.tolist(), strict=True):
        if whole >= MIN_WEIGHT:
            scores[prompt][votes.models[model]] = min(part / whole, 1.0)
    within: dict[int, set[int]] = defaultdict(set)
    for prompt, batch in np.unique(np.stack([prompts, place]), axis=1).T.tolist():
        within[prompt].add(batch)
    cast: dict[int, list[int]] = defaultdict(list)
    keys = loaded.judgment_ids[usable]
    original = np.isin(keys, original_votes(project, keys))
    for prompt, key in zip(prompts[original].tolist(), keys[original].tolist(), strict=True):
        cast[prompt].append(key)
    return [
        Entry(
            Line(task=text, scores=scores[pk], category=category, source="votes"),
            batches=frozenset(within[pk]),
            sources=((Judgment, cast[pk]),),
        )
        for page in bulk.pages(Prompt.objects.filter(project=project, has_text=True), "text", "category")
        for pk, text, category in page
        if pk in scores and text.strip()
    ]
