"""Turns votes into the router's scores: people's on any comparison, and judge models' on the duels that people left."""

from collections import defaultdict

import numpy as np

from annotations.models import Judgment, Prompt
from learning.refit.fit import assess_project
from learning.refit.load import LoadedVotes, load_votes
from learning.stats.judges.panel import judge_votes
from learning.stats.votes import UNKNOWN, Floats, are_rivals, positions, sum_by
from learning.tables import read_table
from learning.versions.lineage import original_votes
from routing.router.batches import BatchList
from routing.router.examples import Example
from routing.router.formats import Line
from routing.router.models import Batch, Duel
from tiebreak.db import bulk
from tiebreak.images.store import has_pictures
from tiebreak.progress import Progress
from tiebreak.projects.models import Project

# A score from votes is left out if their trust weights add up to less than this.
MIN_WEIGHT = 0.5


def vote_examples(batches: BatchList, progress: Progress) -> list[Example]:
    """Score each model on each prompt by its trust-weighted share of wins. A vote of both bad is 0 for both."""
    project = batches.project
    if not Judgment.objects.filter(project=project, comparison__prompt__has_text=True).exists():
        return []
    loaded = load_votes(project, progress)
    votes, trust, tie = loaded.votes, assess_project(project, loaded, progress), _tie_scores(project, loaded)
    weight, by_judge = votes.trusted_counts(trust.weights), judge_votes(votes, trust.omitted) & ~np.isnan(tie)
    index = np.empty(len(votes), np.int64)
    for origin, which in ((Batch.Origin.VOTES, ~by_judge), (Batch.Origin.DUELS, by_judge)):
        index[which] = batches.indexes_of(origin, loaded.judgment_ids[which])
    allowed = ~loaded.on_gold & ~np.isin(index, list(batches.quarantined()))
    has_people = np.isin(votes.comparison, votes.comparison[allowed & (weight > 0)])
    weight = np.where(by_judge & ~has_people, votes.trusted_counts(None), weight) * allowed
    usable = are_rivals(votes.model_a, votes.model_b) & (weight > 0) & (votes.prompt != UNKNOWN)
    if not usable.any():
        return []
    votes, weight, index = votes.take(usable), np.tile(weight[usable], 2), index[usable]

    share = np.concatenate([votes.hard_labels(), 1 - votes.hard_labels()])
    share = np.where(share == 0.5, np.tile(np.nan_to_num(tie[usable], nan=0.5), 2), share) * np.tile(~votes.both_bad, 2)
    prompts = loaded.prompt_ids[votes.prompt]
    sides = np.stack([np.tile(prompts, 2), np.concatenate([votes.model_a, votes.model_b])])
    cells, cell = np.unique(sides, axis=1, return_inverse=True)
    total, won = (sum_by(cell.ravel(), one, cells.shape[1]) for one in (weight, weight * share))
    scores: dict[int, dict[str, float]] = defaultdict(dict)
    for (prompt, model), part, whole in zip(cells.T.tolist(), won.tolist(), total.tolist(), strict=True):
        if whole >= MIN_WEIGHT:
            scores[prompt][votes.models[model]] = min(part / whole, 1.0)
    in_batches: dict[int, set[int]] = defaultdict(set)
    for prompt, batch in np.unique(np.stack([prompts, index]), axis=1).T.tolist():
        in_batches[prompt].add(batch)
    judgments: dict[int, list[int]] = defaultdict(list)
    keys = loaded.judgment_ids[usable]
    original = np.isin(keys, original_votes(project, keys))
    for prompt, key in zip(prompts[original].tolist(), keys[original].tolist(), strict=True):
        judgments[prompt].append(key)
    examples = []
    # The router reads only text, so it would take prompts about different pictures for one task.
    texts = Prompt.objects.filter(~has_pictures("chat"), project=project, has_text=True)
    for page in bulk.pages(texts, "text", "category"):
        for pk, text, category in page:
            if pk in scores and text.strip():
                is_judged = any(batches[at].origin == Batch.Origin.DUELS for at in in_batches[pk])
                line = Line(task=text, scores=scores[pk], category=category, source="duels" if is_judged else "votes")
                examples.append(Example(line, batches=frozenset(in_batches[pk]), sources=((Judgment, judgments[pk]),)))
    return examples


def _tie_scores(project: Project, loaded: LoadedVotes) -> Floats:
    """Return for each vote what a tie is worth in its duel, or NaN if its comparison is no duel."""
    duels = Duel.objects.filter(project=project).exclude(comparison=None)
    table = read_table(duels, {"comparison": np.int64, "tie_score": np.float64})
    comparisons, first = np.unique(table["comparison"], return_index=True)
    place = positions(comparisons, loaded.comparison_ids[loaded.votes.comparison])
    return np.asarray(np.append(table["tie_score"][first], np.nan)[place])
