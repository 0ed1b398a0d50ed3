"""How well models' scores predict the votes on comparisons that they were not fitted on."""

from typing import TypedDict

import numpy as np

from learning.stats import bradley_terry
from learning.stats.votes import UNKNOWN, Bools, Floats, Ints, Votes, are_rivals
from learning.stats.witnesses import count_pairs_of, discounted, within_rankings

ONE_IN = 5
DECIMALS = 6


class Holdout(TypedDict):
    votes: int
    # The weighted mean cross-entropy against the soft labels. Guessing gives ln 2.
    loss: float
    training_loss: float
    # Among the votes that took a side, if any did. Equal scores earn a half.
    accuracy: float | None


def held_out(hash_a: Ints, hash_b: Ints) -> Bools:
    """Tell which comparisons are held out. It depends only on the hashes of the two responses, in either order."""
    mixed = (hash_a + hash_b).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray((mixed >> np.uint64(40)) % np.uint64(ONE_IN) == 0)


def with_whole_rankings(votes: Votes, held: Bools) -> Bools:
    """Return `held` with no ranking split, since half of one foretells the rest.

    Rankings on one prompt overlap, so all the votes on such a prompt go the way of its first.
    """
    if not votes.has_rankings:
        return held
    prompt, ranked = votes.prompt, count_pairs_of(votes) > 1
    unit = np.where(ranked, prompt.max() + 1 + votes.cluster, UNKNOWN)
    unit = np.where((prompt != UNKNOWN) & np.isin(prompt, prompt[ranked]), prompt, unit)
    number = within_rankings(unit, np.zeros_like(unit))
    return held[np.unique(number, return_index=True)[1][number]]


def evaluate(votes: Votes, weight: Floats, held: Bools) -> Holdout | None:
    """Fit on the votes that are not `held` and test on the others. Return None if either part has no usable vote."""
    a, b, label = votes.model_a, votes.model_b, votes.soft_labels()
    weight, held = discounted(votes, weight), with_whole_rankings(votes, held)
    usable = are_rivals(a, b) & (weight > 0)
    train, test = usable & ~held, usable & held
    if not (train.any() and test.any()):
        return None
    seen, unseen = (
        bradley_terry.count_pairs(a[part], b[part], label[part], weight[part], len(votes.models))
        for part in (train, test)
    )
    score = bradley_terry.fit_scores(seen)
    sided = test & (votes.preference != 0)
    right = (np.sign((score[a[sided]] - score[b[sided]]).round(DECIMALS) * votes.preference[sided]) + 1) / 2
    return Holdout(
        votes=int(votes.count[test].sum()),
        loss=round(bradley_terry.objective(score, unseen, 0) / float(weight[test].sum()), DECIMALS),
        training_loss=round(bradley_terry.objective(score, seen, 0) / float(weight[train].sum()), DECIMALS),
        accuracy=round(float(np.average(right, weights=weight[sided])), DECIMALS) if sided.any() else None,
    )
