"""Turns votes into the router's scores: people's on any comparison, and judge models' on the duels that people left."""

from collections import defaultdict

import numpy as np

from annotations.models import Judgment, Prompt
from annotations.models.annotators import aliases_of
from learning.refit.fit import assess_project
from learning.refit.load import LoadedVotes, load_votes
from learning.stats.judges.panel import judge_votes
from learning.stats.votes import UNKNOWN, Floats, Ints, Votes, are_rivals, sum_by
from learning.versions.lineage import original_votes
from routing.router.batches import BatchList
from routing.router.duel_judges import useless_judges
from routing.router.examples import Example
from routing.router.formats import Line
from routing.router.models import Batch, Duel
from tiebreak.db import bulk
from tiebreak.images.store import has_pictures
from tiebreak.progress import Progress
from tiebreak.projects.models import Project

# A score from votes is left out if their trust weights add up to less than this.
MIN_WEIGHT = 0.5

# For each duel's comparison: its anchor's name in the project's votes, and the anchor's score.
Anchors = dict[int, tuple[str, float]]


def vote_examples(batches: BatchList, progress: Progress) -> list[Example]:
    """Return an example for each prompt with votes, which has each model's weighted mean score there."""
    project = batches.project
    if not Judgment.objects.filter(project=project, comparison__prompt__has_text=True).exists():
        return []
    loaded, (anchors, endpoint_names) = load_votes(project, progress), _read_duels(project)
    weight, index = _weigh(batches, loaded, anchors, progress)
    if not (usable := weight > 0).any():
        return []
    votes, keys = loaded.votes.take(usable), loaded.judgment_ids[usable]
    prompts, sides = loaded.prompt_ids[votes.prompt], _side_scores(votes, loaded.comparison_ids, anchors)
    scores = _mean_scores(votes, prompts, sides, weight[usable], [endpoint_names.get(one, one) for one in votes.models])
    original = np.isin(keys, original_votes(project, keys))
    in_batches, judgments = _by_prompt(prompts, index[usable]), _by_prompt(prompts[original], keys[original])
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


def anchored(lead: int, score: float) -> tuple[float, float]:
    """Score a duel's anchor and then the other model, whose `lead` is 1, 0 or -1.

    The anchor keeps its usual `score` as far as the range from 0 to 1 allows. So it gains nothing from meeting weak
    rivals, and duels keep to the scale of the router's other rows.
    """
    gap = lead * max(score, 1 - score)
    own = min(max(score, -gap), 1 - gap)
    return own, own + gap


def _read_duels(project: Project) -> tuple[Anchors, dict[str, str]]:
    """Return the anchors, and each renamed model's name as an endpoint, under which it is priced and called."""
    duels, renamed = Duel.objects.filter(project=project).exclude(comparison=None), aliases_of(project)["model"]
    rows = duels.order_by("-pk").values_list("comparison", "anchor", "anchor_score")
    anchors = {comparison: (renamed.get(name, name), score) for comparison, name, score in rows}
    called = set(project.endpoints.values_list("name", flat=True)) if anchors else set()
    return anchors, {new: old for old, new in renamed.items() if old in called and new not in called}


def _weigh(batches: BatchList, loaded: LoadedVotes, anchors: Anchors, progress: Progress) -> tuple[Floats, Ints]:
    """Return each vote's weight, which is 0 if it gives no score, and the index of its batch."""
    project, votes = batches.project, loaded.votes
    trust, on_duel = assess_project(project, loaded, progress), np.isin(loaded.comparison_ids, list(anchors))
    by_judge, index = judge_votes(votes, trust.omitted) & on_duel[votes.comparison], np.empty(len(votes), np.int64)
    for origin, which in ((Batch.Origin.VOTES, ~by_judge), (Batch.Origin.DUELS, by_judge)):
        index[which] = batches.indexes_of(origin, loaded.judgment_ids[which])
    allowed = are_rivals(votes.model_a, votes.model_b) & (votes.prompt != UNKNOWN) & ~loaded.on_gold
    allowed &= ~np.isin(index, list(batches.quarantined()))
    people = votes.trusted_counts(trust.weights) * allowed
    is_useless = np.isin(np.append(loaded.annotator_ids, UNKNOWN)[votes.annotator], useless_judges(project))
    stands_in = by_judge & allowed & ~is_useless & ~np.isin(votes.comparison, votes.comparison[people > 0])
    return np.where(stands_in, votes.trusted_counts(None), people), index


def _side_scores(votes: Votes, comparison_ids: Ints, anchors: Anchors) -> Floats:
    """Return (2, votes): A's and B's scores. A win is 1, a tie a half and both bad 0, but a duel is `anchored`."""
    scores, comparisons = np.stack([votes.hard_labels(), 1 - votes.hard_labels()]), comparison_ids[votes.comparison]
    for at in np.flatnonzero(np.isin(comparisons, list(anchors))):
        name, score = anchors[comparisons[at]]
        side = 1 if votes.models[votes.model_a[at]] == name else -1
        scores[:, at] = anchored(-side * int(np.sign(votes.preference[at])), score)[::side]
    return np.asarray(scores * ~votes.both_bad)


def _mean_scores(
    votes: Votes, prompts: Ints, sides: Floats, weight: Floats, names: list[str]
) -> dict[int, dict[str, float]]:
    answers = np.stack([np.tile(prompts, 2), np.concatenate([votes.model_a, votes.model_b])])
    cells, cell = np.unique(answers, axis=1, return_inverse=True)
    total, won = (sum_by(cell.ravel(), one, cells.shape[1]) for one in (np.tile(weight, 2), (weight * sides).ravel()))
    scores: dict[int, dict[str, float]] = defaultdict(dict)
    for (prompt, model), part, whole in zip(cells.T.tolist(), won.tolist(), total.tolist(), strict=True):
        if whole >= MIN_WEIGHT:
            scores[prompt][names[model]] = min(max(part / whole, 0.0), 1.0)
    return scores


def _by_prompt(prompts: Ints, values: Ints) -> dict[int, list[int]]:
    grouped = defaultdict(list)
    for prompt, value in zip(prompts.tolist(), values.tolist(), strict=True):
        grouped[prompt].append(value)
    return grouped
