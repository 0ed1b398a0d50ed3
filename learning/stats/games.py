"""The votes that can rank models, in the form that the fit and its intervals read."""

from dataclasses import dataclass

import numpy as np

from annotations.votes import STRONGEST
from learning.stats.bradley_terry import Design, PairCounts, compact, count_pairs
from learning.stats.style import FEATURES, style_leads
from learning.stats.votes import UNKNOWN, Floats, Ints, Votes, are_rivals, sum_by

GRADES = 2 * STRONGEST + 1


@dataclass(frozen=True, eq=False)
class Games(Design):
    """Each entry stands for `count` votes between two different models, with one result."""

    names: tuple[str, ...]
    # The name of each row of `leads`.
    features: tuple[str, ...]
    label: Floats  # the first model's share of each vote
    count: Floats
    weight: Floats  # the sum of the votes' weights
    square: Floats  # the sum of their squares
    prompt: Ints
    annotator: Ints

    def pairs(self) -> PairCounts:
        if not self.features:
            return count_pairs(self.first, self.second, self.label, self.weight, self.size)
        won = self.weight * self.label
        return PairCounts(self.size, self.first, self.second, won, self.weight - won, leads=self.leads)

    def groups(self) -> Ints:
        """For each model, its group of models linked by votes: from 0, the largest first."""
        root = np.arange(self.size)
        a, b = self.first, self.second
        while len(a):
            np.minimum.at(root, np.maximum(a, b), np.minimum(a, b))
            while (root[root] != root).any():
                root = root[root]
            apart = root[a] != root[b]
            a, b = root[a[apart]], root[b[apart]]
        # Equal sizes go by name, so that the order of the votes does not matter.
        by_name = np.argsort(np.array(self.names, object)) if root.any() else root
        roots, earliest, sizes = np.unique(root[by_name], return_index=True, return_counts=True)
        return np.asarray(np.argsort(np.lexsort((earliest, -sizes)))[np.searchsorted(roots, root)])


def gather_games(votes: Votes, weights: Floats | None, plain: bool, style: Floats | None) -> Games:
    a, b, preference, prompt, annotator = votes.model_a, votes.model_b, votes.preference, votes.prompt, votes.annotator
    count = weight = square = votes.weighted_counts(None)
    if not plain:
        weight = votes.trusted_counts(weights)
        count, square = count * (weight > 0), np.square(weight) / np.maximum(count, 1)

    span = len(votes.models) + 1
    unclustered = max(prompt.max(initial=UNKNOWN), annotator.max(initial=UNKNOWN)) == UNKNOWN
    if style is None and unclustered and span**2 * GRADES <= len(votes):
        # Nothing tells equal votes apart, so all later work is on their sums. In place, since new memory is slow.
        key = a * span
        key += b
        key *= GRADES
        key += preference
        key += (span + 1) * GRADES + STRONGEST
        count = sum_by(key, count, 0)
        weight, square = (count, count) if plain else (sum_by(key, weight, 0), sum_by(key, square, 0))
        a, b, grade = np.unravel_index(np.arange(len(count)), (span, span, GRADES))
        a, b, preference = a - 1, b - 1, (grade - STRONGEST).astype(np.int8)
        prompt = annotator = np.full(len(count), UNKNOWN)

    usable = are_rivals(a, b) & (weight > 0)
    kept = slice(None) if usable.all() else np.flatnonzero(usable)
    present, sides = compact(np.concatenate([a[kept], b[kept]]), span)
    first, second = np.split(sides, 2)
    leads = np.zeros((len(FEATURES), 0))
    if style is not None and len(style) and len(first):
        leads = style_leads(style, votes.response_a[kept], votes.response_b[kept], weight[kept])
    varied = np.flatnonzero(leads.any(axis=1))
    return Games(
        size=len(present),
        first=first,
        second=second,
        leads=leads[varied].reshape(len(varied), len(first)),
        names=tuple(votes.models[model] for model in present.tolist()),
        features=tuple(FEATURES[feature] for feature in varied),
        label=((np.sign(preference[kept]) if plain else preference[kept] / STRONGEST) + 1) / 2,
        count=count[kept],
        weight=weight[kept],
        square=square[kept],
        prompt=prompt[kept],
        annotator=annotator[kept],
    )
