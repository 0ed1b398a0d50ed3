"""What a ranking counts for. It is stored as the votes on all its pairs, but one person gave it, in one task.

On one comparison it is one whole vote. In a count of work it is one task, by `task_shares`. Where its pairs are added
up as evidence about models, responses or its annotator, each is less than a vote, by `pair_shares`.
"""

import numpy as np

from learning.stats.votes import UNKNOWN, Bools, Floats, Ints, Votes, group_totals

# Shares that make a whole may add up to a little less.
DECIMALS = 9


def ranking_totals(votes: Votes, values: Floats | Bools) -> Floats:
    """Return for each vote the total of `values` in its ranking, or its own value if it is in none."""
    own = np.asarray(values, np.float64)
    return np.where(votes.cluster == UNKNOWN, own, group_totals(votes.cluster + 1, own)) if votes.has_rankings else own


def count_pairs_of(votes: Votes, among: Bools | None = None) -> Floats:
    """Return for each vote how many of its ranking's pairs are `among`, and at least 1."""
    if not votes.has_rankings:
        return np.broadcast_to(1.0, len(votes))
    return np.maximum(ranking_totals(votes, np.ones(len(votes)) if among is None else among), 1)


def ranking_sizes(votes: Votes, among: Bools | None = None) -> Floats:
    """Return for each vote the number k of responses that has its ranking's k(k - 1)/2 pairs. It is 2 without one."""
    return np.asarray((1 + np.sqrt(1 + 8 * count_pairs_of(votes, among))) / 2)


def task_shares(votes: Votes, among: Bools | None = None) -> Floats:
    """Return each vote's share of its task, so that a ranking's pairs `among` add up to 1."""
    return 1 / count_pairs_of(votes, among)


def pair_shares(votes: Votes, among: Bools | None = None) -> Floats:
    """Return what each vote is worth beside a single one: 3/(k + 1) in a ranking of k, counting the pairs `among`.

    Between equals, two pairs that share a response have a correlation of 1/3. So a response's wins in a ranking vary
    (k + 1)/3 times as much as in k - 1 separate votes, and tell that much less.
    """
    return 3 / (ranking_sizes(votes, among) + 1) if votes.has_rankings else np.broadcast_to(1.0, len(votes))


def discounted(votes: Votes, weight: Floats) -> Floats:
    """Return the weights at which votes on different comparisons are fitted together."""
    return weight * pair_shares(votes, weight != 0) if votes.has_rankings else weight


def once_per_group(votes: Votes, group: Ints) -> Floats:
    """Return each vote's share, so that a ranking is one vote in each group, however many of its pairs fall there."""
    if not votes.has_rankings:
        return np.broadcast_to(1.0, len(votes))
    cell = within_rankings(votes.cluster, group)
    return 1 / np.bincount(cell)[cell]


def within_rankings(ranking: Ints, group: Ints) -> Ints:
    """Number the entries from 0, with one number for those of one ranking and group. Any other entry has its own."""
    ranked = ranking != UNKNOWN
    keys, inside = np.unique(ranking[ranked] * (group.max(initial=0) + 1) + group[ranked], return_inverse=True)
    number = len(keys) - 1 + np.cumsum(~ranked)
    number[ranked] = inside
    return np.asarray(number)


def all_of_ranking(votes: Votes, holds: Bools) -> Bools:
    """Tell for each vote whether something holds for it and for every other pair of its ranking."""
    return ranking_totals(votes, ~holds) == 0 if votes.has_rankings else holds
