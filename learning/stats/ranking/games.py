"""The input of a ranking: the votes between two different models, with the style covariates of their responses."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from annotations.votes import STRONGEST
from learning.stats.bradley_terry import Design, PairCounts, compact, count_pairs, sum_pairs
from learning.stats.votes import UNKNOWN, Floats, Ints, Votes, are_rivals, sum_by
from learning.stats.witnesses import pair_shares

GRADES = 2 * STRONGEST + 1
FEATURES = ("length", "lists", "headers", "bold")
# Each starts with a literal, which `re` scans for quickly, and none backtracks, so the time is linear.
LIST_ITEM = re.compile(r"\n[ \t]*+(?:[-*+•]|\d{1,9}[.)])[ \t]")
HEADER = re.compile(r"\n {0,3}#{1,6}[ \t]")
BOLD = (re.compile(r"\*\*[^*\s][^*\n]*+\*\*"), re.compile(r"__[^_\s][^_\n]*+__"))


@dataclass(frozen=True, eq=False)
class Games(Design):
    """A design in which each entry stands for `count` votes between two different models, with one result."""

    names: tuple[str, ...]
    # The name of each row of `covariates`.
    features: tuple[str, ...]
    label: Floats  # the first model's share of each vote
    count: Floats
    weight: Floats  # the sum of the votes' weights
    weight_squares: Floats  # the sum of their squares, over `share`, since a ranking's pairs move together
    prompt: Ints
    annotator: Ints
    # Wins that judges add to the first model's. An entry may have these and no weight.
    shift: Floats | None = None
    # Each entry's ranking or UNKNOWN, and its `pair_shares`, which `weight` includes. Without rankings, None and 1.
    ranking: Ints | None = None
    share: Floats | float = 1.0

    def pairs(self) -> PairCounts:
        if not self.features and self.shift is None:
            return count_pairs(self.first, self.second, self.label, self.weight, self.size)
        won = self.weight * self.label + (0 if self.shift is None else self.shift)
        if not self.features:
            return sum_pairs(self.first, self.second, won, self.weight - won, self.size)
        return PairCounts(self.size, self.first, self.second, won, self.weight - won, covariates=self.covariates)

    def usual_share(self) -> float:
        """Return the mean `share` of the rankings' pairs if those hold most of the weight, and otherwise 1."""
        if self.ranking is None:
            return 1.0
        weight = self.weight * (self.share < 1)
        return float(np.sum(weight * self.share) / weight.sum()) if 2 * weight.sum() > self.weight.sum() else 1.0

    def groups(self) -> Ints:
        """Return for each model its connected component in the graph of votes, numbered from the largest, 0."""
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
    """Keep the votes that can rank models, and renumber the models that they are about. See `fit_ranking`."""
    if (escalated := votes.escalated()).any():
        votes, weights = votes.take(~escalated), None if weights is None else weights[~escalated]
    a, b, preference, shift = votes.model_a, votes.model_b, votes.preference, votes.shift
    prompt, annotator = votes.conversation, votes.annotator
    count = weight = weight_squares = votes.weighted_counts(None)
    if not plain:
        weight = votes.trusted_counts(weights)
        count, weight_squares = count * (weight > 0), np.square(weight) / np.maximum(count, 1)
    if votes.has_rankings:
        share = pair_shares(votes, weight > 0)
        weight, weight_squares = weight * share, weight_squares * share

    span = len(votes.models) + 1
    unclustered = max(prompt.max(initial=UNKNOWN), annotator.max(initial=UNKNOWN)) == UNKNOWN and not votes.has_rankings
    if style is None and shift is None and unclustered and span**2 * GRADES <= len(votes):
        # Nothing tells equal votes apart, so sum them. The key is built in place, since allocating is slow.
        key = a * span
        key += b
        key *= GRADES
        key += preference
        key += (span + 1) * GRADES + STRONGEST
        count = sum_by(key, count, 0)
        weight, weight_squares = (count, count) if plain else (sum_by(key, weight, 0), sum_by(key, weight_squares, 0))
        a, b, grade = np.unravel_index(np.arange(len(count)), (span, span, GRADES))
        a, b, preference = a - 1, b - 1, (grade - STRONGEST).astype(np.int8)
        prompt = annotator = np.full(len(count), UNKNOWN)

    usable = are_rivals(a, b) & (weight > 0 if shift is None else (weight > 0) | (shift != 0))
    kept = slice(None) if usable.all() else np.flatnonzero(usable)
    present, sides = compact(np.concatenate([a[kept], b[kept]]), span)
    first, second = np.split(sides, 2)
    covariates = np.zeros((len(FEATURES), 0))
    if style is not None and len(style) and len(first):
        covariates = _style_covariates(style, votes.response_a[kept], votes.response_b[kept], weight[kept])
    varied = np.flatnonzero(covariates.any(axis=1))
    ranked = votes.has_rankings and (share[kept] < 1).any()
    return Games(
        size=len(present),
        first=first,
        second=second,
        covariates=covariates[varied].reshape(len(varied), len(first)),
        names=tuple(votes.models[model] for model in present.tolist()),
        features=tuple(FEATURES[feature] for feature in varied),
        label=((np.sign(preference[kept]) if plain else preference[kept] / STRONGEST) + 1) / 2,
        count=count[kept],
        weight=weight[kept],
        weight_squares=weight_squares[kept],
        prompt=prompt[kept],
        annotator=annotator[kept] if shift is None else np.where(weight > 0, annotator, UNKNOWN)[kept],
        shift=None if shift is None else shift[kept],
        ranking=np.where(share < 1, votes.cluster, UNKNOWN)[kept] if ranked else None,
        share=share[kept] if ranked else 1.0,
    )


def style_features(texts: Sequence[str]) -> Floats:
    """Return (texts, 4): characters, list items, headers and bold spans. Fenced code adds only to the length."""
    return np.array([_count_style(text) for text in texts], np.float64).reshape(len(texts), len(FEATURES))


def _count_style(text: str) -> tuple[int, int, int, int]:
    prose = "\n" + "".join(text.split("```")[::2])
    bold = sum(len(pattern.findall(prose)) for pattern in BOLD)
    return len(text), len(LIST_ITEM.findall(prose)), len(HEADER.findall(prose)), bold


def _style_covariates(style: Floats, a: Ints, b: Ints, weight: Floats) -> Floats:
    """Return (4, votes): (A - B)/(A + B) for each feature, scaled to a weighted root mean square of 1.

    They are not centred, so that swapping A and B changes nothing. A response with a NaN has no known style.
    """
    first, second = style[a].T, style[b].T
    difference = np.nan_to_num((first - second) / np.maximum(first + second, 1))
    scale = np.sqrt(np.square(difference) @ weight / weight.sum())
    return np.asarray(difference / np.where(scale > 0, scale, 1)[:, None])
